//! Making a terminal or a standard stream non-blocking without harm to its other users.
//!
//! `O_NONBLOCK` belongs to the open file, not to the descriptor. On a terminal, standard input,
//! standard output and the shell all share one open file.

use rustix::fs::{Mode, OFlags, fcntl_getfl, fstat};
use rustix::io::{fcntl_getfd, fcntl_setfd, ioctl_fionbio};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{isatty, tcgetsid, ttyname};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

const STREAMS: [BorrowedFd<'static>; 3] = [stdin(), stdout(), stderr()];

#[derive(Clone, Copy)]
struct Stream {
    /// How many channels watch its file, on all loops.
    watchers: usize,
    was_blocking: bool,
}

fn streams() -> MutexGuard<'static, [Stream; 3]> {
    static ALL: Mutex<[Stream; 3]> = Mutex::new([Stream { watchers: 0, was_blocking: false }; 3]);
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes standard streams blocking again, once no channel watches their file.
pub(super) struct SavedModes(Vec<usize>);

impl SavedModes {
    pub fn of_streams_sharing(fd: BorrowedFd<'_>) -> Self {
        let identity = |fd| fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
        let own = identity(fd);
        let shared =
            Vec::from_iter((0..3).filter(|&it| own.is_some() && identity(STREAMS[it]) == own));
        let mut streams = streams();
        for &number in &shared {
            let stream = &mut streams[number];
            if stream.watchers == 0 {
                let flags = fcntl_getfl(STREAMS[number]);
                stream.was_blocking = flags.is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));
            }
            stream.watchers += 1;
        }
        Self(shared)
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        let mut streams = streams();
        for &number in &self.0 {
            let stream = &mut streams[number];
            stream.watchers -= 1;
            if stream.watchers == 0 && stream.was_blocking {
                // It fails only if the stream has been closed.
                let _ = ioctl_fionbio(STREAMS[number], false);
            }
        }
    }
}

/// If `fd` is a terminal, opens that again under the same number, so that nobody shares its flags.
/// They then stay as they were for the shell, even if this process is killed.
pub(super) fn unshare_terminal(fd: BorrowedFd<'_>) -> io::Result<()> {
    // Opening a pseudo-terminal's master again would make a new terminal.
    if !isatty(fd) || rustix::pty::ptsname(fd, []).is_ok() {
        return Ok(());
    }
    let (status, descriptor_flags) = (fcntl_getfl(fd)?, fcntl_getfd(fd)?);
    // Whoever made it non-blocking has chosen that for all its users.
    if status.contains(OFlags::NONBLOCK) {
        return Ok(());
    }
    let flags = (status & OFlags::RWMODE) | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let open = |path: &std::ffi::CStr| rustix::fs::open(path, flags, Mode::empty());
    let own = match ttyname(fd, []).and_then(|path| open(&path)) {
        // After `su`, the controlling terminal opens only by this name. macOS cannot poll it.
        Err(_) if cfg!(target_os = "linux") && tcgetsid(fd).is_ok() => open(c"/dev/tty")?,
        result => result?,
    };
    // SAFETY: both are open. The call is atomic, so `fd` stays open, and on the same terminal.
    if unsafe { libc::dup2(own.as_raw_fd(), fd.as_raw_fd()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(fcntl_setfd(fd, descriptor_flags)?)
}
