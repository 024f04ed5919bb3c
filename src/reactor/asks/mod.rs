//! Asking other loops: what a turn asks of one loop travels there as one batch, and comes back as one.
//!
//! ```text
//!  this loop                                     the loop that is asked
//!  ask ──▶ Batch { work, ... } ───────────────▶  runs each `work`
//!      └─▶ Ticket { then, ... }                       │
//!          runs each `then` ◀── Batch { results } ◀───┘
//! ```
//!
//! Closures lie unboxed in one list for each of their types, and the lists are used again, so an ask
//! allocates nothing.

mod batch;
mod pace;
mod ticket;

use self::batch::{Batch, Outbox, Trip};
use self::ticket::Ticket;
use super::Reactor;
use super::sender::{self, Unsent};
use crate::handler::{Context, Dropped, Io, LoopContext, LoopHandle};
use crate::selector::Token;
use slab::Slab;
use std::rc::Rc;
use std::{io, mem};

/// Empty batches are kept for reuse, up to this many, unless they have held more asks than that.
const SPARE_BATCHES: usize = 16;
const RETAINED_ASKS: usize = 4096;

pub(crate) struct Asks<S: 'static> {
    /// By the index of the loop that is asked.
    outboxes: Vec<Rc<Outbox<S>>>,
    /// The halves that stay here, of the batches that are being filled or are away.
    tickets: Slab<Ticket<S>>,
    /// A ticket's lists match its batch's, so the two are kept together.
    spares: Vec<(Box<Batch<S>>, Ticket<S>)>,
}

impl<S> Asks<S> {
    pub fn new(loops: &[LoopHandle<S>]) -> Self {
        let outboxes = loops.iter().map(|target| Rc::new(Outbox::to(target))).collect();
        Self { outboxes, tickets: Slab::new(), spares: Vec::new() }
    }

    #[cold]
    fn begin_batch(&mut self, to: usize, home: &LoopHandle<S>) {
        let new = || (Box::new(Batch::new(home)), Ticket::new());
        let (mut batch, ticket) = self.spares.pop().unwrap_or_else(new);
        batch.ticket = self.tickets.insert(ticket);
        self.outboxes[to].batch.replace(Some(batch));
        sender::send_later(Rc::clone(&self.outboxes[to]) as Rc<dyn Unsent>);
    }
}

impl<S> Io<S> {
    /// Adds an ask of stream `token` to the batch for loop `to`.
    #[inline]
    pub(crate) fn add_ask<H, T, W, F>(
        &mut self,
        token: Token,
        to: usize,
        is_ordered: bool,
        work: W,
        then: F,
    ) where
        H: 'static,
        T: Send + 'static,
        W: FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
        F: FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    {
        let count = self.asks.outboxes.len();
        assert!(to < count, "cannot ask loop {to} in a group of {count}");
        let owed = self.channels.stream(token).and_then(|mut stream| stream.owe_soon(is_ordered));
        if self.asks.outboxes[to].batch.borrow().is_none() {
            let home = self.handle().clone();
            self.asks.begin_batch(to, &home);
        }
        let mut batch = self.asks.outboxes[to].batch.borrow_mut();
        let batch = batch.as_mut().expect("it has just been begun");
        let list = self.asks.tickets[batch.ticket].push::<H, T, W, F>(token, owed, then);
        batch.push(list, work);
    }
}

impl<S> Reactor<S> {
    /// Runs the callbacks of a batch that has come back, for as long as the slice lasts.
    fn take_answers(&mut self, mut batch: Box<Batch<S>>) {
        // The ticket is taken out, since the callbacks may ask again.
        let mut ticket = self.io.asks.tickets.remove(batch.ticket);
        let size = ticket.capacity();
        if !ticket.redeem(self, &mut batch) {
            batch.ticket = self.io.asks.tickets.insert(ticket);
            self.io.unfinished = Some(Trip::back(batch));
        } else if size <= RETAINED_ASKS && self.io.asks.spares.len() < SPARE_BATCHES {
            batch.reset();
            self.io.asks.spares.push((batch, ticket));
        }
    }

    /// Sends the last asks of a loop that has ended, and drops the callbacks that wait for answers.
    pub(super) fn forget_asks(&mut self) {
        sender::send_unsent();
        for (_, mut ticket) in mem::take(&mut self.io.asks.tickets) {
            ticket.discard();
        }
    }
}
