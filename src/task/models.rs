//! Every interleaving of the real [`Mailbox`] and [`Shutdown`], with a stand-in for the selector.
//!
//! Run with `RUSTFLAGS="--cfg loopwright_loom" cargo test --lib loom_`. A lost wakeup shows as a deadlock.

use super::{Batch, Mailbox, Shutdown, Standing, Task};
use crate::sys::sync::atomic::Ordering::Relaxed;
use crate::sys::sync::{Condvar, Mutex, lock, wait_while};
use loom::thread;
use std::sync::Arc;
use std::time::Duration;

/// What a task is given: the numbers of the tasks that the loop has run.
type Log = Vec<u32>;

struct Loop {
    mailbox: Arc<Mailbox>,
    is_woken: Arc<(Mutex<bool>, Condvar)>,
    batch: Batch,
    log: Log,
    sleeps: u64,
}

impl Loop {
    fn new() -> Self {
        let is_woken = Arc::new((Mutex::new(false), Condvar::new()));
        let waker = Arc::clone(&is_woken);
        let mailbox = Arc::new(Mailbox::new(usize::MAX, move || {
            *lock(&waker.0) = true;
            waker.1.notify_one();
        }));
        Self { mailbox, is_woken, batch: Batch::new(), log: Log::new(), sleeps: 0 }
    }

    fn run_tasks(&mut self) {
        self.mailbox.collect(&mut self.batch);
        self.batch.drain(..).for_each(|task| task.run(&mut self.log));
    }

    /// `has_event` stands for a socket that ends the sleep by itself.
    fn select(&mut self, has_event: bool) {
        if self.mailbox.fall_asleep(&mut self.batch) {
            self.sleeps += 1;
            let (is_woken, changed) = &*self.is_woken;
            *wait_while(changed, lock(is_woken), |&is_woken| !is_woken && !has_event) = false;
            self.mailbox.wake_up();
        }
    }

    fn close(&mut self) {
        self.mailbox.close(&mut self.batch);
        self.run_tasks();
    }

    /// Turns until the group agrees to exit, and gives what had run by then.
    fn drain(mut self, shutdown: &Shutdown, index: usize) -> Log {
        loop {
            shutdown.begin_turn(index);
            self.run_tasks();
            if shutdown.report(index, Standing::Quiet) {
                self.mailbox.close(&mut self.batch);
                return self.log;
            }
            self.select(false);
        }
    }
}

fn logging(number: u32) -> Task {
    Task::new(move |log| log.downcast_mut::<Log>().unwrap().push(number))
}

fn send(mailbox: &Arc<Mailbox>, numbers: &'static [u32]) -> thread::JoinHandle<Log> {
    let mailbox = Arc::clone(mailbox);
    let is_accepted = move |&number: &u32| mailbox.offer(number, |_| false, logging).is_ok();
    thread::spawn(move || numbers.iter().copied().filter(is_accepted).collect())
}

fn bounded(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

fn pair() -> (Loop, Loop, Arc<Shutdown>) {
    let (first, second) = (Loop::new(), Loop::new());
    let shutdown = Shutdown::new(vec![Arc::clone(&first.mailbox), Arc::clone(&second.mailbox)]);
    (first, second, Arc::new(shutdown))
}

#[test]
fn loom_no_wakeup_is_lost_and_a_sleep_gets_at_most_one() {
    for starts_with_event in [false, true] {
        bounded(move || {
            let mut it = Loop::new();
            let senders = [send(&it.mailbox, &[1, 2]), send(&it.mailbox, &[3])];
            let mut has_event = starts_with_event;
            while it.log.len() < 3 {
                it.select(std::mem::take(&mut has_event));
                it.run_tasks();
            }
            senders.into_iter().for_each(|sender| drop(sender.join().unwrap()));
            assert!(it.mailbox.counts().wakes <= it.sleeps);
            it.log.retain(|&number| number != 3);
            assert_eq!(it.log, [1, 2]);
        });
    }
}

#[test]
fn loom_a_task_that_races_the_close_is_either_run_or_refused() {
    loom::model(|| {
        let mut it = Loop::new();
        let sender = send(&it.mailbox, &[1, 2]);
        it.run_tasks();
        it.close();
        assert_eq!(sender.join().unwrap(), it.log);
    });
}

#[test]
fn loom_a_shutdown_request_reaches_a_loop_that_is_falling_asleep() {
    loom::model(|| {
        let mut it = Loop::new();
        let shutdown = Arc::new(Shutdown::new(vec![Arc::clone(&it.mailbox)]));
        let requester = Arc::clone(&shutdown);
        thread::spawn(move || requester.request(Duration::ZERO));
        while shutdown.requests() == 0 {
            it.select(false);
            it.run_tasks();
        }
        assert_eq!(shutdown.tightest_request().unwrap().1, Duration::ZERO);
    });
}

#[test]
fn loom_no_loop_exits_while_a_task_hops_between_them() {
    bounded(|| {
        let (first, second, shutdown) = pair();
        let (here, there) = (Arc::clone(&first.mailbox), Arc::clone(&second.mailbox));
        let back = Task::new(move |_| here.post(logging(1)));
        first.mailbox.post(Task::new(move |_| there.post(back)));
        let shared = Arc::clone(&shutdown);
        let other = thread::spawn(move || second.drain(&shared, 1));
        assert_eq!(first.drain(&shutdown, 0), [1]);
        other.join().unwrap();
    });
}

#[test]
fn loom_a_dying_loop_releases_the_rest_whatever_was_on_its_way_to_it() {
    bounded(|| {
        let (first, mut second, shutdown) = pair();
        first.mailbox.post(logging(1));
        shutdown.arriving(1).fetch_add(1, Relaxed);
        let shared = Arc::clone(&shutdown);
        thread::spawn(move || {
            second.close();
            shared.leave(1);
        });
        assert_eq!(first.drain(&shutdown, 0), [1]);
    });
}

#[test]
fn loom_the_last_blocking_job_wakes_the_loop_and_what_it_sent_runs() {
    bounded(|| {
        let it = Loop::new();
        let shutdown = Arc::new(Shutdown::new(vec![Arc::clone(&it.mailbox)]));
        shutdown.accept_job();
        let (shared, mailbox) = (Arc::clone(&shutdown), Arc::clone(&it.mailbox));
        thread::spawn(move || {
            mailbox.post(logging(1));
            shared.finish_job();
        });
        shutdown.request(Duration::MAX);
        assert_eq!(it.drain(&shutdown, 0), [1]);
    });
}
