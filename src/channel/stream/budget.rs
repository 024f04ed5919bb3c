//! What a loop does when it is over its memory budget. The levels are in the ledger.
//!
//! 1. It cuts the streams that have held the most for the longest without progress.
//! 2. It slows the others. Large partial frames wait, except the oldest, or all would wait for each
//!    other. Small requests are still served, up to the ledger's stop level.
//! 3. It cuts a stream that makes progress only if nothing else frees memory: at the ceiling, or after
//!    a long time without relief. Shared bytes are never a cause for that.

use super::input::SMALL_INPUT_BYTES;
use super::{Active, Stream};
use crate::channel::table::{Kind, Ledger, Progress};
use crate::channel::{Channels, CloseReason};
use crate::selector::Token;
use crate::timer::Nanos;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::atomic::Ordering::Relaxed;

/// How long a frame keeps its turn without growing by `SMALL_INPUT_BYTES`.
const TURN_PATIENCE: Nanos = 1_000_000_000;
/// How often the holders are looked at.
const REVIEW_PERIOD: Nanos = 100_000_000;
/// A review visits every slot, so in a large table it waits this long for each.
const REVIEW_PERIOD_PER_SLOT: Nanos = 2_000;
/// How long streams may wait for memory, without any of them being served, before one is cut.
const LONGEST_WITHOUT_RELIEF: Nanos = 30_000_000_000;
/// How many waiting streams of each kind are let go in one turn. Each may have to wait again.
const RELEASES_PER_TURN: usize = 64;

#[derive(Default)]
pub(in crate::channel) struct Pressure {
    /// Streams that wait to start something: to open, to read a request, or to produce output.
    starters: VecDeque<Token>,
    /// Streams that wait to go on with a large partial frame, by when that began.
    frames: BTreeSet<(Nanos, Token)>,
    /// The large partial frames that may go on. Each has the time at which it got its turn or last
    /// grew by a step, and its length then.
    turns: BTreeMap<Token, (Nanos, usize)>,
    /// How many may go on beside the oldest. Each turn that is wasted adds one, so that a crowd of
    /// silent peers is found out in logarithmic time, and each frame that finishes halves it.
    extra_turns: usize,
    /// Large shared bytes that slowing peers would not free, as of the last review.
    unfreeable: u64,
    /// It is `None` while the loop is within its limit and nobody waits.
    next_review: Option<Nanos>,
    /// When a waiting stream was last served. It is `None` if that was in this turn.
    last_relief: Option<Nanos>,
}

/// A stream that holds memory, as a review sees it.
struct Holder {
    token: Token,
    owned: u64,
    shared: u64,
    progress: Progress,
    /// It holds only input, and has no more waiting.
    is_silent: bool,
    /// It waits for memory or has the turn, so its lack of progress is not its peer's doing.
    is_excused: bool,
}

impl Pressure {
    pub fn next_review(&self) -> Option<Nanos> {
        self.next_review
    }

    #[inline]
    pub(super) fn note_frame_finished(&mut self, token: Token) {
        if !self.turns.is_empty() && self.turns.remove(&token).is_some() {
            self.extra_turns /= 2;
            self.last_relief = None;
        }
    }

    /// The memory that counts when deciding who has to wait.
    fn load(&self, ledger: &Ledger) -> u64 {
        ledger.used().saturating_sub(self.unfreeable).max(ledger.owned())
    }
}

impl Holder {
    fn size(&self) -> u64 {
        self.owned + self.shared
    }

    /// Its size times the time for which it has not moved.
    fn weight(&self, now: Nanos) -> u128 {
        u128::from(self.size()) * u128::from(now.saturating_sub(self.progress.at))
    }

    fn has_stalled(&self, now: Nanos) -> bool {
        !self.is_excused && self.progress.has_stalled(now)
    }
}

impl Stream {
    /// When it last moved in either direction, if it holds memory.
    fn progress(&self, now: Nanos) -> Option<Progress> {
        let queue = self.queue.as_ref().map(|it| it.progress.unwrap_or(Progress::starting(now)));
        let link = self.extra.as_ref().filter(|it| it.link_charge > 0).map(|it| it.link_progress);
        let held = self.held.as_ref().map(|held| held.progress);
        [link, held, queue].into_iter().flatten().max_by_key(|progress| progress.at)
    }
}

impl Active<'_> {
    /// Whether the handler may be given a callback that starts work. If not, the stream waits.
    pub(super) fn may_start_work(&mut self) -> bool {
        let (ledger, pressure) = (&self.common.ledger, &mut self.common.pressure);
        let state = &mut self.stream.state;
        let is_exempt = state.is_broken() || (state.is_closing() && !state.is_opened());
        if !state.is_starved()
            && !is_exempt
            && ledger.is_over_limit()
            && pressure.load(ledger) > ledger.stop()
        {
            state.starve();
            pressure.starters.push_back(self.token);
        }
        is_exempt || !state.is_starved()
    }

    /// Returns how much of `budget` the stream may read while the loop is over its limit. If that is
    /// nothing, the stream waits.
    #[cold]
    pub(super) fn ration_reading(&mut self, budget: usize) -> usize {
        let (state, common) = (self.state(), &*self.common);
        let is_free = state.drains_input() || common.pressure.turns.contains_key(&self.token);
        if is_free || common.pressure.load(&common.ledger) <= common.ledger.limit() {
            return budget;
        }
        if self.has_input_work() && !state.is_starved() {
            match self.stream.held.as_ref().filter(|held| held.input.len() >= SMALL_INPUT_BYTES) {
                Some(held) => {
                    self.common.pressure.frames.insert((held.since, self.token));
                    self.stream.state.starve();
                }
                None => _ = self.may_start_work(),
            }
        }
        budget.min(SMALL_INPUT_BYTES)
    }
}

impl Channels {
    /// Ends a turn: cuts, slows or releases streams as the loop's memory requires.
    #[inline]
    pub fn manage_memory(&mut self) {
        self.common.ledger.forget_writes();
        self.common.ledger.published().store(self.common.ledger.used(), Relaxed);
        let pressure = &self.common.pressure;
        // A stream may have begun to wait in this turn, for memory that is free again by now.
        let has_waiters = !pressure.starters.is_empty() || !pressure.frames.is_empty();
        if self.common.ledger.is_over_limit() || pressure.next_review.is_some() || has_waiters {
            self.relieve();
        }
    }

    #[cold]
    fn relieve(&mut self) {
        self.enforce_ceiling();
        let now = self.clock().now();
        if self.common.pressure.next_review.is_none_or(|next| next <= now) {
            self.review();
            let period = REVIEW_PERIOD.max(self.slots.len() as Nanos * REVIEW_PERIOD_PER_SLOT);
            self.common.pressure.next_review = Some(now.saturating_add(period));
        }
        let (ledger, pressure) = (&self.common.ledger, &self.common.pressure);
        let load = pressure.load(ledger);
        let (frees_starters, frees_frames) = (load <= ledger.stop(), load <= ledger.limit());
        if frees_starters {
            // Both ends are served in turn, so that a newcomer does not wait behind a whole crowd.
            self.release(RELEASES_PER_TURN, |pressure| match pressure.starters.len() % 2 {
                0 => pressure.starters.pop_back(),
                _ => pressure.starters.pop_front(),
            });
        }
        let next_frame = |pressure: &mut Pressure| pressure.frames.pop_first().map(|it| it.1);
        if frees_frames {
            self.release(RELEASES_PER_TURN, next_frame);
        } else {
            while self.common.pressure.turns.len() <= self.common.pressure.extra_turns
                && let Some(token) = self.release(1, next_frame)
            {
                self.common.pressure.turns.insert(token, (now, 0));
            }
        }
        let pressure = &mut self.common.pressure;
        let has_waiters = !pressure.starters.is_empty() || !pressure.frames.is_empty();
        if !has_waiters && !self.common.ledger.is_over_limit() {
            *pressure = Pressure::default();
        } else if !has_waiters || frees_frames || pressure.last_relief.is_none() {
            pressure.last_relief = Some(now);
        }
    }

    /// Lets up to `count` of the streams that `next` names go on, and returns the last.
    fn release(
        &mut self,
        count: usize,
        next: impl Fn(&mut Pressure) -> Option<Token>,
    ) -> Option<Token> {
        let (mut released, mut last) = (0, None);
        while released < count
            && let Some(token) = next(&mut self.common.pressure)
        {
            let Some(mut active) = self.stream(token) else { continue };
            if active.stream.state.take_starved() {
                // Its peer's time starts now, since it could not move while it waited.
                if let Some(held) = &mut active.stream.held {
                    held.progress.at = active.common.stamp();
                }
                active.mark_dirty();
                (released, last) = (released + 1, Some(token));
            }
        }
        last
    }

    /// Takes the turn from each frame that has stopped growing.
    fn end_wasted_turns(&mut self) {
        let (now, mut turns) = (self.common.stamp(), mem::take(&mut self.common.pressure.turns));
        turns.retain(|&token, (grew_at, len)| {
            let Some(active) = self.stream(token) else { return false };
            let Some(held) = &mut active.stream.held else { return false };
            if held.input.len() >= *len + SMALL_INPUT_BYTES {
                (*grew_at, *len) = (held.progress.at, held.input.len());
            }
            let is_wasted = now.saturating_sub(*grew_at) >= TURN_PATIENCE;
            if is_wasted {
                // It goes to the back, or peers that trickle would pass the turn among themselves.
                held.since = now;
                active.common.pressure.extra_turns += 1;
            }
            !is_wasted
        });
        self.common.pressure.turns = turns;
    }

    /// Cuts the large holders that have stalled, until the loop is a little under its limit.
    fn review(&mut self) {
        self.forget_departed_waiters();
        self.end_wasted_turns();
        let mut holders = self.large_holders();
        let largest = holders.iter().map(Holder::size).max();
        self.common.ledger.forget_writes_if_sent(largest.unwrap_or(0));
        let (now, ledger, pressure) =
            (self.common.stamp(), &self.common.ledger, &self.common.pressure);
        let has_waiters = !pressure.starters.is_empty() || !pressure.frames.is_empty();
        let limit = if has_waiters { ledger.limit() } else { ledger.budget() };
        if ledger.used() > limit {
            holders.retain(|holder| holder.has_stalled(now));
            holders.sort_by_key(|holder| Reverse(holder.weight(now)));
            for holder in holders {
                if self.common.ledger.used() > limit - limit / 16 && !self.probe(&holder) {
                    self.abort(holder.token, CloseReason::BufferBudget);
                }
            }
        }
        self.common.pressure.unfreeable = self.unfreeable_shared_bytes(now);
        let waited = self.common.pressure.last_relief.map_or(0, |last| now.saturating_sub(last));
        if waited >= LONGEST_WITHOUT_RELIEF {
            self.cut_back_to(self.common.ledger.limit());
            self.common.pressure.last_relief = None;
        }
    }

    fn forget_departed_waiters(&mut self) {
        let (pressure, slots) = (&mut self.common.pressure, &self.slots);
        pressure.starters.retain(|&token| slots.get(token).is_some());
        pressure.frames.retain(|&(_, token)| slots.get(token).is_some());
    }

    /// Cuts streams at once if the loop's own copies have passed the ceiling.
    #[inline]
    pub fn enforce_ceiling(&mut self) {
        let ledger = &self.common.ledger;
        if ledger.is_over_limit() && ledger.owned() > ledger.ceiling() {
            // Making some room keeps the searches linear in the bytes that arrive.
            self.cut_back_to(ledger.ceiling() - ledger.budget() / 16);
        }
    }

    /// Cuts streams, those least likely to free their memory first, until the loop's own copies take
    /// no more than `goal`.
    #[cold]
    fn cut_back_to(&mut self, goal: u64) {
        let now = self.common.stamp();
        let mut holders = self.large_holders_by(|holder| holder.owned);
        holders.sort_by_key(|holder| {
            Reverse(match () {
                () if holder.owned > goal => (3, 0),
                () if holder.has_stalled(now) => (2, holder.weight(now)),
                () if holder.is_silent => (1, holder.weight(now)),
                () => (0, u128::from(holder.owned)),
            })
        });
        // Those whose sockets show progress go only if sending what they can was not enough.
        for spares_moving in [true, false] {
            for holder in &holders {
                if self.common.ledger.owned() <= goal {
                    return;
                }
                let has_moved = self.probe(holder);
                let holds_any = self.stream(holder.token).is_some_and(|it| it.stream.charged() > 0);
                let is_needed = self.common.ledger.owned() > goal && holds_any;
                if is_needed && !(has_moved && spares_moving && holder.owned <= goal) {
                    self.abort(holder.token, CloseReason::BufferBudget);
                }
            }
        }
    }

    /// Looks at a holder's socket, compacts what it holds, and returns whether it is moving.
    fn probe(&mut self, holder: &Holder) -> bool {
        let Some(mut active) = self.stream(holder.token) else { return true };
        let is_read = active.wants_input(active.stream.held_bytes());
        let has_input = is_read && !active.state().drains_input() && active.peek().is_some();
        active.stream.state.retry();
        let has_sent = active.flush();
        active.keep_queue(7);
        active.rest_queue();
        active.mark_dirty();
        has_sent || (has_input && active.stream.queue.is_none())
    }

    fn large_holders(&self) -> Vec<Holder> {
        self.large_holders_by(Holder::size)
    }

    /// The streams that hold at least half the average by `size`. Cutting the others would free little.
    fn large_holders_by(&self, size: fn(&Holder) -> u64) -> Vec<Holder> {
        let now = self.common.stamp();
        let mut holders = Vec::from_iter(self.slots.iter().filter_map(|(token, slot)| {
            let Kind::Stream(stream) = &slot.kind else { return None };
            let (state, has_turn) = (stream.state, self.common.pressure.turns.contains_key(&token));
            let is_excused = state.is_held_by_loop() && !state.is_stuck();
            let holder = Holder {
                token,
                progress: stream.progress(now).filter(|_| !state.is_dead())?,
                owned: stream.charged() as u64,
                shared: stream.shared().map(|bytes| bytes.len() as u64).sum(),
                is_silent: stream.queue.is_none()
                    && !is_excused
                    && !has_turn
                    && !state.is_readable(),
                is_excused,
            };
            Some(holder).filter(|holder| size(holder) > 0)
        }));
        let least = holders.iter().map(size).sum::<u64>() / (2 * holders.len() as u64).max(1);
        holders.retain(|holder| size(holder) >= least);
        holders
    }

    /// Adds up the shared bytes that someone else holds too, such as a cache, if they are large or are
    /// being read, and those that could never fit and are being read. Making other peers wait for them
    /// would only stall the loop.
    fn unfreeable_shared_bytes(&self, now: Nanos) -> u64 {
        let (budget, mut found) = (self.common.ledger.budget(), BTreeMap::new());
        for (_, slot) in self.slots.iter() {
            let Kind::Stream(stream) = &slot.kind else { continue };
            let is_read = stream.progress(now).is_some_and(|progress| progress.is_steady(now));
            for bytes in stream.shared() {
                let len = bytes.len() as u64;
                let is_cached = !bytes.is_unique() && (is_read || len >= budget / 16);
                if is_cached || (len > budget && is_read) {
                    found.insert(Ledger::identity(bytes), len);
                }
            }
        }
        found.values().sum()
    }
}
