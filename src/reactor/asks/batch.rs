//! The half of a turn's asks that travels: their work on the way out, and its results on the way back.

use super::pace::Pace;
use crate::handler::{LoopContext, LoopHandle};
use crate::reactor::Reactor;
use crate::reactor::sender::Unsent;
use crate::task::{Mailbox, Task, catch, drop_contained};
use std::any::{Any, type_name};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A loop with this many asks waiting takes no more. Each channel's asks are bounded, but those of the
/// channels that have ended stay in the queue.
const MOST_WAITING_ASKS: usize = 1 << 21;

/// Where the batch for one loop is filled.
pub(super) struct Outbox<S: 'static> {
    target: Arc<Mailbox>,
    pub batch: RefCell<Option<Box<Batch<S>>>>,
}

pub(super) struct Batch<S: 'static> {
    home: LoopHandle<S>,
    /// The key of the half that stays at home.
    pub ticket: usize,
    lists: Vec<Box<dyn AnyWork<S>>>,
    /// The order of the asks: a list, and how many of its asks come next.
    runs: VecDeque<(usize, usize)>,
}

/// The asks of one type.
pub(super) struct Work<W, T> {
    waiting: VecDeque<W>,
    /// Work that panicked has `None`.
    results: VecDeque<Option<T>>,
}

trait AnyWork<S>: Any + Send {
    /// Runs up to `count` asks, until the slice is over.
    fn run(&mut self, reactor: &mut Reactor<S>, count: usize, pace: &mut Pace);
}

/// A batch on its way out. If that loop has ended and drops it, it goes home with what it has.
pub(super) struct Trip<S: 'static> {
    batch: Option<Box<Batch<S>>>,
    target: Arc<Mailbox>,
    /// What it has added to the count of that loop's pending tasks.
    carried: usize,
}

impl<S> Outbox<S> {
    pub fn to(target: &LoopHandle<S>) -> Self {
        Self { target: Arc::clone(&target.member.mailbox), batch: RefCell::new(None) }
    }
}

impl<S> Unsent for Outbox<S> {
    fn send(&self) {
        if let Some(batch) = self.batch.take() {
            let carried = batch.runs.iter().map(|run| run.1).sum::<usize>() - 1;
            let waiting = self.target.carried.fetch_add(carried, Relaxed);
            let trip = Trip { batch: Some(batch), target: Arc::clone(&self.target), carried };
            if waiting < MOST_WAITING_ASKS {
                self.target.post(trip.into_task());
            }
        }
    }
}

impl<S> Batch<S> {
    pub fn new(home: &LoopHandle<S>) -> Self {
        Self { home: home.clone(), ticket: 0, lists: Vec::new(), runs: VecDeque::new() }
    }

    /// Adds work to the list with this index, which is new if it is the next.
    #[inline]
    pub fn push<T, W>(&mut self, list: usize, work: W)
    where
        T: Send + 'static,
        W: FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
    {
        if list == self.lists.len() {
            self.lists.push(Box::new(Work::<W, T> {
                waiting: VecDeque::new(),
                results: VecDeque::new(),
            }));
        }
        self.list::<W, T>(list).waiting.push_back(work);
        match self.runs.back_mut() {
            Some((last, count)) if *last == list => *count += 1,
            _ => self.runs.push_back((list, 1)),
        }
    }

    #[inline]
    pub fn list<W: 'static, T: 'static>(&mut self, index: usize) -> &mut Work<W, T> {
        let list: &mut dyn Any = &mut *self.lists[index];
        list.downcast_mut().expect("a batch has the lists of its ticket")
    }

    pub fn reset(&mut self) {
        self.runs.clear();
    }

    /// Runs work for as long as the slice lasts, and returns whether none is left.
    fn run(&mut self, reactor: &mut Reactor<S>) -> bool {
        let mut pace = Pace::start(&reactor.io);
        while !pace.is_over
            && let Some((list, count)) = self.runs.front_mut()
        {
            let before = pace.done;
            self.lists[*list].run(reactor, *count, &mut pace);
            *count -= pace.done - before;
            self.runs.pop_front_if(|run| run.1 == 0);
        }
        self.runs.is_empty()
    }
}

impl<W, T> Work<W, T> {
    /// The result of the next ask. If its work never ran, that is dropped.
    #[inline]
    pub fn next_result(&mut self) -> Option<T> {
        self.results.pop_front().unwrap_or_else(|| {
            drop_contained(self.waiting.pop_front());
            None
        })
    }
}

impl<W, T> Drop for Work<W, T> {
    /// Drops the user's values one at a time, since each may panic.
    fn drop(&mut self) {
        self.waiting.drain(..).for_each(drop_contained);
        self.results.drain(..).for_each(drop_contained);
    }
}

impl<S: 'static, T, W> AnyWork<S> for Work<W, T>
where
    T: Send + 'static,
    W: FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
{
    fn run(&mut self, reactor: &mut Reactor<S>, count: usize, pace: &mut Pace) {
        // The watchdog is told once for the whole run, which ends with the slice.
        let ran = reactor.guard(type_name::<W>(), |cx| {
            for _ in 0..count {
                let Some(work) = self.waiting.pop_front() else { break };
                cx.channels.note_callback();
                let result = catch(|| work(cx));
                let result = result.map_err(|panic| cx.report_panic(type_name::<W>(), &panic));
                self.results.push_back(result.ok());
                pace.count_one(cx.channels.clock());
                pace.is_over |= cx.failure.is_some();
                if pace.is_over {
                    break;
                }
            }
        });
        pace.is_over |= ran.is_none();
    }
}

impl<S> Trip<S> {
    fn into_task(mut self) -> Task {
        Task::new(move |target| {
            let reactor = Reactor::<S>::of(target);
            if self.batch.as_mut().is_some_and(|batch| !batch.run(reactor)) {
                reactor.io.unfinished = Some(self.into_task());
            }
        })
    }

    /// The task that gives a batch's results to the loop that asked.
    pub fn back(batch: Box<Batch<S>>) -> Task {
        Task::new(|target| Reactor::<S>::of(target).take_answers(batch))
    }
}

impl<S> Drop for Trip<S> {
    fn drop(&mut self) {
        self.target.carried.fetch_sub(self.carried, Relaxed);
        if let Some(batch) = self.batch.take() {
            Arc::clone(&batch.home.member.mailbox).post(Self::back(batch));
        }
    }
}
