//! A hierarchical timer wheel with nanosecond deadlines and O(1) insert, reset and remove.
//!
//! A timer's level is the highest base-64 digit in which its deadline differs from `position`, so
//! the first occupied bucket of the lowest occupied level holds the earliest timer. Each bucket
//! remembers its earliest deadline, and is only opened then: the wheel has no tick.

use super::Nanos;
use super::entries::{Entries, INDEX_LIMIT, Links, NONE, RETAINED, Timer, TimerKey};
use std::collections::VecDeque;

const DIGIT_BITS: u32 = 6;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = Nanos::BITS.div_ceil(DIGIT_BITS) as usize;

// A timer's links also say where it is. In a bucket, each link is a neighbour's index, or
// `BUCKET_END` plus the bucket's number at either end of the list. Outside the buckets, `previous`
// is `DUE` or `FIRED`.
const BUCKET_END: u32 = INDEX_LIMIT;
/// The timer is in the `due` queue.
const DUE: u32 = BUCKET_END + (LEVELS * BUCKETS_PER_LEVEL) as u32;
/// `pop_due` has returned the timer, and it is waiting to be reset or removed.
const FIRED: u32 = DUE + 1;

#[derive(Clone, Copy)]
struct Bucket {
    first: u32,
    last: u32,
    /// A lower bound: removing a timer does not raise it.
    earliest: Nanos,
}

const EMPTY: Bucket = Bucket { first: NONE, last: NONE, earliest: Nanos::MAX };

pub(crate) struct Wheel<T> {
    entries: Entries<T>,
    buckets: Box<[Bucket; LEVELS * BUCKETS_PER_LEVEL]>,
    occupied: [u64; LEVELS],
    position: Nanos,
    /// The deadlines and indexes of the collected timers. One that has been reset or removed since
    /// is no longer marked `DUE`, and is skipped.
    due: VecDeque<(Nanos, u32)>,
}

impl<T> Wheel<T> {
    pub fn new() -> Self {
        Self {
            entries: Entries::new(),
            buckets: Box::new([EMPTY; _]),
            occupied: [0; LEVELS],
            position: 0,
            due: VecDeque::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn into_payloads(self) -> impl Iterator<Item = T> {
        self.entries.into_payloads()
    }

    #[inline(always)]
    pub fn insert(&mut self, deadline: Nanos, payload: T) -> TimerKey {
        let key = self.entries.insert(deadline, payload);
        self.link(key.index(), deadline);
        key
    }

    /// The key of the timer in entry `index`. The caller must know that the timer is live.
    #[inline]
    pub fn key_at(&self, index: u32) -> TimerKey {
        self.entries.at(index).expect("the entry holds a timer").key(index)
    }

    /// The payload of the timer in entry `index`, if there is one.
    #[inline]
    pub fn payload_at(&mut self, index: u32) -> Option<&mut T> {
        self.entries.at_mut(index).map(|timer| &mut timer.payload)
    }

    /// The deadline that the timer was last given, or `None` if it has been removed.
    #[inline]
    pub fn deadline(&self, key: TimerKey) -> Option<Nanos> {
        self.entries.get(key).map(Timer::deadline)
    }

    #[inline]
    pub fn get(&self, key: TimerKey) -> Option<&T> {
        self.entries.get(key).map(|timer| &timer.payload)
    }

    #[inline]
    pub fn get_mut(&mut self, key: TimerKey) -> Option<&mut T> {
        self.entries.get_mut(key).map(|timer| &mut timer.payload)
    }

    #[inline]
    pub fn reset(&mut self, key: TimerKey, deadline: Nanos) -> bool {
        let Some(timer) = self.entries.get_mut(key) else { return false };
        timer.set_deadline(deadline);
        self.unlink(key.index());
        self.link(key.index(), deadline);
        true
    }

    #[inline]
    pub fn remove(&mut self, key: TimerKey) -> Option<T> {
        self.entries.get_mut(key)?;
        self.remove_with(key.index(), |timer| timer.take().map(|timer| timer.payload))
    }

    /// Removes the timer in entry `index`, which the caller must know to be live. Its payload is
    /// dropped in place, which is cheaper than moving it out.
    #[inline(always)]
    pub fn discard_at(&mut self, index: u32) {
        self.remove_with(index, |timer| *timer = None);
    }

    #[inline(always)]
    fn remove_with<R>(&mut self, index: u32, take: impl FnOnce(&mut Option<Timer<T>>) -> R) -> R {
        if self.entries.is_sparse() {
            self.shrink();
        }
        self.unlink(index);
        self.entries.remove(index, take)
    }

    #[cold]
    #[inline(never)]
    fn shrink(&mut self) {
        self.entries.shrink();
        self.due.shrink_to(RETAINED);
    }

    /// No timer is due before this. It is earlier than needed if the first timer was removed.
    pub fn next_deadline(&self) -> Option<Nanos> {
        match self.due.front() {
            Some(&(deadline, _)) => Some(deadline),
            None if self.is_empty() => None,
            None => self.first_bucket().map(|bucket| self.buckets[bucket].earliest),
        }
    }

    /// Takes a snapshot of what is due for `pop_due`, unless the last one is unfinished.
    pub fn collect_due(&mut self, now: Nanos) {
        if !self.due.is_empty() {
            return;
        }
        while let Some(bucket) = self.first_bucket().filter(|&b| self.buckets[b].earliest <= now) {
            let Bucket { first: mut index, earliest, .. } = self.buckets[bucket];
            self.clear(bucket);
            let lower_digits = (1 << (bucket / BUCKETS_PER_LEVEL * DIGIT_BITS as usize)) - 1;
            self.position = now.min(earliest.max(self.position) | lower_digits);
            while index < INDEX_LIMIT {
                let deadline = self.entries.at(index).expect("a linked entry is live").deadline();
                let links = self.entries.links(index);
                let next = links.next;
                if deadline <= now {
                    links.previous = DUE;
                    self.due.push_back((deadline, index));
                } else {
                    self.link(index, deadline);
                }
                index = next;
            }
        }
        // Stable, so that equal deadlines fire in the order they were set.
        self.due.make_contiguous().sort_by_key(|&(deadline, _)| deadline);
    }

    /// The next timer of the snapshot, with its deadline. The caller resets or removes it.
    #[inline]
    pub fn pop_due(&mut self) -> Option<(Nanos, TimerKey)> {
        while let Some((deadline, index)) = self.due.pop_front() {
            // The entries may have shrunk while this queue was still too full to follow them.
            if self.due.is_empty() && self.due.capacity() > 2 * self.entries.capacity() {
                self.due.shrink_to(RETAINED);
            }
            let Some(key) = self.entries.at(index).map(|timer| timer.key(index)) else { continue };
            let links = self.entries.links(index);
            if links.previous == DUE {
                links.previous = FIRED;
                return Some((deadline, key));
            }
        }
        None
    }

    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&buckets| buckets != 0)?;
        Some(level * BUCKETS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }

    fn clear(&mut self, bucket: usize) {
        self.buckets[bucket] = EMPTY;
        self.occupied[bucket / BUCKETS_PER_LEVEL] &= !(1 << (bucket % BUCKETS_PER_LEVEL));
    }

    #[inline]
    fn link(&mut self, index: u32, deadline: Nanos) {
        let time = deadline.max(self.position);
        let level = ((time ^ self.position) | 1).ilog2() / DIGIT_BITS;
        let digit = (time >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        let place = level as usize * BUCKETS_PER_LEVEL + digit;
        self.occupied[level as usize] |= 1 << digit;

        let bucket = &mut self.buckets[place];
        bucket.earliest = bucket.earliest.min(deadline);
        let end = BUCKET_END + place as u32;
        let mut previous = std::mem::replace(&mut bucket.last, index);
        match previous {
            NONE => (bucket.first, previous) = (index, end),
            _ => self.entries.links(previous).next = index,
        }
        *self.entries.links(index) = Links { previous, next: end };
    }

    #[inline]
    fn unlink(&mut self, index: u32) {
        let Links { previous, next } = *self.entries.links(index);
        let bucket = |end: u32| (end - BUCKET_END) as usize;
        match previous {
            ..BUCKET_END => self.entries.links(previous).next = next,
            DUE.. => return,
            // Both links are the bucket's end, so this was its only timer.
            _ if previous == next => return self.clear(bucket(previous)),
            _ => self.buckets[bucket(previous)].first = next,
        }
        match next {
            ..BUCKET_END => self.entries.links(next).previous = previous,
            _ => self.buckets[bucket(next)].last = previous,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wheel with every timer in one bucket would still fire them in order, but in quadratic time.
    #[test]
    fn a_timer_is_moved_at_most_once_for_each_level() {
        const COUNT: u64 = 2000;
        for (start, step) in [(0, 1), (1 << 40, 977), (0x0555_5555_5555, 1_000_003)] {
            let mut wheel = Wheel::new();
            (1..=COUNT).for_each(|number| _ = wheel.insert(start + number * step, number));
            let (mut visited, mut fired) = (0, 0);
            while let Some(now) = wheel.next_deadline() {
                let first = wheel.buckets[wheel.first_bucket().unwrap()].first;
                let next = |&index: &u32| {
                    Some(wheel.entries.links(index).next).filter(|&it| it < INDEX_LIMIT)
                };
                visited += std::iter::successors(Some(first), next).count();
                wheel.collect_due(now);
                fired += 1;
                let (_, key) = wheel.pop_due().unwrap();
                assert_eq!((wheel.get_mut(key).copied(), wheel.position), (Some(fired), now));
                wheel.remove(key);
            }
            assert_eq!(fired, COUNT);
            assert!(visited <= COUNT as usize * LEVELS, "{visited} visits");
        }
    }

    #[test]
    fn a_timer_keeps_its_index_while_the_wheel_shrinks_and_grows_again() {
        let mut wheel = Wheel::new();
        let (mut live, mut stale) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let keys = Vec::from_iter((0..20_000).map(|at| (wheel.insert(at, at), at)));
            for (key, at) in keys {
                if at % 499 < 2 {
                    live.push((key, at));
                } else {
                    assert_eq!(wheel.remove(key), Some(at));
                    stale.push(key);
                }
            }
            assert!(wheel.entries.capacity() <= RETAINED + live.len());
            for &(key, at) in &live {
                assert_eq!((wheel.key_at(key.index()), wheel.deadline(key)), (key, Some(at)));
            }
            assert!(stale.iter().all(|&key| wheel.deadline(key).is_none()));
        }
        assert_eq!(wheel.into_payloads().count(), live.len());
    }
}
