//! Answers that arrive later, from another thread or loop.

use super::{Context, Handler};
use crate::channel::Debt;
use crate::reactor::Reactor;
use crate::selector::Token;
use crate::task::{Mailbox, Task};
use std::any::Any;
use std::sync::Arc;
use std::{fmt, io};

/// Its last argument is an `Option<T>` to take the value from.
type Then<S> =
    Box<dyn FnOnce(&mut dyn Handler<S>, &mut Context<'_, S>, &mut dyn Any) -> io::Result<()>>;

/// The half of a reply that stays on the loop.
pub(crate) struct Answer<S: 'static> {
    token: Token,
    debt: Debt,
    then: Then<S>,
}

/// The way to answer a channel later, from any thread. See [`Context::reply`].
///
/// Dropping it unsent delivers [`Dropped`], so the channel never waits for an answer that is lost.
#[must_use = "dropping a reply delivers `Dropped`"]
pub struct Reply<T: Send + 'static> {
    mailbox: Arc<Mailbox>,
    key: usize,
    value: Option<T>,
    /// Made where the loop's state type was known.
    deliver: fn(&mut dyn Any, usize, &mut dyn Any),
}

/// A [`Reply`] or a submitted task was dropped before it gave a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped;

impl<T: Send> Reply<T> {
    /// Sends the answer. It never blocks, is never refused as full, and never runs inline. If the
    /// channel or its loop has ended, the value is dropped.
    pub fn send(mut self, value: T) {
        self.value = Some(value);
    }
}

impl<T: Send> Drop for Reply<T> {
    fn drop(&mut self) {
        let (deliver, key, mut value) = (self.deliver, self.key, self.value.take());
        self.mailbox.post(Task::new(move |target| deliver(target, key, &mut value)));
    }
}

impl<S> Context<'_, S> {
    /// Makes a [`Reply`] to give to another thread or loop. When it is sent or dropped, `then` runs
    /// here with this channel's handler.
    ///
    /// Until then the channel owes it: closing, shutdown and migration wait, and input pauses at
    /// [`max_owed_replies`](crate::Settings::max_owed_replies). If the channel fails first, `then`
    /// is dropped. `H` is the handler's type, or the type inside a `Framed`; a wrong `H` is a panic.
    ///
    /// ```
    /// # use loopwright::{Context, Handler};
    /// # use std::io;
    /// struct Summer;
    ///
    /// impl Handler for Summer {
    ///     fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
    ///         let reply = cx.reply(|_: &mut Self, cx, sum: Result<u64, _>| {
    ///             writeln!(cx, "{}", sum?);
    ///             Ok(())
    ///         });
    ///         let bytes = input.to_vec();
    ///         cx.spawn_blocking(move || reply.send(bytes.into_iter().map(u64::from).sum()))?;
    ///         Ok(input.len())
    ///     }
    /// }
    /// ```
    pub fn reply<H: 'static, T: Send + 'static>(
        &mut self,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.owe(false, then)
    }

    /// Like [`reply`](Self::reply), and keeps its place in the output: what `then` writes goes out
    /// before anything written after this call, whichever answer comes first. This is what a
    /// pipelined protocol needs. An ordered reply made inside `then` keeps a place within that one.
    pub fn ordered_reply<H: 'static, T: Send + 'static>(
        &mut self,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.owe(true, then)
    }

    fn owe<H: 'static, T: Send + 'static>(
        &mut self,
        is_ordered: bool,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        let token = self.token;
        let debt = self.channels.stream(token).and_then(|mut stream| stream.owe(is_ordered));
        // Without a debt the handler is in `on_close`, and the key matches nothing.
        let key = debt.map_or(usize::MAX, |debt| {
            let then: Then<S> = Box::new(|handler, cx, value| {
                let value = value.downcast_mut::<Option<T>>().and_then(Option::take);
                then(handler.expect(), cx, value.ok_or(Dropped))
            });
            self.answers.insert(Answer { token, debt, then })
        });
        let mailbox = Arc::clone(&self.handle().member.mailbox);
        Reply { mailbox, key, value: None, deliver: deliver::<S> }
    }
}

fn deliver<S: 'static>(target: &mut dyn Any, key: usize, value: &mut dyn Any) {
    let reactor = Reactor::<S>::of(target);
    let Some(Answer { token, debt, then }) = reactor.io.answers.try_remove(key) else { return };
    if !reactor.io.channels.is_open(token) {
        return;
    }
    if let Some(mut stream) = reactor.io.channels.stream(token) {
        stream.begin_answer(debt);
    }
    reactor.call_stream(token, |handler, cx| then(handler, cx, value));
    if let Some(mut stream) = reactor.io.channels.stream(token) {
        stream.end_answer();
    }
}

impl<T: Send> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the work was dropped without a result")
    }
}

impl std::error::Error for Dropped {}

impl From<Dropped> for io::Error {
    fn from(dropped: Dropped) -> Self {
        Self::other(dropped)
    }
}
