//! One timer for each channel that waits for something, set for the first of its timeouts.
//!
//! What a timer needs is kept here by slot index, so a loop that uses no timeouts pays nothing.

use super::slots::Marks;
use super::{Channels, Entry};
use crate::selector::Token;
use crate::timer::{Nanos, Wheel, earliest};

pub(in crate::channel) struct Deadlines {
    /// Each timer holds its channel's slot index.
    wheel: Wheel<u32>,
    /// For each channel that is marked `TIMED`, the index of its timer.
    timers: Vec<u32>,
    /// For each channel with an idle timeout, the time from which that counts.
    idle_since: Vec<Nanos>,
}

impl Deadlines {
    pub(super) fn new() -> Self {
        Self { wheel: Wheel::new(), timers: Vec::new(), idle_since: Vec::new() }
    }

    /// Makes the channel's timer expire no later than `wanted`, where `Nanos::MAX` cancels it. A timer
    /// that is set too early is left alone, so that steady traffic never touches the wheel.
    pub fn set(&mut self, token: Token, entry: &mut Entry, wanted: Nanos) {
        let is_timed = entry.marks.contains(Marks::TIMED);
        let key = is_timed.then(|| self.wheel.key_at(self.timers[token.index as usize]));
        match key {
            _ if wanted == Nanos::MAX => self.cancel(token, entry),
            Some(key) if self.wheel.deadline(key) <= Some(wanted) => {}
            Some(key) => _ = self.wheel.reset(key, wanted),
            None => {
                *at(&mut self.timers, token) = self.wheel.insert(wanted, token.index).index();
                entry.marks |= Marks::TIMED;
            }
        }
    }

    pub fn cancel(&mut self, token: Token, entry: &mut Entry) {
        if entry.marks.contains(Marks::TIMED) {
            entry.marks.remove(Marks::TIMED);
            self.wheel.remove(self.wheel.key_at(self.timers[token.index as usize]));
        }
    }

    #[inline]
    pub fn idle_since(&mut self, token: Token) -> &mut Nanos {
        at(&mut self.idle_since, token)
    }
}

#[inline]
fn at<T: Clone + Default>(by_slot: &mut Vec<T>, token: Token) -> &mut T {
    let index = token.index as usize;
    if by_slot.len() <= index {
        by_slot.resize((index + 1).next_power_of_two(), T::default());
    }
    &mut by_slot[index]
}

impl Channels {
    #[inline]
    pub fn next_deadline(&self) -> Option<Nanos> {
        let first = self.common.deadlines.wheel.next_deadline();
        earliest(first, earliest(self.common.pressure.next_review(), self.common.corks.deadline()))
    }

    pub fn collect_deadlines(&mut self, now: Nanos) {
        self.pull_corks(now);
        self.common.deadlines.wheel.collect_due(now);
    }

    /// Handles the next of the collected timeouts, and returns whether there was one.
    pub fn expire_deadline(&mut self, now: Nanos) -> bool {
        let wheel = &mut self.common.deadlines.wheel;
        let Some((deadline, key)) = wheel.pop_due() else { return false };
        if let Some((token, slot)) = wheel.remove(key).and_then(|index| self.slots.at(index)) {
            slot.entry.marks.remove(Marks::TIMED);
            self.expire(token, deadline, now);
        }
        true
    }
}
