//! A hierarchical timer wheel with nanosecond deadlines and O(1) insert, reset and remove.
//!
//! A timer's level is the highest base-64 digit in which its deadline differs from `position`, so
//! the first occupied bucket of the lowest occupied level holds the earliest timer. Each bucket
//! remembers its earliest deadline, and is only opened then: the wheel has no tick.
//!
//! No call does more than a step of work. A small bucket is emptied at once, and its due timers are
//! sorted. A large one is cascaded: its timers move to the levels below, a step at a time, until the
//! buckets are small or hold a single deadline.

use super::Nanos;
use super::entries::{Entries, INDEX_LIMIT, Links, NONE, Timer, TimerKey};
use std::collections::VecDeque;

const DIGIT_BITS: u32 = 6;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = Nanos::BITS.div_ceil(DIGIT_BITS) as usize;
/// A bucket with at most this many timers is small.
const SMALL: usize = 128;
/// A step ends once it has visited this many timers. Each can cost a cache miss.
const STEP: usize = 256;
/// The `due` queue keeps room for this many timers, which is more than one step collects.
const RETAINED_DUE: usize = 2 * STEP;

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
    /// The bucket that is being cascaded. It spans `position`, so new timers go to the levels below.
    cascading: Option<usize>,
    /// The time up to which `collect_more` collects, while some of that may be left.
    unfinished: Option<Nanos>,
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
            cascading: None,
            unfinished: None,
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

    /// Removes the timer that `pop_due` has just returned, which is in no bucket.
    #[inline(always)]
    pub fn remove_popped(&mut self, key: TimerKey) -> Option<T> {
        self.entries.remove(key.index(), |timer| timer.take().map(|timer| timer.payload))
    }

    #[inline(always)]
    fn remove_with<R>(&mut self, index: u32, take: impl FnOnce(&mut Option<Timer<T>>) -> R) -> R {
        self.unlink(index);
        self.entries.remove(index, take)
    }

    /// No timer is due before this. It is earlier than needed if the first timer was removed,
    /// and it has passed while a collection is unfinished.
    pub fn next_deadline(&self) -> Option<Nanos> {
        match self.due.front() {
            Some(&(deadline, _)) => Some(deadline),
            None if self.is_empty() => None,
            None if self.cascading.is_some() => Some(self.position),
            None => self.first_bucket().map(|bucket| self.buckets[bucket].earliest),
        }
    }

    /// Collects the first of the timers that are due for `pop_due`, in one step, unless some are left
    /// from before.
    pub fn collect_due(&mut self, now: Nanos) {
        self.collect_due_in(1, now);
    }

    /// Like `collect_due`, in up to `steps` steps.
    pub fn collect_due_in(&mut self, steps: usize, now: Nanos) {
        let is_finished = self.due.is_empty() && (0..steps).any(|_| self.step(now));
        // A timer that is set from here on can be due at `now`, and must wait for the next call.
        self.unfinished = now.checked_sub(1).filter(|_| !is_finished);
    }

    /// Takes the last `collect_due` a step further, once `pop_due` has run out. `false` if it was
    /// finished.
    pub fn collect_more(&mut self) -> bool {
        debug_assert!(self.due.is_empty());
        let Some(limit) = self.unfinished else { return false };
        if self.step(limit) {
            self.unfinished = None;
        }
        self.unfinished.is_some() || !self.due.is_empty()
    }

    /// Works towards collecting every timer up to `limit`, and returns whether that is done.
    fn step(&mut self, limit: Nanos) -> bool {
        let (sorted, mut visited) = (self.due.len(), 0);
        while visited < STEP {
            if let Some(bucket) = self.cascading {
                if self.position > limit {
                    break;
                }
                visited += self.take_front(bucket, STEP - visited);
                visited += self.cascade(bucket, STEP - visited);
                continue;
            }
            let first = self.first_bucket().filter(|&it| self.buckets[it].earliest <= limit);
            let Some(bucket) = first else { break };
            visited += self.open(bucket, limit);
        }
        // Stable, so that equal deadlines fire in the order they were set.
        self.due.make_contiguous()[sorted..].sort_by_key(|&(deadline, _)| deadline);
        visited < STEP
    }

    /// Empties the first bucket or begins to, and returns how many timers it visited.
    fn open(&mut self, bucket: usize, limit: Nanos) -> usize {
        let Bucket { first, earliest, .. } = self.buckets[bucket];
        self.position = self.position.max(earliest);
        let (mut count, mut rest) = (0, first);
        while count < SMALL && rest < INDEX_LIMIT {
            (count, rest) = (count + 1, self.entries.links(rest).next);
        }
        if rest < INDEX_LIMIT {
            self.cascading = Some(bucket);
            return count;
        }
        self.clear(bucket);
        let lower_digits = (1 << (bucket / BUCKETS_PER_LEVEL * DIGIT_BITS as usize)) - 1;
        self.position = limit.clamp(self.position, self.position | lower_digits);
        let mut index = first;
        while index < INDEX_LIMIT {
            let deadline = self.deadline_at(index);
            let links = self.entries.links(index);
            let next = links.next;
            if deadline <= limit {
                links.previous = DUE;
                self.due.push_back((deadline, index));
            } else {
                self.link(index, deadline);
            }
            index = next;
        }
        count
    }

    /// Collects up to `most` timers from a bucket's front while their deadline is `position`, since
    /// none can come before those, and returns how many. A bucket of the lowest level holds no others.
    fn take_front(&mut self, bucket: usize, most: usize) -> usize {
        let (mut taken, mut index) = (0, self.buckets[bucket].first);
        while taken < most && index < INDEX_LIMIT {
            let deadline = self.deadline_at(index);
            if deadline > self.position {
                break;
            }
            self.due.push_back((deadline, index));
            let links = self.entries.links(index);
            links.previous = DUE;
            (taken, index) = (taken + 1, links.next);
        }
        if index < INDEX_LIMIT {
            self.buckets[bucket].first = index;
            self.entries.links(index).previous = BUCKET_END + bucket as u32;
        } else {
            self.clear(bucket);
        }
        taken
    }

    /// Moves up to `most` of a bucket's timers to lower levels, and returns how many. They go from
    /// its back to the others' fronts, which keeps them ahead of any timer that is set meanwhile.
    fn cascade(&mut self, bucket: usize, most: usize) -> usize {
        let (mut moved, mut index) = (0, self.buckets[bucket].last);
        while moved < most && index < INDEX_LIMIT {
            let previous = self.entries.links(index).previous;
            self.link_first(index, self.deadline_at(index));
            (moved, index) = (moved + 1, previous);
        }
        if index < INDEX_LIMIT {
            self.buckets[bucket].last = index;
            self.entries.links(index).next = BUCKET_END + bucket as u32;
        } else {
            self.clear(bucket);
            self.cascading = None;
        }
        moved
    }

    #[inline(always)]
    fn deadline_at(&self, index: u32) -> Nanos {
        self.entries.at(index).expect("a linked entry is live").deadline()
    }

    /// The next collected timer, with its deadline. The caller resets or removes it.
    #[inline]
    pub fn pop_due(&mut self) -> Option<(Nanos, TimerKey)> {
        while let Some((deadline, index)) = self.due.pop_front() {
            if self.due.is_empty() && self.due.capacity() > RETAINED_DUE {
                self.due.shrink_to(RETAINED_DUE);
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

    /// The bucket for `deadline`, which is marked as holding it, and the link to that bucket's end.
    #[inline(always)]
    fn occupy(&mut self, deadline: Nanos) -> (&mut Bucket, u32) {
        let time = deadline.max(self.position);
        let level = ((time ^ self.position) | 1).ilog2() / DIGIT_BITS;
        let digit = (time >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        let place = level as usize * BUCKETS_PER_LEVEL + digit;
        self.occupied[level as usize] |= 1 << digit;

        let bucket = &mut self.buckets[place];
        bucket.earliest = bucket.earliest.min(deadline);
        (bucket, BUCKET_END + place as u32)
    }

    #[inline(always)]
    fn link_first(&mut self, index: u32, deadline: Nanos) {
        let (bucket, end) = self.occupy(deadline);
        let mut next = std::mem::replace(&mut bucket.first, index);
        match next {
            NONE => (bucket.last, next) = (index, end),
            _ => self.entries.links(next).previous = index,
        }
        *self.entries.links(index) = Links { previous: end, next };
    }

    #[inline(always)]
    fn link(&mut self, index: u32, deadline: Nanos) {
        let (bucket, end) = self.occupy(deadline);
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
                wheel.collect_due_in(usize::MAX, now);
                fired += 1;
                let (_, key) = wheel.pop_due().unwrap();
                assert_eq!((wheel.get_mut(key).copied(), wheel.position), (Some(fired), now));
                wheel.remove(key);
            }
            assert_eq!(fired, COUNT);
            assert!(visited <= COUNT as usize * LEVELS, "{visited} visits");
        }
    }

    /// Each step is followed by a set, a reset or a removal, which also fall into cascades.
    #[test]
    fn a_mass_of_timers_fires_in_order_and_in_small_steps() {
        const START: Nanos = 1 << 40;
        for spread in [1, 3, 200, 70_000, 1 << 30] {
            let (mut wheel, mut random) = (Wheel::new(), fastrand::Rng::with_seed(spread));
            // The live timers by deadline and by the order of setting, which is also their payload.
            let mut live = std::collections::BTreeMap::new();
            let (mut now, mut set) = (START, Vec::new());
            for number in 0..30_000 {
                set.push((START + random.u64(..spread), number));
                live.insert(set[number], wheel.insert(set[number].0, number));
            }
            while let Some(&(first, _)) = live.keys().next() {
                assert!(wheel.next_deadline().unwrap() <= first, "it would oversleep");
                let links =
                    |wheel: &mut Wheel<_>, key: &TimerKey| wheel.entries.links(key.index()).next;
                let sample = Vec::from_iter(live.values().copied().take(4 * STEP));
                let before = Vec::from_iter(sample.iter().map(|key| links(&mut wheel, key)));
                wheel.collect_due(now);
                let moved = sample.iter().zip(before).filter(|it| links(&mut wheel, it.0) != it.1);
                assert!(moved.count() <= 2 * STEP && wheel.due.len() <= STEP + SMALL);
                let set_before = set.len();
                for _ in 0..3 {
                    let (old, new) = (set[random.usize(..set.len())], (now, set.len()));
                    match (live.remove(&old), random.bool()) {
                        (Some(key), true) => assert_eq!(wheel.remove(key), Some(old.1)),
                        (Some(key), false) => {
                            assert!(wheel.reset(key, now));
                            *wheel.get_mut(key).unwrap() = new.1;
                            live.insert(new, key);
                        }
                        (None, _) if live.len() < 100 => {}
                        (None, _) => _ = live.insert(new, wheel.insert(now, new.1)),
                    }
                    set.push(new);
                    while let Some((deadline, key)) = wheel.pop_due() {
                        let number = wheel.remove(key).unwrap();
                        assert_eq!(live.pop_first(), Some(((deadline, number), key)));
                        assert!(deadline <= now && number < set_before);
                    }
                    wheel.collect_more();
                }
                now += random.u64(..=spread / 50 + 1);
            }
            assert_eq!(wheel.next_deadline().filter(|_| wheel.due.is_empty()), None);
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
            for &(key, at) in &live {
                assert_eq!((wheel.key_at(key.index()), wheel.deadline(key)), (key, Some(at)));
            }
            assert!(stale.iter().all(|&key| wheel.deadline(key).is_none()));
        }
        assert_eq!(wheel.into_payloads().count(), live.len());
    }
}
