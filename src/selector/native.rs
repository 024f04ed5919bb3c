//! epoll and kqueue, through mio. Edge-triggered, and always listening for input.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;

use super::timeout::LONGEST_SLEEP;
use super::{Event, Interest, Token, Wait, Waker};
#[cfg(target_os = "linux")]
use crate::sys::alarm::Alarm;

const WAKER: mio::Token = mio::Token(usize::MAX);
const ALARM: mio::Token = mio::Token(usize::MAX - 1);
/// The kernel keeps any further events for the next select.
const EVENTS_PER_SELECT: usize = 1024;

pub(super) struct Native {
    poll: mio::Poll,
    ready: mio::Events,
    /// By index. A mio token is too small for both halves of ours on a 32-bit system.
    generations: Vec<u32>,
    waker: Waker,
    #[cfg(target_os = "linux")]
    alarm: Alarm,
}

impl Native {
    pub(super) fn new(waker: Waker) -> io::Result<Self> {
        let native = Self {
            poll: mio::Poll::new()?,
            ready: mio::Events::with_capacity(EVENTS_PER_SELECT),
            generations: Vec::new(),
            waker,
            #[cfg(target_os = "linux")]
            alarm: Alarm::new()?,
        };
        // A wakeup sent earlier left the descriptor readable, which registering reports.
        native.add(native.waker.fd(), WAKER, mio::Interest::READABLE)?;
        #[cfg(target_os = "linux")]
        native.add(native.alarm.fd(), ALARM, mio::Interest::READABLE)?;
        Ok(native)
    }

    fn add(&self, fd: BorrowedFd<'_>, key: mio::Token, wanted: mio::Interest) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), key, wanted)
    }

    pub(super) fn register(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        let index = token.index as usize;
        self.add(fd, mio::Token(index), to_mio(interest))?;
        if self.generations.len() <= index {
            self.generations.resize(index + 1, 0);
        }
        self.generations[index] = token.generation;
        Ok(())
    }

    pub(super) fn modify(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        if old.write == new.write {
            return Ok(());
        }
        let key = mio::Token(token.index as usize);
        self.poll.registry().reregister(&mut SourceFd(&fd.as_raw_fd()), key, to_mio(new))
    }

    pub(super) fn deregister(&mut self, fd: BorrowedFd<'_>) {
        if let Err(error) = self.poll.registry().deregister(&mut SourceFd(&fd.as_raw_fd())) {
            log::debug!("cannot deregister descriptor {}: {error}", fd.as_raw_fd());
        }
    }

    pub(super) fn select(&mut self, events: &mut Vec<Event>, wait: Wait) -> io::Result<bool> {
        let events_before = events.len();
        loop {
            let timeout = self.prepare_sleep(wait)?;
            match self.poll.poll(&mut self.ready, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(false),
                result => result?,
            }
            let mut woken = false;
            let mut timed_out = timeout == Some(LONGEST_SLEEP);
            for ready in &self.ready {
                match ready.token() {
                    WAKER => woken = true,
                    ALARM => timed_out = true,
                    mio::Token(index) => {
                        let generation = self.generations[index];
                        events.push(from_mio(Token { index: index as u32, generation }, ready));
                    }
                }
            }
            // Every write to an eventfd is a new edge, and its 64-bit counter never fills.
            if woken && !cfg!(target_os = "linux") {
                self.waker.drain();
            }
            // Sleep again only after a clamped timeout, or an alarm set for an earlier wait.
            if woken || events.len() > events_before || !timed_out || wait.is_over() {
                return Ok(woken);
            }
        }
    }

    /// Hands any deadline to the alarm, and returns the timeout that is left for the poll.
    #[cfg(target_os = "linux")]
    fn prepare_sleep(&mut self, wait: Wait) -> io::Result<Option<Duration>> {
        let mut now = None;
        match (wait.timeout(|| *now.insert(Instant::now())), now) {
            (Some(delay), Some(now)) if !delay.is_zero() => {
                self.alarm.ring_within(now, delay).map(|()| None)
            }
            (timeout, _) => Ok(timeout),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn prepare_sleep(&mut self, wait: Wait) -> io::Result<Option<Duration>> {
        Ok(wait.timeout(Instant::now))
    }
}

fn to_mio(interest: Interest) -> mio::Interest {
    let input = mio::Interest::READABLE;
    // Urgent data cuts a read short with bytes left, so the reader has to hear of it.
    #[cfg(target_os = "linux")]
    let input = input | mio::Interest::PRIORITY;
    if interest.write { input | mio::Interest::WRITABLE } else { input }
}

fn from_mio(token: Token, ready: &mio::event::Event) -> Event {
    let broken = ready.is_error() || ready.is_write_closed();
    let exceptional = broken || ready.is_read_closed() || ready.is_priority();
    Event {
        token,
        readable: exceptional || ready.is_readable(),
        writable: broken || ready.is_writable(),
        exceptional,
        hung_up: ready.is_read_closed(),
    }
}
