//! Timers. A loop's timers run closures. A channel's timers call its `on_timer`, and end with it.

use super::{Context, Io, LoopContext, TimerId};
use crate::reactor::Alarm;
use crate::timer::{Nanos, nanos};
use std::time::Duration;

impl<S> Io<S> {
    /// Runs `task` once, no sooner than `delay` from now. Any `Duration` is valid.
    ///
    /// Timers fire in order of deadline. One that is set by another timer waits for the next turn.
    #[inline]
    pub fn schedule(
        &mut self,
        delay: Duration,
        task: impl FnOnce(&mut LoopContext<'_, S>) + 'static,
    ) -> TimerId {
        self.insert_timer(delay, Alarm::Once(Box::new(task)))
    }

    /// Runs `tick` every `period` until it is cancelled. Ticks stay on the grid that starts now:
    /// after a stall one fires late, and those missed altogether are skipped. A period of zero
    /// ticks in every turn.
    pub fn schedule_every(
        &mut self,
        period: Duration,
        tick: impl FnMut(&mut LoopContext<'_, S>, TimerId) + 'static,
    ) -> TimerId {
        self.insert_timer(period, Alarm::Every(nanos(period), Some(Box::new(Box::new(tick)))))
    }

    /// Cancels a timer of either kind and drops its closure. `false` if it had already ended.
    #[inline]
    pub fn cancel_timer(&mut self, timer: TimerId) -> bool {
        timer.owner == self.serial && self.timers.cancel(timer.key)
    }

    /// Moves a timer's next firing to `delay` from now. `false` if it had already ended.
    #[inline]
    pub fn reset_timer(&mut self, timer: TimerId, delay: Duration) -> bool {
        let deadline = self.channels.clock().after(delay);
        timer.owner == self.serial && self.timers.reset(timer.key, deadline)
    }

    #[inline(always)]
    fn insert_timer(&mut self, delay: Duration, alarm: Alarm<S>) -> TimerId {
        let key = self.timers.insert(self.channels.clock().after(delay), alarm);
        TimerId { owner: self.serial, key }
    }

    /// The first deadline of any timer or timeout.
    pub(crate) fn next_deadline(&self) -> Option<Nanos> {
        [self.timers.next_deadline(), self.channels.next_deadline()].into_iter().flatten().min()
    }
}

impl<S, K> Context<'_, S, K> {
    /// Calls this channel's `on_timer` once, no sooner than `delay` from now, unless the handler
    /// has had `on_close` by then. See also [`Io::cancel_timer`] and [`Io::reset_timer`].
    pub fn set_timer(&mut self, delay: Duration) -> TimerId {
        self.set(delay, None)
    }

    /// Calls this channel's `on_timer` every `period`, on a grid as in [`Io::schedule_every`].
    pub fn set_interval(&mut self, period: Duration) -> TimerId {
        self.set(period, Some(nanos(period)))
    }

    fn set(&mut self, delay: Duration, period: Option<Nanos>) -> TimerId {
        let (token, deadline) = (self.token, self.channels.clock().after(delay));
        TimerId { owner: self.serial, key: self.timers.insert_for(token, deadline, period) }
    }
}
