//! A level-triggered selector on `WSAPoll` or `poll`, whose turn costs only the busy sockets.
//!
//! The loop's thread polls the sockets that are new or were lately ready. Those that stay quiet
//! move to helper threads, which sleep until one turns ready and then hand it back.

mod batch;
mod exchange;
mod helper;
#[cfg(all(test, loopwright_loom))]
mod models;
mod stalled;
#[cfg(all(test, not(loopwright_loom)))]
mod tests;

use std::io;
use std::time::Instant;

use rustix::fd::{AsRawFd, BorrowedFd};
use slab::Slab;

use self::batch::{Batch, Socket};
use self::exchange::Report;
use self::helper::Helper;
use self::stalled::Stalled;
use super::timeout::LONGEST_SLEEP;
use super::{Event, Interest, Token, Wait, Waker};
use crate::sys::poll::{TIMEOUT_SLACK, is_transient};

/// Time is counted in selects: a quiet socket costs nothing while the loop sleeps.
#[derive(Clone, Copy)]
struct Tuning {
    sockets_per_batch: usize,
    /// By then, polling a socket in vain has cost about as much as fetching it back would.
    quiet_after_selects: u64,
    sweep_every_selects: u64,
    /// Fewer quiet sockets than this are not worth waking a helper for.
    smallest_sweep: usize,
    helper_stack_bytes: usize,
}

const TUNING: Tuning = Tuning {
    sockets_per_batch: 1023, // and the wakeup descriptor
    quiet_after_selects: 512,
    sweep_every_selects: 128,
    smallest_sweep: 32,
    helper_stack_bytes: 256 * 1024,
};

pub(super) struct Batched {
    /// The loop thread's batch. It may overflow between selects.
    active: Batch,
    stalled: Stalled,
    /// Always enough to hold every registration, so that only `register` can fail for want of one.
    helpers: Slab<Helper>,
    /// By token index: the key of the helper that has the socket.
    helper_of: Vec<Option<u32>>,
    registrations: usize,
    selects: u64,
    /// Scratch space for `demote`.
    by_age: Vec<Socket>,
    waker: Waker,
    tuning: Tuning,
}

impl Batched {
    pub(super) fn new(waker: Waker) -> Self {
        Self {
            active: Batch::new(waker.clone()),
            stalled: Stalled::new(waker.clone()),
            helpers: Slab::new(),
            helper_of: Vec::new(),
            registrations: 0,
            selects: 0,
            by_age: Vec::new(),
            waker,
            tuning: TUNING,
        }
    }

    pub(super) fn register(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        if self.registrations == self.capacity() {
            self.start_helper()?;
        }
        self.registrations += 1;
        if self.helper_of.len() <= token.index as usize {
            self.helper_of.resize(token.index as usize + 1, None);
        }
        self.watch(fd, token, interest);
        Ok(())
    }

    pub(super) fn modify(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) {
        if old != new {
            self.unwatch(token);
            self.watch(fd, token, new);
        }
    }

    pub(super) fn deregister(&mut self, token: Token) {
        self.unwatch(token);
        self.registrations -= 1;
    }

    pub(super) fn select(&mut self, events: &mut Vec<Event>, wait: Wait) -> io::Result<bool> {
        self.selects += 1;
        let (woken, outcome) = match self.sleep(events, wait) {
            Ok(true) => (true, self.collect_reports(events)),
            result => (false, result.map(drop)),
        };
        match outcome {
            Err(error) if !is_transient(&error) => Err(error),
            _ => Ok(woken),
        }
    }

    /// Polls the loop thread's batch until there is a cause to return. True after a wakeup.
    fn sleep(&mut self, events: &mut Vec<Event>, wait: Wait) -> io::Result<bool> {
        let events_before = events.len();
        loop {
            let next_review = self.stalled.review(&mut self.active)?;
            self.rebalance();
            let timeout = wait.timeout(Instant::now).into_iter().chain(next_review).min();
            self.active.poll(timeout)?;
            self.report_active(events);
            let woken = self.active.take_wakeup();
            if woken || events.len() > events_before {
                return Ok(woken);
            }
            // An early return that none of these explains is the caller's to count as a spin.
            let left = wait.timeout(Instant::now);
            let cut_short = next_review.is_some()
                || timeout == Some(LONGEST_SLEEP)
                || left.is_some_and(|left| left <= TIMEOUT_SLACK);
            if !cut_short || wait.is_over() {
                return Ok(false);
            }
        }
    }

    fn report_active(&mut self, events: &mut Vec<Event>) {
        self.active.retain_ready(|socket, readiness| {
            events.push(socket.event(readiness));
            socket.active_at = self.selects;
            let stalls = !socket.interest.read && readiness.is_bare_hang_up();
            if stalls {
                self.stalled.insert(*socket);
            }
            !stalls
        });
    }

    /// Takes over what the helpers found ready. They share one wakeup, so all are asked.
    fn collect_reports(&mut self, events: &mut Vec<Event>) -> io::Result<()> {
        let mut outcome = Ok(());
        for (_, helper) in &mut self.helpers {
            outcome = outcome.and(helper.collect(|Report { socket, event }| {
                events.push(event);
                self.helper_of[socket.token.index as usize] = None;
                self.active.insert(Socket { active_at: self.selects, ..socket });
            }));
        }
        outcome
    }

    /// A socket with no interest is in no array, since a poll reports a hang-up regardless.
    fn watch(&mut self, fd: BorrowedFd<'_>, token: Token, interest: Interest) {
        if interest != Interest::default() {
            let fd = fd.as_raw_fd();
            self.active.insert(Socket { fd, token, interest, active_at: self.selects });
        }
    }

    fn unwatch(&mut self, token: Token) {
        if let Some(key) = self.helper_of[token.index as usize].take() {
            self.helpers[key as usize].remove(token);
        } else if self.active.remove(token).is_none() {
            self.stalled.remove(token);
        }
    }

    fn capacity(&self) -> usize {
        (1 + self.helpers.len()) * self.tuning.sockets_per_batch
    }

    fn start_helper(&mut self) -> io::Result<()> {
        let helper = Helper::start(self.waker.clone(), self.tuning.helper_stack_bytes)
            .inspect_err(|error| log::debug!("cannot start a selector's helper thread: {error}"))?;
        self.helpers.insert(helper);
        Ok(())
    }

    /// Trims the loop thread's batch, retires spare helpers and sets the others going.
    fn rebalance(&mut self) {
        // A quiet listener would otherwise keep a thread for good.
        let few = self.tuning.smallest_sweep.min(self.tuning.sockets_per_batch);
        if self.registrations < few && !self.helpers.is_empty() {
            for socket in self.helpers.drain().flat_map(Helper::recall) {
                self.helper_of[socket.token.index as usize] = None;
                self.active.insert(socket);
            }
        }
        let (count, limit) = (self.active.sockets().len(), self.tuning.sockets_per_batch);
        if count > limit {
            // Make room to spare, or each new connection would cost some helper a poll.
            self.demote(count - limit + limit / 4);
        } else if self.selects.is_multiple_of(self.tuning.sweep_every_selects) {
            self.sweep();
        }
        let mut spare = (self.capacity() - self.registrations) / limit;
        self.helpers.retain(|_, helper| {
            let retires = helper.load() == 0 && spare > 0;
            if retires {
                spare -= 1;
            } else {
                helper.resume();
            }
            !retires
        });
    }

    /// Demotes the sockets that have stayed quiet, if there are enough of them.
    fn sweep(&mut self) {
        let is_quiet =
            |socket: &&Socket| self.selects - socket.active_at >= self.tuning.quiet_after_selects;
        let quiet = self.active.sockets().iter().filter(is_quiet).count();
        if quiet >= self.tuning.smallest_sweep {
            let left_over = quiet - self.demote(quiet);
            // Without another helper they stay where they are, which is slower but as correct.
            if left_over > 0 && self.start_helper().is_ok() {
                self.demote(left_over);
            }
        }
    }

    /// Gives helpers with room up to `count` of the longest quiet sockets. Returns how many.
    fn demote(&mut self, count: usize) -> usize {
        self.by_age.clear();
        self.by_age.extend_from_slice(self.active.sockets());
        self.by_age.sort_unstable_by_key(|socket| socket.active_at);
        let mut oldest = self.by_age.iter().take(count);
        for (key, helper) in &mut self.helpers {
            for socket in oldest.by_ref().take(self.tuning.sockets_per_batch - helper.load()) {
                self.active.remove(socket.token);
                self.helper_of[socket.token.index as usize] = Some(key as u32);
                helper.insert(*socket);
            }
        }
        count - oldest.len()
    }
}
