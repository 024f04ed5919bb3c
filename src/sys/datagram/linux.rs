//! Linux's UDP: batched and joined receives, segmented sends, local addresses and ECN.

use super::control::{self, Outgoing};
use super::envelope::Source;
use super::{Arrival, Ecn, MESSAGE_BYTES, Message, Route, options, send_plain};
use crate::sys::socket::option;
use libc::{IPPROTO_IP, IPPROTO_IPV6, SOL_UDP, c_int};
use socket2::{MsgHdr, SockAddr, SockRef};
use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::{io, ptr};

const BATCH_MESSAGES: usize = 16;
const CACHE_LINE_BYTES: usize = 64;
/// The messages of a batch lie this far apart. At a power of two they would share cache sets.
const STRIDE_BYTES: usize = MESSAGE_BYTES + 33 * CACHE_LINE_BYTES;
/// The buffer that `receive` needs.
pub(crate) const BATCH_BYTES: usize = BATCH_MESSAGES * STRIDE_BYTES + CACHE_LINE_BYTES;
/// Whether a send can name its source address.
pub(crate) const CHOOSES_SOURCE: bool = true;

/// Room for our control messages, and for those that the socket's owner may have turned on.
type ControlBuffer = MaybeUninit<[u64; 64]>;

/// Asks for joined datagrams, ECN marks and, on a wildcard socket, destinations. A kernel that lacks
/// one of them only leaves it out, and an IPv4 socket refuses the options of IPv6.
pub(crate) fn ask_for_details(socket: &UdpSocket, is_wildcard: bool) {
    let turn_on = |level, name| drop(options::set(socket, level, name, 1));
    turn_on(SOL_UDP, libc::UDP_GRO);
    turn_on(IPPROTO_IP, libc::IP_RECVTOS);
    turn_on(IPPROTO_IPV6, libc::IPV6_RECVTCLASS);
    if is_wildcard {
        turn_on(IPPROTO_IP, libc::IP_PKTINFO);
        turn_on(IPPROTO_IPV6, libc::IPV6_RECVPKTINFO);
    }
}

/// Must be asked: a kernel without the feature would send the whole run as one datagram.
pub(crate) fn can_segment(socket: &UdpSocket) -> bool {
    option::<1>(socket, SOL_UDP, libc::UDP_SEGMENT).is_ok()
}

/// Empties the queue that an option such as `IP_RECVERR` fills. Its entries keep the socket ready,
/// and take room from its datagrams.
pub(crate) fn discard_queued_errors(socket: &UdpSocket) {
    while rustix::net::recv(socket, &mut [0], rustix::net::RecvFlags::ERRQUEUE).is_ok() {}
}

/// Receives up to `most` messages into `buffer`, and returns whether that drained the socket.
/// `bound` is the socket's own address, unless that is a wildcard.
pub(crate) fn receive(
    socket: &UdpSocket,
    bound: Option<IpAddr>,
    buffer: &mut [u8],
    most: usize,
    messages: &mut VecDeque<Message>,
) -> io::Result<bool> {
    let most = most.min(BATCH_MESSAGES);
    // The kernel copies fastest to the start of a cache line.
    let padding = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
    // SAFETY: these are C structures, for which all zeros are a value.
    let (mut headers, mut slices, mut names) = unsafe {
        mem::zeroed::<(
            [libc::mmsghdr; BATCH_MESSAGES],
            [libc::iovec; BATCH_MESSAGES],
            [libc::sockaddr_in6; BATCH_MESSAGES],
        )>()
    };
    let mut controls = [ControlBuffer::uninit(); BATCH_MESSAGES];
    let rooms = buffer[padding..BATCH_BYTES].chunks_exact_mut(STRIDE_BYTES);
    let parts = rooms.zip(&mut slices).zip(names.iter_mut().zip(&mut controls));
    for (header, ((room, slice), (name, control))) in headers[..most].iter_mut().zip(parts) {
        *slice = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: MESSAGE_BYTES };
        let header = &mut header.msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (slice, 1);
        header.msg_namelen = size_of_val(name) as _;
        header.msg_name = ptr::from_mut(name).cast();
        header.msg_controllen = size_of_val(control) as _;
        header.msg_control = control.as_mut_ptr().cast();
    }
    let (fd, flags) = (socket.as_raw_fd(), libc::MSG_DONTWAIT as _);
    // SAFETY: each header points to buffers of the lengths that it gives, which outlive the call.
    let count =
        unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), most as _, flags, ptr::null_mut()) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;

    for (index, (header, name)) in headers.iter().zip(&names).take(count).enumerate() {
        let (start, len) = (padding + index * STRIDE_BYTES, header.msg_len as usize);
        let arrival = Arrival::new(address_in(name)?, bound);
        let mut message = Message { range: start..start + len, segment_size: len, arrival };
        // SAFETY: the call filled this header, and `controls` is aligned and live.
        unsafe { control::incoming(&header.msg_hdr) }.for_each(|it| _ = note(&mut message, &it));
        messages.push_back(message);
    }
    Ok(count < most)
}

fn address_in(name: &libc::sockaddr_in6) -> io::Result<SocketAddr> {
    let port = u16::from_be(name.sin6_port);
    match c_int::from(name.sin6_family) {
        libc::AF_INET => {
            // SAFETY: the kernel wrote a `sockaddr_in`, which is smaller and no more aligned.
            let name = unsafe { &*ptr::from_ref(name).cast::<libc::sockaddr_in>() };
            Ok((name.sin_addr.s_addr.to_ne_bytes(), port).into())
        }
        libc::AF_INET6 => {
            let ip = name.sin6_addr.s6_addr.into();
            Ok(SocketAddrV6::new(ip, port, name.sin6_flowinfo, name.sin6_scope_id).into())
        }
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "the sender has no IP address")),
    }
}

/// Adds what a control message says to `message`.
fn note(message: &mut Message, control: &control::Incoming<'_>) -> Option<()> {
    let arrival = &mut message.arrival;
    match (control.level, control.kind) {
        (SOL_UDP, libc::UDP_GRO) => {
            message.segment_size = control.value::<c_int>().filter(|&size| size > 0)? as usize;
        }
        (IPPROTO_IP, libc::IP_TOS) => arrival.ecn = Ecn::from_bits(control.value()?),
        (IPPROTO_IPV6, libc::IPV6_TCLASS) => {
            arrival.ecn = Ecn::from_bits(control.value::<c_int>()? as u8);
        }
        (IPPROTO_IP, libc::IP_PKTINFO) => {
            let info: libc::in_pktinfo = control.value()?;
            let [ip, local] = [info.ipi_addr, info.ipi_spec_dst]
                .map(|it| Ipv4Addr::from(it.s_addr.to_ne_bytes()));
            // The kernel names another address to answer from only if the destination is not the
            // host's own. It names none for a datagram that came before the option was set.
            arrival.is_broadcast = ip.is_broadcast() || (local != ip && !local.is_unspecified());
            let is_mapped = arrival.peer.is_ipv6();
            arrival.destination =
                Some(if is_mapped { ip.to_ipv6_mapped().into() } else { ip.into() });
        }
        (IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
            let info: libc::in6_pktinfo = control.value()?;
            let ip = Ipv6Addr::from(info.ipi6_addr.s6_addr);
            arrival.destination = Some(ip.into());
            arrival.interface = if ip.is_unicast_link_local() { info.ipi6_ifindex } else { 0 };
        }
        _ => {}
    }
    Some(())
}

/// Sends `bytes` as datagrams of `segment_size` bytes each. Only after `can_segment` if that is several.
#[inline]
pub(crate) fn send(
    socket: &UdpSocket,
    bytes: &[u8],
    segment_size: usize,
    route: &Route,
) -> io::Result<usize> {
    if bytes.len() <= segment_size && route.source.is_none() && route.ecn.is_none() {
        return send_plain(socket, bytes, route.to);
    }
    let mut control = Outgoing::default();
    if bytes.len() > segment_size {
        control.push(SOL_UDP, libc::UDP_SEGMENT, segment_size as u16);
    }
    if let Some(source) = route.source {
        push_source(&mut control, source);
    }
    if let Some(ecn) = route.ecn {
        let peer = route.to.map_or_else(|| socket.peer_addr(), Ok)?;
        let (level, name) = match peer.ip().to_canonical() {
            IpAddr::V4(_) => (IPPROTO_IP, libc::IP_TOS),
            IpAddr::V6(_) => (IPPROTO_IPV6, libc::IPV6_TCLASS),
        };
        // The message replaces the whole byte, so it must repeat the socket's DSCP. That is read each
        // time, because the socket's owner may change it at any time.
        let [class] = option(socket, level, name)?;
        control.push(level, name, class & 0xfc | ecn as c_int);
    }
    let (slices, to) = ([io::IoSlice::new(bytes)], route.to.map(SockAddr::from));
    let mut message = MsgHdr::new().with_buffers(&slices).with_control(control.as_bytes());
    if let Some(to) = &to {
        message = message.with_addr(to);
    }
    SockRef::from(socket).sendmsg(&message, 0)
}

fn push_source(control: &mut Outgoing, source: Source) {
    match source.ip.to_canonical() {
        IpAddr::V4(ip) => {
            let [ipi_spec_dst, ipi_addr] =
                [ip.octets(), [0; 4]].map(|it| libc::in_addr { s_addr: u32::from_ne_bytes(it) });
            let info = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr };
            control.push(IPPROTO_IP, libc::IP_PKTINFO, info);
        }
        IpAddr::V6(ip) => {
            let ipi6_addr = libc::in6_addr { s6_addr: ip.octets() };
            let info = libc::in6_pktinfo { ipi6_addr, ipi6_ifindex: source.interface };
            control.push(IPPROTO_IPV6, libc::IPV6_PKTINFO, info);
        }
    }
}
