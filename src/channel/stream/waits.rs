//! Everything that a stream can wait for, how long it may, and what happens then.
//!
//! | Wait | For | Bound, without progress | Then |
//! |---|---|---|---|
//! | (`connect`) | A name and a connection | `connect_timeout`, in all | `ConnectTimeout` |
//! | `Handshake` | The TLS handshake | `handshake_timeout`, in all | `HandshakeTimeout` |
//! | `Deadlock` | A peer that writes and does not read | `deadlock_timeout` | `DeadlockTimeout` |
//! | `Progress` | Anything, after the peer's FIN or a close | `progress_timeout` | `ProgressTimeout` |
//! | `Quiet` | The rest of a frame or of a handle's stream, before a close | 1 s | The close begins |
//! | `Delivery` | The peer to take a closing stream's output | `delivery_timeout()` | `CloseTimeout` |
//! | `Linger` | The peer's EOF, once it has everything | `linger_timeout()`; less in a shutdown | A clean end |
//! | `Cut` | The peer to take what precedes a reset | `linger_timeout()` | The reset |
//! | `Resume` | A paused handler to take the input from before a failure | `linger_timeout()` | The end |
//! | (back-off) | The kernel to have memory again | 2 ms | Another try |
//!
//! A stream has one of these at a time, beside the back-off and the idle timeouts. A reply, a pause or
//! a download whose peer is connected is the application's choice, and has no bound.
//!
//! A slow reader raises no event until much of the kernel's queue is free. So a wait probes the socket
//! now and then, and once more before it gives up.

use super::Active;
use crate::channel::{Channels, CloseReason, Idle};
use crate::selector::Token;
use crate::timer::Nanos;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;
const BACK_OFF: Nanos = 2 * MILLISECOND;
const QUIET: Nanos = SECOND;
/// How long a shutdown lingers for a silent peer: a slow round trip, or time to read much output.
const SHUTDOWN_LINGER: Nanos = 500 * MILLISECOND;
const BUSY_SHUTDOWN_LINGER: Nanos = 5 * SECOND;
/// Probes come twice as far apart each time, from the first step up to the longest.
const FIRST_PROBE_STEP: Nanos = SECOND;
const LONGEST_PROBE_STEP: Nanos = 15 * SECOND;
/// A timer this late shows that the loop was held up, and not the peer.
const LATE: Nanos = 100 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wait {
    Handshake,
    Deadlock,
    Progress,
    Quiet,
    Delivery,
    Linger,
    Cut,
    Resume,
}

#[derive(Clone, Copy)]
pub(super) struct Waiting {
    wait: Wait,
    /// When it began, or last made progress.
    since: Nanos,
    last_probe: Nanos,
    /// What the kernel had yet to deliver at the last probe.
    backlog: Option<usize>,
    /// A handshake has had the one extension that a peer can cause.
    is_extended: bool,
}

impl Channels {
    /// Handles the timer of a stream, which was set for `deadline`.
    pub(in crate::channel) fn expire_stream(&mut self, token: Token, deadline: Nanos, now: Nanos) {
        let partner_backlog = self.partner_backlog(token);
        let Some(mut active) = self.stream(token) else { return };
        active.mark_dirty();
        if active.state().is_dead() {
            return;
        }
        let extra = active.stream.extra.as_mut();
        if extra.and_then(|extra| extra.back_off_end.take_if(|end| *end <= now)).is_some() {
            active.stream.state.end_back_off();
        }
        let is_stranded = active.check_wait(now, now.saturating_sub(deadline), partner_backlog);
        active.check_idle(now, partner_backlog);
        active.check_serving(now);
        active.update_deadline();
        if is_stranded {
            self.give_up_on_partner(token);
        }
    }
}

impl Active<'_> {
    /// What the stream waits for now, if that has a bound.
    fn wait(&self, backlog: Option<usize>) -> Option<Wait> {
        let state = self.state();
        let is_behind_reply = state.is_backed_up() && !state.is_stuck() && state.owes();
        let may_deadlock = match is_behind_reply {
            true => state.may_have_data_waiting() || self.stream.held_bytes() > 0,
            false => state.is_stuck() && state.is_held_by_peer() && state.may_have_data_waiting(),
        };
        Some(match () {
            () if state.is_dead() || state.is_connecting() => return None,
            () if state.is_broken() => return (!state.is_reading()).then_some(Wait::Resume),
            () if state.is_cut() && (!state.owes() || self.is_severed()) => Wait::Cut,
            () if self.stream.link.is_handshaking() => Wait::Handshake,
            () if state.is_closing() && state.has_sent_fin() && !state.owes() => {
                // The FIN itself counts as one byte.
                if backlog > Some(1) { Wait::Delivery } else { Wait::Linger }
            }
            () if may_deadlock && !state.drains_input() => Wait::Deadlock,
            () if state.is_ending() && state.is_stuck() => Wait::Delivery,
            () if state.is_winding_down() && self.waits_only_for_more() => Wait::Quiet,
            () if state.is_ending() || state.has_hung_up() => Wait::Progress,
            () => return None,
        })
    }

    /// Whether nothing is left to do but for the peer, or a thread with a handle, to send more.
    fn waits_only_for_more(&self) -> bool {
        let state = self.state();
        let has_offer = self.stream.held_bytes() > 0 && state.should_offer();
        let has_input_left = !state.drops_input() && !state.has_delivered_eof();
        let waits_for_handler = has_input_left && (!state.is_reading() || has_offer);
        !state.is_producing() && !state.is_handing_over() && !waits_for_handler
    }

    fn bound(&self, wait: Wait) -> Nanos {
        let settings = self.settings();
        match wait {
            Wait::Handshake if self.state().is_closing() => {
                settings.handshake_timeout.min(settings.delivery_timeout())
            }
            Wait::Handshake => settings.handshake_timeout,
            // What looks like waiting input may be the FIN, after which `progress_timeout` holds.
            Wait::Deadlock if self.state().has_hung_up() => {
                settings.deadlock_timeout.min(settings.progress_timeout)
            }
            Wait::Deadlock => settings.deadlock_timeout,
            Wait::Progress => settings.progress_timeout,
            Wait::Quiet => QUIET,
            Wait::Delivery => settings.delivery_timeout(),
            Wait::Linger if self.common.is_shutting_down => {
                let is_busy = self.state().is_peer_busy() || !crate::sys::socket::KNOWS_BACKLOG;
                let linger = if is_busy { BUSY_SHUTDOWN_LINGER } else { SHUTDOWN_LINGER };
                settings.linger_timeout().min(linger)
            }
            // Where the system does not say what the peer has, it is given a moment.
            Wait::Cut if !crate::sys::socket::KNOWS_BACKLOG && self.has_sent_all() => {
                settings.linger_timeout().min(QUIET)
            }
            Wait::Linger | Wait::Cut | Wait::Resume => settings.linger_timeout(),
        }
    }

    /// The bound on the present wait of a stream that is ending.
    pub(super) fn present_bound(&self) -> Nanos {
        self.waiting().map_or(Nanos::MAX, |waiting| self.bound(waiting.wait))
    }

    fn waiting(&self) -> Option<Waiting> {
        self.stream.extra.as_ref()?.waiting
    }

    /// Starts the present wait again, if it is one that progress prolongs.
    pub(super) fn note_progress(&mut self) {
        let waiting = self.stream.extra.as_mut().and_then(|extra| extra.waiting.as_mut());
        if let Some(waiting) = waiting.filter(|waiting| waiting.wait != Wait::Handshake) {
            waiting.since = self.common.clock.now();
            waiting.last_probe = waiting.since;
        }
    }

    /// Starts the wait that now applies, and sets the timer for the first thing that may be due.
    pub(super) fn update_deadline(&mut self) {
        let before = self.waiting();
        let waiting = self.wait(before.and_then(|it| it.backlog)).map(|wait| match before {
            // A wait that goes on under another name keeps the time that it has used.
            Some(before) if before.wait == wait || before.wait.goes_on_as(wait) => {
                Waiting { wait, ..before }
            }
            _ => {
                let now = self.common.clock.now();
                Waiting { wait, since: now, last_probe: now, backlog: None, is_extended: false }
            }
        });
        let mut first = waiting.map_or(Nanos::MAX, |waiting| self.next_look(waiting));
        let is_backing_off = self.state().is_backing_off();
        if waiting.is_some() || is_backing_off || self.stream.extra.is_some() {
            let (extra, clock) = (self.stream.extra.get_or_insert_default(), &self.common.clock);
            let end = || extra.back_off_end.unwrap_or_else(|| clock.now().saturating_add(BACK_OFF));
            (extra.back_off_end, extra.waiting) = (is_backing_off.then(end), waiting);
            let dial = extra.dial.as_ref().map(|dial| dial.next_deadline());
            first = extra.back_off_end.into_iter().chain(dial).fold(first, Nanos::min);
        }
        first = first.min(self.next_idle_deadline()).min(self.end_of_serving());
        self.common.deadlines.set(self.token, self.entry, first);
    }

    /// When the wait is next to be probed or given up.
    fn next_look(&self, waiting: Waiting) -> Nanos {
        let bound = self.bound(waiting.wait);
        let end = waiting.since.saturating_add(bound);
        let first_step = match waiting.wait {
            Wait::Handshake | Wait::Quiet => return end,
            // Only a probe shows that a sent FIN has been reached, and that lingering can begin.
            Wait::Delivery if self.state().has_sent_fin() => FIRST_PROBE_STEP,
            _ if bound == Nanos::MAX => return end,
            // The reset is due as soon as the peer has everything, and no event says when that is.
            Wait::Cut => MILLISECOND,
            _ => FIRST_PROBE_STEP,
        };
        let longest = LONGEST_PROBE_STEP.min(bound.div_ceil(4));
        let step = (waiting.last_probe - waiting.since).max(first_step).min(longest);
        end.min(waiting.last_probe.saturating_add(step))
    }

    /// Tries the socket without an event, and returns what the kernel has yet to deliver.
    pub(super) fn probe_output(&mut self) -> usize {
        self.stream.state.retry();
        self.flush();
        self.stream.link.unacknowledged().unwrap_or(0)
    }

    /// Probes or ends the wait if that is due. Returns whether input from before a failure was given up.
    fn check_wait(&mut self, now: Nanos, lateness: Nanos, partner_backlog: usize) -> bool {
        let Some(before) = self.waiting().filter(|&it| self.next_look(it) <= now) else {
            return false;
        };
        self.check_connection();
        let backlog = self.probe_output() + partner_backlog;
        // The first probe has nothing to compare with, so it gives a busy queue the benefit.
        let has_moved =
            before.backlog.map_or(backlog > 1, |before| before != backlog && before > 1);
        if has_moved {
            self.note_progress();
        }
        let Some(waiting) = &mut self.stream.extra().waiting else { return false };
        (waiting.last_probe, waiting.backlog) = (now.max(waiting.since), Some(backlog));
        self.is_over(now) && self.give_up(before.wait, now, lateness)
    }

    /// Whether the stream still has the wait that it had, and has had it for its whole bound.
    fn is_over(&self, now: Nanos) -> bool {
        self.waiting().is_some_and(|waiting| {
            self.wait(waiting.backlog) == Some(waiting.wait)
                && waiting.since.saturating_add(self.bound(waiting.wait)) <= now
        })
    }

    /// Ends a wait that has run out, unless the socket shows that the peer has acted in time.
    fn give_up(&mut self, wait: Wait, now: Nanos, lateness: Nanos) -> bool {
        let is_read = self.wants_input(self.stream.held_bytes()) && !self.state().drains_input();
        match wait {
            Wait::Handshake => self.check_handshake(now, lateness),
            Wait::Deadlock => self.check_deadlock(),
            Wait::Progress | Wait::Quiet if is_read && self.peek().is_some() => {
                self.note_progress()
            }
            Wait::Progress => self.abort(CloseReason::ProgressTimeout),
            Wait::Quiet => self.finish_winding_down(),
            Wait::Delivery => self.abort(CloseReason::CloseTimeout),
            Wait::Linger => {
                // Unread input would turn the close into a reset. In a shutdown it is progress too.
                if self.peek().is_some() {
                    self.read_and_discard();
                }
                if self.is_over(now) {
                    self.end();
                }
            }
            Wait::Cut => self.abort(CloseReason::Aborted),
            Wait::Resume => self.end(),
        }
        wait == Wait::Resume
    }

    /// Gives a handshake its time again if the peer's flight is waiting to be read.
    fn check_handshake(&mut self, now: Nanos, lateness: Nanos) {
        let is_our_delay = lateness >= LATE || self.state().is_starved();
        let has_input = self.peek().is_some();
        match &mut self.stream.extra().waiting {
            Some(waiting) if has_input && (is_our_delay || !waiting.is_extended) => {
                (waiting.since, waiting.last_probe) = (now, now);
                waiting.is_extended |= !is_our_delay;
            }
            _ => self.abort(CloseReason::HandshakeTimeout),
        }
    }

    /// Cuts a stalled stream whose peer is still sending. One that merely paused its download, or
    /// half-closed, is not waiting for us.
    fn check_deadlock(&mut self) {
        if !self.state().is_stuck() && self.stream.held_bytes() > 0 {
            return self.abort(CloseReason::DeadlockTimeout);
        }
        match self.peek() {
            Some(0) => self.stream.state.note_only_eof_waits(),
            // A record may be a close_notify or a key update, and only decrypting it tells.
            Some(_) if self.stream.link.has_tls() && !self.read_and_discard() => {}
            Some(_) => self.abort(CloseReason::DeadlockTimeout),
            None => {}
        }
    }

    /// Notes that the relay's other channel has sent something, which this one may be waiting for.
    pub(super) fn note_partner_progress(&mut self) {
        self.note_progress();
        if self.state().is_sink_full() {
            self.note_traffic(Idle::Read);
        }
    }
}

impl Wait {
    fn goes_on_as(self, next: Self) -> bool {
        use Wait::*;
        matches!((self, next), (Deadlock, Progress) | (Linger, Delivery) | (Delivery, Linger))
    }
}
