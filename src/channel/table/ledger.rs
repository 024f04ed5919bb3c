//! The one account of the memory that peers can make a loop hold, and the limits on it.
//!
//! | Level | At | Above it |
//! |---|---|---|
//! | Handle limit | 3/4 of the budget | A handle whose channel is backed up is refused |
//! | Budget | | Stalled holders are cut, and large partial frames take turns |
//! | Stop | 9/8 of the budget | Nothing new is started for any peer |
//! | Ceiling | 5/4 of the budget | The loop's own copies are cut back at once |

use crate::metrics::Recorder;
use crate::timer::Nanos;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What an entry in the map of shared bytes costs, with the reference count of the bytes.
const SHARED_OVERHEAD_BYTES: u64 = 80;
/// Progress is taken to be steady if it comes again after at least this long.
const STREAK_STEP: Nanos = 100_000_000;
const PATIENCE_STEP: Nanos = 1_000_000_000;
const LONGEST_STREAK: u8 = 5;

pub(in crate::channel) struct Ledger {
    budget: u64,
    /// Everything that is charged.
    used: u64,
    /// The part of `used` that is shared bytes.
    shared_bytes: u64,
    /// How many queued chunks there are of each address and length.
    shared: BTreeMap<(usize, usize), usize>,
    /// The budget, or less while single writes are so large that one more would pass the ceiling.
    limit: u64,
    largest_write: u64,
    /// What other threads have written to handles and the loop has not fetched.
    inboxes: Arc<AtomicU64>,
    /// A copy of `used` for the threads that write to handles.
    published: Arc<AtomicU64>,
    metrics: Arc<Recorder>,
}

impl Ledger {
    pub(super) fn new(budget: usize, metrics: Arc<Recorder>) -> Self {
        // The levels above the budget must not overflow.
        let budget = (budget as u64).min(u64::MAX / 2);
        Self {
            budget,
            used: 0,
            shared_bytes: 0,
            shared: BTreeMap::new(),
            limit: budget,
            largest_write: 0,
            inboxes: Arc::clone(&metrics.inbox_bytes),
            published: Arc::default(),
            metrics,
        }
    }

    #[inline]
    pub fn charge(&mut self, bytes: usize) {
        self.set_used(self.used + bytes as u64);
    }

    #[inline]
    pub fn release(&mut self, bytes: usize) {
        self.set_used(self.used - bytes as u64);
    }

    /// Changes what one holder has been `charged` to `bytes`.
    #[inline]
    pub fn recharge(&mut self, charged: &mut usize, bytes: usize) {
        let before = std::mem::replace(charged, bytes);
        self.set_used(self.used - before as u64 + bytes as u64);
    }

    /// Charges shared bytes by their length, unless the same ones are already queued on this loop.
    pub fn charge_shared(&mut self, bytes: &Bytes) {
        let count = self.shared.entry(Self::identity(bytes)).or_default();
        *count += 1;
        if *count == 1 {
            let cost = bytes.len() as u64 + SHARED_OVERHEAD_BYTES;
            self.shared_bytes += cost;
            self.set_used(self.used + cost);
        }
    }

    pub fn release_shared(&mut self, bytes: &Bytes) {
        match self.shared.entry(Self::identity(bytes)) {
            Entry::Occupied(last) if *last.get() == 1 => {
                last.remove();
                let cost = bytes.len() as u64 + SHARED_OVERHEAD_BYTES;
                self.shared_bytes -= cost;
                self.set_used(self.used - cost);
            }
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            Entry::Vacant(_) => unreachable!("shared bytes are released once for each charge"),
        }
    }

    pub fn identity(bytes: &Bytes) -> (usize, usize) {
        (bytes.as_ptr().addr(), bytes.len())
    }

    #[inline]
    fn set_used(&mut self, used: u64) {
        self.used = used;
        self.metrics.buffered_bytes.set(used);
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// What is charged for the loop's own copies.
    pub fn owned(&self) -> u64 {
        self.used - self.shared_bytes
    }

    /// How many queued chunks refer to shared bytes.
    pub fn shared_chunks(&self) -> usize {
        self.shared.values().sum()
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        self.used > self.limit
    }

    /// The level above which nothing new is started for any peer.
    pub fn stop(&self) -> u64 {
        self.leaving_room(self.budget + self.budget / 8)
    }

    pub fn ceiling(&self) -> u64 {
        self.budget + self.budget / 4
    }

    /// Lowers the limits if need be, so that another write of `bytes` fits under the ceiling.
    #[inline]
    pub fn note_write(&mut self, bytes: u64) {
        if bytes > self.largest_write {
            self.largest_write = bytes;
            self.limit = self.leaving_room(self.budget);
        }
    }

    /// Forgets the large writes once the memory that they took is free again.
    #[inline]
    pub fn forget_writes(&mut self) {
        if self.used <= self.budget / 8 {
            (self.largest_write, self.limit) = (0, self.budget);
        }
    }

    /// Forgets the large writes if the stream that holds the most has little of one left.
    pub fn forget_writes_if_sent(&mut self, largest_holding: u64) {
        if largest_holding < self.largest_write / 8 {
            (self.largest_write, self.limit) = (0, self.budget);
        }
    }

    fn leaving_room(&self, level: u64) -> u64 {
        level.min(self.ceiling().saturating_sub(self.largest_write)).max(self.budget / 4)
    }

    /// The count that every inbox on this loop adds to.
    pub fn inboxes(&self) -> &Arc<AtomicU64> {
        &self.inboxes
    }

    /// The copy of `used` that every inbox on this loop reads, and keeps up to date.
    pub fn published(&self) -> &Arc<AtomicU64> {
        &self.published
    }

    /// Whether a sender that can be refused should be.
    pub fn is_full(&self) -> bool {
        self.used + self.inboxes.load(Relaxed) >= self.budget
    }
}

/// When a holder of memory last moved, which decides who is cut when memory is short.
#[derive(Clone, Copy, Default)]
pub(in crate::channel) struct Progress {
    pub at: Nanos,
    /// How often it has moved again after a wait.
    streak: u8,
}

impl Progress {
    pub fn starting(now: Nanos) -> Self {
        Self { at: now, streak: 0 }
    }

    #[inline]
    pub fn note(&mut self, now: Nanos) {
        if now.saturating_sub(self.at) >= STREAK_STEP {
            self.streak = LONGEST_STREAK.min(self.streak + 1);
        }
        self.at = now;
    }

    /// Whether it has moved again after waiting more than once, and has not stalled since.
    pub fn is_steady(self, now: Nanos) -> bool {
        self.streak > 1 && !self.has_stalled(now)
    }

    /// Whether it has not moved for a second, or for up to five if it had been moving steadily. The
    /// kernel shows a slow reader's progress only in large steps.
    pub fn has_stalled(self, now: Nanos) -> bool {
        now.saturating_sub(self.at) >= PATIENCE_STEP * Nanos::from(self.streak.max(1))
    }
}
