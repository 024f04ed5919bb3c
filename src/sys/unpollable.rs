//! Files and devices that never make a read wait, and that epoll and kqueue do not report.

use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Asks epoll itself, since some regular files, such as those in `/proc`, do make a read wait.
#[cfg(target_os = "linux")]
pub(super) fn is_always_ready(fd: BorrowedFd<'_>) -> io::Result<bool> {
    use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
    if rustix::net::sockopt::socket_type(fd).is_ok() {
        return Ok(false);
    }
    let probe = epoll::create(CreateFlags::CLOEXEC)?;
    let added = epoll::add(probe, fd, EventData::new_u64(0), EventFlags::IN);
    Ok(added == Err(rustix::io::Errno::PERM))
}

/// kqueue takes a regular file, but does not report its end.
#[cfg(not(target_os = "linux"))]
pub(super) fn is_always_ready(fd: BorrowedFd<'_>) -> io::Result<bool> {
    use rustix::fs::{FileType, fstat, stat};
    let file = fstat(fd)?;
    let is_device = |path| stat(path).is_ok_and(|device| device.st_rdev == file.st_rdev);
    Ok(match FileType::from_raw_mode(file.st_mode) {
        FileType::RegularFile => true,
        FileType::CharacterDevice => is_device("/dev/null") || is_device("/dev/zero"),
        _ => false,
    })
}

/// A socket that is always readable and writable, to be watched in such a file's place, and its
/// other end.
pub(super) fn stand_in() -> io::Result<(OwnedFd, OwnedFd)> {
    let (watched, mut other_end) = UnixStream::pair()?;
    other_end.write_all(&[0])?;
    Ok((watched.into(), other_end.into()))
}
