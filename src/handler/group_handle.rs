//! What the loops of a group share, and routing among them.

use super::{ChannelId, LoopHandle};
use crate::reactor::{GroupOptions, Member, Watchdog};
use crate::selector::Waker;
use crate::sys::affinity;
use crate::task::{Mailbox, Pool, Resolver, Shutdown};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

static NEXT_SERIAL: AtomicU32 = AtomicU32::new(0);

struct Group<S> {
    loops: Vec<LoopHandle<S>>,
    handoff_queue_limit: usize,
    blocking: Pool,
    /// Apart from `blocking`, so that slow user work cannot hold up a connect.
    resolver: Resolver,
    _watchdog: Option<Watchdog>,
}

/// Reaches all loops of a group from any thread. It is `Clone`, `Send` and `Sync` whatever `S` is.
pub struct GroupHandle<S = ()>(Arc<Group<S>>);

impl<S: 'static> GroupHandle<S> {
    /// A group with one loop for each waker.
    pub(crate) fn new(wakers: &[Waker], options: &GroupOptions) -> io::Result<Self> {
        affinity::note_process_cores();
        let mailboxes =
            Vec::from_iter(wakers.iter().cloned().map(|waker| {
                Arc::new(Mailbox::new(options.task_queue_limit, move || waker.wake()))
            }));
        let shutdown = Arc::new(Shutdown::new(mailboxes.clone()));
        let members =
            Vec::from_iter(mailboxes.into_iter().enumerate().map(|(index, mailbox)| Member {
                index,
                serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
                mailbox,
                metrics: Arc::default(),
                shutdown: Arc::clone(&shutdown),
                thread: OnceLock::new(),
                ended: OnceLock::new(),
                activity: options.watchdog.is_some().then(Arc::default),
            }));
        let watchdog = options.watchdog.clone().map(|(threshold, on_stall)| {
            let activities = members.iter().filter_map(|member| member.activity.clone());
            Watchdog::start(&options.name, activities.collect(), threshold, on_stall)
        });
        Ok(Self(Arc::new(Group {
            loops: members.into_iter().map(LoopHandle::new).collect(),
            handoff_queue_limit: options.handoff_queue_limit,
            blocking: Pool::new(
                format!("{}-blocking", options.name),
                options.blocking_threads,
                Some(shutdown),
            ),
            resolver: Resolver::new(format!("{}-lookup", options.name)),
            _watchdog: watchdog.transpose()?,
        })))
    }

    /// The loops, by index.
    pub fn loops(&self) -> &[LoopHandle<S>] {
        &self.0.loops
    }

    /// The loop that owns `key`: number `xxh3_64(key) * loops >> 64`, with XXH3's default seed.
    ///
    /// That is the same on every platform and in every release, so data may be sharded by it. A key
    /// stays with its loop even if that has failed, and the handle then refuses work.
    #[inline]
    pub fn route(&self, key: impl AsRef<[u8]>) -> &LoopHandle<S> {
        let loops = self.loops();
        if let [only] = loops {
            return only;
        }
        let hash = xxhash_rust::xxh3::xxh3_64(key.as_ref());
        &loops[((u128::from(hash) * loops.len() as u128) >> 64) as usize]
    }

    /// The loop on which `id` was made, if it is in this group.
    pub fn owner(&self, id: ChannelId) -> Option<&LoopHandle<S>> {
        self.loops().iter().find(|handle| handle.member.serial == id.owner)
    }

    /// Starts a graceful shutdown of every loop, and returns at once.
    ///
    /// Listeners close and handlers get `on_shutdown`. The loops keep running tasks and timers until
    /// none of them has a channel left, or until `grace` has passed, when the rest are reset. Tasks
    /// that were accepted still run. Timers that are due fire within `grace`, and the loops wait for
    /// no others. A later call can only bring the deadline forward.
    ///
    /// The loops also wait, within `grace`, for every job that
    /// [`spawn_blocking`](crate::Io::spawn_blocking) has accepted, but not for name lookups. If
    /// `grace` ends first, one warning gives the number of unfinished jobs. Those go on running on
    /// the pool's threads for as long as the process lives.
    pub fn shutdown(&self, grace: Duration) {
        self.loops()[0].shutdown(grace);
    }

    /// Makes SIGINT and SIGTERM (Ctrl-C on Windows) call [`shutdown`](Self::shutdown). Signals within
    /// a second of the first count as the same request, and a later one ends the process at once.
    ///
    /// This holds for the rest of the process's life. On Windows it can be asked for only once.
    #[cfg(feature = "signals")]
    pub fn shutdown_on_signals(&self, grace: Duration) -> io::Result<()> {
        let shutdown = Arc::clone(&self.loops()[0].member.shutdown);
        crate::sys::signals::on_termination(move || shutdown.request(grace))
    }

    pub(super) fn blocking(&self) -> &Pool {
        &self.0.blocking
    }

    pub(super) fn resolver(&self) -> &Resolver {
        &self.0.resolver
    }

    pub(crate) fn handoff_queue_limit(&self) -> usize {
        self.0.handoff_queue_limit
    }

    /// Every loop once, from `first` on.
    pub(crate) fn starting_at(&self, first: usize) -> impl Iterator<Item = &LoopHandle<S>> {
        let (before, after) = self.loops().split_at(first % self.loops().len());
        after.iter().chain(before)
    }
}

impl<S> Clone for GroupHandle<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S> fmt::Debug for GroupHandle<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupHandle").field("loops", &self.0.loops.len()).finish()
    }
}
