//! Options of UDP sockets that differ between systems.

use super::MESSAGE_BYTES;
use socket2::SockRef;
use std::io;
use std::net::UdpSocket;

/// Grows the socket's buffers until the largest datagram fits. macOS and the BSDs refuse one that is
/// larger than the send buffer, which starts at 9,216 bytes, and drop one that the receive buffer
/// cannot hold together with its sender's address.
pub(crate) fn make_room(socket: &UdpSocket) {
    if cfg!(any(target_os = "linux", windows)) {
        return;
    }
    // If the system's limit is lower, the socket still serves smaller datagrams.
    let socket = SockRef::from(socket);
    if socket.send_buffer_size().is_ok_and(|size| size < MESSAGE_BYTES) {
        let _ = socket.set_send_buffer_size(MESSAGE_BYTES);
    }
    if socket.recv_buffer_size().is_ok_and(|size| size < 2 * MESSAGE_BYTES) {
        let _ = socket.set_recv_buffer_size(2 * MESSAGE_BYTES);
    }
}

/// The probing mode also ignores the kernel's own estimate of a path's MTU, which a forged ICMP
/// message can lower. The protocol above finds the MTU for itself.
#[cfg(target_os = "linux")]
pub(crate) fn set_dont_fragment(socket: &UdpSocket, on: bool) -> io::Result<()> {
    if socket.local_addr()?.is_ipv6() {
        let mode = if on { libc::IPV6_PMTUDISC_PROBE } else { libc::IPV6_PMTUDISC_WANT };
        set(socket, libc::IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER, mode)?;
        set(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, on.into())?;
    }
    // An IPv6 socket needs this too, for its IPv4 peers.
    let mode = if on { libc::IP_PMTUDISC_PROBE } else { libc::IP_PMTUDISC_WANT };
    set(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, mode)
}

#[cfg(any(target_os = "freebsd", target_vendor = "apple"))]
pub(crate) fn set_dont_fragment(socket: &UdpSocket, on: bool) -> io::Result<()> {
    match socket.local_addr()?.is_ipv6() {
        true => set(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, on.into()),
        false => set(socket, libc::IPPROTO_IP, libc::IP_DONTFRAG, on.into()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple")))]
pub(crate) fn set_dont_fragment(_: &UdpSocket, _: bool) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "don't-fragment needs Linux, macOS or FreeBSD"))
}

/// Sets an integer option that neither socket2 nor rustix offers.
#[cfg(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple"))]
pub(super) fn set(
    socket: &UdpSocket,
    level: libc::c_int,
    name: libc::c_int,
    value: libc::c_int,
) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let (pointer, len) = ((&raw const value).cast(), size_of_val(&value) as libc::socklen_t);
    // SAFETY: the pointer and the length describe `value`.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
