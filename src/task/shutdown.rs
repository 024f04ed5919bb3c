//! How a group's loops agree to stop: none exits while another may still need it.

use super::{Mailbox, Task};
use crate::sys::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use crate::sys::sync::{Mutex, lock};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Turns for which a loop still holds the group for new tasks, once no loop is serving. Work that
/// hops between loops gets to finish, and a task that renews itself cannot prevent the exit.
const PATIENCE_TURNS: u32 = 64;

/// What a loop says of itself during a shutdown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    /// It has channels, or tasks from before the shutdown.
    Serving,
    /// It has only later tasks.
    Busy,
    /// It has no channel and has run every task that it collected.
    Quiet,
    Dead,
}

#[derive(Clone, Copy)]
struct Party {
    standing: Standing,
    patience_turns: u32,
}

struct Agreement {
    request: Option<(Instant, Duration)>,
    parties: Vec<Party>,
    /// The blocking jobs that have been accepted and have not finished.
    unfinished_jobs: usize,
    is_reached: bool,
}

pub(crate) struct Shutdown {
    mailboxes: Vec<Arc<Mailbox>>,
    /// Connections on their way to each loop.
    arriving: Vec<AtomicUsize>,
    requests: AtomicU64,
    agreement: Mutex<Agreement>,
}

impl Shutdown {
    pub fn new(mailboxes: Vec<Arc<Mailbox>>) -> Self {
        let party = Party { standing: Standing::Serving, patience_turns: PATIENCE_TURNS };
        let parties = vec![party; mailboxes.len()];
        Self {
            arriving: mailboxes.iter().map(|_| AtomicUsize::new(0)).collect(),
            mailboxes,
            requests: AtomicU64::new(0),
            agreement: Mutex::new(Agreement {
                request: None,
                parties,
                unfinished_jobs: 0,
                is_reached: false,
            }),
        }
    }

    /// Starts the shutdown, or brings its deadline forward.
    pub fn request(&self, grace: Duration) {
        let mut agreement = lock(&self.agreement);
        if agreement.request.is_none_or(|(made, old)| grace < old.saturating_sub(made.elapsed())) {
            agreement.request = Some((Instant::now(), grace));
            self.requests.fetch_add(1, Ordering::Release);
            self.wake_all();
        }
    }

    /// Changes whenever the deadline does. Zero until a shutdown is requested.
    #[inline]
    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Acquire)
    }

    /// When the tightest request was made, and its grace.
    pub fn tightest_request(&self) -> Option<(Instant, Duration)> {
        lock(&self.agreement).request
    }

    pub fn arriving(&self, index: usize) -> &AtomicUsize {
        &self.arriving[index]
    }

    /// Keeps the loops running until the matching [`finish_job`](Self::finish_job), or until the
    /// grace ends.
    pub fn accept_job(&self) {
        lock(&self.agreement).unfinished_jobs += 1;
    }

    /// Ends the wait for one job. The loops sleep while they wait, so the last job wakes them.
    pub fn finish_job(&self) {
        let mut agreement = lock(&self.agreement);
        agreement.unfinished_jobs -= 1;
        if agreement.unfinished_jobs == 0 && agreement.request.is_some() {
            self.wake_all();
        }
    }

    /// Records that a loop has ended. The last loop of a shutdown warns of any unfinished jobs.
    pub fn leave(&self, index: usize) {
        let mut agreement = lock(&self.agreement);
        let is_dead = |party: &Party| party.standing == Standing::Dead;
        let had_left = is_dead(&agreement.parties[index]);
        agreement.parties[index].standing = Standing::Dead;
        let is_last = !had_left && agreement.parties.iter().all(is_dead);
        let (jobs, was_requested) = (agreement.unfinished_jobs, agreement.request.is_some());
        drop(agreement);
        if is_last && was_requested && jobs > 0 {
            log::warn!("the shutdown ended with {jobs} of its blocking jobs unfinished");
        }
        self.report(index, Standing::Dead);
    }

    /// A loop calls this before it collects tasks: until it reports, nothing else shows its work.
    pub fn begin_turn(&self, index: usize) {
        let standing = &mut lock(&self.agreement).parties[index].standing;
        if *standing == Standing::Quiet {
            *standing = Standing::Busy;
        }
    }

    /// Records a loop's standing after a turn, and says whether all loops may now exit.
    pub fn report(&self, index: usize, standing: Standing) -> bool {
        let mut agreement = lock(&self.agreement);
        let party = &mut agreement.parties[index];
        *party = Party { standing, patience_turns: party.patience_turns.saturating_sub(1) };
        let is_serving = |(party, arriving): (&Party, &AtomicUsize)| match party.standing {
            Standing::Serving => true,
            Standing::Busy | Standing::Quiet => arriving.load(Ordering::Relaxed) > 0,
            Standing::Dead => false,
        };
        if agreement.unfinished_jobs > 0
            || agreement.parties.iter().zip(&self.arriving).any(is_serving)
        {
            agreement.parties.iter_mut().for_each(|party| party.patience_turns = PATIENCE_TURNS);
            return agreement.is_reached;
        }
        let may_exit = |(party, mailbox): (&Party, &Arc<Mailbox>)| {
            party.standing == Standing::Dead
                || party.patience_turns == 0
                || (party.standing == Standing::Quiet && mailbox.is_empty())
        };
        if !agreement.is_reached && agreement.parties.iter().zip(&self.mailboxes).all(may_exit) {
            agreement.is_reached = true;
            self.wake_all();
        }
        agreement.is_reached
    }

    fn wake_all(&self) {
        for mailbox in &self.mailboxes {
            mailbox.post(Task::new(|_| {}));
        }
    }
}
