//! Every way in which a stream ends, in the order in which a close goes.
//!
//! ```text
//! wind down ──▶ close ──▶ on_closing ──▶ end of output ──▶ linger ──▶ end ──▶ on_close
//!  (defaults)     │                      FIN, or a reset               ▲
//!                 │                      if it was cut                 │
//! fail ───────────┴── input from before the failure ───────────────────┤
//! abort ───────────────────────────────────────────────────────────────┘
//! ```
//!
//! A peer sees a clean end only after everything that was meant for it. `waits` bounds each step.

use super::Active;
use crate::channel::{CloseReason, Idle, Notice};
use crate::task::drop_contained;
use crate::timer::Nanos;

/// The most plaintext that one TLS record holds.
const TLS_RECORD_BYTES: usize = 16 * 1024;

/// Winding down: the close of a default callback, which lets the work under way finish first.
impl Active<'_> {
    pub fn close_after_eof(&mut self) {
        self.wind_down();
    }

    /// Also serves the input that has arrived. A relay is left running, since closing one would pass
    /// a cut stream off as complete.
    pub fn close_for_shutdown(&mut self) {
        let state = self.state();
        if state.is_relayed() || state.is_closing() {
            return;
        }
        if !state.is_handing_over() {
            // The bytes in the socket may complete a record whose start TLS has already taken.
            let unread = self.stream.link.unread();
            let in_tls =
                if unread > 0 && self.stream.link.has_tls() { TLS_RECORD_BYTES } else { 0 };
            let arrived = self.stream.held_bytes() + in_tls + unread;
            self.stream.extra().unserved = Some(arrived);
            self.note_served(0, 0);
        }
        self.wind_down();
    }

    pub fn close_for_idleness(&mut self, kind: Idle) {
        let state = self.state();
        // A producer is at work only if its peer still reads, which a write timeout disproves.
        let may_wait = state.is_handing_over() || (kind == Idle::Read && state.is_producing());
        if state.is_ending() || state.is_relayed() || !may_wait {
            return self.close_for(CloseReason::IdleTimeout, true);
        }
        self.stream.state.wind_down_for_idleness();
        self.start_idle_timeouts();
        self.mark_dirty();
    }

    fn wind_down(&mut self) {
        let state = self.state();
        if state.is_broken() && !state.is_handing_over() && !self.has_unserved_input() {
            self.close();
        } else if !state.is_closing() && !state.is_dead() {
            self.stream.state.wind_down();
            self.mark_dirty();
            self.continue_winding_down();
        }
    }

    /// Counts input that the handler has consumed during a shutdown, after which `rest` is left.
    pub(super) fn note_served(&mut self, count: usize, rest: usize) {
        let unserved = self.stream.extra.as_mut().and_then(|extra| extra.unserved.as_mut());
        let Some(unserved) = unserved else { return };
        *unserved = unserved.saturating_sub(count);
        let is_late = count > 0 && self.common.clock.now() >= self.common.serves_until;
        // The input of a peer that has hung up has an end, so all of it is served.
        if (*unserved == 0 || is_late) && !self.state().has_hung_up() {
            match rest {
                0 => self.stream.state.finish_serving(),
                _ => self.stream.state.start_discarding(),
            }
        }
    }

    /// When a shutdown stops waiting for this stream's handler to take its input.
    pub(super) fn end_of_serving(&self) -> Nanos {
        let state = self.state();
        let is_serving = self.stream.extra.as_ref().is_some_and(|it| it.unserved.is_some());
        let waits = is_serving && !state.drains_input() && !state.has_hung_up() && !state.is_dead();
        if waits { self.common.serves_until } else { Nanos::MAX }
    }

    pub(super) fn check_serving(&mut self, now: Nanos) {
        if self.end_of_serving() <= now {
            self.stream.state.start_discarding();
            self.drop_held();
        }
    }

    fn continue_winding_down(&mut self) {
        let state = self.state();
        let is_busy = state.is_producing() || state.is_handing_over() || self.has_remote_producer();
        if !is_busy && !self.has_unserved_input() {
            self.finish_winding_down();
        }
    }

    pub(super) fn finish_winding_down(&mut self) {
        let is_idle = self.state().winds_for_idleness();
        self.close_for(if is_idle { CloseReason::IdleTimeout } else { self.clean_reason() }, true);
    }

    /// Whether a shutdown has yet to serve some input. An EOF alone does not wait for a pause.
    fn has_unserved_input(&mut self) -> bool {
        let state = self.state();
        let is_serving = self.stream.extra.as_ref().is_some_and(|it| it.unserved.is_some());
        if !is_serving || state.drops_input() || state.has_delivered_eof() {
            return false;
        }
        if self.stream.held_bytes() > 0 {
            return true;
        }
        match self.peek() {
            Some(1..) => !state.is_served() && !self.stream.link.is_handshaking(),
            Some(0) => !state.is_paused() && state.is_opened(),
            None => state.holds_eof() && !state.is_paused(),
        }
    }
}

/// Closing: input stops, and the output is completed and delivered.
impl Active<'_> {
    /// Ends the output after what is queued and the owed replies. Reading goes on.
    pub fn shutdown_write(&mut self) {
        if !self.state().is_cut() {
            self.close_inbox();
            self.stream.state.finish();
            self.mark_dirty();
        }
    }

    pub fn close(&mut self) {
        self.close_with(self.clean_reason());
    }

    pub fn close_with(&mut self, reason: CloseReason) {
        self.close_for(reason, false);
    }

    /// Notes that the output is incomplete, because whatever was producing it has failed.
    /// If that was an ordered reply, the output ends at its place, or the peer would take the next answer
    /// for the missing one.
    pub fn cut_output(&mut self) {
        if !self.state().has_sent_fin() {
            self.stream.state.cut();
            if let Some(queue) = &mut self.stream.queue {
                queue.gaps.sever();
            }
        }
    }

    /// A close that `is_gentle` lets a producer finish, such as one that an owed reply starts.
    fn close_for(&mut self, reason: CloseReason, is_gentle: bool) {
        let state = self.state();
        if state.is_dead() {
            return drop_contained(reason);
        }
        let is_for_idleness = self.stream.state.take_idling();
        if is_for_idleness && state.is_ending() {
            // It was already closing, and nothing has moved for a whole idle timeout.
            return self.abort(CloseReason::ProgressTimeout);
        }
        let is_whole = state.is_finishing();
        if state.is_relayed() && !is_whole && matches!(reason, CloseReason::IdleTimeout) {
            // A FIN would tell the peer that it has all of the other side's stream.
            self.flush();
            return self.abort(reason);
        }
        if !reason.is_clean() && !is_whole {
            // A truncated input does not make the answers to it incomplete.
            if !matches!(reason, CloseReason::Truncated) {
                self.stream.state.withhold_close_notify();
            }
            if state.is_relayed() || state.is_producing() || self.has_remote_producer() {
                self.cut_output();
            }
        }
        self.latch(reason);
        if state.is_closing() && is_gentle {
            return;
        }
        self.stream.state.begin_close();
        if is_gentle && !is_whole && !state.is_cut() {
            self.stream.state.let_producer_finish();
        }
        if !state.is_closing() {
            self.begin_close(is_for_idleness);
        }
        self.mark_dirty();
    }

    fn begin_close(&mut self, is_for_idleness: bool) {
        self.common.metrics.pending_closes.add(1);
        if is_for_idleness && self.stream.link.unacknowledged() == Some(0) {
            self.stream.state.hasten();
        }
        if self.state().watches_idle() {
            self.start_idle_timeouts();
        }
        self.close_inbox();
        self.drop_held();
        let is_unborn = self.state().is_connecting() || self.stream.link.is_handshaking();
        if is_unborn && self.stream.queued_bytes() == 0 && !self.state().owes() {
            if self.state().is_cut() {
                // The peer may have accepted the connection by now.
                self.stream.link.reset_on_close();
            }
            self.end();
        }
    }

    /// `on_closing`, if it is due. The reason is lent to it, and comes back in `end_last_words`.
    pub(super) fn closing_notice(&mut self) -> Option<Notice> {
        let state = self.state();
        let is_due = state.is_dead()
            || (state.is_opened() && state.is_closing())
            // Input from before a failure comes first, unless it would have to be waited for.
            || (state.is_opened() && state.is_broken() && !self.has_input_work() && !state.is_handing_over());
        if !is_due || state.has_told_closing() {
            return None;
        }
        self.stream.state.tell_closing();
        if state.can_write() && !state.is_finishing() {
            self.stream.state.begin_answer();
            if state.owes() || state.is_finishing_production() {
                // This gap keeps the last words behind every reply and a producer's output. It
                // becomes the barrier only after the callback, whose writes must follow it.
                let gap = self.keep_place();
                self.stream.extra().last_words = Some(gap);
            }
        }
        Some(Notice::Closing(self.take_reason()))
    }

    pub fn end_last_words(&mut self, reason: CloseReason) {
        let extra = self.stream.extra();
        if let Some(later) = extra.reason.replace(reason) {
            later.latch_in(&mut extra.reason);
        }
        let gap = extra.last_words.take();
        if let Some(queue) = &mut self.stream.queue {
            queue.gaps.barrier = gap;
        }
        self.stream.state.end_answer();
    }

    /// Follows each flush once the end of the output has been decided.
    pub(super) fn end_output(&mut self) {
        let state = self.state();
        if let Some(queue) = &mut self.stream.queue
            && state.is_past_replies(queue.front.is_empty() && self.stream.link.unflushed() == 0)
            && let Some(gap) = queue.gaps.barrier.take()
        {
            queue.gaps.close(gap, &mut queue.front);
            return self.stream.state.put_off_flush();
        }
        let is_sent = self.stream.queued_bytes() == 0 && !self.stream.link.is_handshaking();
        if !is_sent || !state.is_output_complete() || state.cannot_send() || state.is_cut() {
            return;
        }
        match self.stream.link.finish(!state.is_unvouched()) {
            Ok(()) => self.stream.state.send_fin(),
            Err(error) => self.write_failed(error),
        }
    }

    /// Takes whichever step towards the end is possible now.
    pub(super) fn continue_ending(&mut self) {
        if self.state().is_winding_down() {
            self.continue_winding_down();
        }
        let state = self.state();
        if state.is_dead() {
            return;
        }
        if state.is_broken() {
            if !self.has_last_input() {
                // An alert that says why the peer reset may be waiting, though nobody wants input.
                if self.stream.link.has_tls() && !state.has_input_ended() {
                    self.read_and_discard();
                }
                self.end();
            }
        } else if state.is_cut() {
            if self.has_sent_all() && self.stream.link.unacknowledged() == Some(0) {
                self.abort(CloseReason::Aborted);
            }
        } else if state.has_sent_fin() && !state.owes() {
            // Closing a socket that has unread input resets the connection, and the peer may then
            // lose the end of the output. So a closing stream lingers until the peer's EOF.
            let has_read_all =
                state.has_delivered_eof() || (state.is_closing() && state.has_input_ended());
            if has_read_all || (state.is_hasty() && self.peek().is_none()) {
                self.end();
            }
        }
    }

    /// Whether everything that will be written has reached the kernel.
    pub(super) fn has_sent_all(&self) -> bool {
        match &self.stream.queue {
            Some(queue) if self.is_severed() => {
                queue.front.is_empty() && self.stream.link.unflushed() == 0
            }
            _ => self.state().is_output_complete() && self.stream.queued_bytes() == 0,
        }
    }

    /// Whether a failed ordered reply is next, so that no reply that is still owed can add anything.
    pub(super) fn is_severed(&self) -> bool {
        self.stream.queue.as_ref().is_some_and(|queue| queue.gaps.is_severed())
    }

    /// Whether the FIN is sent and the system says that the peer has everything before it.
    pub(super) fn has_delivered_all(&self) -> bool {
        // The FIN itself counts as one byte, and its acknowledgement may be delayed.
        self.state().has_sent_fin()
            && !self.state().owes()
            && self.stream.link.unacknowledged().is_some_and(|bytes| bytes <= 1)
    }
}

/// Failing, aborting, and the end itself.
impl Active<'_> {
    /// The connection has failed. Input that arrived first is still delivered, but no EOF unless the
    /// input is known to be whole.
    pub(super) fn fail(&mut self, reason: CloseReason) {
        if matches!(reason, CloseReason::Io(_)) {
            // The connection may be sound after all, and closing it must not look like a clean end.
            self.stream.link.reset_on_close();
        }
        if !self.state().is_broken() {
            self.count_unacknowledged();
        }
        self.latch(reason);
        self.stream.state.fail();
        self.drop_output();
        self.mark_dirty();
    }

    /// Whether a broken stream has input that a handler is to get, now or once it reads again.
    #[cold]
    fn has_last_input(&mut self) -> bool {
        let state = self.state();
        if state.drops_input() || self.stream.link.is_handshaking() {
            return false;
        }
        if self.has_input_work() || state.is_backing_off() {
            return true;
        }
        // Without its EOF, a relay's partner would be reset although the stream is whole.
        let owes_eof = state.is_sink_full() && state.is_input_whole() && !state.has_delivered_eof();
        !state.is_reading() && (owes_eof || self.stream.held_bytes() > 0 || self.peek() == Some(1))
    }

    /// Ends it now, with a reset.
    pub fn abort(&mut self, reason: CloseReason) {
        let state = self.state();
        if state.is_dead() {
            return drop_contained(reason);
        }
        // When only the loop is leaving, the kernel can still deliver a finished stream.
        let is_leaving = matches!(reason, CloseReason::ShutdownDeadline | CloseReason::LoopEnded);
        if !(is_leaving && state.has_sent_fin()) {
            self.stream.link.reset_on_close();
            if !state.is_broken() {
                self.count_unacknowledged();
            }
        } else if state.is_closing() && self.has_delivered_all() {
            return self.end();
        }
        self.latch(reason);
        self.end();
    }

    /// Counts as discarded what the kernel has not delivered, and after a reset never will.
    fn count_unacknowledged(&mut self) {
        let link = &self.stream.link;
        let bytes = if link.is_tcp() { link.unacknowledged().unwrap_or(0) } else { 0 };
        self.count_discarded(bytes.saturating_sub(self.state().has_sent_fin().into()) as u64);
    }

    pub(super) fn end(&mut self) {
        self.stream.state.die();
        self.drop_output();
        self.drop_held();
        if !self.state().has_input_ended() {
            let unread = self.stream.link.unread();
            self.common.count_received(unread);
            self.common.metrics.discarded_input_bytes.add(unread as u64);
        }
        self.mark_dirty();
    }

    pub(super) fn take_reason(&mut self) -> CloseReason {
        let latched = self.stream.extra.as_mut().and_then(|extra| extra.reason.take());
        latched.unwrap_or_else(|| self.clean_reason())
    }

    fn clean_reason(&self) -> CloseReason {
        if self.state().has_delivered_eof() {
            CloseReason::Eof
        } else if self.common.is_shutting_down {
            CloseReason::Shutdown
        } else {
            CloseReason::Closed
        }
    }

    fn latch(&mut self, reason: CloseReason) {
        reason.latch_in(&mut self.stream.extra().reason);
    }
}
