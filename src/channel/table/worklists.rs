//! Which channels need the loop's attention: those that are ready to read, and those that changed.

use super::slots::Marks;
use super::{Channels, Entry};
use crate::selector::Token;
use std::collections::VecDeque;

/// The list on which a ready channel waits. It is chosen by what the channel's last turn cost.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    /// It moved few bytes, and quickly.
    Requests,
    /// It did more, but finished.
    Batches,
    /// It left input or output over, or is in a handshake.
    Bulk,
}

pub(in crate::channel) struct Worklists {
    dirty: VecDeque<Token>,
    ready: [VecDeque<Token>; 3],
}

impl Default for Worklists {
    /// Each lane starts with some room, so that a warm loop does not allocate when it first uses one.
    fn default() -> Self {
        Self { dirty: VecDeque::new(), ready: [(); 3].map(|()| VecDeque::with_capacity(16)) }
    }
}

impl Worklists {
    #[inline]
    pub fn mark_dirty(&mut self, token: Token, entry: &mut Entry) {
        if !entry.marks.intersects(Marks::DIRTY | Marks::LISTED) {
            entry.marks |= Marks::LISTED;
            self.dirty.push_back(token);
        }
        entry.marks |= Marks::DIRTY;
    }

    #[inline]
    pub fn mark_ready(&mut self, token: Token, entry: &mut Entry) {
        if !entry.marks.contains(Marks::READY) {
            entry.marks |= Marks::READY;
            self.ready[entry.lane() as usize].push_back(token);
        }
    }

    pub fn dirty(&self) -> &VecDeque<Token> {
        &self.dirty
    }

    /// Whether channels outside the bulk lane are waiting to be read from.
    #[inline]
    pub fn has_ready(&self) -> bool {
        self.ready[..Lane::Bulk as usize].iter().any(|lane| !lane.is_empty())
    }
}

impl Entry {
    #[inline]
    pub fn is_dirty(&self) -> bool {
        self.marks.contains(Marks::DIRTY)
    }

    #[inline]
    pub fn mark_clean(&mut self) {
        self.marks.remove(Marks::DIRTY);
    }

    #[inline]
    fn lane(&self) -> Lane {
        match () {
            () if !self.marks.intersects(Marks::BATCHES | Marks::BULK) => Lane::Requests,
            () if self.marks.contains(Marks::BATCHES) => Lane::Batches,
            () => Lane::Bulk,
        }
    }

    /// Chooses the lane for the next time that the channel becomes ready.
    pub fn set_lane(&mut self, lane: Lane) {
        self.marks.set(Marks::BATCHES, lane == Lane::Batches);
        self.marks.set(Marks::BULK, lane == Lane::Bulk);
    }
}

impl Channels {
    /// Has the next pass `advance` the channel.
    pub fn settle_later(&mut self, token: Token) {
        if let Some(slot) = self.slots.get_mut(token) {
            slot.entry.mark_clean();
            self.common.lists.mark_dirty(token, &mut slot.entry);
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.dirty_count() > 0 || self.ready_count() > 0
    }

    #[inline]
    pub fn ready_count(&self) -> usize {
        self.common.lists.ready.iter().map(VecDeque::len).sum()
    }

    #[inline]
    pub fn waiting_in(&self, lane: Lane) -> usize {
        self.common.lists.ready[lane as usize].len()
    }

    #[inline(never)]
    pub fn set_lane(&mut self, token: Token, lane: Lane) {
        if let Some(slot) = self.slots.get_mut(token) {
            slot.entry.set_lane(lane);
        }
    }

    /// Moves a channel whose turn was no small request out of that lane, unless it has left already.
    #[inline(never)]
    pub fn demote(&mut self, token: Token) {
        if let Some(slot) = self.slots.get_mut(token).filter(|it| it.entry.lane() == Lane::Requests)
        {
            slot.entry.set_lane(Lane::Batches);
        }
    }

    /// Moves the first `count` channels that wait in the lane of requests to that of batches.
    #[cold]
    pub fn demote_waiting(&mut self, count: usize) {
        let [requests, batches, _] = &mut self.common.lists.ready;
        batches.extend(requests.drain(..count.min(requests.len())));
    }

    pub fn was_slow(&self, token: Token) -> bool {
        self.slots.get(token).is_some_and(|slot| slot.entry.marks.contains(Marks::SLOW))
    }

    pub fn set_slow(&mut self, token: Token, is_slow: bool) {
        if let Some(slot) = self.slots.get_mut(token) {
            slot.entry.marks.set(Marks::SLOW, is_slow);
        }
    }

    #[inline]
    pub fn dirty_count(&self) -> usize {
        self.common.lists.dirty.len()
    }

    /// The next channel to read from. It counts as dirty, so the caller must `advance` it after, and
    /// as a small request until its turn shows otherwise.
    #[inline]
    pub fn pop_ready(&mut self, lane: Lane) -> Option<Token> {
        let token = self.common.lists.ready[lane as usize].pop_front()?;
        let marks = &mut self.slots.get_mut(token)?.entry.marks;
        *marks = marks.difference(Marks::READY | Marks::BATCHES | Marks::BULK) | Marks::DIRTY;
        Some(token)
    }

    /// The next channel to `advance`, or `None` if that entry of the list has been dealt with.
    #[inline]
    pub fn pop_dirty(&mut self) -> Option<Token> {
        let token = self.common.lists.dirty.pop_front()?;
        let entry = &mut self.slots.get_mut(token)?.entry;
        entry.marks.remove(Marks::LISTED);
        entry.is_dirty().then_some(token)
    }
}
