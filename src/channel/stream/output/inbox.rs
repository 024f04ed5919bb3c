//! Output that other threads push to a stream. It coalesces here, and one task fetches it all.

use super::Active;
use crate::buffer::{Output, SHARE_FROM_BYTES};
use crate::channel::Channels;
use crate::selector::Token;
use crate::task::{Refusal, catch};
use bytes::Bytes;
use slab::Slab;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

/// An empty inbox keeps at most this much memory.
const RETAINED_BYTES: usize = 256;

pub(crate) struct Inbox {
    contents: Mutex<Contents>,
    /// What all of the loop's inboxes hold, which the ledger shares with them.
    total: Arc<AtomicU64>,
    /// What the ledger held when the loop last looked at any of its inboxes.
    used: Arc<AtomicU64>,
}

#[derive(Default)]
struct Contents {
    output: Output,
    /// This inbox's part of `total`.
    charged: u64,
    limits: Limits,
    /// The longest write that was refused since one was last taken.
    refused_len: u64,
    /// A writer has met back-pressure or asked for room, so it is sending a stream and may have more.
    has_producer: bool,
    /// Writers that wait for room. A waker is taken when it is used.
    waiters: Slab<Option<Waker>>,
    is_closed: bool,
}

/// What the loop saw when it last looked.
#[derive(Default)]
struct Limits {
    /// What the channel had queued.
    backlog: u64,
    cap: u64,
    high_watermark: u64,
    budget: u64,
}

impl Inbox {
    /// Like `write_shared`, it calls `announce` if the loop does not yet know of any output here.
    pub fn write(&self, bytes: &[u8], announce: impl FnOnce()) -> Result<(), Refusal> {
        self.push(bytes.len(), |output| output.push_copy(bytes), announce)
    }

    pub fn write_shared(&self, bytes: &Bytes, announce: impl FnOnce()) -> Result<(), Refusal> {
        match bytes.len() {
            ..SHARE_FROM_BYTES => self.write(bytes, announce),
            len => self.push(len, |output| output.push_shared(bytes), announce),
        }
    }

    fn push(
        &self,
        len: usize,
        push: impl FnOnce(&mut Output) -> u64,
        announce: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let mut contents = self.contents();
        if contents.is_closed {
            return Err(Refusal::Closed);
        }
        if !self.has_room(&contents, len as u64) {
            contents.refused_len = contents.refused_len.max(len as u64);
            contents.has_producer = true;
            return Err(Refusal::Full);
        }
        let is_first = contents.output.is_empty() && len > 0;
        push(&mut contents.output);
        contents.refused_len = 0;
        contents.has_producer |= contents.backlog() > contents.limits.high_watermark;
        self.recharge(&mut contents);
        drop(contents);
        if is_first {
            announce();
        }
        Ok(())
    }

    fn has_room(&self, contents: &Contents, len: u64) -> bool {
        let Limits { cap, high_watermark, budget, .. } = contents.limits;
        let after = contents.backlog() + len;
        // The last quarter of the budget is kept for channels that are not backed up.
        let level = if after <= high_watermark { budget } else { budget - budget / 4 };
        let (total, used) = (self.total.load(Relaxed), self.used.load(Relaxed));
        match contents.backlog() {
            // One write of any size is taken, but not one for each of a crowd of channels. It may
            // pass the budget a little, or writers that keep that full would starve this one.
            0 => total == 0 || total + used <= budget + budget / 8,
            _ => after <= cap && total + used + len <= level,
        }
    }

    fn recharge(&self, contents: &mut Contents) {
        let output = &contents.output;
        let charge =
            if output.is_empty() { 0 } else { output.len().max(output.footprint() as u64) };
        let before = mem::replace(&mut contents.charged, charge);
        if charge != before {
            self.total.fetch_add(charge.wrapping_sub(before), Relaxed);
        }
    }

    pub fn is_writable(&self) -> bool {
        let contents = self.contents();
        !contents.is_closed && contents.backlog() <= contents.limits.high_watermark
    }

    /// Ready once the backlog is within the high watermark and a refused write would be taken.
    /// `key` is the caller's place among the waiters, which it must give to `stop_waiting`.
    pub fn poll_writable(
        &self,
        key: &mut Option<usize>,
        waker: &Waker,
    ) -> Poll<Result<(), Refusal>> {
        let mut contents = self.contents();
        contents.has_producer = true;
        if self.ends_waits(&contents) {
            return Poll::Ready(if contents.is_closed { Err(Refusal::Closed) } else { Ok(()) });
        }
        let key = *key.get_or_insert_with(|| contents.waiters.insert(None));
        contents.waiters[key] = Some(waker.clone());
        Poll::Pending
    }

    pub fn stop_waiting(&self, key: usize) {
        self.contents().waiters.remove(key);
    }

    fn ends_waits(&self, contents: &Contents) -> bool {
        let is_low = contents.backlog() <= contents.limits.high_watermark;
        // Nothing would wake the writer of a channel without a backlog, so it tries again at once.
        let may_try = contents.backlog() == 0 || self.has_room(contents, contents.refused_len);
        contents.is_closed || (is_low && may_try)
    }

    /// Makes a change, and then wakes the writers that no longer have to wait.
    fn change<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = self.contents();
        let result = change(&mut contents);
        self.recharge(&mut contents);
        if !contents.waiters.is_empty() && self.ends_waits(&contents) {
            let wakers = Vec::from_iter(contents.waiters.iter_mut().filter_map(|it| it.1.take()));
            // A waker is the user's code, which may use a handle or panic.
            drop(contents);
            wakers.into_iter().for_each(|waker| drop(catch(|| waker.wake())));
        }
        result
    }

    /// Refuses further output, and returns whether it did already. What it holds is still fetched.
    pub fn close(&self) -> bool {
        self.change(|contents| mem::replace(&mut contents.is_closed, true))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    fn backlog(&self) -> u64 {
        self.output.len() + self.limits.backlog
    }
}

impl Channels {
    /// The stream's inbox, or a closed one if it takes no more output.
    pub fn inbox(&mut self, token: Token) -> Arc<Inbox> {
        let total = Arc::clone(self.common.ledger.inboxes());
        let used = Arc::clone(self.common.ledger.published());
        let new = |is_closed| {
            Arc::new(Inbox {
                contents: Mutex::new(Contents { is_closed, ..Contents::default() }),
                total,
                used,
            })
        };
        let is_open = |it: &Active<'_>| it.state().can_write() && !it.state().ends_output();
        let Some(active) = self.stream(token).filter(is_open) else { return new(true) };
        let inbox = Arc::clone(active.stream.extra().inbox.get_or_insert_with(|| new(false)));
        active.publish_backlog();
        inbox
    }

    pub fn fetch_inbox(&mut self, token: Token) {
        self.note_callback();
        if let Some(mut active) = self.stream(token) {
            active.take_inbox();
            self.enforce_ceiling();
        }
    }
}

impl Active<'_> {
    fn inbox(&self) -> Option<&Arc<Inbox>> {
        self.stream.extra.as_ref()?.inbox.as_ref()
    }

    /// Whether a thread that is sending a stream through a handle may have more to send.
    pub(in crate::channel::stream) fn has_remote_producer(&self) -> bool {
        self.inbox().is_some_and(|inbox| {
            let contents = inbox.contents();
            contents.has_producer && !contents.is_closed && Arc::strong_count(inbox) > 1
        })
    }

    /// Forgets that a handle was sending a stream, which was the business of an earlier handler.
    pub(in crate::channel::stream) fn forget_remote_producer(&self) {
        if let Some(inbox) = self.inbox() {
            inbox.contents().has_producer = false;
        }
    }

    pub(in crate::channel::stream) fn publish_backlog(&self) {
        let Some(inbox) = self.inbox() else { return };
        let limits = Limits {
            backlog: self.stream.queued_bytes(),
            cap: self.settings().output_cap,
            high_watermark: self.settings().high_watermark,
            budget: self.common.ledger.budget(),
        };
        inbox.used.store(self.common.ledger.used(), Relaxed);
        inbox.change(|contents| contents.limits = limits);
    }

    pub(in crate::channel::stream) fn take_inbox(&mut self) {
        let Some(inbox) = self.inbox().filter(|it| !it.contents().output.is_empty()).cloned()
        else {
            return;
        };
        // These bytes follow those fetched earlier, even while an ordered reply fills its place.
        let filling = self.stream.queue.as_mut().and_then(|queue| queue.gaps.filling.take());
        // The lock is not held past the move, since passing a limit closes the inbox.
        let added = self.push(|output, ledger| {
            let contents = &mut *inbox.contents();
            contents.output.shared().for_each(|bytes| ledger.charge_shared(bytes));
            contents.limits.backlog += contents.output.len();
            inbox.used.fetch_add(contents.charged, Relaxed);
            let added = output.append(&mut contents.output);
            if contents.output.footprint() > RETAINED_BYTES {
                contents.output = Output::default();
            }
            inbox.recharge(contents);
            added
        });
        if let Some(queue) = &mut self.stream.queue {
            queue.gaps.filling = filling;
        }
        self.apply_watermark(added);
    }

    /// Queues what the inbox has accepted, and lets it accept no more. Returns whether a handle had
    /// asked for a close.
    pub(in crate::channel::stream) fn close_inbox(&mut self) -> bool {
        let Some(was_closed) = self.inbox().map(|inbox| inbox.close()) else { return false };
        self.take_inbox();
        self.stream.extra().inbox = None;
        was_closed
    }

    /// Closes the inbox, and returns how many bytes are lost with it.
    pub(super) fn discard_inbox(&mut self) -> u64 {
        let inbox = self.stream.extra.as_mut().and_then(|extra| extra.inbox.take());
        let Some(inbox) = inbox else { return 0 };
        // The output is dropped after the lock, since the owner of shared bytes may use a handle then.
        let lost = inbox.change(|contents| {
            contents.is_closed = true;
            mem::take(&mut contents.output)
        });
        lost.len()
    }
}
