//! Name lookups for a group's connects. Connects to one host share a lookup, and a lookup that
//! nobody awaits any more is dropped unless it has begun.

use super::{Lane, Pool};
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The system's resolver blocks and cannot be interrupted, so each slow host holds a thread. There
/// are enough that a healthy host still finds one.
const MAX_THREADS: usize = 256;

type Waiter = Box<dyn FnOnce(Result<&[SocketAddr], &io::Error>) + Send>;

struct Lookup {
    /// The lane of its job, which is that of the connect that asked first.
    lane: Lane,
    waiters: BTreeMap<Lane, Waiter>,
}

#[derive(Default)]
struct Lookups {
    by_host: BTreeMap<Arc<str>, Lookup>,
    host_of: BTreeMap<Lane, Arc<str>>,
}

#[derive(Default)]
struct Shared {
    lookups: Mutex<Lookups>,
    /// Whether any connect waits. It lets a channel end without taking the lock.
    has_waiters: AtomicBool,
}

pub(crate) struct Resolver {
    shared: Arc<Shared>,
    pool: Pool,
}

impl Resolver {
    pub fn new(thread_name: String) -> Self {
        Self { shared: Arc::default(), pool: Pool::new(thread_name, MAX_THREADS, None) }
    }

    /// Calls `then` with the addresses of `host`, on any thread. A channel asks only once.
    pub fn resolve(
        &self,
        asker: Lane,
        host: &str,
        port: u16,
        then: impl FnOnce(io::Result<Vec<SocketAddr>>) + Send + 'static,
    ) {
        let host = Arc::<str>::from(host);
        let with_port = move |mut address: SocketAddr| {
            address.set_port(port);
            address
        };
        let waiter: Waiter = Box::new(move |found| {
            then(match found {
                Ok(addresses) => Ok(addresses.iter().copied().map(with_port).collect()),
                Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
            });
        });
        let mut lookups = self.shared.lookups();
        if !lookups.by_host.contains_key(&host) {
            let (shared, host) = (Arc::clone(&self.shared), Arc::clone(&host));
            if let Err(refused) = self.pool.spawn(asker, move || shared.look_up(&host)) {
                return waiter(Err(&refused.into()));
            }
        }
        lookups.host_of.insert(asker, Arc::clone(&host));
        let lookup = lookups.by_host.entry(host);
        lookup
            .or_insert(Lookup { lane: asker, waiters: BTreeMap::new() })
            .waiters
            .insert(asker, waiter);
        self.shared.has_waiters.store(true, Relaxed);
    }

    /// Ends a channel's wait, if it has one. Call it on the thread that asked.
    #[inline]
    pub fn forget(&self, asker: Lane) {
        if !self.shared.has_waiters.load(Relaxed) {
            return;
        }
        let lookups = &mut *self.shared.lookups();
        if let Some(host) = lookups.host_of.remove(&asker)
            && let Some(lookup) = lookups.by_host.get_mut(&host)
        {
            lookup.waiters.remove(&asker);
            // A lookup that has begun stays, so that a retry joins it and takes no second thread.
            if lookup.waiters.is_empty() && self.pool.withdraw(lookup.lane) {
                lookups.by_host.remove(&host);
            }
        }
        self.shared.has_waiters.store(!lookups.host_of.is_empty(), Relaxed);
    }
}

impl Shared {
    fn lookups(&self) -> MutexGuard<'_, Lookups> {
        self.lookups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look_up(&self, host: &str) {
        let found = (host, 0).to_socket_addrs().map(Vec::from_iter);
        let lookup = self.lookups().by_host.remove(host);
        for (asker, waiter) in lookup.into_iter().flat_map(|lookup| lookup.waiters) {
            self.lookups().host_of.remove(&asker);
            waiter(found.as_deref());
        }
    }
}
