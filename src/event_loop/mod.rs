//! The loop: its turn, and one file for each phase.

mod builder;
mod datagrams;
mod debts;
mod dispatch;
mod select;
mod settle;
mod shares;
mod shutdown;
mod spin_guard;
mod tasks;
mod timeout;

pub use builder::Builder;

use self::debts::Debts;
use self::select::Selecting;
use self::shares::Shares;
use self::shutdown::Draining;
use crate::channel::{CloseReason, DatagramBatch, Listen, Target};
use crate::handler::{ChannelId, GroupHandle, Handler, LoopContext, LoopHandle};
use crate::reactor::{InTurn, Reactor};
use crate::task::Batch;
use crate::transport::Address;
use std::time::Duration;
use std::{fmt, io};

/// One selector and its channels, tasks and timers, run by the thread that made it.
///
/// `S` is state that its handlers and tasks share without locks. Dropping a loop resets its channels
/// (with `on_close`) and drops the tasks that have not run.
///
/// ```
/// use loopwright::EventLoop;
/// use std::time::Duration;
///
/// let mut event_loop = EventLoop::with_state(0)?;
/// event_loop.context().schedule(Duration::from_millis(1), |cx| {
///     *cx.state() += 1;
///     cx.group().shutdown(Duration::from_secs(1));
/// });
/// event_loop.run()?;
/// assert_eq!(*event_loop.state(), 1);
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "a loop does nothing until it is run"]
pub struct EventLoop<S: 'static = ()> {
    pub(crate) reactor: Reactor<S>,
    tasks: Batch,
    /// Several have just run, so more are likely. Asking would take the lock from their sender.
    expects_tasks: bool,
    selecting: Selecting,
    draining: Option<Draining>,
    /// Empty until a datagram arrives.
    datagram_batch: DatagramBatch,
    shares: Shares,
    debts: Debts,
    /// A host runs it turn by turn, and expects a turn to be one select.
    is_hosted: bool,
    /// It is serving requests in the middle of a settle pass.
    is_in_interlude: bool,
    has_ended: bool,
}

impl EventLoop {
    /// A loop with default settings and no state. [`Builder`] has the options.
    pub fn new() -> io::Result<Self> {
        Self::with_state(())
    }
}

impl<S> EventLoop<S> {
    /// A loop with default settings and this state.
    pub fn with_state(state: S) -> io::Result<Self> {
        Builder::new().build(state)
    }

    /// Runs until a shutdown has finished, or the loop fails. Having no channel left does not end it.
    pub fn run(&mut self) -> io::Result<()> {
        self.drive(false, |event_loop| {
            while event_loop.is_running() {
                event_loop.phases(None)?;
            }
            Ok(())
        })
    }

    /// Runs one turn, for a host that owns the thread. It sleeps only if there was nothing to do,
    /// and then until something happens or `timeout` passes. `false` once the loop has ended.
    pub fn turn(&mut self, timeout: Option<Duration>) -> io::Result<bool> {
        if !self.has_ended {
            self.drive(true, |event_loop| event_loop.phases(timeout))?;
        }
        Ok(!self.has_ended)
    }

    fn is_running(&self) -> bool {
        !self.has_ended && !self.has_failed()
    }

    /// Each phase stops at this, because the state may be unfit for any further callback.
    #[inline]
    fn has_failed(&self) -> bool {
        self.reactor.io.failure.is_some()
    }

    /// Takes the thread from the host for `turns`, and ends the loop if they fail.
    fn drive(
        &mut self,
        is_hosted: bool,
        turns: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let _in_turn = InTurn::enter();
        let host_time = self.selecting.return_from_host(self.now());
        self.shares.note_host_time(if is_hosted { host_time } else { 0 });
        self.is_hosted = is_hosted;
        let result = turns(self).and_then(|()| self.reactor.io.failure.take().map_or(Ok(()), Err));
        if let Err(error) = &result {
            log::error!("loop {} has failed: {:?}", self.reactor.io.index(), error.to_string());
            self.end(|| CloseReason::LoopEnded, false);
        }
        self.selecting.leave_to_host(self.now());
        result
    }

    fn phases(&mut self, limit: Option<Duration>) -> io::Result<()> {
        self.begin_turn();
        let mut has_worked = self.run_queues();
        self.follow_shutdown();
        has_worked |= self.settle();
        if self.has_failed() {
            return Ok(());
        }
        if self.may_exit() {
            self.end(|| CloseReason::ShutdownDeadline, true);
            return Ok(());
        }
        // A host may be waiting for what that work did, so it gets its thread back.
        let limit = if has_worked && self.is_hosted { Some(Duration::ZERO) } else { limit };
        self.select(limit, has_worked)?;
        self.dispatch();
        self.settle();
        Ok(())
    }

    /// What a task would be given, for setting the loop up or acting between turns.
    pub fn context(&mut self) -> LoopContext<'_, S> {
        self.reactor.context()
    }

    /// The loop's state.
    pub fn state(&mut self) -> &mut S {
        &mut self.reactor.state
    }

    /// The handle by which other threads reach this loop.
    pub fn handle(&self) -> LoopHandle<S> {
        self.reactor.io.handle().clone()
    }

    /// This loop as a group of one.
    pub fn group(&self) -> &GroupHandle<S> {
        self.reactor.io.group()
    }

    /// Serves each connection with a handler from `factory`, and returns the bound address. It is
    /// short for [`Io::listen`](crate::Io::listen) on the [`context`](Self::context).
    pub fn listen<H: Handler<S>>(
        &mut self,
        on: impl Into<Listen>,
        factory: impl FnMut(&Address) -> H + 'static,
    ) -> io::Result<Address> {
        self.reactor.io.listen(on, factory)
    }

    /// Opens an outbound stream. It is short for [`Io::connect`](crate::Io::connect) on the
    /// [`context`](Self::context).
    pub fn connect(&mut self, to: impl Into<Target>, handler: impl Handler<S>) -> ChannelId {
        self.reactor.io.connect(to, handler)
    }
}

impl<S> Drop for EventLoop<S> {
    fn drop(&mut self) {
        let _in_turn = InTurn::enter();
        self.end(|| CloseReason::LoopEnded, false);
    }
}

impl<S> fmt::Debug for EventLoop<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoop").field("index", &self.reactor.io.index()).finish_non_exhaustive()
    }
}
