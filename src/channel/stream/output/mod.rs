//! Queueing a stream's output, under its watermarks and cap.

mod cork;
mod flush;
mod gather;
mod inbox;
mod queue;

pub(in crate::channel) use cork::Corks;
pub(in crate::channel) use flush::FLUSH_BUDGET_BYTES;
pub(in crate::channel) use gather::Gather;
pub(crate) use inbox::Inbox;
pub(super) use queue::Queue;
pub(in crate::channel) use queue::Spares;

use super::Active;
use crate::buffer::{Appender, FileRange, Output, SHARE_FROM_BYTES};
use crate::channel::table::Ledger;
use crate::channel::{Channels, CloseReason};
use crate::selector::Token;
use crate::sys::socket::MAX_SEND_BYTES;
use bytes::Bytes;
use std::io::IoSlice;

/// From this size, sending at once saves more in copying than waiting could save in system calls.
const WRITE_THROUGH_BYTES: usize = 16 * 1024;
/// This many high watermarks of output may wait behind an ordered reply before input pauses.
const WATERMARKS_BEHIND_A_REPLY: u64 = 16;

/// Each of these returns `false` if the channel does not take the output, or is cut for it.
impl Channels {
    #[inline]
    pub fn write(&mut self, token: Token, bytes: &[u8]) -> bool {
        if bytes.len() >= WRITE_THROUGH_BYTES {
            return self.write_large(token, bytes);
        }
        self.write_with(token, |tail| tail.put(bytes))
    }

    #[inline]
    pub fn write_with(&mut self, token: Token, fill: impl FnOnce(&mut Appender<'_>)) -> bool {
        // All but the first write of a turn are usually this plain, and there are many of them.
        if let Some(active) = self.stream(token)
            && active.entry.is_dirty()
            && active.stream.state.writes_plainly_at_the_end()
            && let Some(queue) = &mut active.stream.queue
        {
            let capacity = queue.front.tail_capacity();
            let added = queue.front.append_with(fill);
            let is_plain = queue.front.tail_capacity() == capacity
                && queue.front.len() <= active.stream.permit.settings().high_watermark;
            return is_plain || self.note_growth(token, added);
        }
        self.write_among_replies(token, fill)
    }

    /// The same short cut, for a stream whose output has places kept in it.
    #[inline(never)]
    fn write_among_replies(&mut self, token: Token, fill: impl FnOnce(&mut Appender<'_>)) -> bool {
        if let Some(active) = self.stream(token)
            && active.entry.is_dirty()
            && let Some(queue) = &mut active.stream.queue
            && !active.stream.state.complicates_writing()
        {
            let (added, has_grown) = queue.gaps.append_with(&mut queue.front, fill);
            let is_low = queue.len() <= active.stream.permit.settings().high_watermark;
            return (is_low && !has_grown) || self.note_growth(token, added);
        }
        self.push(token, |output, _| output.append_with(fill))
    }

    #[inline]
    pub fn write_shared(&mut self, token: Token, bytes: &Bytes) -> bool {
        if bytes.len() < SHARE_FROM_BYTES {
            return self.write_with(token, |tail| tail.put(bytes));
        }
        self.push(token, |output, ledger| {
            ledger.charge_shared(bytes);
            output.push_shared(bytes)
        })
    }

    pub fn write_file(&mut self, token: Token, range: FileRange) -> bool {
        self.push(token, |output, _| output.push_file(range))
    }

    fn write_large(&mut self, token: Token, bytes: &[u8]) -> bool {
        let sent = self.stream(token).map_or(0, |mut active| active.write_through(bytes));
        sent == bytes.len() || self.push(token, |output, _| output.push_copy(&bytes[sent..]))
    }

    /// Lets `push` add to the output and return how much it added, then applies every limit.
    #[inline]
    pub(super) fn push(
        &mut self,
        token: Token,
        push: impl FnOnce(&mut Output, &mut Ledger) -> u64,
    ) -> bool {
        let Some(mut active) = self.stream(token).filter(|it| it.state().takes_output()) else {
            return false;
        };
        let added = active.push(push);
        let is_plain = active.stream.queued_bytes() <= active.settings().high_watermark
            && !active.common.ledger.is_over_limit();
        is_plain || self.apply_limits(token, added)
    }

    /// Applies every limit to `added` bytes that are already in the queue.
    #[cold]
    fn note_growth(&mut self, token: Token, added: u64) -> bool {
        if let Some(mut active) = self.stream(token) {
            active.push(|_, _| 0);
        }
        self.apply_limits(token, added)
    }

    #[inline(never)]
    fn apply_limits(&mut self, token: Token, added: u64) -> bool {
        if let Some(mut active) = self.stream(token) {
            active.apply_watermark(added);
        }
        self.enforce_ceiling();
        self.is_open(token)
    }
}

impl Active<'_> {
    /// Adds to the output wherever a write goes now, and charges the ledger for it.
    #[inline]
    fn push(&mut self, push: impl FnOnce(&mut Output, &mut Ledger) -> u64) -> u64 {
        self.mark_dirty();
        let queue = &mut **self.stream.queue.get_or_insert_with(|| self.common.spares.lend());
        let ledger = &mut self.common.ledger;
        let used = ledger.used();
        let added = queue.gaps.push(&mut queue.front, |output| push(output, ledger));
        queue.recharge(ledger);
        ledger.note_write(ledger.used().saturating_sub(used));
        added
    }

    /// Follows a write of `added` bytes, which may have passed the high watermark or the cap.
    pub(super) fn apply_watermark(&mut self, added: u64) {
        if self.stream.queued_bytes() <= self.settings().high_watermark {
            return;
        }
        let (state, cap) = (self.state(), self.settings().output_cap);
        let starts_backlog = self.invites_output();
        self.stream.state.become_unwritable();
        self.update_auto_pause();
        let Some(queue) = &mut self.stream.queue else { return };
        if starts_backlog {
            queue.spared_callback = self.common.callback;
        }
        if queue.spared_callback == self.common.callback {
            queue.spared_bytes = queue.len();
        } else if state.is_spared() {
            queue.spared_bytes += added;
        } else if added > 0 && queue.len() > queue.spared_bytes.saturating_add(cap) {
            self.abort(CloseReason::OutputCap);
        }
    }

    /// Whether back-pressure has yet to act, so that the handler is right to answer its input.
    pub(super) fn invites_output(&self) -> bool {
        let state = self.state();
        !state.is_unwritable() || (state.pauses_itself() && !state.is_backed_up())
    }

    /// Pauses the input of an unwritable stream that pauses itself. A backlog that only waits for an
    /// ordered reply is no cause, up to a point, because that reply may depend on later input.
    pub(super) fn update_auto_pause(&mut self) {
        let (state, settings) = (self.state(), self.settings());
        let waits_for_reply = self.stream.queue.as_ref().is_some_and(|queue| {
            let most = settings.high_watermark.saturating_mul(WATERMARKS_BEHIND_A_REPLY);
            let sendable = queue.front.len() + self.stream.link.unflushed();
            !queue.gaps.is_empty() && sendable <= settings.low_watermark && queue.len() <= most
        });
        let is_due = state.pauses_itself() && state.is_unwritable() && !waits_for_reply;
        self.stream.state.set_backed_up(is_due);
    }

    /// Whether bytes sent now would come next in the stream.
    pub(super) fn can_bypass_queue(&self) -> bool {
        self.state().takes_output()
            && self.stream.queue.as_ref().is_none_or(|queue| queue.is_empty())
            && !self.state().cannot_send()
    }

    /// Sends what the socket takes now, and returns how much that was.
    fn write_through(&mut self, bytes: &[u8]) -> usize {
        // Bypass the queue at most once between flushes. Otherwise `while is_writable() { write(..) }`
        // never ends when the peer reads fast.
        if !self.can_bypass_queue() || self.state().has_written_through() {
            return 0;
        }
        self.stream.state.write_through();
        self.mark_dirty();
        let bytes = &bytes[..bytes.len().min(MAX_SEND_BYTES)];
        let result = self.stream.link.send(&[IoSlice::new(bytes)]);
        self.note_sent(result)
    }

    /// Discards and counts all output that has not reached the kernel.
    pub(super) fn drop_output(&mut self) {
        let mut discarded = self.discard_inbox() + self.stream.link.abandon_unflushed();
        if let Some(queue) = self.stream.queue.take() {
            self.common.ledger.release(queue.charged);
            queue.shared().for_each(|bytes| self.common.ledger.release_shared(bytes));
            discarded += queue.len();
        }
        self.count_discarded(discarded);
        self.stream.state.drop_output();
    }

    pub(super) fn count_discarded(&mut self, bytes: u64) {
        if bytes > 0 {
            self.stream.extra().discarded_bytes += bytes;
            self.common.metrics.discarded_bytes.add(bytes);
        }
    }
}
