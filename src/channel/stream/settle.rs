//! Bringing a dirty stream to rest, one notice to its handler at a time.

use super::Active;
use crate::channel::{Channels, CloseReason, Lane, Notice};
use crate::selector::{EndInterest, Event, Interest, Token};

impl Channels {
    /// `advance` for a stream that is connecting or in a relay.
    pub(in crate::channel) fn advance_with_others(&mut self, token: Token) -> Option<Notice> {
        self.advance_dial(token);
        let mut active = self.stream(token)?;
        let has_sent = active.flush();
        active.investigate();
        self.advance_relay(token, has_sent);
        self.stream(token)?.advance()
    }
}

impl Active<'_> {
    #[inline]
    pub(in crate::channel) fn note(&mut self, event: Event) {
        let state = &mut self.stream.state;
        if event.readable {
            state.suppose_readable();
        }
        if event.writable {
            state.unblock();
        }
        if event.exceptional {
            state.note_exception();
            if event.hung_up {
                state.note_hangup();
            }
            // Only a reset was asked for. If this is none, the selector would go on reporting it.
            if self.entry.interest().end == EndInterest::Reset {
                state.stop_watching();
            }
        }
        self.common.lists.mark_ready(self.token, self.entry);
    }

    pub(in crate::channel) fn note_shutdown(&mut self) {
        self.stream.state.note_shutdown();
        self.mark_dirty();
    }

    #[inline]
    pub(in crate::channel) fn involves_others(&self) -> bool {
        self.state().involves_others()
    }

    /// Returns the next notice of a stream that has just been flushed. With none left, it rests.
    #[inline]
    pub(in crate::channel) fn advance(&mut self) -> Option<Notice> {
        let notice = if self.state().is_uneventful() { None } else { self.next_notice() };
        if notice.is_none() {
            self.rest();
        }
        self.check_invariants();
        notice
    }

    /// The order here is the order of a handler's callbacks.
    #[inline(never)]
    fn next_notice(&mut self) -> Option<Notice> {
        self.stream.state.take_idling();
        self.investigate();
        self.continue_ending();
        if self.state().is_dead() {
            return self.closing_notice().or_else(|| Some(Notice::Closed(self.take_reason())));
        }
        if let Some(notice) = self.opening_notice().or_else(|| self.closing_notice()) {
            return Some(notice);
        }
        let state = &mut self.stream.state;
        if state.is_handing_over() && !state.owes() && !state.is_connecting() {
            return Some(Notice::Handover);
        }
        if state.take_lost_replies() {
            return Some(Notice::RepliesLost);
        }
        if state.take_shutdown() {
            return Some(Notice::Shutdown);
        }
        if state.take_hangup() {
            return Some(Notice::Hangup);
        }
        self.writable_notice().or_else(|| self.stream.state.take_idle().map(Notice::Idle))
    }

    fn opening_notice(&mut self) -> Option<Notice> {
        if self.state().is_connecting() || self.stream.link.is_handshaking() {
            return None;
        }
        if self.state().is_opened() {
            return self.stream.state.take_securing().then_some(Notice::Secured);
        }
        self.stream.state.take_securing();
        self.may_start_work().then(|| {
            self.stream.state.open(self.common.is_shutting_down);
            self.start_idle_timeouts();
            Notice::Open
        })
    }

    fn writable_notice(&mut self) -> Option<Notice> {
        if !self.state().owes_writable() || !self.may_start_work() {
            return None;
        }
        self.stream.state.tell_writable();
        if !self.state().is_closing() {
            return Some(Notice::Writable);
        }
        self.stream.state.begin_answer();
        Some(Notice::WritableWhileClosing)
    }

    /// Tells the ledger, the timers and the selector what the stream now holds and waits for.
    #[inline]
    fn rest(&mut self) {
        self.rest_queue();
        if self.state().may_wait() || self.stream.extra.is_some() || self.stream.link.has_tls() {
            self.rest_extra();
        }
        self.entry.mark_clean();
        let wanted = self.interest();
        if wanted != self.entry.interest() {
            self.change_interest(wanted);
        }
        if self.state().has_more_to_flush() {
            self.continue_in_bulk();
        } else if self.has_input_work() {
            self.common.lists.mark_ready(self.token, self.entry);
        }
    }

    /// Leaves the rest of the stream's work to its next turn in the bulk lane.
    pub(in crate::channel) fn continue_in_bulk(&mut self) {
        self.entry.mark_clean();
        self.entry.set_lane(Lane::Bulk);
        self.common.lists.mark_ready(self.token, self.entry);
    }

    #[inline(never)]
    fn rest_extra(&mut self) {
        // Its next event brings a large send, or the costly work of a handshake.
        if self.state().is_stuck() || self.stream.link.is_handshaking() {
            self.entry.set_lane(Lane::Bulk);
        }
        self.charge_link();
        if self.state().may_wait() || self.stream.extra.is_some() {
            self.update_deadline();
            self.publish_backlog();
            self.stream.extra.take_if(|extra| extra.is_unused());
        }
    }

    #[inline]
    fn interest(&self) -> Interest {
        let state = self.state();
        // A stream that is not reading still wants to hear, once, that input is waiting.
        let read = !(state.is_readable() || state.has_input_ended())
            || self.wants_input(self.stream.held_bytes());
        let end = match () {
            () if read || state.is_unwatchable() => EndInterest::None,
            () if state.has_hung_up() => EndInterest::Reset,
            () => EndInterest::ResetOrFin,
        };
        Interest { read, write: state.is_blocked(), end }
    }

    #[inline(never)]
    fn change_interest(&mut self, wanted: Interest) {
        let Some(fd) = self.stream.link.fd() else {
            // A selector would now report a reset that came together with the FIN.
            if wanted.end == EndInterest::Reset {
                self.check_connection();
            }
            return;
        };
        let selector = &mut self.common.selector;
        if let Err(error) = self.entry.set_interest(selector, fd, self.token, wanted) {
            self.abort(CloseReason::Io(error));
        }
    }
}
