//! Moving bytes from a file or a socket to a socket inside the kernel, on Linux.

use rustix::fd::OwnedFd;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use socket2::Socket;
use std::fs::File;
use std::{io, mem, ptr};

/// `None` means that the caller should copy instead. That goes for every failure too, since only a
/// separate read and send show whether the file or the socket is at fault.
pub(crate) fn send_file(
    socket: &Socket,
    file: &File,
    mut offset: u64,
    len: usize,
) -> Option<io::Result<usize>> {
    match without_sigpipe(len, || rustix::fs::sendfile(socket, file, Some(&mut offset), len)) {
        Ok(count @ 1..) => Some(Ok(count)),
        Err(Errno::AGAIN) => Some(Err(Errno::AGAIN.into())),
        _ => None,
    }
}

/// The kernel buffer between two spliced sockets.
pub(crate) struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Pipe {
    pub fn new(capacity: usize) -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Refused over the user's quota of pipe pages. The default size works too, only slower.
        let _ = fcntl_setpipe_size(&writer, capacity);
        Ok(Self { reader, writer })
    }

    /// Zero means that the caller should read in the ordinary way.
    pub fn fill_from(&self, socket: &Socket, limit: usize) -> io::Result<usize> {
        zero_if_refused(splice(socket, None, &self.writer, None, limit, SpliceFlags::NONBLOCK))
    }

    /// The caller takes what this leaves in the pipe, and sends it in the ordinary way.
    pub fn send_to(&self, socket: &Socket, len: usize) -> io::Result<usize> {
        let send = || splice(&self.reader, None, socket, None, len, SpliceFlags::NONBLOCK);
        zero_if_refused(without_sigpipe(len, send))
    }

    /// Appends the `len` bytes that the pipe holds to `buffer`.
    pub fn take(&self, buffer: &mut Vec<u8>, len: usize) -> io::Result<()> {
        buffer.reserve(len);
        // One read takes all that a pipe holds, as far as there is room.
        rustix::io::read(&self.reader, rustix::buffer::spare_capacity(buffer))?;
        Ok(())
    }
}

/// A sandbox, or a kind of socket, may refuse `splice` although the connection is sound.
fn zero_if_refused(result: Result<usize, Errno>) -> io::Result<usize> {
    match result {
        Err(Errno::INVAL | Errno::NOSYS | Errno::PERM | Errno::ACCESS | Errno::OPNOTSUPP) => Ok(0),
        result => Ok(result?),
    }
}

/// These calls have no `MSG_NOSIGNAL`, so the signal is blocked on this thread for the call, and
/// taken back if the call raised it. One that sends a part and then fails raises it too.
fn without_sigpipe(
    len: usize,
    send: impl FnOnce() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    let blocked = BlockedSigpipe::new();
    let result = send();
    if result == Err(Errno::PIPE) || result.is_ok_and(|count| count < len) {
        blocked.take_back();
    }
    result
}

/// Keeps SIGPIPE blocked on this thread until it is dropped.
struct BlockedSigpipe {
    only_sigpipe: libc::sigset_t,
    mask_before: libc::sigset_t,
    /// The host program had blocked the signal itself, and one was waiting for it.
    was_pending: bool,
}

impl BlockedSigpipe {
    fn new() -> Self {
        // SAFETY: all zeros is a valid signal set, and each call is given valid sets.
        unsafe {
            let [mut only_sigpipe, mut mask_before, mut pending] = mem::zeroed();
            libc::sigemptyset(&mut only_sigpipe);
            libc::sigaddset(&mut only_sigpipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &only_sigpipe, &mut mask_before);
            let was_pending = libc::sigismember(&mask_before, libc::SIGPIPE) == 1
                && libc::sigpending(&mut pending) == 0
                && libc::sigismember(&pending, libc::SIGPIPE) == 1;
            Self { only_sigpipe, mask_before, was_pending }
        }
    }

    /// Discards a SIGPIPE that a send has raised, and leaves one that came from anywhere else.
    fn take_back(&self) {
        if self.was_pending {
            return;
        }
        // SAFETY: all zeros is a valid `siginfo_t` and `timespec`, and a signal with the code
        // `SI_USER` has a sender's pid.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            if libc::sigtimedwait(&self.only_sigpipe, &mut info, &mem::zeroed()) != libc::SIGPIPE {
                return;
            }
            // The kernel raises a send's signal in this process's name. Any other is sent again.
            let own_pid = libc::getpid();
            match info.si_code {
                libc::SI_TKILL => _ = libc::raise(libc::SIGPIPE),
                libc::SI_USER if [0, own_pid].contains(&info.si_pid()) => {}
                ..=libc::SI_USER => _ = libc::kill(own_pid, libc::SIGPIPE),
                _ => {}
            }
        }
    }
}

impl Drop for BlockedSigpipe {
    fn drop(&mut self) {
        // SAFETY: the mask is the one that `new` saved, and the null pointer is an optional output.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut()) };
    }
}
