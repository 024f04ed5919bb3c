//! The order in which a pool takes jobs, and how many may wait.
//!
//! Each channel has a lane, and the lanes take turns. The jobs of a channel that has ended are
//! leftovers: they all run, but after the jobs that somebody still waits for.

use std::collections::{BTreeMap, VecDeque};

/// This many jobs may wait in lanes before the long lanes are refused.
const QUEUE_LIMIT: usize = 65_536;
/// A lane is short while it has fewer jobs than a channel may owe replies by default.
const SHORT_LANE: usize = 64;
/// A leftover is taken after this many other jobs have passed it, so that none waits for ever.
const MAX_OVERTAKES: usize = 15;
/// A queue keeps room for this many items when it shrinks after a burst.
const RETAINED: usize = 256;

/// Whose jobs these are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub loop_serial: u32,
    /// A channel's index and generation, or `None` for the loop's tasks and timers.
    pub channel: Option<(u32, u32)>,
}

struct Queue<T> {
    /// The lane's key in `turns`.
    turn: u64,
    jobs: VecDeque<T>,
}

pub(super) struct Lanes<T> {
    /// No lane here is empty.
    lanes: BTreeMap<Lane, Queue<T>>,
    /// The lanes, in the order in which they will be served.
    turns: BTreeMap<u64, Lane>,
    last_turn: u64,
    /// What was in the lanes of ended channels. None of these queues is empty.
    leftovers: VecDeque<VecDeque<T>>,
    /// The number of jobs in `lanes`.
    wanted: usize,
    /// The number of jobs in `leftovers`.
    left_over: usize,
    overtakes: usize,
}

impl<T> Lanes<T> {
    pub fn new() -> Self {
        Self {
            lanes: BTreeMap::new(),
            turns: BTreeMap::new(),
            last_turn: 0,
            leftovers: VecDeque::new(),
            wanted: 0,
            left_over: 0,
            overtakes: 0,
        }
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    pub fn left_over(&self) -> usize {
        self.left_over
    }

    /// The fuller the pool is, the shorter a lane must be to take another job. So those who filled
    /// the pool are refused long before a newcomer is.
    pub fn has_room(&self, lane: Lane) -> bool {
        let waiting = self.lanes.get(&lane).map_or(0, |queue| queue.jobs.len());
        let total = self.wanted + self.left_over;
        match waiting {
            0 => total < 4 * QUEUE_LIMIT,
            1..SHORT_LANE => total < 3 * QUEUE_LIMIT,
            _ => total < 2 * QUEUE_LIMIT && self.wanted < QUEUE_LIMIT,
        }
    }

    pub fn push(&mut self, lane: Lane, job: T) {
        let queue = self.lanes.entry(lane).or_insert_with(|| {
            self.last_turn += 1;
            self.turns.insert(self.last_turn, lane);
            Queue { turn: self.last_turn, jobs: VecDeque::new() }
        });
        queue.jobs.push_back(job);
        self.wanted += 1;
    }

    /// Takes a lane's jobs out, if it has any.
    pub fn remove(&mut self, lane: Lane) -> Option<VecDeque<T>> {
        let Queue { turn, jobs } = self.lanes.remove(&lane)?;
        self.turns.remove(&turn);
        self.wanted -= jobs.len();
        Some(jobs)
    }

    /// Makes a lane's jobs leftovers. They keep their order.
    pub fn abandon(&mut self, lane: Lane) {
        if let Some(jobs) = self.remove(lane) {
            self.left_over += jobs.len();
            self.leftovers.push_back(jobs);
        }
    }

    /// The next job, and whether it is a leftover.
    pub fn pop(&mut self, may_be_leftover: bool) -> Option<(T, bool)> {
        if may_be_leftover && self.left_over > 0 {
            if self.wanted == 0 || self.overtakes == MAX_OVERTAKES {
                self.overtakes = 0;
                return self.pop_leftover().map(|job| (job, true));
            }
            self.overtakes += 1;
        }
        self.pop_wanted().map(|job| (job, false))
    }

    fn pop_wanted(&mut self) -> Option<T> {
        let (_, lane) = self.turns.pop_first()?;
        let queue = self.lanes.get_mut(&lane)?;
        let job = pop_and_shrink(&mut queue.jobs);
        self.wanted -= 1;
        if queue.jobs.is_empty() {
            self.lanes.remove(&lane);
        } else {
            self.last_turn += 1;
            queue.turn = self.last_turn;
            self.turns.insert(self.last_turn, lane);
        }
        job
    }

    fn pop_leftover(&mut self) -> Option<T> {
        let jobs = self.leftovers.front_mut()?;
        let job = pop_and_shrink(jobs);
        self.left_over -= 1;
        if jobs.is_empty() {
            pop_and_shrink(&mut self.leftovers);
        }
        job
    }
}

fn pop_and_shrink<T>(queue: &mut VecDeque<T>) -> Option<T> {
    if queue.len() < queue.capacity() / 4 {
        queue.shrink_to(RETAINED.max(2 * queue.len()));
    }
    queue.pop_front()
}
