//! Where a wheel keeps its timers: a table whose indexes never change, and which still shrinks.
//!
//! Entries normally lie in a vector, and are reused through a free list. Once the vector is nearly
//! empty it is cut back, and the live entries beyond the cut move to a hash map under their old
//! indexes. So a few survivors of a burst do not keep the burst's memory, wherever they lie. They
//! return to the vector if it grows past them again.
//!
//! No call visits more than a few entries. A cut advances with each removal, fast enough to be over
//! before half of the timers that were live at its start have gone.

use super::Nanos;
use super::survivors::Survivors;
use std::num::NonZeroU64;
use std::ops::Range;

/// Every index is below this. The values from here up are free for use as markers in [`Links`].
pub(super) const INDEX_LIMIT: u32 = u32::MAX - 1023;
pub(super) const NONE: u32 = u32::MAX;
/// The vector is never cut shorter than this, so that small bursts do not allocate each time.
const RETAINED: usize = 1024;
/// At most this many entries are made ready at once, so that memory is touched only as it is needed.
const GROWTH_STEP: usize = 64;
/// The vector is cut back when it has more than this many entries for each live timer, provided that
/// the cut frees over half of it.
const MAX_ENTRIES_PER_TIMER: usize = 16;
/// Each removal during a cut takes this many entries off the vector.
const CUT_STEP: usize = 2 * MAX_ENTRIES_PER_TIMER;
/// A cut gives memory back whenever it has taken off this many entries. The system needs time for
/// each page that it takes back.
const RELEASE_STEP: usize = 4096;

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

    /// A timer that was inserted later has a higher number.
    #[inline]
    pub fn serial(self) -> NonZeroU64 {
        self.serial.0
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

const UNLINKED: Links = Links { previous: NONE, next: NONE };

/// A cut that is under way.
struct Cut {
    /// The length at which it ends. No entry from here on is in the free list.
    keep: usize,
    /// An allocator that copies what it shrinks is asked only once more, at the end.
    shrinks_in_place: bool,
}

pub(super) struct Entries<T> {
    timers: Vec<Option<Timer<T>>>,
    /// These have the same indexes as `timers`. They are kept apart, so that relinking a neighbour
    /// does not have to load its timer into the cache.
    links: Vec<Links>,
    /// The live entries whose indexes lie beyond the end of the vectors.
    survivors: Survivors<(Timer<T>, Links)>,
    first_free: u32,
    len: usize,
    /// The vectors are cut back when `len` falls below this. It is `usize::MAX` during a cut.
    shrink_below: usize,
    cut: Option<Cut>,
    next_serial: NonZeroU64,
}

impl<T> Entries<T> {
    pub fn new() -> Self {
        Self {
            timers: Vec::new(),
            links: Vec::new(),
            survivors: Survivors::new(),
            first_free: NONE,
            len: 0,
            shrink_below: 0,
            cut: None,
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

    pub fn into_payloads(self) -> impl Iterator<Item = T> {
        let survivors = self.survivors.into_values().map(|(timer, _)| timer);
        self.timers.into_iter().flatten().chain(survivors).map(|timer| timer.payload)
    }

    /// Stores a timer. The caller must then set its links.
    #[inline(always)]
    pub fn insert(&mut self, deadline: Nanos, payload: T) -> TimerKey {
        let serial = Packed(self.next_serial);
        // At a billion timers a second, the numbers last for over 500 years.
        self.next_serial = self.next_serial.saturating_add(1);
        self.len += 1;
        if self.first_free == NONE && !self.grow() {
            let index = self.insert_survivor(Timer { deadline: Packed(deadline), serial, payload });
            return TimerKey { index, serial };
        }
        let index = self.first_free;
        self.first_free = self.links[index as usize].next;
        let timer = Timer { deadline: Packed(deadline), serial, payload };
        // The old value is `None`. Forgetting it saves a call to its destructor.
        std::mem::forget(self.timers[index as usize].replace(timer));
        TimerKey { index, serial }
    }

    /// Stores a timer beyond all others. Searching on for a free entry could take long.
    #[cold]
    #[inline(never)]
    fn insert_survivor(&mut self, timer: Timer<T>) -> u32 {
        let index = self.survivors.end().max(self.timers.len());
        assert!(index < INDEX_LIMIT as usize, "a loop cannot hold more than {index} timers");
        self.survivors.insert(index as u32, (timer, UNLINKED));
        index as u32
    }

    /// Frees a live entry, which the caller has taken out of its bucket. `take` must leave `None`
    /// in the place that it is given, either by moving the timer out or by dropping it there.
    #[inline(always)]
    pub fn remove<R>(&mut self, index: u32, take: impl FnOnce(&mut Option<Timer<T>>) -> R) -> R {
        self.len -= 1;
        if self.len < self.shrink_below || index as usize >= self.timers.len() {
            return take(&mut self.remove_after_burst(index));
        }
        self.free(index as usize);
        take(&mut self.timers[index as usize])
    }

    #[cold]
    #[inline(never)]
    fn remove_after_burst(&mut self, index: u32) -> Option<Timer<T>> {
        if self.len < self.shrink_below {
            self.advance_cut();
        }
        let Some(timer) = self.timers.get_mut(index as usize).map(Option::take) else {
            return self.survivors.remove(index).map(|(timer, _)| timer);
        };
        if self.cut.as_ref().is_none_or(|cut| (index as usize) < cut.keep) {
            self.free(index as usize);
        }
        timer
    }

    #[inline]
    fn free(&mut self, index: usize) {
        self.links[index].next = std::mem::replace(&mut self.first_free, index as u32);
    }

    #[inline]
    pub fn at(&self, index: u32) -> Option<&Timer<T>> {
        match self.timers.get(index as usize) {
            Some(timer) => timer.as_ref(),
            None => self.survivors.get(index).map(|(timer, _)| timer),
        }
    }

    #[inline]
    pub fn at_mut(&mut self, index: u32) -> Option<&mut Timer<T>> {
        if (index as usize) < self.timers.len() {
            return self.timers[index as usize].as_mut();
        }
        self.survivors.get_mut(index).map(|(timer, _)| timer)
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
        &mut self.survivors.get_mut(index).expect("a linked entry is live").1
    }

    /// Takes a few entries off the vectors, and starts a cut if none is under way.
    fn advance_cut(&mut self) {
        let mut cut = self.cut.take().unwrap_or_else(|| {
            (self.first_free, self.shrink_below) = (NONE, usize::MAX);
            self.free_vacant(0..RETAINED);
            Cut { keep: RETAINED, shrinks_in_place: true }
        });
        let end = self.timers.len().saturating_sub(CUT_STEP).max(cut.keep);
        for (index, timer) in self.timers.iter_mut().enumerate().skip(end) {
            if timer.is_some() {
                let timer = timer.take().expect("it was just seen");
                self.survivors.insert(index as u32, (timer, self.links[index]));
            }
        }
        self.timers.truncate(end);
        self.links.truncate(end);
        if end == cut.keep || cut.shrinks_in_place && self.timers.capacity() - end >= RELEASE_STEP {
            cut.shrinks_in_place = release(&mut self.timers) & release(&mut self.links);
        }
        match end == cut.keep {
            true => self.set_shrink_threshold(),
            false => self.cut = Some(cut),
        }
    }

    /// Brings a few more entries into use, and returns whether any of them is free.
    #[cold]
    fn grow(&mut self) -> bool {
        let start = self.cut.as_ref().map_or(self.timers.len(), |cut| cut.keep);
        let end = match &mut self.cut {
            Some(cut) if start < self.timers.len() => {
                cut.keep = self.timers.len().min(start + GROWTH_STEP);
                cut.keep
            }
            _ => self.lengthen(),
        };
        self.free_vacant(start..end);
        self.first_free != NONE
    }

    /// Lengthens the vectors, which ends any cut, and returns their length. Survivors with the new
    /// indexes move in.
    fn lengthen(&mut self) -> usize {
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
        self.links.resize(end, UNLINKED);
        for index in start..end {
            if !self.survivors.is_empty()
                && let Some((timer, links)) = self.survivors.remove(index as u32)
            {
                (self.timers[index], self.links[index]) = (Some(timer), links);
            }
        }
        self.cut = None;
        self.set_shrink_threshold();
        end
    }

    fn free_vacant(&mut self, indexes: Range<usize>) {
        for index in indexes.rev() {
            if self.timers[index].is_none() {
                self.free(index);
            }
        }
    }

    fn set_shrink_threshold(&mut self) {
        let length = self.timers.len();
        self.shrink_below = if length > 2 * RETAINED { length / MAX_ENTRIES_PER_TIMER } else { 0 };
    }
}

/// Shrinks a vector's allocation to its length, and returns whether it stayed in place.
fn release<T>(vector: &mut Vec<T>) -> bool {
    let before = vector.as_ptr();
    vector.shrink_to_fit();
    before == vector.as_ptr()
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

    #[test]
    fn a_cut_advances_in_steps_and_gives_back_everything() {
        let mut entries = Entries::new();
        let keys = Vec::from_iter((0..100_000).map(|_| entries.insert(0, ())));
        for key in keys {
            let before = entries.timers.len();
            assert!(entries.remove(key.index, Option::take).is_some());
            assert!(before - entries.timers.len() <= CUT_STEP);
        }
        assert_eq!((entries.timers.capacity(), entries.survivors.end()), (RETAINED, 0));
    }

    /// The oldest timers stay, so the search for a free entry meets a long run of live ones.
    #[test]
    fn timers_come_and_go_at_every_stage_of_a_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut entries, mut live) = (Entries::new(), Vec::new());
        for number in 0..60 {
            for _ in 0..random.usize(..if number % 4 == 0 { 60_000 } else { 3_000 }) {
                let in_use =
                    |it: &Entries<_>| it.cut.as_ref().map_or(it.timers.len(), |it| it.keep);
                let (before, value) = (in_use(&entries), random.u64(..));
                live.push((entries.insert(0, value), value));
                assert!(in_use(&entries) - before <= GROWTH_STEP);
            }
            let left = entries.timers.len() / random.usize(15..36);
            while live.len() > left {
                let (key, value) = live.swap_remove(random.usize(left * 3 / 4..live.len()));
                assert_eq!(entries.remove(key.index, Option::take).unwrap().payload, value);
                assert!(entries.get(key).is_none());
            }
            assert!(live.iter().all(|&(key, value)| entries.get(key).unwrap().payload == value));
        }
        assert_eq!(entries.into_payloads().count(), live.len());
    }
}
