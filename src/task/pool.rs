//! A bounded pool for blocking work, whose threads start on demand and leave when unused.

use super::{Refusal, Refused, Shutdown, catch};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const QUEUE_LIMIT: usize = 65_536;
/// The queue keeps room for this many jobs when it shrinks after a burst.
const RETAINED_JOBS: usize = 256;
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Jobs {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    idle_threads: usize,
    is_closed: bool,
}

struct Shared {
    jobs: Mutex<Jobs>,
    changed: Condvar,
    shutdown: Option<Arc<Shutdown>>,
}

pub(crate) struct Pool {
    shared: Arc<Shared>,
    name: String,
    max_threads: usize,
}

impl Pool {
    /// If a `shutdown` is given, it waits for this pool's jobs.
    pub fn new(name: String, max_threads: usize, shutdown: Option<Arc<Shutdown>>) -> Self {
        let shared = Shared { jobs: Mutex::default(), changed: Condvar::new(), shutdown };
        Self { shared: Arc::new(shared), name, max_threads }
    }

    pub fn spawn<F: FnOnce() + Send + 'static>(&self, job: F) -> Result<(), Refused<F>> {
        let mut jobs = self.shared.jobs();
        if jobs.queue.len() >= jobs.idle_threads && jobs.threads < self.max_threads {
            let shared = Arc::clone(&self.shared);
            match thread::Builder::new().name(self.name.clone()).spawn(move || shared.work()) {
                Ok(_) => jobs.threads += 1,
                Err(error) => log::warn!("cannot start a {} thread: {error}", self.name),
            }
        }
        if jobs.threads == 0 || jobs.queue.len() >= QUEUE_LIMIT {
            return Err(Refused { reason: Refusal::Full, value: job });
        }
        if let Some(shutdown) = &self.shared.shutdown {
            shutdown.accept_job();
        }
        jobs.queue.push_back(Box::new(job));
        self.shared.changed.notify_one();
        Ok(())
    }
}

impl Drop for Pool {
    /// The threads finish the queue and leave. Joining them could block for as long as a job does.
    fn drop(&mut self) {
        self.shared.jobs().is_closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            if let Err(panic) = catch(job) {
                log::error!("a blocking job panicked: {panic:?}");
            }
            if let Some(shutdown) = &self.shutdown {
                shutdown.finish_job();
            }
        }
    }

    fn next_job(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut jobs = self.jobs();
        jobs.idle_threads += 1;
        let (mut jobs, _) = self
            .changed
            .wait_timeout_while(jobs, KEEP_ALIVE, |jobs| jobs.queue.is_empty() && !jobs.is_closed)
            .unwrap_or_else(PoisonError::into_inner);
        jobs.idle_threads -= 1;
        let job = jobs.queue.pop_front();
        if jobs.queue.len() < jobs.queue.capacity() / 4 {
            let room = RETAINED_JOBS.max(2 * jobs.queue.len());
            jobs.queue.shrink_to(room);
        }
        jobs.threads -= usize::from(job.is_none());
        job
    }
}
