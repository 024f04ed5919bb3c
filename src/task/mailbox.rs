//! A loop's queue of tasks from other threads, and the protocol that wakes it.
//!
//! One lock guards both the queue and the "asleep" mark, so a sender either is seen by the loop's
//! last look before it sleeps, or sees the mark and makes the only wake call of that sleep.

use super::{Refusal, Refused};
use crate::sys::prefetch;
use crate::sys::sync::{Mutex, MutexGuard, lock};
use smallbox::{SmallBox, smallbox};
use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Room for this many tasks outlasts a burst.
const RETAINED_TASKS: usize = 16 * 1024;
/// A loop that has this many tasks waiting is behind.
const BACKLOG_TASKS: usize = 32;
const STREAM_SAMPLING: u64 = 16;
const PREFETCHED_TASKS: usize = 8;

/// Its argument is the loop, whose type is unknown here.
type Work = dyn FnMut(&mut dyn Any) + Send;

/// A closure in one cache line, stored inline when it fits.
pub(crate) struct Task(SmallBox<Work, [usize; 6]>);

pub(crate) type Batch = VecDeque<Task>;

impl Task {
    #[inline]
    pub fn new(work: impl FnOnce(&mut dyn Any) + Send + 'static) -> Self {
        let mut work = Some(work);
        Self(smallbox!(move |target: &mut dyn Any| {
            if let Some(work) = work.take() {
                work(target);
            }
        }))
    }

    #[inline]
    pub fn run(mut self, target: &mut dyn Any) {
        (self.0)(target);
    }
}

#[derive(Default)]
struct Queue {
    tasks: Batch,
    /// At least `collected`, and cheaper for a sender to read.
    last_collected: usize,
    first_sent: Option<Instant>,
    is_asleep: bool,
    is_closed: bool,
    sent: u64,
    wakes: u64,
}

/// In a cache line of its own, so that writing it does not take the lock's line from the senders.
#[repr(align(128))]
struct Apart<T>(T);

pub(crate) struct Mailbox {
    queue: Mutex<Queue>,
    /// Tasks that the loop has collected and may not have run yet.
    collected: Apart<AtomicUsize>,
    /// Work that waits inside tasks which carry several pieces, apart from each one's first.
    pub carried: AtomicUsize,
    limit: usize,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// How full a queue is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    Some,
    /// It is at its limit, but under twice that. This much is kept for senders that will be paused.
    Reserve,
    None,
}

pub(crate) struct Counts {
    pub pending: usize,
    pub sent: u64,
    pub wakes: u64,
}

impl Mailbox {
    pub fn new(limit: usize, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            queue: Mutex::new(Queue::default()),
            collected: Apart(AtomicUsize::new(0)),
            carried: AtomicUsize::new(0),
            limit,
            wake: Box::new(wake),
        }
    }

    /// Queues `wrap(value)`. A full queue takes it only if `is_exempt` says so. Returns whether the
    /// loop is behind with its tasks.
    #[inline]
    pub fn offer<T>(
        &self,
        value: T,
        is_exempt: impl FnOnce(Room) -> bool,
        wrap: impl FnOnce(T) -> Task,
    ) -> Result<bool, Refused<T>> {
        let queue = lock(&self.queue);
        if queue.is_closed {
            return Err(Refused { reason: Refusal::Closed, value });
        }
        let most_pending = queue.tasks.len() + queue.last_collected;
        let room = if most_pending < self.limit { Room::Some } else { self.room_in(&queue) };
        if room != Room::Some && !is_exempt(room) {
            return Err(Refused { reason: Refusal::Full, value });
        }
        self.push(queue, wrap(value));
        Ok(most_pending >= BACKLOG_TASKS.min(self.limit))
    }

    /// Queues a task whatever the limit. If the loop has ended, the task is dropped.
    #[inline]
    pub fn post(&self, task: Task) {
        // A refused task is dropped here, after the lock: its destructor may post too.
        drop(self.offer(task, |_| true, |task| task));
    }

    #[inline]
    fn push(&self, mut queue: MutexGuard<'_, Queue>, task: Task) {
        // In a stream of tasks the batches are small, and a clock reading for each would show.
        let is_sampled = queue.last_collected <= 1 || queue.sent.is_multiple_of(STREAM_SAMPLING);
        if queue.tasks.is_empty() && is_sampled {
            queue.first_sent = Some(Instant::now());
        }
        let place: *const Task = queue.tasks.push_back_mut(task);
        // The loop's core had the coming places last, and each unlock would wait for one to arrive.
        prefetch::for_write(place.wrapping_add(PREFETCHED_TASKS));
        queue.sent += 1;
        if mem::take(&mut queue.is_asleep) {
            queue.wakes += 1;
            drop(queue);
            (self.wake)();
        }
    }

    /// Refills `batch` if it is empty, and then may say when its first task was sent.
    pub fn collect(&self, batch: &mut Batch) -> Option<Instant> {
        let mut queue = lock(&self.queue);
        let mut first_sent = None;
        if batch.is_empty() {
            mem::swap(batch, &mut queue.tasks);
            first_sent = queue.first_sent.take();
        }
        queue.last_collected = batch.len();
        self.note_left(batch);
        first_sent
    }

    /// Gives the room of the tasks that have been run back to the senders.
    pub fn note_left(&self, batch: &Batch) {
        self.collected.0.store(batch.len(), Relaxed);
    }

    #[inline]
    fn pending(&self, queue: &Queue) -> usize {
        queue.tasks.len() + self.collected.0.load(Relaxed)
    }

    /// Publishes "about to sleep", unless a task is waiting. `batch` must be empty.
    pub fn fall_asleep(&self, batch: &mut Batch) -> bool {
        let mut queue = lock(&self.queue);
        queue.is_asleep = queue.tasks.is_empty();
        if queue.is_asleep {
            queue.tasks.shrink_to(RETAINED_TASKS);
            batch.shrink_to(RETAINED_TASKS);
        }
        queue.is_asleep
    }

    pub fn wake_up(&self) {
        lock(&self.queue).is_asleep = false;
    }

    /// Refuses all further tasks, and adds those already accepted to `batch`.
    pub fn close(&self, batch: &mut Batch) {
        let mut queue = lock(&self.queue);
        queue.is_closed = true;
        self.collected.0.store(0, Relaxed);
        batch.append(&mut mem::take(&mut queue.tasks));
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.queue).is_closed
    }

    pub fn room(&self) -> Room {
        self.room_in(&lock(&self.queue))
    }

    fn room_in(&self, queue: &Queue) -> Room {
        match self.pending(queue) {
            pending if pending < self.limit => Room::Some,
            pending if pending / 2 < self.limit => Room::Reserve,
            _ => Room::None,
        }
    }

    /// Whether nothing has been sent since the last `collect`.
    pub fn is_empty(&self) -> bool {
        lock(&self.queue).tasks.is_empty()
    }

    pub fn counts(&self) -> Counts {
        let queue = lock(&self.queue);
        let pending = self.pending(&queue) + self.carried.load(Relaxed);
        Counts { pending, sent: queue.sent, wakes: queue.wakes }
    }
}
