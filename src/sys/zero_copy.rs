//! Moving bytes from a file or a socket to a socket inside the kernel, on Linux.

use rustix::fd::OwnedFd;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use socket2::Socket;
use std::fs::File;
use std::mem::MaybeUninit;
use std::{io, ptr};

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

    pub fn fill_from(&self, socket: &Socket, limit: usize) -> io::Result<usize> {
        Ok(splice(socket, None, &self.writer, None, limit, SpliceFlags::NONBLOCK)?)
    }

    pub fn send_to(&self, socket: &Socket, len: usize) -> io::Result<usize> {
        let send = || splice(&self.reader, None, socket, None, len, SpliceFlags::NONBLOCK);
        Ok(without_sigpipe(len, send)?)
    }

    /// Appends the `len` bytes that the pipe holds to `buffer`.
    pub fn take(&self, buffer: &mut Vec<u8>, len: usize) -> io::Result<()> {
        buffer.reserve(len);
        // One read takes all that a pipe holds, as far as there is room.
        rustix::io::read(&self.reader, rustix::buffer::spare_capacity(buffer))?;
        Ok(())
    }
}

/// These calls have no `MSG_NOSIGNAL`, so the signal is blocked on this thread for the call, and
/// taken back if it was raised. A call that sends a part and then fails raises it too.
fn without_sigpipe(
    len: usize,
    send: impl FnOnce() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    let (mut sigpipe, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigemptyset` initialises `sigpipe` before any use, and `pthread_sigmask`, which
    // cannot fail with these arguments, initialises `before`.
    let (sigpipe, before) = unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), before.as_mut_ptr());
        (sigpipe, before)
    };
    let result = send();
    // SAFETY: both sets were initialised above, and the null pointers are optional outputs.
    unsafe {
        if result != Ok(len) && result != Err(Errno::AGAIN) {
            libc::sigtimedwait(sigpipe.as_ptr(), ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
    result
}
