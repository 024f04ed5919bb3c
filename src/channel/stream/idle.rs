//! Idle timeouts: what counts as traffic, and when `on_idle` is due.

use super::Active;
use crate::channel::{CloseReason, Idle};
use crate::timer::Nanos;

impl Active<'_> {
    /// Starts every idle timeout from now, or stops them if the settings have none.
    pub(super) fn start_idle_timeouts(&mut self) {
        let has_timeout = self.settings().has_idle_timeout();
        if !has_timeout && !self.state().watches_idle() {
            return;
        }
        self.stream.state.set_watches_idle(has_timeout);
        if let Some(extra) = &mut self.stream.extra {
            (extra.idle_since, extra.idle_backlog) = (None, 0);
        }
        self.restart(&Idle::ALL, self.common.clock.now());
        self.update_deadline();
    }

    /// Notes input or output. Once a close is under way, output puts off every kind of timeout.
    pub(super) fn note_traffic(&mut self, kind: Idle) {
        if self.state().watches_idle() {
            let is_for_all = kind == Idle::Write && self.state().is_ending();
            let kinds: &[Idle] = if is_for_all { &Idle::ALL } else { &[kind, Idle::Both] };
            self.restart(kinds, self.common.clock.now());
        }
    }

    fn restart(&mut self, kinds: &[Idle], now: Nanos) {
        for &kind in kinds {
            if let Some(since) = self.since(kind) {
                *since = now;
            }
        }
    }

    /// The time from which a kind counts, if it has a timeout. Most streams have one kind, and its time
    /// is kept in the table so that an idle one needs no allocation.
    fn since(&mut self, kind: Idle) -> Option<&mut Nanos> {
        let timeouts = &self.settings().idle_timeouts[..=kind as usize];
        match timeouts.iter().filter(|&&timeout| timeout != Nanos::MAX).count() {
            _ if timeouts[kind as usize] == Nanos::MAX => None,
            1 => Some(self.common.deadlines.idle_since(self.token)),
            nth => Some(&mut self.stream.extra().idle_since.get_or_insert_default()[nth - 2]),
        }
    }

    fn idle_deadline(&mut self, kind: Idle) -> Nanos {
        let timeout = self.settings().idle_timeouts[kind as usize];
        // An ending stream needs no idle timeout that is longer than the bound on its wait.
        if !self.state().watches_idle()
            || (self.state().is_closing() && timeout >= self.present_bound())
        {
            return Nanos::MAX;
        }
        self.since(kind).map_or(Nanos::MAX, |since| since.saturating_add(timeout))
    }

    pub(super) fn next_idle_deadline(&mut self) -> Nanos {
        Idle::ALL.map(|kind| self.idle_deadline(kind)).into_iter().fold(Nanos::MAX, Nanos::min)
    }

    /// Makes `on_idle` due for each timeout that has passed, after looking at the socket.
    pub(super) fn check_idle(&mut self, now: Nanos, partner_backlog: usize) {
        let [read, write, both] = Idle::ALL.map(|kind| self.idle_deadline(kind) <= now);
        if self.state().is_dead() {
            return;
        }
        if (read || both) && !self.state().drains_input() && self.has_input_waiting() {
            match !self.state().is_reading() && !self.state().is_held_by_loop() {
                // The peer is not silent, but its input is not being read, so nothing is moving.
                true => self.restart(&[Idle::Read], now),
                false => self.note_traffic(Idle::Read),
            }
        }
        if write || both || (read && self.state().is_ending()) {
            let backlog = self.probe_output() + partner_backlog;
            // A FIN that awaits its acknowledgement counts as one byte, and is no traffic.
            let backlog = backlog.saturating_sub(self.state().has_sent_fin().into());
            if backlog != self.stream.extra.as_ref().map_or(0, |extra| extra.idle_backlog) {
                self.stream.extra().idle_backlog = backlog;
                self.note_traffic(Idle::Write);
            }
        }
        for kind in Idle::ALL {
            if self.idle_deadline(kind) <= now {
                self.restart(&[kind], now);
                self.note_idle(kind);
            }
        }
    }

    fn note_idle(&mut self, kind: Idle) {
        let state = self.state();
        if self.stream.link.is_handshaking() && kind != Idle::Write {
            self.abort(CloseReason::HandshakeTimeout);
        } else if state.is_closing() && self.has_delivered_all() {
            self.end();
        } else if state.is_opened() && !state.is_securing() && !state.is_dead() {
            self.stream.state.note_idle(kind);
        }
    }

    /// Whether input waits for us. When a peer causes the pause, only data in the socket counts, which
    /// the deadlock timeout watches. Otherwise such a peer could stay for ever.
    fn has_input_waiting(&mut self) -> bool {
        let state = self.state();
        let is_our_delay = !state.is_held_by_peer();
        if is_our_delay
            && !state.is_reading()
            && (self.stream.held_bytes() > 0 || state.holds_eof())
        {
            return true;
        }
        self.peek().is_some_and(|count| count > 0 || is_our_delay)
    }
}
