//! Stream socket calls that never block, raise SIGPIPE or leak a descriptor.

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, IoSlice};

/// rustix leaves the flag out on Apple's systems, which have it too. Their `SO_NOSIGPIPE` is not
/// enough: connections that were waiting when a listener was adopted do not inherit it.
#[cfg(unix)]
const SEND_FLAGS: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);
#[cfg(windows)]
const SEND_FLAGS: SendFlags = SendFlags::empty();

/// The most to offer one send. macOS refuses more than `INT_MAX` in all. Windows takes everything
/// or nothing, so a large send would escape the watermarks and hide a slow reader's progress.
pub(crate) const MAX_SEND_BYTES: usize = if cfg!(windows) { 256 * 1024 } else { 1 << 30 };

/// Whether `unacknowledged` has an answer on this system.
pub(crate) const KNOWS_BACKLOG: bool =
    cfg!(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple"));

/// Whether accepted sockets take the listener's nodelay, keepalive and buffer sizes.
pub(crate) const ACCEPT_INHERITS_OPTIONS: bool = cfg!(target_os = "linux");

/// Whether `peer` still answers after a reset. Elsewhere the address has to be kept.
pub(crate) const REMEMBERS_PEER: bool = cfg!(target_os = "linux");

pub(crate) fn open(domain: Domain, kind: Type) -> io::Result<Socket> {
    #[cfg(target_os = "linux")]
    return Socket::new(domain, kind.nonblocking(), None);
    #[cfg(not(target_os = "linux"))]
    Socket::new(domain, kind, None).and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
}

/// Gives a socket made elsewhere the flags that ours are born with.
pub(crate) fn prepare(socket: &Socket) -> io::Result<()> {
    #[cfg(unix)]
    socket.set_cloexec(true)?;
    #[cfg(windows)]
    socket.set_no_inherit(true)?;
    socket.set_nonblocking(true)
}

/// Turns off a `SO_LINGER` that an earlier owner left on, with which a close would reset or block.
pub(crate) fn stop_lingering(socket: &Socket) {
    // It fails only on a connection that is already gone.
    let _ = socket.set_linger(None);
}

#[cfg(target_os = "linux")]
pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
}

#[cfg(target_vendor = "apple")]
pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    // macOS drops the waiting client if it finds no free descriptor, so look for one first.
    drop(listener.try_clone()?);
    // The raw call sets no socket option. macOS refuses those on a connection that has been reset.
    listener.accept_raw().and_then(|accepted| prepare(&accepted.0).map(|()| accepted))
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept().and_then(|accepted| accepted.0.set_nonblocking(true).map(|()| accepted))
}

/// The peer's address. See `REMEMBERS_PEER`.
pub(crate) fn peer(socket: &Socket) -> io::Result<SockAddr> {
    let named = socket.peer_addr();
    #[cfg(target_os = "linux")]
    let named = named.or_else(|error| former_peer(socket).ok_or(error));
    named
}

/// Unlike `getpeername`, `SO_PEERNAME` answers for a connection that has ended. It refuses a buffer
/// that is longer than the address, so the longer family is tried first.
#[cfg(target_os = "linux")]
fn former_peer(socket: &Socket) -> Option<SockAddr> {
    use std::os::fd::AsRawFd;
    let ask = |size: usize| {
        // SAFETY: the storage has room for any address. The call writes `size` bytes of one at most,
        // and leaves its length in `len`.
        let answer = unsafe {
            SockAddr::try_init(|storage, len| {
                *len = size as libc::socklen_t;
                let (fd, level) = (socket.as_raw_fd(), libc::SOL_SOCKET);
                match libc::getsockopt(fd, level, libc::SO_PEERNAME, storage.cast(), len) {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                }
            })
        };
        answer.ok().map(|((), address)| address)
    };
    ask(size_of::<libc::sockaddr_in6>()).or_else(|| ask(size_of::<libc::sockaddr_in>()))
}

/// Starts connecting, and says whether it finished at once.
pub(crate) fn connect(socket: &Socket, address: &SockAddr) -> io::Result<bool> {
    let under_way = if cfg!(windows) { Errno::WOULDBLOCK } else { Errno::INPROGRESS };
    match socket.connect(address) {
        Ok(()) => Ok(true),
        Err(error) if is_one_of(&error, &[under_way, Errno::INTR]) => Ok(false),
        // Unlike TCP, a Unix socket does not go on trying.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock && address.is_unix() => {
            Err(io::Error::new(error.kind(), "the listener's backlog is full"))
        }
        Err(error) => Err(error),
    }
}

/// The peer, or `None` while the connect is under way.
pub(crate) fn connected_peer(socket: &Socket) -> io::Result<Option<SockAddr>> {
    // Windows names the peer as soon as the connect starts, so only a poll tells that it is over.
    let is_under_way = cfg!(windows) && super::poll::write_would_block(socket)?;
    socket.take_error()?.map_or(Ok(()), Err)?;
    match socket.peer_addr() {
        _ if is_under_way => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(None),
        result => result.map(Some),
    }
}

/// Appends up to `limit` received bytes to `buffer`.
#[inline]
pub(crate) fn receive(socket: &Socket, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
    buffer.reserve(limit);
    let room = &mut buffer.spare_capacity_mut()[..limit];
    let count = rustix::net::recv(socket, room, RecvFlags::empty())?.0.0.len();
    // SAFETY: `recv` returned the first `count` bytes of the spare capacity as initialised.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// Reads like `receive`, but only counts up to one byte and leaves it in place.
pub(crate) fn peek(socket: &Socket) -> io::Result<usize> {
    Ok(rustix::net::recv(socket, &mut [0], RecvFlags::PEEK)?.0)
}

/// Bytes that have arrived and have not been read.
pub(crate) fn unread(socket: &Socket) -> usize {
    rustix::io::ioctl_fionread(socket).map_or(0, |count| count as usize)
}

#[inline]
pub(crate) fn send(socket: &Socket, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let result = match slices {
        [only] => rustix::net::send(socket, only, SEND_FLAGS).map_err(io::Error::from),
        _ => socket.send_vectored_with_flags(slices, SEND_FLAGS.bits() as _),
    };
    match result {
        // macOS may have taken a part before it ran short, and does not say how much. A retry could
        // send that part twice, so the error becomes one that ends the channel.
        Err(error) if cfg!(target_vendor = "apple") && is_shortage(&error) => {
            Err(io::Error::other(format!(
                "the kernel ran out of network buffers in the middle of a send: {error}"
            )))
        }
        result => result,
    }
}

/// Bytes that the kernel has taken and the peer has not acknowledged, where the system says.
#[cfg(any(target_os = "linux", target_os = "freebsd"))]
pub(crate) fn unacknowledged(socket: &Socket) -> Option<usize> {
    #[cfg(target_os = "freebsd")]
    use libc::FIONWRITE as REQUEST;
    #[cfg(target_os = "linux")]
    use libc::TIOCOUTQ as REQUEST;
    use std::os::fd::AsRawFd;
    let mut count: libc::c_int = 0;
    // SAFETY: the request writes one `int`, and `count` is one.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), REQUEST, &raw mut count) };
    (result == 0).then_some(count as usize)
}

#[cfg(target_vendor = "apple")]
pub(crate) fn unacknowledged(socket: &Socket) -> Option<usize> {
    option(socket, libc::SOL_SOCKET, libc::SO_NWRITE).ok().map(|[count]| count as usize)
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple")))]
pub(crate) fn unacknowledged(_: &Socket) -> Option<usize> {
    None
}

/// A cautious guess at how much more a send would take. A part of the buffer goes to the kernel's
/// own records.
pub(crate) fn send_room(socket: &Socket) -> usize {
    let size = socket.send_buffer_size().unwrap_or(0);
    (size - size / 8).saturating_sub(unacknowledged(socket).unwrap_or(size))
}

/// Reads an option of `N` integers that neither socket2 nor rustix offers.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
pub(super) fn option<const N: usize>(
    socket: &impl std::os::fd::AsRawFd,
    level: libc::c_int,
    name: libc::c_int,
) -> io::Result<[libc::c_int; N]> {
    let mut value = [0; N];
    let (fd, mut len) = (socket.as_raw_fd(), size_of_val(&value) as libc::socklen_t);
    // SAFETY: the call writes at most `len` bytes, the size of `value`, and any bytes are integers.
    match unsafe { libc::getsockopt(fd, level, name, value.as_mut_ptr().cast(), &mut len) } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether the kernel was short of memory. No event follows when it no longer is.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::NOBUFS]) || error.kind() == io::ErrorKind::OutOfMemory
}

/// Words that name the limit behind `error`, to follow it in a message. They are empty if none is.
pub(crate) fn advice_on_limit(error: &io::Error) -> &'static str {
    match cfg!(unix) && is_one_of(error, &[Errno::MFILE]) {
        true => "; raise `ulimit -n`, or set max_connections below it",
        false => "",
    }
}

/// Whether the peer tore the connection down. macOS says `EPROTOTYPE` while that is under way.
pub(crate) fn is_reset(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected};
    matches!(error.kind(), ConnectionReset | ConnectionAborted | BrokenPipe | NotConnected)
        || is_one_of(error, &[Errno::PROTOTYPE])
}

pub(super) fn is_one_of(error: &io::Error, codes: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
}
