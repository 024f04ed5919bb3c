//! Back-pressure from the loop's own timers and deferred tasks, when it is behind with them.
//!
//! A channel whose input adds to that backlog runs up a debt, which is paid once the loop has run twice
//! as many items on its behalf. So does the queue of sent tasks, which passes the wait on to its senders.
//! The items that are run count for all debts in equal parts, as in fair
//! queueing, so a small debt is soon paid whatever the others owe.

use crate::selector::Token;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// An item counts as this many units, so that it can be shared among many debts.
const UNITS_PER_ITEM: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Debtor {
    Channel(Token),
    SentTasks,
}

#[derive(Default)]
pub(super) struct Debts {
    is_behind: bool,
    /// No sent task runs while they have a debt.
    pub holds_sent_tasks: bool,
    /// The last ones that ran had a debt, so the next may well add to the backlog too.
    pub suspects_sent_tasks: bool,
    /// What each debt that has been there since the backlog began has been credited.
    credit: u64,
    /// Each debt with the credit at which it is paid.
    open: BinaryHeap<Reverse<(u64, Debtor)>>,
}

impl Debts {
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    pub fn add(&mut self, debtor: Debtor, items: usize) {
        self.holds_sent_tasks |= debtor == Debtor::SentTasks;
        let paid_at = self.credit.saturating_add(2 * items as u64 * UNITS_PER_ITEM);
        self.open.push(Reverse((paid_at, debtor)));
    }

    /// Notes how many items the turn ran from queues that it could not empty, or `None` if there was
    /// no such queue. `repay` gets the channel of each debt that this pays.
    #[inline]
    pub fn note_turn(&mut self, items: Option<usize>, mut repay: impl FnMut(Token)) {
        self.is_behind = items.is_some();
        if self.open.is_empty() {
            return;
        }
        let share = items.map(|items| items as u64 * UNITS_PER_ITEM / self.open.len() as u64);
        self.credit = self.credit.saturating_add(share.unwrap_or(u64::MAX));
        while let Some(&Reverse((paid_at, debtor))) = self.open.peek()
            && paid_at <= self.credit
        {
            self.open.pop();
            match debtor {
                Debtor::Channel(token) => repay(token),
                Debtor::SentTasks => self.holds_sent_tasks = false,
            }
        }
        if self.open.is_empty() {
            (self.credit, self.open) = (0, BinaryHeap::new());
        }
    }
}
