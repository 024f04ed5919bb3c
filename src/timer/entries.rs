//! Where a wheel keeps its timers: a table whose indexes never change, and which still shrinks.
//!
//! Entries normally lie in a vector, and are reused through a free list. Once the vector is nearly
//! empty it is cut back, and the live entries beyond the cut move to a hash map under their old
//! indexes. So a few survivors of a burst do not keep the burst's memory, wherever they lie. They
//! return to the vector if it grows past them again.

use super::Nanos;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::num::NonZeroU64;

/// Every index is below this. The values from here up are free for use as markers in [`Links`].
pub(super) const INDEX_LIMIT: u32 = u32::MAX - 1023;
pub(super) const NONE: u32 = u32::MAX;
/// The vector is never cut shorter than this, so that small bursts do not allocate each time.
pub(super) const RETAINED: usize = 1024;
/// At most this many entries are made ready at once, so that memory is touched only as it is needed.
const GROWTH_STEP: usize = 64;
/// The vector is cut back when it has more than this many entries for each live timer, provided that
/// the cut frees over half of it.
const MAX_ENTRIES_PER_TIMER: usize = 16;

/// A 64-bit value that is aligned to four bytes, so that an entry with a `u32` needs no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
struct Packed<T: Copy>(T);

/// Names one timer, and never matches another of the same wheel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimerKey {
    index: u32,
    /// The wheel numbers all its timers in one sequence. A count for each entry would be forgotten
    /// when the entry's memory is released.
    serial: Packed<NonZeroU64>,
}

impl TimerKey {
    /// The timer's entry in the wheel, which stays the same for as long as the timer lives.
    #[inline]
    pub fn index(self) -> u32 {
        self.index
    }
}

pub(super) struct Timer<T> {
    deadline: Packed<Nanos>,
    serial: Packed<NonZeroU64>,
    pub payload: T,
}

impl<T> Timer<T> {
    #[inline]
    pub fn deadline(&self) -> Nanos {
        self.deadline.0
    }

    #[inline]
    pub fn set_deadline(&mut self, deadline: Nanos) {
        self.deadline = Packed(deadline);
    }

    #[inline]
    pub fn key(&self, index: u32) -> TimerKey {
        TimerKey { index, serial: self.serial }
    }
}

/// A live entry's neighbours in its bucket. A free entry uses `next` for the free list.
#[derive(Clone, Copy)]
pub(super) struct Links {
    pub previous: u32,
    pub next: u32,
}

pub(super) struct Entries<T> {
    timers: Vec<Option<Timer<T>>>,
    /// These have the same indexes as `timers`. They are kept apart, so that relinking a neighbour
    /// does not have to load its timer into the cache.
    links: Vec<Links>,
    /// The live entries whose indexes lie beyond the end of the vectors.
    survivors: HashMap<u32, (Timer<T>, Links), BuildHasherDefault<IndexHasher>>,
    first_free: u32,
    len: usize,
    /// The vectors are cut back when `len` falls below this.
    shrink_below: usize,
    next_serial: NonZeroU64,
}

impl<T> Entries<T> {
    pub fn new() -> Self {
        Self {
            timers: Vec::new(),
            links: Vec::new(),
            survivors: HashMap::default(),
            first_free: NONE,
            len: 0,
            shrink_below: 0,
            next_serial: NonZeroU64::MIN,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many timers fit without allocating.
    pub fn capacity(&self) -> usize {
        self.timers.len() + self.survivors.len()
    }

    pub fn into_payloads(self) -> impl Iterator<Item = T> {
        let survivors = self.survivors.into_values().map(|(timer, _)| timer);
        self.timers.into_iter().flatten().chain(survivors).map(|timer| timer.payload)
    }

    /// Stores a timer. The caller must then set its links.
    #[inline(always)]
    pub fn insert(&mut self, deadline: Nanos, payload: T) -> TimerKey {
        if self.first_free == NONE {
            self.grow();
        }
        let (index, serial) = (self.first_free, Packed(self.next_serial));
        self.first_free = self.links[index as usize].next;
        // At a billion timers a second, the numbers last for over 500 years.
        self.next_serial = self.next_serial.saturating_add(1);
        self.len += 1;
        let timer = Timer { deadline: Packed(deadline), serial, payload };
        // The old value is `None`. Forgetting it saves a call to its destructor.
        std::mem::forget(self.timers[index as usize].replace(timer));
        TimerKey { index, serial }
    }

    /// Frees a live entry, which the caller has taken out of its bucket. `take` must leave `None`
    /// in the place that it is given, either by moving the timer out or by dropping it there.
    #[inline(always)]
    pub fn remove<R>(&mut self, index: u32, take: impl FnOnce(&mut Option<Timer<T>>) -> R) -> R {
        self.len -= 1;
        let Some(timer) = self.timers.get_mut(index as usize) else {
            return take(&mut self.take_survivor(index).map(|(timer, _)| timer));
        };
        self.links[index as usize].next = std::mem::replace(&mut self.first_free, index);
        take(timer)
    }

    #[inline]
    pub fn at(&self, index: u32) -> Option<&Timer<T>> {
        match self.timers.get(index as usize) {
            Some(timer) => timer.as_ref(),
            None => self.survivors.get(&index).map(|(timer, _)| timer),
        }
    }

    #[inline]
    pub fn at_mut(&mut self, index: u32) -> Option<&mut Timer<T>> {
        if (index as usize) < self.timers.len() {
            return self.timers[index as usize].as_mut();
        }
        self.survivor(index).map(|(timer, _)| timer)
    }

    #[inline]
    pub fn get(&self, key: TimerKey) -> Option<&Timer<T>> {
        self.at(key.index).filter(|timer| timer.serial == key.serial)
    }

    #[inline]
    pub fn get_mut(&mut self, key: TimerKey) -> Option<&mut Timer<T>> {
        self.at_mut(key.index).filter(|timer| timer.serial == key.serial)
    }

    /// The links of an entry that is known to be live.
    #[inline]
    pub fn links(&mut self, index: u32) -> &mut Links {
        if (index as usize) < self.links.len() {
            return &mut self.links[index as usize];
        }
        &mut self.survivor(index).expect("a linked entry is live").1
    }

    /// Whether so few entries are live that [`shrink`](Self::shrink) is worth its cost.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len < self.shrink_below
    }

    /// Cuts the vectors back. It visits every entry, but nearly as many removals came before it.
    pub fn shrink(&mut self) {
        let tail = self.timers.drain(RETAINED..).zip(self.links.drain(RETAINED..));
        for (index, (timer, links)) in (RETAINED as u32..).zip(tail) {
            if let Some(timer) = timer {
                self.survivors.insert(index, (timer, links));
            }
        }
        self.timers.shrink_to_fit();
        self.links.shrink_to_fit();
        (self.first_free, self.shrink_below) = (NONE, 0);
        for index in (0..RETAINED).rev().filter(|&index| self.timers[index].is_none()) {
            self.links[index].next = std::mem::replace(&mut self.first_free, index as u32);
        }
    }

    /// Lengthens the vectors until they have a free entry. Survivors with the new indexes move in.
    #[cold]
    fn grow(&mut self) {
        while self.first_free == NONE {
            let start = self.timers.len();
            if start == self.timers.capacity() {
                // Grow by an eighth. Doubling would leave up to half of the memory unused.
                let more = (start / 8).max(4);
                self.timers.reserve_exact(more);
                self.links.reserve_exact(more);
            }
            let end = self.timers.capacity().min(start + GROWTH_STEP);
            assert!(end <= INDEX_LIMIT as usize, "a loop cannot hold more than {start} timers");
            self.timers.resize_with(end, || None);
            self.links.resize(end, Links { previous: NONE, next: NONE });
            for index in (start..end).rev() {
                if !self.survivors.is_empty()
                    && let Some((timer, links)) = self.take_survivor(index as u32)
                {
                    (self.timers[index], self.links[index]) = (Some(timer), links);
                } else {
                    self.links[index].next = std::mem::replace(&mut self.first_free, index as u32);
                }
            }
        }
        if self.timers.len() > 2 * RETAINED {
            self.shrink_below = self.timers.len() / MAX_ENTRIES_PER_TIMER;
        }
    }

    #[cold]
    #[inline(never)]
    fn survivor(&mut self, index: u32) -> Option<&mut (Timer<T>, Links)> {
        self.survivors.get_mut(&index)
    }

    #[cold]
    #[inline(never)]
    fn take_survivor(&mut self, index: u32) -> Option<(Timer<T>, Links)> {
        let survivor = self.survivors.remove(&index)?;
        if self.survivors.len() <= self.survivors.capacity() / 8 {
            self.survivors.shrink_to_fit();
        }
        Some(survivor)
    }
}

/// Hashes an index with one multiplication. The wheel chooses the indexes, so the map does not need
/// the default hasher's defence against chosen keys.
#[derive(Default)]
struct IndexHasher(u64);

impl Hasher for IndexHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, index: u32) {
        self.0 = (self.0 ^ u64::from(index)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    fn finish(&self) -> u64 {
        // The map picks a bucket by the low bits, and a product's high bits are the well mixed ones.
        self.0.rotate_left(26)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_with_a_u32_costs_at_most_32_bytes_with_the_room_to_grow() {
        let mut entries = Entries::new();
        for count in 1..100_000 {
            entries.insert(0, 0_u32);
            let bytes = entries.timers.capacity() * size_of::<Option<Timer<u32>>>()
                + entries.links.capacity() * size_of::<Links>();
            assert!(bytes <= 32 * count.max(32), "{bytes} bytes for {count} timers");
        }
    }
}
