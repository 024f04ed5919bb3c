//! Timers. A loop's timers run closures. A channel's timers call its `on_timer`, and end with it.

use super::{Context, Io, LoopContext, TimerId};
use crate::reactor::{Alarm, Firing};
use crate::timer::{Nanos, earliest, nanos};
use std::time::{Duration, Instant};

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

    /// Moves a timer's next firing to `deadline`, as in [`Context::set_timer_at`]. `false` if it had
    /// already ended.
    #[inline]
    pub fn reset_timer_at(&mut self, timer: TimerId, deadline: Instant) -> bool {
        let deadline = self.channels.clock().at(deadline);
        timer.owner == self.serial && self.timers.reset(timer.key, deadline)
    }

    /// The key that a timer was given by [`Context::set_timer_at`]. `None` for any other timer, and
    /// once the timer has been cancelled or its `on_timer` has returned.
    pub fn timer_key(&self, timer: TimerId) -> Option<u64> {
        self.timers.user_key(timer.key).filter(|_| timer.owner == self.serial)
    }

    #[inline(always)]
    fn insert_timer(&mut self, delay: Duration, alarm: Alarm<S>) -> TimerId {
        let key = self.timers.insert(self.channels.clock().after(delay), alarm);
        TimerId { owner: self.serial, key }
    }

    /// The first deadline of any timer or timeout.
    pub(crate) fn next_deadline(&self) -> Option<Nanos> {
        earliest(self.timers.next_deadline(), self.channels.next_deadline())
    }
}

impl<S, K> Context<'_, S, K> {
    /// Calls this channel's `on_timer` once, no sooner than `delay` from now, unless the handler
    /// has had `on_close` by then. See also [`Io::cancel_timer`] and [`Io::reset_timer`].
    pub fn set_timer(&mut self, delay: Duration) -> TimerId {
        self.set(self.channels.clock().after(delay), Firing::Once)
    }

    /// Like [`set_timer`](Self::set_timer), for a `deadline` on the clock of [`Io::now`]. One that
    /// has passed counts as now.
    ///
    /// [`Io::timer_key`] gives the `key` back in `on_timer`, so a handler with many timers needs no
    /// map to tell them apart. Keys need not be unique.
    ///
    /// ```
    /// # use loopwright::{DatagramContext, DatagramHandler, TimerId};
    /// # use std::{collections::HashSet, io, net::SocketAddr, time::Duration};
    /// /// Remembers each session number for a minute.
    /// struct Sessions(HashSet<u64>);
    ///
    /// impl DatagramHandler for Sessions {
    ///     fn on_datagram(
    ///         &mut self,
    ///         cx: &mut DatagramContext<'_>,
    ///         datagram: &[u8],
    ///         _: SocketAddr,
    ///     ) -> io::Result<()> {
    ///         let session = u64::from_be_bytes(datagram.try_into().map_err(io::Error::other)?);
    ///         if self.0.insert(session) {
    ///             cx.set_timer_at(cx.now() + Duration::from_secs(60), session);
    ///         }
    ///         Ok(())
    ///     }
    ///
    ///     fn on_timer(&mut self, cx: &mut DatagramContext<'_>, timer: TimerId) -> io::Result<()> {
    ///         if let Some(session) = cx.timer_key(timer) {
    ///             self.0.remove(&session);
    ///         }
    ///         Ok(())
    ///     }
    /// }
    /// ```
    pub fn set_timer_at(&mut self, deadline: Instant, key: u64) -> TimerId {
        self.set(self.channels.clock().at(deadline), Firing::Keyed(key))
    }

    /// Calls this channel's `on_timer` every `period`, on a grid as in [`Io::schedule_every`].
    pub fn set_interval(&mut self, period: Duration) -> TimerId {
        self.set(self.channels.clock().after(period), Firing::Every(nanos(period)))
    }

    fn set(&mut self, deadline: Nanos, firing: Firing) -> TimerId {
        let token = self.token;
        TimerId { owner: self.serial, key: self.timers.insert_for(token, deadline, firing) }
    }
}
