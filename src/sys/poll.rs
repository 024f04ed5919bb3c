//! `poll` and `WSAPoll`, over an array that outlives the call.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::{AsFd, BorrowedFd, RawFd};

// `WSAPoll` fails the whole call on any flag but these two. Urgent data is not asked for
// anywhere: it stays signalled until it is read, and the next poll reports what follows it.
#[cfg(windows)]
const INPUT: PollFlags = PollFlags::RDNORM;
#[cfg(windows)]
const OUTPUT: PollFlags = PollFlags::WRNORM;
#[cfg(unix)]
const INPUT: PollFlags = PollFlags::IN;
#[cfg(unix)]
const OUTPUT: PollFlags = PollFlags::OUT;

#[cfg(any(target_os = "linux", target_os = "freebsd"))]
const END_OF_INPUT: PollFlags = PollFlags::RDHUP;
#[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
const END_OF_INPUT: PollFlags = PollFlags::empty();

/// How much sooner than asked a poll may time out. Windows counts in ticks of 15.6 ms.
pub(crate) const TIMEOUT_SLACK: Duration =
    if cfg!(windows) { Duration::from_millis(16) } else { Duration::ZERO };

/// What a poll said of one descriptor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Readiness(PollFlags);

impl Readiness {
    pub(crate) fn has_input(self) -> bool {
        self.0.intersects(INPUT)
    }

    pub(crate) fn has_room(self) -> bool {
        self.0.intersects(OUTPUT)
    }

    pub(crate) fn input_ended(self) -> bool {
        self.0.intersects(END_OF_INPUT | PollFlags::HUP)
    }

    pub(crate) fn is_broken(self) -> bool {
        self.0.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL)
    }

    /// A hang-up and nothing else. On Windows this may be a mere half-close.
    pub(crate) fn is_bare_hang_up(self) -> bool {
        self.0 == PollFlags::HUP
    }
}

/// Whether a later poll may work. Each call allocates, and some systems say `EAGAIN` if that fails.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
        || super::socket::is_shortage(error)
}

pub(super) fn write_would_block(socket: &impl AsFd) -> io::Result<bool> {
    let mut entries = [PollFd::new(socket, OUTPUT)];
    rustix::event::poll(&mut entries, Some(&Timespec::default()))?;
    Ok(entries[0].revents().is_empty())
}

/// A dense array of descriptors. Each must stay open whenever the array is polled.
#[derive(Debug, Default)]
pub(crate) struct PollArray(Vec<PollFd<'static>>);

impl PollArray {
    pub(crate) fn push(&mut self, fd: RawFd, read: bool, write: bool, fin: bool) {
        let mut wanted = PollFlags::empty();
        wanted.set(INPUT, read);
        wanted.set(END_OF_INPUT, read || fin);
        wanted.set(OUTPUT, write);
        // SAFETY: the descriptor is open now, and the borrow is only ever passed to `poll`. The
        // selector takes an entry out before it polls again if its owner has deregistered it.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        self.0.push(PollFd::from_borrowed_fd(fd, wanted));
    }

    /// Removes an entry by moving the last one, with its readiness, into its slot.
    pub(crate) fn swap_remove(&mut self, slot: usize) {
        self.0.swap_remove(slot);
    }

    /// Waits for readiness. The array must not be empty, which `WSAPoll` refuses.
    pub(crate) fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        // The count is of no use: Wine leaves invalid descriptors out of it.
        rustix::event::poll(&mut self.0, timeout.as_ref())?;
        Ok(())
    }

    /// What the last poll said of a slot, if anything.
    pub(crate) fn readiness(&self, slot: usize) -> Option<Readiness> {
        Some(self.0[slot].revents()).filter(|flags| !flags.is_empty()).map(Readiness)
    }
}
