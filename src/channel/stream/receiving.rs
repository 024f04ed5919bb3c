//! One read from a stream's socket, or one look at it, and what that says of the connection.

use super::input::{MIN_READ_COST_BYTES, READ_BUDGET_BYTES, SMALL_INPUT_BYTES};
use super::{Active, Reading};
use crate::channel::table::Progress;
use crate::channel::{CloseReason, Idle};
use crate::sys;
use crate::transport::{End, Received};
use std::io;

impl Active<'_> {
    /// Reads once, at most `most` bytes and within the turn's budget.
    #[inline]
    pub(super) fn read(&mut self, reading: &mut Reading, most: usize) {
        let (before, mut limit) = (reading.input.len(), reading.budget.min(most));
        if reading.is_own {
            // The channel's own buffer grows in step with its input, since little may be waiting.
            let wanted = limit.min((before / 2).max(SMALL_INPUT_BYTES));
            limit = limit.min(reading.input.make_room(wanted.max(2)));
        }
        let result = self.stream.link.receive(reading.input.back(), limit);
        let wire_bytes = result.as_ref().map_or(0, |received| received.wire_bytes);
        reading.budget = reading.budget.saturating_sub(wire_bytes.max(MIN_READ_COST_BYTES));
        match result {
            Ok(Received { end, .. }) => {
                self.note_input(reading.input.len() - before);
                if wire_bytes < limit {
                    self.note_short_read(reading);
                }
                self.note_end(end);
            }
            Err(error) => self.read_failed(error),
        }
    }

    /// Reads once outside the channel's turn, and returns whether that cost it any input.
    pub(super) fn read_and_discard(&mut self) -> bool {
        let mut reading = Reading::with_budget(READ_BUDGET_BYTES);
        self.read(&mut reading, usize::MAX);
        self.common.metrics.discarded_input_bytes.add(reading.input.len() as u64);
        !reading.input.is_empty()
    }

    #[inline]
    fn note_short_read(&mut self, reading: &mut Reading) {
        let link = &self.stream.link;
        if self.state().doubts_short_reads() || link.socket().is_none() {
            return;
        }
        if self.common.selector.short_read_drains(link.is_tcp()) {
            self.stream.state.note_drained();
        } else {
            // It takes another read to be sure. After a turn of other work, that one may find more.
            reading.is_postponed = self.common.lists.has_ready();
        }
    }

    #[inline]
    pub(super) fn note_input(&mut self, count: usize) {
        self.common.count_received(count);
        if count > 0 {
            self.stream.state.offer();
        }
        if self.state().watches_idle() || self.stream.extra.is_some() {
            self.note_input_for_timeouts(count);
        }
    }

    #[inline(never)]
    fn note_input_for_timeouts(&mut self, count: usize) {
        if let Some(extra) = &mut self.stream.extra {
            extra.link_progress.note(self.common.moment);
        }
        if !self.state().drains_input() {
            self.note_traffic(Idle::Read);
            self.note_progress();
        } else if count > 0 {
            // Input that is discarded is no progress, or a peer could stay for ever by chattering.
            // But a shutdown, which has a deadline, does not leave a peer that is still talking.
            self.stream.state.note_busy_peer();
            if self.common.is_shutting_down {
                self.note_progress();
            }
        }
    }

    #[inline]
    pub(super) fn note_end(&mut self, end: Option<End>) {
        let Some(end) = end else { return };
        self.stream.state.end_input();
        match end {
            End::TlsFailed(error) => self.fail(CloseReason::Tls(error)),
            _ if self.stream.link.is_handshaking() => {
                let cause = "the peer left during the handshake";
                self.fail(CloseReason::Tls(io::Error::new(io::ErrorKind::UnexpectedEof, cause)));
            }
            End::Truncated => self.stream.state.truncate(),
            End::Clean if self.stream.link.has_tls() => self.stream.state.vouch_for_input(),
            End::Clean => {}
        }
    }

    pub(super) fn read_failed(&mut self, error: io::Error) {
        match error.kind() {
            io::ErrorKind::WouldBlock => self.stream.state.note_drained(),
            io::ErrorKind::Interrupted => {}
            _ if sys::socket::is_shortage(&error) => self.stream.state.back_off(),
            _ => {
                self.stream.state.end_input();
                self.fail(CloseReason::from_io(error));
            }
        }
    }

    /// What a read of one byte would return, where zero is the EOF, or `None` if nothing is waiting.
    /// It asks the socket, since a busy loop may not have selected since the input came.
    pub(super) fn peek(&mut self) -> Option<usize> {
        if self.state().has_input_ended() || self.state().is_connecting() {
            return None;
        }
        self.stream.state.suppose_readable();
        self.stream.link.peek().map_err(|error| self.read_failed(error)).ok()
    }

    /// Finds out whether an exceptional event, which no read has explained, was a reset.
    pub(super) fn investigate(&mut self) {
        if self.stream.state.take_unchecked() {
            self.check_connection();
        }
    }

    /// Asks for the connection's error, when no read is coming that would meet it.
    pub(super) fn check_connection(&mut self) {
        if self.state().is_broken() || self.state().is_dead() {
            return;
        }
        let Err(error) = self.stream.link.check() else { return };
        self.vouch_if_after_fin(&error);
        self.fail(CloseReason::from_io(error));
    }

    /// Notes that the input is whole, if the connection's first error says so.
    pub(super) fn vouch_if_after_fin(&mut self, error: &io::Error) {
        // Linux reports a reset in this way only if the peer's FIN came first.
        if error.kind() == io::ErrorKind::BrokenPipe && !self.stream.link.has_tls() {
            self.stream.state.vouch_for_input();
        }
    }

    /// Charges the ledger for the buffers that the link holds now.
    pub(super) fn charge_link(&mut self) {
        let footprint = self.stream.link.footprint();
        if footprint != self.stream.extra.as_ref().map_or(0, |extra| extra.link_charge) {
            let extra = self.stream.extra.get_or_insert_default();
            if extra.link_charge == 0 {
                extra.link_progress = Progress::starting(self.common.stamp());
            }
            self.common.ledger.recharge(&mut extra.link_charge, footprint);
        }
    }
}
