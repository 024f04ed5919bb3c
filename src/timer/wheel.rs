//! A hierarchical timer wheel with nanosecond deadlines and O(1) insert, reset and remove.
//!
//! A timer's level is the highest base-64 digit in which its deadline differs from `position`, so
//! the first occupied bucket of the lowest occupied level holds the earliest timer. Each bucket
//! remembers its earliest deadline, and is only opened then: the wheel has no tick.

use super::Nanos;
use std::collections::VecDeque;

const DIGIT_BITS: u32 = 6;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = Nanos::BITS.div_ceil(DIGIT_BITS) as usize;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimerKey {
    index: u32,
    generation: u32,
}

impl TimerKey {
    /// The timer's entry in the wheel, which stays the same for as long as the timer lives.
    #[inline]
    pub fn index(self) -> u32 {
        self.index
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Bucket(u16),
    Due,
    /// Handed out by `pop_due`, and waiting to be reset or removed.
    Fired,
}

struct Timer<T> {
    deadline: Nanos,
    generation: u32,
    place: Place,
    /// `None` while the entry is free.
    payload: Option<T>,
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Bucket {
    first: u32,
    last: u32,
    /// A lower bound: removing a timer does not raise it.
    earliest: Nanos,
}

const EMPTY: Bucket = Bucket { first: NONE, last: NONE, earliest: Nanos::MAX };

pub(crate) struct Wheel<T> {
    /// Not a `Slab`, whose moving whole entries in and out was a quarter of a timer's cost.
    timers: Vec<Timer<T>>,
    /// Free entries are chained through their `next`.
    first_free: u32,
    len: usize,
    /// By timer. Apart from the timers, so that relinking a neighbour never waits to load it.
    links: Vec<Links>,
    buckets: Box<[Bucket]>,
    occupied: [u64; LEVELS],
    position: Nanos,
    due: VecDeque<(Nanos, TimerKey)>,
}

impl<T> Wheel<T> {
    pub fn new() -> Self {
        Self {
            timers: Vec::new(),
            first_free: NONE,
            len: 0,
            links: Vec::new(),
            buckets: vec![EMPTY; LEVELS * BUCKETS_PER_LEVEL].into(),
            occupied: [0; LEVELS],
            position: 0,
            due: VecDeque::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn into_payloads(self) -> impl Iterator<Item = T> {
        self.timers.into_iter().filter_map(|timer| timer.payload)
    }

    #[inline]
    pub fn insert(&mut self, deadline: Nanos, payload: T) -> TimerKey {
        if self.first_free == NONE {
            self.grow();
        }
        let index = self.first_free;
        self.first_free = self.links[index as usize].next;
        self.len += 1;
        let timer = &mut self.timers[index as usize];
        // The old value is `None`, and dropping it would cost a call.
        std::mem::forget(timer.payload.replace(payload));
        let key = TimerKey { index, generation: timer.generation };
        self.link(index, deadline);
        key
    }

    #[cold]
    fn grow(&mut self) {
        self.first_free = self.timers.len() as u32;
        self.timers.push(Timer { deadline: 0, generation: 0, place: Place::Fired, payload: None });
        self.links.push(Links { previous: NONE, next: NONE });
    }

    /// The key of the timer in entry `index`. The caller must know that the timer is live.
    #[inline]
    pub fn key_at(&self, index: u32) -> TimerKey {
        let timer = &self.timers[index as usize];
        debug_assert!(timer.payload.is_some(), "entry {index} holds no timer");
        TimerKey { index, generation: timer.generation }
    }

    /// The deadline that the timer was last given, or `None` if it has been removed.
    #[inline]
    pub fn deadline(&self, key: TimerKey) -> Option<Nanos> {
        let timer = self.timers.get(key.index as usize)?;
        (timer.generation == key.generation).then_some(timer.deadline)
    }

    #[inline]
    pub fn get_mut(&mut self, key: TimerKey) -> Option<&mut T> {
        self.live(key)?.payload.as_mut()
    }

    #[inline]
    pub fn reset(&mut self, key: TimerKey, deadline: Nanos) -> bool {
        let is_live = self.live(key).is_some();
        if is_live {
            self.unlink(key.index);
            self.link(key.index, deadline);
        }
        is_live
    }

    #[inline]
    pub fn remove(&mut self, key: TimerKey) -> Option<T> {
        self.live(key)?;
        self.unlink(key.index);
        self.len -= 1;
        let timer = &mut self.timers[key.index as usize];
        timer.generation += 1;
        // A busy entry could run through its generations in minutes, and must not start again.
        if timer.generation != u32::MAX {
            self.links[key.index as usize].next =
                std::mem::replace(&mut self.first_free, key.index);
        }
        timer.payload.take()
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
            while index != NONE {
                let timer = &mut self.timers[index as usize];
                let (deadline, next) = (timer.deadline, self.links[index as usize].next);
                if deadline <= now {
                    timer.place = Place::Due;
                    self.due
                        .push_back((deadline, TimerKey { index, generation: timer.generation }));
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
    pub fn pop_due(&mut self) -> Option<(Nanos, TimerKey)> {
        while let Some((deadline, key)) = self.due.pop_front() {
            if let Some(timer) = self.live(key).filter(|timer| timer.place == Place::Due) {
                timer.place = Place::Fired;
                return Some((deadline, key));
            }
        }
        None
    }

    #[inline]
    fn live(&mut self, key: TimerKey) -> Option<&mut Timer<T>> {
        self.timers.get_mut(key.index as usize).filter(|timer| timer.generation == key.generation)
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
        let previous = std::mem::replace(&mut bucket.last, index);
        match previous {
            NONE => bucket.first = index,
            _ => self.links[previous as usize].next = index,
        }
        let timer = &mut self.timers[index as usize];
        (timer.deadline, timer.place) = (deadline, Place::Bucket(place as u16));
        self.links[index as usize] = Links { previous, next: NONE };
    }

    #[inline]
    fn unlink(&mut self, index: u32) {
        let Place::Bucket(place) = self.timers[index as usize].place else { return };
        let Links { previous, next } = self.links[index as usize];
        let place = usize::from(place);
        match previous {
            NONE => self.buckets[place].first = next,
            _ => self.links[previous as usize].next = next,
        }
        match next {
            NONE => self.buckets[place].last = previous,
            _ => self.links[next as usize].previous = previous,
        }
        if previous == NONE && next == NONE {
            self.clear(place);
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
                let next =
                    |&index: &u32| Some(wheel.links[index as usize].next).filter(|&it| it != NONE);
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
    fn an_entry_is_reused_until_its_generations_run_out() {
        let mut wheel = Wheel::new();
        let first = wheel.insert(5, 'a');
        wheel.remove(first);
        wheel.timers[0].generation = u32::MAX - 1;
        let last = wheel.insert(5, 'b');
        wheel.remove(last);
        let fresh = wheel.insert(5, 'c');
        assert_eq!([first.index, last.index, fresh.index], [0, 0, 1]);
        assert_eq!(Vec::from_iter(wheel.into_payloads()), ['c']);
    }
}
