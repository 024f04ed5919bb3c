//! `poll` and `WSAPoll`, over an array that outlives the call.

use std::ffi::{c_int, c_short};
use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::{AsFd, RawFd};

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
    would_block(socket, OUTPUT)
}

/// Whether a read, or on a listener an accept, would have to wait.
pub(crate) fn read_would_block(socket: &impl AsFd) -> io::Result<bool> {
    would_block(socket, INPUT)
}

fn would_block(socket: &impl AsFd, wanted: PollFlags) -> io::Result<bool> {
    let mut entries = [PollFd::new(socket, wanted)];
    rustix::event::poll(&mut entries, Some(&Timespec::default()))?;
    Ok(entries[0].revents().is_empty())
}

/// C's `pollfd` and `WSAPOLLFD`. Unlike rustix's `PollFd`, it does not claim to borrow the
/// descriptor, which an array that outlives the call could not honour.
#[derive(Debug)]
#[repr(C)]
struct Entry {
    fd: RawFd,
    events: c_short,
    revents: c_short,
}

/// A dense array of descriptor numbers. A poll only looks at them, so a stale one can cause a wrong
/// report but no other harm.
#[derive(Debug, Default)]
pub(crate) struct PollArray(Vec<Entry>);

impl PollArray {
    pub(crate) fn push(&mut self, fd: RawFd, read: bool, write: bool, fin: bool) {
        let mut wanted = PollFlags::empty();
        wanted.set(INPUT, read);
        wanted.set(END_OF_INPUT, read || fin);
        wanted.set(OUTPUT, write);
        self.0.push(Entry { fd, events: wanted.bits() as _, revents: 0 });
    }

    /// Removes an entry by moving the last one, with its readiness, into its slot.
    pub(crate) fn swap_remove(&mut self, slot: usize) {
        self.0.swap_remove(slot);
    }

    /// Waits for readiness. The array must not be empty, which `WSAPoll` refuses.
    pub(crate) fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        // The count is of no use: Wine leaves invalid descriptors out of it.
        match poll(&mut self.0, timeout) {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// What the last poll said of a slot, if anything.
    pub(crate) fn readiness(&self, slot: usize) -> Option<Readiness> {
        let flags = PollFlags::from_bits_retain(self.0[slot].revents as _);
        (!flags.is_empty()).then_some(Readiness(flags))
    }
}

#[cfg(any(target_os = "linux", target_os = "freebsd"))]
fn poll(entries: &mut [Entry], timeout: Option<Duration>) -> c_int {
    use std::ptr;
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: `Entry` is laid out as `pollfd`, and the timeout and the signal mask may be null.
    unsafe { libc::ppoll(entries.as_mut_ptr().cast(), entries.len() as _, timeout, ptr::null()) }
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
fn poll(entries: &mut [Entry], timeout: Option<Duration>) -> c_int {
    #[cfg(unix)]
    use libc::poll as system_poll;
    #[cfg(windows)]
    #[link(name = "ws2_32")]
    unsafe extern "system" {
        #[link_name = "WSAPoll"]
        fn system_poll(entries: *mut Entry, count: u32, milliseconds: c_int) -> c_int;
    }
    let rounded_up = |it: Duration| it.as_nanos().div_ceil(1_000_000).try_into();
    let milliseconds = timeout.map_or(-1, |it| rounded_up(it).unwrap_or(c_int::MAX));
    // SAFETY: `Entry` is laid out as the system's own type, and the count is the slice's.
    unsafe { system_poll(entries.as_mut_ptr().cast(), entries.len() as _, milliseconds) }
}
