//! Which channels need the loop's attention: those that are ready to read, and those that changed.

use super::slots::Marks;
use super::{Channels, Entry};
use crate::selector::Token;
use std::collections::VecDeque;

#[derive(Default)]
pub(in crate::channel) struct Worklists {
    dirty: VecDeque<Token>,
    ready: VecDeque<Token>,
    /// Ready channels whose last turn used their whole budget.
    greedy: VecDeque<Token>,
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
            self.ready_list(entry.marks.contains(Marks::GREEDY)).push_back(token);
        }
    }

    pub fn dirty(&self) -> &VecDeque<Token> {
        &self.dirty
    }

    /// Whether channels that are not greedy are waiting to be read from.
    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    fn ready_list(&mut self, is_greedy: bool) -> &mut VecDeque<Token> {
        if is_greedy { &mut self.greedy } else { &mut self.ready }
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
    pub fn set_greedy(&mut self, is_greedy: bool) {
        self.marks.set(Marks::GREEDY, is_greedy);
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

    pub fn has_work(&self) -> bool {
        self.dirty_count() > 0 || self.ready_count() > 0
    }

    pub fn ready_count(&self) -> usize {
        self.common.lists.ready.len() + self.greedy_count()
    }

    /// How many of the ready channels used their whole budget last time.
    pub fn greedy_count(&self) -> usize {
        self.common.lists.greedy.len()
    }

    pub fn dirty_count(&self) -> usize {
        self.common.lists.dirty.len()
    }

    /// The next channel to read from. It counts as dirty, so the caller must `advance` it after.
    #[inline]
    pub fn pop_ready(&mut self, is_greedy: bool) -> Option<Token> {
        let token = self.common.lists.ready_list(is_greedy).pop_front()?;
        let marks = &mut self.slots.get_mut(token)?.entry.marks;
        *marks = marks.difference(Marks::READY) | Marks::DIRTY;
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
