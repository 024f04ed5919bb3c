//! Running work on other loops of the group.

use super::{Context, Dropped, Io, LoopContext, LoopHandle};
use crate::reactor::{Reactor, sender};
use crate::task::{Refusal, Refused, Room};
use std::io;

impl<S> Context<'_, S> {
    /// Runs `work` on loop `to` of the group, and then `then` here, with this channel's handler and the
    /// result. This is the way to reach state that is sharded over the loops.
    ///
    /// A turn's asks of one loop travel as one batch, and allocate nothing. They run in order with what
    /// this thread gives that loop by [`execute`](crate::LoopHandle::execute), and a
    /// [migration](Self::migrate) follows all of its channel's asks. An ask never waits for room in a
    /// queue, so loops that ask each other cannot deadlock.
    ///
    /// The channel owes the answer as it would a [`reply`](Self::reply), so its input pauses at
    /// [`max_owed_replies`](crate::Settings::max_owed_replies) when the other loop falls behind. `then`
    /// gets [`Dropped`] if `work` panics, or if that loop has ended or has two million asks waiting. If
    /// this channel ends first, `work` still runs and `then` is dropped.
    ///
    /// ```
    /// # use loopwright::{Context, Handler};
    /// # use std::{collections::HashMap, io};
    /// type Visits = HashMap<u8, u64>;
    /// struct Counter;
    ///
    /// impl Handler<Visits> for Counter {
    ///     fn on_read(&mut self, cx: &mut Context<'_, Visits>, input: &[u8]) -> io::Result<usize> {
    ///         let key = input[0];
    ///         cx.ordered_ask(
    ///             cx.group().route([key]).index(),
    ///             move |cx| *cx.state().entry(key).and_modify(|count| *count += 1).or_insert(1),
    ///             |_: &mut Self, cx, count| {
    ///                 writeln!(cx, "{}", count?);
    ///                 Ok(())
    ///             },
    ///         );
    ///         Ok(1)
    ///     }
    /// }
    /// ```
    ///
    /// # Panics
    /// If the group has no loop `to`. A wrong `H`, as for `reply`, is a panic when the answer comes.
    #[inline]
    pub fn ask<H: 'static, T: Send + 'static>(
        &mut self,
        to: usize,
        work: impl FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) {
        let token = self.token;
        self.add_ask(token, to, false, work, then);
    }

    /// Like [`ask`](Self::ask), and keeps its place in the output as an
    /// [`ordered_reply`](Self::ordered_reply) does.
    ///
    /// It orders the output, not the callbacks: those for different loops run as their answers come.
    ///
    /// Output of under 16 KiB waits for the ordered asks of the same callback, for 5 ms at most, so that
    /// the answers to a pipeline leave in one send.
    ///
    /// # Panics
    /// If the group has no loop `to`.
    #[inline]
    pub fn ordered_ask<H: 'static, T: Send + 'static>(
        &mut self,
        to: usize,
        work: impl FnOnce(&mut LoopContext<'_, S>) -> T + Send + 'static,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) {
        let token = self.token;
        self.add_ask(token, to, true, work, then);
    }
}

impl<S> Io<S> {
    /// Runs a clone of `work` on every live loop of the group, this one included, as
    /// [`execute`](crate::LoopHandle::execute) would. It returns before any loop has run it, and keeps its
    /// order with this loop's asks.
    ///
    /// A stream whose input causes broadcasts faster than some loop runs them is paused.
    ///
    /// # Errors
    /// [`Full`](Refusal::Full), and then no loop runs it, if another loop is at its
    /// [`task_queue_limit`](crate::Builder::task_queue_limit). For a channel's input, that is twice the limit.
    pub fn broadcast<F>(&self, work: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut LoopContext<'_, S>) + Clone + Send + 'static,
    {
        let loops = self.group().loops();
        let is_full = |target: &LoopHandle<S>| {
            let room = target.member.mailbox.room();
            let has_room = room == Room::Some || (room == Room::Reserve && sender::is_serving());
            !has_room && target.index() != self.index()
        };
        if loops.iter().any(is_full) {
            return Err(Refused { reason: Refusal::Full, value: work });
        }
        for (target, work) in loops.iter().zip(std::iter::repeat_n(work, loops.len())) {
            // Only a loop that has ended refuses it, and the others carry on without that one.
            drop(target.offer(true, work, Reactor::run_task));
        }
        Ok(())
    }
}
