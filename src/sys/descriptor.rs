//! A descriptor of any kind, or on Windows a socket.

#[cfg(unix)]
use super::{stdio, unpollable};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use std::io;

/// What a [`ReadyHandler`](crate::ReadyHandler) watches: a `BorrowedFd`, or on Windows a
/// `BorrowedSocket`.
#[cfg(unix)]
pub type Descriptor<'a> = std::os::fd::BorrowedFd<'a>;
/// What a [`ReadyHandler`](crate::ReadyHandler) watches: a `BorrowedSocket`, or on Unix a
/// `BorrowedFd`.
#[cfg(windows)]
pub type Descriptor<'a> = std::os::windows::io::BorrowedSocket<'a>;

/// What the selector watches for a handler's descriptor. The loop owns it, so that the user cannot
/// close what the selector still watches.
pub(crate) struct Watched {
    fd: OwnedFd,
    /// The other end of a stand-in, which would hang up without it.
    #[cfg(unix)]
    _other_end: Option<OwnedFd>,
    #[cfg(unix)]
    _modes: Option<stdio::SavedModes>,
}

impl Watched {
    /// Makes `descriptor` non-blocking, and duplicates it.
    #[cfg(unix)]
    pub fn new(descriptor: Descriptor<'_>) -> io::Result<Self> {
        if unpollable::is_always_ready(descriptor)? {
            let (fd, other_end) = unpollable::stand_in()?;
            return Ok(Self { fd, _other_end: Some(other_end), _modes: None });
        }
        let modes = stdio::SavedModes::of_streams_sharing(descriptor);
        if let Err(error) = stdio::unshare_terminal(descriptor) {
            log::warn!(
                "cannot reopen a watched terminal, so its other users lose blocking: {error}"
            );
        }
        let fd = duplicate_nonblocking(descriptor)?;
        Ok(Self { fd, _other_end: None, _modes: Some(modes) })
    }

    /// Makes `descriptor` non-blocking, and duplicates it.
    #[cfg(windows)]
    pub fn new(descriptor: Descriptor<'_>) -> io::Result<Self> {
        Ok(Self { fd: duplicate_nonblocking(descriptor)? })
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn duplicate_nonblocking(descriptor: Descriptor<'_>) -> io::Result<OwnedFd> {
    let duplicate = descriptor.try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(descriptor, true)?;
    Ok(duplicate)
}
