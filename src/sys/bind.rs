//! What differs between systems when a listener takes an address.

use rustix::io::Errno;
use socket2::Socket;
use std::io;

/// Whether `SO_REUSEPORT` spreads connections over the sockets that share a port.
pub(crate) const REUSE_PORT_BALANCES: bool = cfg!(target_os = "linux");

/// Lets a restarted server bind at once, without letting another process take a live port.
#[cfg(unix)]
pub(crate) fn allow_restart(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(true)
}

/// Windows allows a restart as it is; its `SO_REUSEADDR` would let others take a live port.
#[cfg(windows)]
pub(crate) fn allow_restart(socket: &Socket) -> io::Result<()> {
    socket.set_exclusive_address(true)
}

#[cfg(unix)]
pub(crate) fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_port(true)
}

#[cfg(windows)]
pub(crate) fn share_port(_: &Socket) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has no SO_REUSEPORT"))
}

/// The value to which the system silently lowers a backlog, where it says.
pub(crate) fn backlog_limit() -> Option<u32> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    std::fs::read_to_string("/proc/sys/net/core/somaxconn").ok()?.trim().parse().ok()
}

/// Starts listening. The system lowers a backlog that is above its maximum.
pub(crate) fn listen(socket: &Socket, backlog: u32) -> io::Result<()> {
    // Windows goes above 200 only for `SOMAXCONN_HINT(n)`, which is `-n`. Only Microsoft's own
    // provider knows that form, so a failure leads on to the plain one.
    if cfg!(windows) && backlog > 200 && socket.listen(-(backlog.min(65_535) as i32)).is_ok() {
        return Ok(());
    }
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))
}

/// Whether a bind failed because this host lacks the address, or its whole family.
pub(crate) fn is_not_local(error: &io::Error) -> bool {
    let codes = [Errno::ADDRNOTAVAIL, Errno::AFNOSUPPORT, Errno::PROTONOSUPPORT];
    super::socket::is_one_of(error, &codes)
}

#[cfg(unix)]
pub(crate) fn interface_index(name: &str) -> Option<u32> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: `name` ends in a NUL, and outlives the call.
    Some(unsafe { libc::if_nametoindex(name.as_ptr()) }).filter(|&index| index != 0)
}

/// Windows writes an address's interface as its index, never as a name.
#[cfg(windows)]
pub(crate) fn interface_index(_: &str) -> Option<u32> {
    None
}
