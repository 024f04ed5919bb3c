//! A stream's turn at reading, and what its handler is offered.

use super::Active;
use crate::buffer::Input;
use crate::channel::table::Progress;
use crate::channel::{Channels, CloseReason, Lane};
use crate::selector::Token;
use crate::timer::Nanos;
use std::mem;

/// What one channel may read in one turn.
pub(in crate::channel) const READ_BUDGET_BYTES: usize = 256 * 1024;
/// Up to this much held input is copied to the front of the loop's buffer for the next read. More
/// is not copied: the read goes to the channel's own buffer.
pub(super) const SMALL_INPUT_BYTES: usize = 16 * 1024;
/// A read counts as at least this much, so that a trickle cannot fill a turn with system calls.
pub(super) const MIN_READ_COST_BYTES: usize = READ_BUDGET_BYTES / 16;
/// How often in its turn a channel may flush so as to go on with input that it has already read.
const EARLY_FLUSHES: u8 = 4;

/// Input that waits between turns. It is charged to the ledger for as long as it does.
pub(super) struct Held {
    pub input: Input,
    /// When the handler last consumed anything, which is when the frame at the front began.
    pub since: Nanos,
    pub progress: Progress,
}

/// One channel's turn at reading. It owns the input, so a handler can see that and its channel too.
#[derive(Default)]
pub(crate) struct Reading {
    pub(super) input: Input,
    pub(super) budget: usize,
    /// If input was held: its length, and its times.
    was_held: Option<(usize, Nanos, Progress)>,
    flushes: u8,
    /// Whether `input` is the channel's own buffer, and not the loop's.
    pub(super) is_own: bool,
    has_consumed: bool,
    /// Any further read waits for the next turn.
    pub(super) is_postponed: bool,
}

/// What to tell the handler of the input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Data,
    Eof,
}

impl Held {
    pub fn footprint(&self) -> usize {
        size_of::<Self>() + self.input.footprint()
    }
}

impl Reading {
    pub(super) fn with_budget(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        self.input.unread()
    }
}

impl Channels {
    /// `None` if the channel is not a stream. It reads at most `budget` bytes, within the limits.
    #[inline(always)]
    pub fn begin_reading(&mut self, token: Token, mut budget: usize) -> Option<Reading> {
        let mut active = self.stream(token)?;
        if active.common.ledger.is_over_limit() {
            budget = active.ration_reading(budget);
        }
        let held = active.stream.held.take();
        let mut reading = Reading {
            input: mem::take(&mut self.scratch),
            budget: budget.min(READ_BUDGET_BYTES),
            flushes: EARLY_FLUSHES,
            ..Reading::default()
        };
        if let Some(held) = held {
            self.take_up(*held, &mut reading);
        }
        Some(reading)
    }

    fn take_up(&mut self, held: Held, reading: &mut Reading) {
        self.common.ledger.release(held.footprint());
        let len = held.input.len();
        reading.was_held = Some((len, held.since, held.progress));
        if len > SMALL_INPUT_BYTES {
            self.scratch = mem::replace(&mut reading.input, held.input);
            reading.is_own = true;
        } else {
            reading.input.back().extend_from_slice(held.input.unread());
            // The read is shortened by as much, so that the loop's buffer need not grow.
            reading.budget = reading.budget.min(READ_BUDGET_BYTES - len);
        }
    }

    /// Reads as needed, and returns what the handler gets next. `None` ends this channel's turn.
    #[inline]
    pub fn next_input(&mut self, token: Token, reading: &mut Reading) -> Option<Step> {
        loop {
            let mut active = self.stream(token)?;
            let step = active.offer(&mut reading.input);
            let (held_bytes, state) = (reading.input.len(), active.state());
            let may_read = step.is_none() && reading.budget > 0 && !reading.is_postponed;
            if may_read && active.should_read(held_bytes) {
                match state.is_relayed() {
                    true => self.read_for_relay(token, reading),
                    false => active.read(reading, usize::MAX),
                }
            } else if state.is_backed_up() && held_bytes > 0 && reading.flushes > 0 {
                reading.flushes -= 1;
                active.flush();
            } else if state.is_relayed() {
                self.forward(token, step?, reading);
            } else {
                return step;
            }
        }
    }

    #[inline]
    pub fn consume(&mut self, token: Token, reading: &mut Reading, count: usize) {
        reading.input.consume(count);
        reading.has_consumed |= count > 0;
        if count == 0 || self.common.is_shutting_down {
            self.note_consumed(token, reading, count);
        }
    }

    #[inline(never)]
    fn note_consumed(&mut self, token: Token, reading: &mut Reading, count: usize) {
        let Some(mut active) = self.stream(token) else { return };
        let state = &mut active.stream.state;
        if count > 0 {
            return active.note_served(count, reading.input.len());
        }
        if state.take_rest_taken() {
            reading.input.clear();
        }
        // A handler that stopped because it paused, or began a relay, has not declined the rest.
        if state.is_reading() && !state.is_relayed() {
            state.decline();
        }
    }

    #[inline(always)]
    pub fn end_reading(&mut self, token: Token, mut reading: Reading) {
        if reading.budget == 0 {
            self.set_lane(token, Lane::Bulk);
        }
        if !reading.input.is_empty() || reading.was_held.is_some() {
            self.hold_rest(token, &mut reading);
        }
        if !reading.is_own {
            reading.input.clear();
            mem::swap(&mut self.scratch, &mut reading.input);
        }
    }

    #[inline(never)]
    fn hold_rest(&mut self, token: Token, reading: &mut Reading) {
        let Some(mut active) = self.stream(token) else { return };
        if active.state().drops_input() {
            active.discard(&mut reading.input);
        }
        if reading.has_consumed && active.stream.extra.is_some() {
            active.note_progress();
            active.stream.extra().frame_limit.take_if(|_| reading.input.is_empty());
        }
        if reading.has_consumed {
            active.common.pressure.note_frame_finished(token);
        }
        let (rest, now) = (reading.input.len(), active.common.moment);
        if rest == 0 {
            return;
        }
        let mut input = match reading.is_own {
            true => mem::take(&mut reading.input),
            false => Input::copy_of(reading.unread()),
        };
        // A little input must not keep a large buffer alive.
        if rest < input.footprint() / 2 {
            input.compact();
        }
        let (len, since, mut progress) =
            reading.was_held.unwrap_or((0, now, Progress::starting(now)));
        if reading.has_consumed || rest != len {
            progress.note(now);
        }
        let held = Held { input, since: if reading.has_consumed { now } else { since }, progress };
        active.common.ledger.charge(held.footprint());
        active.stream.held = Some(Box::new(held));
        self.enforce_ceiling();
    }
}

impl Active<'_> {
    pub fn set_paused(&mut self, is_paused: bool) {
        if is_paused {
            self.stream.state.pause()
        } else {
            self.stream.state.resume()
        }
        self.mark_dirty();
    }

    /// Consumes the rest of the `Step::Eof` that is being handled, and has the EOF come again.
    pub fn take_rest(&mut self) {
        self.stream.state.take_rest();
    }

    /// Lets the frame that is being received take `bytes`, even if the input cap is lower.
    pub fn allow_frame(&mut self, bytes: usize) {
        if self.settings().input_cap < bytes {
            self.stream.extra().frame_limit = Some(bytes);
        }
    }

    /// Whether it would read if the socket had something.
    #[inline]
    pub(super) fn wants_input(&self, held_bytes: usize) -> bool {
        let (state, link) = (self.state(), &self.stream.link);
        if state.cannot_read() {
            return false;
        }
        state.is_reading()
            || state.drains_input()
            || (link.is_handshaking() && !state.is_starved())
            // Only decrypting the last records tells whether they are input, and whether it is whole.
            || (state.is_broken() && link.has_tls() && held_bytes < self.settings().input_cap)
            || (held_bytes < self.settings().read_ahead && !state.forbids_read_ahead())
    }

    #[inline]
    fn should_read(&self, held_bytes: usize) -> bool {
        self.state().is_readable() && self.wants_input(held_bytes)
    }

    /// Whether a turn at reading would do anything.
    #[inline]
    pub(super) fn has_input_work(&self) -> bool {
        let (held_bytes, state) = (self.stream.held_bytes(), self.state());
        let has_data = held_bytes > 0 && state.should_offer();
        self.should_read(held_bytes)
            || ((has_data || state.holds_eof()) && state.is_reading())
            || state.is_upgrading()
    }

    #[inline]
    fn offer(&mut self, input: &mut Input) -> Option<Step> {
        let state = self.state();
        if !state.complicates_input() {
            if !state.is_reading() || input.is_empty() {
                return None;
            }
            if state.should_offer() {
                return Some(Step::Data);
            }
        }
        self.offer_with_care(input)
    }

    #[inline(never)]
    fn offer_with_care(&mut self, input: &mut Input) -> Option<Step> {
        #[cfg(feature = "tls")]
        if self.stream.state.take_upgrade() {
            // The last cleartext is sent first, since a failure to decrypt drops the queue.
            self.flush();
            let ciphertext = input.unread().to_vec();
            input.clear();
            let end = self.stream.link.decrypt(&ciphertext, input.back());
            self.note_end(end);
        }
        if self.state().is_served() && !input.is_empty() {
            self.stream.state.start_discarding();
        }
        let state = self.state();
        if state.drops_input() || state.has_delivered_eof() {
            self.discard(input);
            return None;
        }
        if !state.is_reading() {
            return None;
        }
        if !input.is_empty() && state.should_offer() {
            return Some(Step::Data);
        }
        let frame_limit = self.stream.extra.as_ref().and_then(|extra| extra.frame_limit);
        if input.len() > frame_limit.unwrap_or(0).max(self.settings().input_cap) {
            self.close_with(CloseReason::InputCap);
        } else if state.has_input_ended() {
            self.stream.state.deliver_eof();
            if state.is_truncated() {
                self.close_with(CloseReason::Truncated);
            } else if !state.is_broken() || state.is_input_whole() {
                return Some(Step::Eof);
            }
        }
        None
    }

    fn discard(&mut self, input: &mut Input) {
        self.common.metrics.discarded_input_bytes.add(input.len() as u64);
        input.clear();
    }

    /// Discards the input that waits between turns.
    pub(super) fn drop_held(&mut self) {
        if let Some(mut held) = self.stream.held.take() {
            self.common.ledger.release(held.footprint());
            self.discard(&mut held.input);
        }
    }
}
