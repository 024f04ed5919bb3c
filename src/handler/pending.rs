//! The result of a submitted task.

use super::Dropped;
use crate::reactor::{InTurn, would_deadlock};
use futures_channel::oneshot;
use std::pin::Pin;
use std::thread::{self, ThreadId};
use std::{fmt, io};

/// The coming result of [`LoopHandle::submit`](crate::LoopHandle::submit): [`wait`](Self::wait) for
/// it, or `.await` it on any runtime. It is [`Dropped`] if the task panicked or its loop failed.
/// Dropping it does not cancel the task.
#[must_use = "use `execute` for a task whose result is not wanted"]
pub struct Pending<T> {
    receiver: oneshot::Receiver<T>,
    loop_thread: Option<ThreadId>,
}

impl<T> Pending<T> {
    pub(super) fn new(receiver: oneshot::Receiver<T>, loop_thread: Option<ThreadId>) -> Self {
        Self { receiver, loop_thread }
    }

    /// Blocks until the task has run.
    ///
    /// It fails with kind `Deadlock` inside any loop's callback or task, and on the thread that
    /// would have to turn the loop.
    pub fn wait(mut self) -> io::Result<T> {
        InTurn::forbid_waiting()?;
        if let Some(result) = self.receiver.try_recv().map_err(|_| Dropped)? {
            return Ok(result);
        }
        if self.loop_thread == Some(thread::current().id()) {
            return Err(would_deadlock());
        }
        pollster::block_on(self.receiver).map_err(|_| Dropped.into())
    }
}

impl<T: Send + 'static> IntoFuture for Pending<T> {
    type Output = Result<T, Dropped>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.receiver.await.map_err(|_| Dropped) })
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
