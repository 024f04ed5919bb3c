//! Reaching a loop from other threads.

use super::{LoopContext, Pending};
use crate::metrics::Metrics;
use crate::reactor::{Member, Reactor, sender};
use crate::sys::sync::atomic::Ordering::Relaxed;
use crate::task::{Refused, Room, Task};
use futures_channel::oneshot;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// Sends work to one loop from any thread. It is `Clone`, `Send` and `Sync` whatever `S` is, and may
/// outlive the loop.
pub struct LoopHandle<S = ()> {
    pub(crate) member: Arc<Member>,
    state: PhantomData<fn(S)>,
}

impl<S: 'static> LoopHandle<S> {
    pub(super) fn new(member: Member) -> Self {
        Self { member: Arc::new(member), state: PhantomData }
    }

    /// Queues `task` for the loop. It never blocks and never runs inline. While the loop lives, an
    /// accepted task runs exactly once, after those that this thread sent before it.
    ///
    /// It is refused once the loop has ended, and, from other threads, at the
    /// [`task_queue_limit`](crate::Builder::task_queue_limit). A stream whose input causes tasks
    /// faster than the loop runs them is paused, and its first 64 at a time are refused only at twice the limit.
    #[inline]
    pub fn execute<F>(&self, task: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut LoopContext<'_, S>) + Send + 'static,
    {
        self.offer(false, task, Reactor::run_task)
    }

    /// Like [`execute`](Self::execute), but no sooner than `delay` from now. To be able to cancel
    /// it, [`submit`](Self::submit) a call to [`Io::schedule`](crate::Io::schedule).
    pub fn schedule<F>(&self, delay: Duration, task: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut LoopContext<'_, S>) + Send + 'static,
    {
        let sent = Instant::now();
        self.offer(false, task, move |reactor, task| {
            reactor.io.schedule(reactor.io.channels.clock().rest_of(delay, sent), task);
        })
    }

    /// Like [`execute`](Self::execute), with a result to wait for or `.await`.
    pub fn submit<T, F>(&self, task: F) -> Result<Pending<T>, Refused<F>>
    where
        T: Send + 'static,
        F: FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
    {
        self.submit_as(false, task)
    }

    /// With `is_exempt`, the task is refused only if the loop has ended.
    pub(crate) fn submit_as<T, F>(&self, is_exempt: bool, task: F) -> Result<Pending<T>, Refused<F>>
    where
        T: Send + 'static,
        F: FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.offer(is_exempt, task, |reactor, task| {
            if let Some(result) = reactor.guard(std::any::type_name::<F>(), task) {
                drop(sender.send(result));
            }
        })?;
        Ok(Pending::new(receiver, self.member.thread.get().copied()))
    }

    /// Shuts down this loop's whole group: see [`GroupHandle::shutdown`](crate::GroupHandle::shutdown).
    pub fn shutdown(&self, grace: Duration) {
        self.member.shutdown.request(grace);
    }

    /// The loop's position in its group.
    pub fn index(&self) -> usize {
        self.member.index
    }

    /// Whether the loop still takes work.
    pub fn is_alive(&self) -> bool {
        !self.member.mailbox.is_closed()
    }

    /// The loop's metrics now. It does not involve the loop, so it works while that is stuck.
    pub fn metrics(&self) -> Metrics {
        Metrics::read(&self.member.metrics, &self.member.mailbox)
    }

    #[inline]
    pub(super) fn offer<T: Send + 'static>(
        &self,
        is_exempt: bool,
        value: T,
        run: impl FnOnce(&mut Reactor<S>, T) + Send + 'static,
    ) -> Result<(), Refused<T>> {
        sender::send_unsent();
        let is_exempt = |room| {
            let is_own_thread = self.member.thread.get() == Some(&thread::current().id());
            is_exempt || is_own_thread || (room == Room::Reserve && sender::may_pass_the_limit())
        };
        let mailbox = &self.member.mailbox;
        if mailbox.offer(value, is_exempt, |value| task(|reactor| run(reactor, value)))? {
            sender::note_behind(mailbox);
        }
        Ok(())
    }

    /// Queues the library's own work, which is never refused as full.
    pub(crate) fn post(&self, work: impl FnOnce(&mut Reactor<S>) + Send + 'static) {
        self.member.mailbox.post(task(work));
    }

    /// Queues a connection or listener for the loop. It comes back only if the loop has ended.
    pub(crate) fn send_connection<T: Send + 'static>(
        &self,
        connection: T,
        receive: impl FnOnce(&mut Reactor<S>, T) + Send + 'static,
    ) -> Result<(), T> {
        sender::send_unsent();
        let index = self.index();
        self.member.shutdown.arriving(index).fetch_add(1, Relaxed);
        let arrive = |connection| {
            task(move |reactor: &mut Reactor<S>| {
                reactor.io.handle().member.shutdown.arriving(index).fetch_sub(1, Relaxed);
                receive(reactor, connection);
            })
        };
        self.member
            .mailbox
            .offer(connection, |_| true, arrive)
            .map(drop)
            .map_err(|refused| refused.value)
    }

    /// Connections sent to the loop that it has not taken yet.
    pub(crate) fn arriving(&self) -> usize {
        self.member.shutdown.arriving(self.index()).load(Relaxed)
    }
}

#[inline]
fn task<S: 'static>(work: impl FnOnce(&mut Reactor<S>) + Send + 'static) -> Task {
    Task::new(|target| work(Reactor::of(target)))
}

impl<S> Clone for LoopHandle<S> {
    fn clone(&self) -> Self {
        Self { member: Arc::clone(&self.member), state: PhantomData }
    }
}

impl<S> fmt::Debug for LoopHandle<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LoopHandle").field(&self.member.index).finish()
    }
}
