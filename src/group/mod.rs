//! N loops, each on a thread of its own.

mod spawn;
mod udp;

use crate::channel::{Listen, Settings};
use crate::event_loop::Builder;
use crate::handler::{GroupHandle, Handler, LoopContext, LoopHandle, Placement};
use crate::reactor::{Admission, InTurn, Placer};
use crate::transport::Address;
use futures_channel::oneshot;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, io};

const GRACE_ON_DROP: Duration = Duration::from_secs(5);

/// Only the loops' threads hold it, so its senders are dropped when the last of them ends.
type Watchers = Mutex<Vec<oneshot::Sender<()>>>;

/// N loops on N named threads, each with its own state. It derefs to its [`GroupHandle`], which has
/// `route` and `shutdown`.
///
/// Dropping it shuts it down with 5 s of grace, and waits for that.
///
/// ```
/// use loopwright::EventLoopGroup;
/// use std::collections::HashMap;
///
/// let group = EventLoopGroup::with_state(4, |_index| HashMap::new())?;
/// group.route("pi").execute(|cx| _ = cx.state().insert("pi", 3))?;
/// let stored = group.route("pi").submit(|cx| cx.state().get("pi").copied())?;
/// assert_eq!(stored.wait()?, Some(3));
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "dropping a group shuts it down"]
pub struct EventLoopGroup<S: 'static = ()> {
    handle: GroupHandle<S>,
    threads: Vec<JoinHandle<io::Result<()>>>,
    watchers: Weak<Watchers>,
    settings: Settings,
}

impl EventLoopGroup {
    /// Starts `count` loops with default settings and no state. [`Builder::spawn`] has the options.
    pub fn new(count: usize) -> io::Result<Self> {
        Self::with_state(count, |_| ())
    }
}

impl<S> EventLoopGroup<S> {
    /// Starts `count` loops with default settings. Each builds its state on its own thread, from its
    /// index, so `S` need not be `Send`.
    pub fn with_state(
        count: usize,
        state: impl Fn(usize) -> S + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Builder::new().spawn(count, state)
    }

    /// The handle by which other threads reach the group.
    pub fn handle(&self) -> GroupHandle<S> {
        self.handle.clone()
    }

    /// Listens, places each connection by hash of its peer's address, and serves it with a handler
    /// that `factory` makes on that loop. Returns the bound address.
    ///
    /// Like `listen_with` and `close_listener`, it waits for the loops, so inside a callback or task
    /// it fails with kind `Deadlock`.
    pub fn listen<H: Handler<S>>(
        &self,
        on: impl Into<Listen>,
        factory: impl Fn(&Address) -> H + Send + Sync + 'static,
    ) -> io::Result<Address> {
        self.listen_with(on, Placement::default(), move |_, peer| Some(factory(peer)))
    }

    /// Like [`listen`](Self::listen), with a choice of placement, and a factory that sees its loop's
    /// state and may turn a connection away by returning `None`.
    pub fn listen_with<H: Handler<S>>(
        &self,
        on: impl Into<Listen>,
        placement: Placement,
        admit: impl Fn(&mut LoopContext<'_, S>, &Address) -> Option<H> + Send + Sync + 'static,
    ) -> io::Result<Address> {
        InTurn::forbid_waiting()?;
        let live = self.live_loops()?;
        let copies = if matches!(placement, Placement::ReusePort) { live.len() } else { 1 };
        let acceptors = on.into().bind(&self.settings, copies)?;
        let address = acceptors[0][0].address().clone();
        let placement = Some(placement).filter(|_| acceptors.len() == 1);
        let admit = Arc::new(admit);
        let added = acceptors.into_iter().zip(live).try_for_each(|(set, handle)| {
            let (placement, admit) = (placement.clone(), Arc::clone(&admit));
            let placed = move || Admission::Placed(Placer::new(placement.clone(), admit.clone()));
            handle.submit_as(true, |cx| cx.add_listeners(set, placed))?.wait()?.map(drop)
        });
        added.inspect_err(|_| drop(self.close_listener(&address)))?;
        Ok(address)
    }

    fn live_loops(&self) -> io::Result<Vec<&LoopHandle<S>>> {
        let live = Vec::from_iter(self.loops().iter().filter(|handle| handle.is_alive()));
        if live.is_empty() {
            return Err(io::Error::other("cannot listen: the group has ended"));
        }
        Ok(live)
    }

    /// Closes the listener on `address`, and says whether there was one. The connections that it
    /// accepted stay open.
    pub fn close_listener(&self, address: &Address) -> io::Result<bool> {
        InTurn::forbid_waiting()?;
        let ended = || self.loops().iter().filter_map(|handle| handle.member.ended.get()).count();
        let mut was_there = false;
        loop {
            let ended_before = ended();
            for handle in self.loops() {
                let address = address.clone();
                let closing = handle.submit_as(true, move |cx| cx.close_listener(&address));
                match closing.ok().and_then(|closing| closing.wait().ok()) {
                    Some(was_here) => was_there |= was_here,
                    None => *handle.member.ended.wait(),
                }
            }
            // A loop that failed meanwhile may have passed the listener to one that was asked.
            if ended() == ended_before {
                return Ok(was_there);
            }
        }
    }

    /// Resolves, on any runtime, once every loop has ended. [`join`](Self::join) then says how.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<S> {
        let (sender, receiver) = oneshot::channel();
        if let Some(watchers) = self.watchers.upgrade() {
            let mut watchers = watchers.lock().unwrap_or_else(PoisonError::into_inner);
            watchers.retain(|watcher| !watcher.is_canceled());
            watchers.push(sender);
        }
        async { _ = receiver.await }
    }

    /// Waits until every loop has ended, and gives the error of the first that failed. It does not
    /// start a shutdown. On a loop's thread it is an error, and the group is dropped.
    pub fn join(mut self) -> io::Result<()> {
        self.join_threads()
    }

    fn join_threads(&mut self) -> io::Result<()> {
        InTurn::forbid_waiting()?;
        let ended = |thread: JoinHandle<_>| {
            thread.join().unwrap_or_else(|_| Err(io::Error::other("a loop's thread panicked")))
        };
        Vec::from_iter(self.threads.drain(..).map(ended)).into_iter().collect()
    }
}

impl<S> Deref for EventLoopGroup<S> {
    type Target = GroupHandle<S>;

    fn deref(&self) -> &GroupHandle<S> {
        &self.handle
    }
}

impl<S> Drop for EventLoopGroup<S> {
    fn drop(&mut self) {
        self.shutdown(GRACE_ON_DROP);
        // A loop that failed has logged why.
        let _ = self.join_threads();
    }
}

impl<S> fmt::Debug for EventLoopGroup<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoopGroup").field("loops", &self.loops().len()).finish()
    }
}
