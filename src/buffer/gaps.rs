//! Places kept in a stream's output for writes that come later, and the output behind each.
//!
//! ```text
//! front output | gap | output | gap | output | last gap | output
//!                 ^ filling the first gap releases what follows it to the front
//! ```
//!
//! It is a linked list, because whoever fills a gap may keep further places in the middle.

use super::{Appender, Output};
use std::mem;

/// A closed gap keeps a buffer of up to this size for the next one, which saves it an allocation.
const RETAINED_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Gaps {
    /// The gaps by key. Those that are not in use are linked from `vacant`.
    gaps: Vec<Gap>,
    vacant: Option<usize>,
    last: Option<usize>,
    /// The gap that is being filled. Writes go just before it.
    pub filling: Option<usize>,
    /// While no gap is being filled, writes go just before this one, and not to the end.
    pub barrier: Option<usize>,
    /// Gaps whose filling has failed. They stay open, so nothing behind them is ever released.
    severed: Vec<usize>,
    /// The lengths of the outputs behind the gaps, added up.
    bytes: u64,
    /// Their footprints, added up.
    footprint: usize,
}

#[derive(Default)]
struct Gap {
    previous: Option<usize>,
    next: Option<usize>,
    is_filled: bool,
    after: Output,
    /// The footprint of `after` that the total includes. A write that panics leaves it out of date.
    counted: usize,
}

impl Gaps {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// The output that waits behind the gaps.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The part of that output which waits behind the barrier.
    pub fn bytes_behind_barrier(&self) -> u64 {
        self.barrier.map_or(0, |key| self.gaps[key].after.len())
    }

    /// The heap that it holds, apart from shared bytes.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.footprint + self.gaps.capacity() * size_of::<Gap>()
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.gaps.iter().map(|gap| &gap.after)
    }

    /// Gives `push` the output that a write goes to now. Both return the length that was added.
    #[inline]
    pub fn push(&mut self, front: &mut Output, push: impl FnOnce(&mut Output) -> u64) -> u64 {
        let mut gap = self.before_cursor().map(|key| &mut self.gaps[key]);
        let output = gap.as_mut().map_or(front, |gap| &mut gap.after);
        let added = push(output);
        output.seal_full_tail();
        if let Some(gap) = gap {
            self.bytes += added;
            self.footprint -= mem::replace(&mut gap.counted, gap.after.footprint());
            self.footprint += gap.counted;
        }
        added
    }

    /// A quicker `push` of copied bytes. It also returns whether their buffer has grown, and then a
    /// `push` must follow to count that.
    #[inline]
    pub fn append_with(
        &mut self,
        front: &mut Output,
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> (u64, bool) {
        let behind = self.before_cursor();
        let output = behind.map_or(front, |key| &mut self.gaps[key].after);
        let capacity = output.tail_capacity();
        let added = output.append_with(fill);
        let has_grown = output.tail_capacity() != capacity;
        if behind.is_some() {
            self.bytes += added;
        }
        (added, has_grown)
    }

    /// Opens a gap where a write would go, and returns its key.
    #[inline]
    pub fn keep_place(&mut self) -> usize {
        let (previous, next) = (self.before_cursor(), self.filling.or(self.barrier));
        let key = self.vacant.unwrap_or_else(|| {
            self.gaps.push(Gap::default());
            self.gaps.len() - 1
        });
        let gap = &mut self.gaps[key];
        self.vacant = gap.next;
        (gap.previous, gap.next, gap.is_filled) = (previous, next, false);
        self.link(previous, Some(key));
        self.link(Some(key), next);
        key
    }

    /// Ends the output at the gap that is being filled, if there is one.
    pub fn sever(&mut self) {
        self.severed.extend(self.filling.take());
    }

    /// Whether the first gap is severed, so that nothing more will reach the front.
    pub fn is_severed(&self) -> bool {
        self.severed.iter().any(|&key| self.gaps[key].previous.is_none())
    }

    /// Closes gap `key`, and releases to `front` the output that nothing else holds up.
    pub fn close(&mut self, key: usize, front: &mut Output) {
        self.gaps[key].is_filled = true;
        // A closed gap keeps its output until it is first, so that no byte is moved twice.
        let is_spent =
            |gap: &Gap| gap.is_filled && (gap.previous.is_none() || gap.after.is_empty());
        let mut next = Some(key);
        while let Some(key) = next.filter(|&key| is_spent(&self.gaps[key])) {
            let gap = &mut self.gaps[key];
            if !gap.after.is_empty() {
                self.bytes -= front.append(&mut gap.after);
            }
            if gap.counted > RETAINED_BYTES {
                self.footprint -= mem::take(&mut gap.counted);
                gap.after = Output::default();
            }
            let previous = gap.previous;
            next = mem::replace(&mut gap.next, self.vacant.replace(key));
            self.link(previous, next);
        }
    }

    #[inline]
    fn before_cursor(&self) -> Option<usize> {
        self.filling.or(self.barrier).map_or(self.last, |key| self.gaps[key].previous)
    }

    #[inline]
    fn link(&mut self, previous: Option<usize>, next: Option<usize>) {
        if let Some(key) = previous {
            self.gaps[key].next = next;
        }
        match next {
            Some(key) => self.gaps[key].previous = previous,
            None => self.last = previous,
        }
    }
}
