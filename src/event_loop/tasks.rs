//! The first phase: sent tasks, deferred tasks, timeouts and timers, each within its slice.

use super::EventLoop;
use super::debts::Debtor;
use crate::reactor::Slice;
use crate::task::catch;
use crate::timer::{Nanos, nanos};

const CROWD: usize = 64;

/// What a queue did with its slice.
#[derive(Clone, Copy, Default)]
struct Outcome {
    done: usize,
    is_behind: bool,
}

impl<S> EventLoop<S> {
    /// Returns whether there was any work.
    pub(super) fn run_queues(&mut self) -> bool {
        let slice = self.shares.queue_slice(self.is_hosted);
        let has_sent = match self.debts.is_behind() {
            true => self.run_sent_tasks_on_credit(slice),
            false => self.run_sent_tasks(slice),
        };
        self.reactor.io.slice = slice;
        let deferred = self.run_for_a_slice(self.reactor.io.deferred.len(), |event_loop| {
            event_loop.run_deferred_task();
            true
        });
        let (has_expired, timers) = self.run_due();

        let behind = [deferred, timers].into_iter().filter(|outcome| outcome.is_behind);
        let channels = &mut self.reactor.io.channels;
        let items = behind.map(|outcome| outcome.done).reduce(|sum, done| sum + done);
        self.debts.note_turn(items, |token| channels.repay(token));
        has_sent || has_expired || deferred.done + timers.done > 0
    }

    /// Runs them as a debtor, since they may add timers faster than the loop fires them.
    #[cold]
    fn run_sent_tasks_on_credit(&mut self, slice: Nanos) -> bool {
        if self.debts.holds_sent_tasks {
            return false;
        }
        let before = self.backlog();
        // A small debt is soon paid, so the tasks behind these wait only a moment.
        let has_any = self.run_sent_tasks(if self.debts.suspects_sent_tasks { 0 } else { slice });
        let added = self.backlog().saturating_sub(before);
        if added > 0 {
            self.debts.add(Debtor::SentTasks, added);
        }
        self.debts.suspects_sent_tasks = added > 0;
        has_any
    }

    /// Counts the timers and the deferred tasks.
    pub(super) fn backlog(&self) -> usize {
        self.reactor.io.timers.len() + self.reactor.io.deferred.len()
    }

    #[inline]
    fn run_sent_tasks(&mut self, slice: Nanos) -> bool {
        self.reactor.io.slice = slice;
        let member = &self.reactor.io.handle().member;
        if let Some(first_sent) = member.mailbox.collect(&mut self.tasks) {
            member.metrics.task_delay.record(nanos(first_sent.elapsed()));
        }
        let count = self.tasks.len();
        self.expects_tasks = count > 1;
        if count > 0 {
            self.run_for_a_slice(count, Self::run_sent_task);
            self.reactor.io.handle().member.mailbox.note_left(&self.tasks);
        }
        count > 0
    }

    /// Returns `false` if the task used up a slice of its own. The rest of it then stays first.
    #[inline]
    pub(super) fn run_sent_task(&mut self) -> bool {
        if let Some(task) = self.tasks.pop_front() {
            self.contain(|event_loop| task.run(&mut event_loop.reactor));
        }
        if self.reactor.io.unfinished.is_none() {
            return true;
        }
        self.reactor.io.unfinished.take().into_iter().for_each(|rest| self.tasks.push_front(rest));
        false
    }

    pub(super) fn run_deferred_task(&mut self) {
        if let Some(task) = self.reactor.io.deferred.pop_front() {
            self.contain(|event_loop| task(&mut event_loop.reactor));
        }
    }

    /// A task guards its own callback, but it may also drop a user's value that it had no use for.
    #[inline]
    fn contain(&mut self, task: impl FnOnce(&mut Self)) {
        if let Err(panic) = catch(|| task(self)) {
            self.reactor.io.report_panic("a task's destructor", &panic);
        }
    }

    /// Calls `run` up to `count` times, until the slice is over or it returns `false`.
    #[inline]
    fn run_for_a_slice(&mut self, count: usize, run: impl Fn(&mut Self) -> bool) -> Outcome {
        let slice = Slice::new(if count > 1 { self.now() } else { 0 }, self.reactor.io.slice);
        let mut done = 0;
        while done < count && !self.has_failed() {
            done += 1;
            if !run(self) || (done < count && slice.is_over(self.reactor.io.channels.clock(), done))
            {
                break;
            }
        }
        Outcome { done, is_behind: done < count }
    }

    /// Handles the channels' timeouts and then the timers. Returns whether any timeout was due.
    fn run_due(&mut self) -> (bool, Outcome) {
        let first = self.reactor.io.next_deadline();
        let Some(start) = first.map(|_| self.now()).filter(|&now| first <= Some(now)) else {
            return Default::default();
        };
        self.reactor.io.channels.collect_deadlines(start);
        let (timeouts, now) = self.fire_for_a_slice(start, |event_loop, _| {
            event_loop.reactor.io.channels.expire_deadline(start)
        });
        self.reactor.collect_due_timers(start);
        let (mut timers, _) =
            self.fire_for_a_slice(now, |event_loop, now| event_loop.reactor.fire_timer(now));
        // The wheel hands a crowd of due timers out over several turns. One that is due exactly now may
        // only have renewed itself, so it counts only after a crowd.
        let is_overdue = |first| first < start || (first == start && timers.done >= CROWD);
        timers.is_behind |= self.reactor.io.timers.next_deadline().is_some_and(is_overdue);
        (timeouts.done > 0, timers)
    }

    /// Calls `fire` with the time until it returns `false` or the slice is over. Returns the time then.
    fn fire_for_a_slice(
        &mut self,
        mut now: Nanos,
        fire: impl Fn(&mut Self, Nanos) -> bool,
    ) -> (Outcome, Nanos) {
        let (slice, mut outcome) = (Slice::new(now, self.reactor.io.slice), Outcome::default());
        while !outcome.is_behind && !self.has_failed() && fire(self, now) {
            (now, outcome.done) = (self.now(), outcome.done + 1);
            outcome.is_behind = slice.is_over_at(now, outcome.done);
        }
        (outcome, now)
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.reactor.io.channels.clock().now()
    }
}
