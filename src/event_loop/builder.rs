//! Options for a loop or a group, and putting a loop together.

use super::EventLoop;
use super::debts::Debts;
use super::select::Selecting;
use super::shares::Shares;
use crate::channel::{Channels, Settings};
use crate::handler::{GroupHandle, Io, Stall};
use crate::reactor::{GroupOptions, Reactor};
use crate::selector::{Selector, SelectorKind, Waker};
use crate::sys::ring::Ring;
use crate::task::Batch;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, slice, thread};

/// Options for an [`EventLoop`], or for each loop of an [`EventLoopGroup`](crate::EventLoopGroup).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    selector: Option<SelectorKind>,
    pub(crate) settings: Settings,
    buffer_budget: usize,
    poll_before_sleep: Duration,
    io_uring: bool,
    pub(crate) group: GroupOptions,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            selector: None,
            settings: Settings::default(),
            buffer_budget: 1 << 30,
            poll_before_sleep: Duration::ZERO,
            io_uring: Ring::IS_BUILT_IN,
            group: GroupOptions {
                name: "loopwright".into(),
                task_queue_limit: 1 << 20,
                handoff_queue_limit: 1024,
                blocking_threads: 16,
                watchdog: None,
            },
        }
    }
}

impl Builder {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The selector. Default: what `LOOPWRIGHT_SELECTOR` names (`native` or `batched`), or else the
    /// platform's best.
    pub fn selector(self, kind: SelectorKind) -> Self {
        Self { selector: Some(kind), ..self }
    }

    /// The settings of every stream, except as its listener or target changes them.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// How much memory peers may make one loop hold: input, output and TLS buffers by their allocated
    /// size, and shared `Bytes` by their length. Default: 1 GiB.
    ///
    /// Over it, the channels that have held the most for the longest without progress are reset, and
    /// the others are slowed. Only past 1.25 times the budget is a channel that makes progress reset.
    pub fn buffer_budget(self, bytes: usize) -> Self {
        Self { buffer_budget: bytes, ..self }
    }

    /// How many tasks from other threads may wait for one loop. Default: 1,048,576.
    pub fn task_queue_limit(mut self, count: usize) -> Self {
        self.group.task_queue_limit = count;
        self
    }

    /// How many accepted connections (at least one) may be on their way to one loop. At that, the
    /// listener waits. Default: 1,024.
    pub fn handoff_queue_limit(mut self, count: usize) -> Self {
        self.group.handoff_queue_limit = count.max(1);
        self
    }

    /// The most threads (at least one) that run the whole group's
    /// [blocking work](crate::Io::spawn_blocking). They start on demand, and leave after 10 s
    /// without any. Default: 16.
    pub fn blocking_threads(mut self, count: usize) -> Self {
        self.group.blocking_threads = count.max(1);
        self
    }

    /// What the names of the threads begin with. Default: `loopwright`.
    pub fn thread_name(mut self, prefix: &str) -> Self {
        self.group.name = prefix.replace('\0', "");
        self
    }

    /// After any work, polls for this long before sleeping. That spends CPU to save the latency of
    /// waking up. Default: zero.
    pub fn poll_before_sleep(self, time: Duration) -> Self {
        Self { poll_before_sleep: time, ..self }
    }

    /// Whether a turn's small sends go to the kernel in one io_uring call. That needs Linux 6.1; if
    /// the ring cannot be made, the loop logs why and sends one by one. Default: on, on Linux.
    #[cfg(feature = "io-uring")]
    pub fn io_uring(self, on: bool) -> Self {
        Self { io_uring: on, ..self }
    }

    /// Starts a thread that calls `on_stall`, once and while it is still so, for a callback or task
    /// that runs longer than `threshold`. It notices within 1.5 times that, so one that ends sooner
    /// may go unreported. Default: off.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let builder = loopwright::Builder::new()
    ///     .watchdog(Duration::from_millis(500), |stall| log::warn!("{stall}"));
    /// ```
    pub fn watchdog(
        mut self,
        threshold: Duration,
        on_stall: impl Fn(&Stall) + Send + Sync + 'static,
    ) -> Self {
        self.group.watchdog = Some((threshold, Arc::new(on_stall)));
        self
    }

    /// One loop, for this thread to run.
    pub fn build<S>(self, state: S) -> io::Result<EventLoop<S>> {
        let waker = Waker::new()?;
        let group = GroupHandle::new(slice::from_ref(&waker), &self.group)?;
        self.build_member(group, 0, waker, state)
    }

    /// Loop `index` of `group`, for this thread to run.
    pub(crate) fn build_member<S>(
        self,
        group: GroupHandle<S>,
        index: usize,
        waker: Waker,
        state: S,
    ) -> io::Result<EventLoop<S>> {
        let kind = self.selector.map_or_else(SelectorKind::from_env, Ok)?;
        let selector = Selector::new(kind, waker.clone())?;
        let member = &group.loops()[index].member;
        member.thread.get_or_init(|| thread::current().id());
        let metrics = Arc::clone(&member.metrics);
        let mut channels = Channels::new(selector, self.settings, self.buffer_budget, metrics);
        if self.io_uring {
            channels.use_ring();
        }
        Ok(EventLoop {
            reactor: Reactor::new(Io::new(channels, group, index), state),
            tasks: Batch::new(),
            expects_tasks: false,
            selecting: Selecting::new(kind, waker, self.poll_before_sleep),
            draining: None,
            datagram_batch: Default::default(),
            shares: Shares::default(),
            debts: Debts::default(),
            is_hosted: false,
            is_in_interlude: false,
            has_ended: false,
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("selector", &self.selector).finish_non_exhaustive()
    }
}
