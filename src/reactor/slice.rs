//! The part of a turn that one queue of work may take.

use crate::timer::{Clock, Nanos};

/// No queue runs more items than this in one turn, so that a simulation, whose clock stands, has
/// bounded turns too.
const MOST_ITEMS: usize = 4096;
/// The first few items get this long, so that a short queue is run at once and in one turn.
const FIRST_ITEMS: usize = 16;
const FIRST_ITEMS_TIME: Nanos = 500_000;
/// A clock reading costs more than a small task, so it comes after 1, 2, 4... and then this many.
const ITEMS_PER_CLOCK_READING: usize = 16;

pub(crate) struct Slice {
    start: Nanos,
    length: Nanos,
}

impl Slice {
    #[inline]
    pub fn new(start: Nanos, length: Nanos) -> Self {
        Self { start, length }
    }

    /// Whether the queue has to stop, now that it has run `done` items.
    #[inline]
    pub fn is_over_at(&self, now: Nanos, done: usize) -> bool {
        let least = if done < FIRST_ITEMS { FIRST_ITEMS_TIME } else { 0 };
        done >= MOST_ITEMS || now - self.start >= self.length.max(least)
    }

    /// Like `is_over_at`, for items that are usually too quick to be timed one by one.
    #[inline]
    pub fn is_over(&self, clock: &Clock, done: usize) -> bool {
        (done.is_multiple_of(ITEMS_PER_CLOCK_READING) || done.is_power_of_two())
            && self.is_over_at(clock.now(), done)
    }
}
