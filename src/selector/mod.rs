//! Readiness, behind five operations: register, modify, deregister, select and wake.

mod batched;
mod event;
mod kind;
#[cfg(unix)]
mod native;
#[cfg(all(test, not(loopwright_loom)))]
mod tests;
mod timeout;

use std::io;

use rustix::fd::BorrowedFd;

use self::batched::Batched;
pub(crate) use self::event::{EndInterest, Event, Interest, Token, Wait};
pub use self::kind::SelectorKind;
#[cfg(unix)]
use self::native::Native;
pub(crate) use crate::sys::wakeup::Waker;

/// Waits for many descriptors at once. Each must stay open for as long as it is registered.
///
/// The native selector is edge-triggered and reports input whatever the interest says. The
/// batched selector is level-triggered and reports only what was asked for.
pub(crate) struct Selector(Backend);

enum Backend {
    #[cfg(unix)]
    Native(Native),
    Batched(Box<Batched>),
}

impl Selector {
    /// A selector that `waker` wakes. It may replace an earlier one with the same waker: a wakeup
    /// which that one has not reported is reported by this one.
    pub(crate) fn new(kind: SelectorKind, waker: Waker) -> io::Result<Self> {
        let backend = match kind {
            #[cfg(unix)]
            SelectorKind::Native => Backend::Native(Native::new(waker)?),
            #[cfg(not(unix))]
            SelectorKind::Native => {
                let message = "the native selector needs epoll or kqueue: use the batched one";
                return Err(io::Error::new(io::ErrorKind::Unsupported, message));
            }
            SelectorKind::Batched => Backend::Batched(Box::new(Batched::new(waker))),
        };
        Ok(Self(backend))
    }

    /// Starts watching `fd`. The interest may be empty.
    pub(crate) fn register(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        match &mut self.0 {
            #[cfg(unix)]
            Backend::Native(native) => native.register(fd, token, interest),
            Backend::Batched(batched) => batched.register(fd, token, interest),
        }
    }

    /// Changes the interest of a registered descriptor from `old` to `new`.
    pub(crate) fn modify(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        match &mut self.0 {
            #[cfg(unix)]
            Backend::Native(native) => native.modify(fd, token, old, new),
            Backend::Batched(batched) => {
                batched.modify(fd, token, old, new);
                Ok(())
            }
        }
    }

    /// Stops watching a registered descriptor. On return no thread polls it, so it may be closed
    /// or moved at once.
    #[cfg_attr(windows, expect(unused_variables, reason = "only the native selector needs `fd`"))]
    pub(crate) fn deregister(&mut self, fd: BorrowedFd<'_>, token: Token) {
        match &mut self.0 {
            #[cfg(unix)]
            Backend::Native(native) => native.deregister(fd),
            Backend::Batched(batched) => batched.deregister(token),
        }
    }

    /// Waits, appends what is ready to `events`, and tells whether the waker was signalled.
    ///
    /// Returning early with neither an event nor a wakeup means a signal or a faulty system.
    pub(crate) fn select(&mut self, events: &mut Vec<Event>, wait: Wait) -> io::Result<bool> {
        match &mut self.0 {
            #[cfg(unix)]
            Backend::Native(native) => native.select(events, wait),
            Backend::Batched(batched) => batched.select(events, wait),
        }
    }

    /// Whether the reader may stop after a short read and still hear of any input that is left,
    /// provided that no event for the descriptor was exceptional.
    pub(crate) fn short_read_drains(&self, is_tcp: bool) -> bool {
        let is_level_triggered = matches!(self.0, Backend::Batched(_));
        is_level_triggered || (is_tcp && cfg!(target_os = "linux"))
    }
}
