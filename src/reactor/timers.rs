//! Storing a loop's timers, and firing those that are due.

use super::{Reactor, with_any_handler};
use crate::handler::{LoopContext, TimerId};
use crate::selector::Token;
use crate::timer::{Nanos, TimerKey, Wheel};

type Once<S> = Box<dyn FnOnce(&mut LoopContext<'_, S>)>;
type Tick<S> = Box<dyn FnMut(&mut LoopContext<'_, S>, TimerId)>;

/// What a timer does when it fires. The tag fills a whole word, so that an alarm is copied in
/// aligned words.
#[repr(u64)]
pub(crate) enum Alarm<S: 'static> {
    ChannelOnce(Token),
    ChannelEvery(Token, Nanos),
    Once(Once<S>),
    /// The closure is boxed twice, because a thin pointer keeps every alarm small. It is taken out
    /// while it runs.
    Every(Nanos, Option<Box<Tick<S>>>),
}

pub(crate) struct Timers<S: 'static> {
    pub wheel: Wheel<Alarm<S>>,
    /// The keys of each channel's timers, by the channel's index. The keys of timers that have
    /// ended are removed when a list is full.
    of_channel: Vec<Vec<TimerKey>>,
}

impl<S> Timers<S> {
    pub fn new() -> Self {
        Self { wheel: Wheel::new(), of_channel: Vec::new() }
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Alarm<S>> + use<S> {
        std::mem::replace(self, Self::new()).wheel.into_payloads()
    }

    pub fn cancel_all_of(&mut self, token: Token) {
        let keys = self.of_channel.get_mut(token.index as usize).map(std::mem::take);
        for key in keys.into_iter().flatten() {
            self.wheel.remove(key);
        }
    }

    pub fn insert_for(&mut self, token: Token, deadline: Nanos, alarm: Alarm<S>) -> TimerKey {
        let index = token.index as usize;
        if self.of_channel.len() <= index {
            self.of_channel.resize_with(index + 1, Vec::new);
        }
        let keys = &mut self.of_channel[index];
        if keys.len() == keys.capacity() {
            keys.retain(|&key| self.wheel.get_mut(key).is_some());
            // Leave room for as many keys again. Otherwise a nearly full list would be swept for
            // every new timer.
            keys.reserve(keys.len());
        }
        let key = self.wheel.insert(deadline, alarm);
        keys.push(key);
        key
    }
}

impl<S> Reactor<S> {
    pub fn collect_due_timers(&mut self, now: Nanos) {
        self.io.timers.wheel.collect_due(now);
    }

    /// Fires the next of the collected timers, and returns whether there was one.
    pub fn fire_timer(&mut self, now: Nanos) -> bool {
        let wheel = &mut self.io.timers.wheel;
        let Some((deadline, key)) = wheel.pop_due() else { return false };
        let id = TimerId { owner: self.io.serial, key };
        let lateness = now.saturating_sub(deadline);
        self.io.channels.metrics().timer_lateness.record(lateness);

        // A periodic timer is set again before it runs, so that it can cancel or reset itself.
        let next = |period: Nanos| now.saturating_add(period - lateness % period.max(1));
        let alarm = match wheel.get_mut(key) {
            Some(&mut Alarm::ChannelEvery(token, period)) => {
                wheel.reset(key, next(period));
                Some(Alarm::ChannelEvery(token, period))
            }
            Some(Alarm::Every(period, tick)) => {
                let (period, tick) = (*period, tick.take());
                wheel.reset(key, next(period));
                Some(Alarm::Every(period, tick))
            }
            _ => wheel.remove(key),
        };
        match alarm {
            Some(Alarm::ChannelOnce(token) | Alarm::ChannelEvery(token, _))
                if self.io.channels.is_open(token) =>
            {
                with_any_handler!(self, token, |handler, cx| handler.on_timer(cx, id));
            }
            Some(Alarm::Once(task)) => drop(self.guard("a timer", task)),
            Some(Alarm::Every(_, Some(mut tick))) => {
                self.guard("a periodic timer", |cx| tick(cx, id));
                match self.io.timers.wheel.get_mut(key) {
                    Some(Alarm::Every(_, place)) => *place = Some(tick),
                    _ => self.discard(tick),
                }
            }
            _ => {}
        }
        true
    }
}
