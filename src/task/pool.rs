//! A bounded pool for blocking work, whose threads start on demand and leave when unused.

use super::lanes::{Lane, Lanes};
use super::{Refusal, Refused, Shutdown, catch};
use crate::sys::affinity;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

const KEEP_ALIVE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

struct Jobs {
    lanes: Lanes<Job>,
    threads: usize,
    idle_threads: usize,
    /// How many more threads may take a leftover. One thread of several is kept from them, so that a
    /// new job starts at once.
    threads_for_leftovers: usize,
    is_closed: bool,
}

struct Shared {
    jobs: Mutex<Jobs>,
    /// Whether any lane has a job. It lets a channel end without taking the lock.
    has_lanes: AtomicBool,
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
        let jobs = Mutex::new(Jobs {
            lanes: Lanes::new(),
            threads: 0,
            idle_threads: 0,
            threads_for_leftovers: (max_threads - 1).max(1),
            is_closed: false,
        });
        let shared = Shared { jobs, has_lanes: false.into(), changed: Condvar::new(), shutdown };
        Self { shared: Arc::new(shared), name, max_threads }
    }

    pub fn spawn<F: FnOnce() + Send + 'static>(
        &self,
        lane: Lane,
        job: F,
    ) -> Result<(), Refused<F>> {
        let mut jobs = self.shared.jobs();
        if jobs.runnable() >= jobs.idle_threads && jobs.threads < self.max_threads {
            let shared = Arc::clone(&self.shared);
            let work = affinity::unpinned(move || shared.work());
            match thread::Builder::new().name(self.name.clone()).spawn(work) {
                Ok(_) => jobs.threads += 1,
                Err(error) => log::warn!("cannot start a {} thread: {error}", self.name),
            }
        }
        if jobs.threads == 0 || !jobs.lanes.has_room(lane) {
            return Err(Refused { reason: Refusal::Full, value: job });
        }
        if let Some(shutdown) = &self.shared.shutdown {
            shutdown.accept_job();
        }
        jobs.lanes.push(lane, Box::new(job));
        self.shared.has_lanes.store(true, Relaxed);
        self.shared.changed.notify_one();
        Ok(())
    }

    /// Puts a lane's jobs behind all others. Call it on the thread that spawned them.
    #[inline]
    pub fn abandon(&self, lane: Lane) {
        if self.shared.has_lanes.load(Relaxed) {
            self.shared.jobs().lanes.abandon(lane);
        }
    }

    /// Drops a lane's jobs that have not started, and returns whether there were any.
    pub fn withdraw(&self, lane: Lane) -> bool {
        let withdrawn = self.shared.jobs().lanes.remove(lane);
        withdrawn.iter().flatten().for_each(|_| self.shared.finish_job());
        withdrawn.is_some()
    }
}

impl Drop for Pool {
    /// The threads finish the queue and leave. Joining them could block for as long as a job does.
    fn drop(&mut self) {
        self.shared.jobs().is_closed = true;
        self.shared.changed.notify_all();
    }
}

impl Jobs {
    /// How many of the waiting jobs could start now, given the threads.
    fn runnable(&self) -> usize {
        self.lanes.wanted() + self.lanes.left_over().min(self.threads_for_leftovers)
    }
}

impl Shared {
    fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut was_leftover = false;
        while let Some((job, is_leftover)) = self.next_job(was_leftover) {
            if let Err(panic) = catch(job) {
                log::error!("a blocking job panicked: {panic:?}");
            }
            self.finish_job();
            was_leftover = is_leftover;
        }
    }

    fn finish_job(&self) {
        if let Some(shutdown) = &self.shutdown {
            shutdown.finish_job();
        }
    }

    /// A job and whether it is a leftover, or `None` if the thread should leave.
    fn next_job(&self, was_leftover: bool) -> Option<(Job, bool)> {
        let mut jobs = self.jobs();
        jobs.threads_for_leftovers += usize::from(was_leftover);
        jobs.idle_threads += 1;
        let (mut jobs, _) = self
            .changed
            .wait_timeout_while(jobs, KEEP_ALIVE, |jobs| jobs.runnable() == 0 && !jobs.is_closed)
            .unwrap_or_else(PoisonError::into_inner);
        jobs.idle_threads -= 1;
        let may_be_leftover = jobs.threads_for_leftovers > 0;
        let next = jobs.lanes.pop(may_be_leftover);
        match next {
            Some((_, is_leftover)) => jobs.threads_for_leftovers -= usize::from(is_leftover),
            None => jobs.threads -= 1,
        }
        self.has_lanes.store(jobs.lanes.wanted() > 0, Relaxed);
        next
    }
}
