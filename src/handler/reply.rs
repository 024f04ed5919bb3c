//! Answers that arrive later, from another thread or loop.

use super::{Context, LoopContext};
use crate::reactor::{Occupant, Reactor, ReplyKey, ReturnPath, Then};
use crate::selector::Token;
use crate::task::Task;
use std::any::Any;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The way to answer a channel later, from any thread. See [`Context::reply`].
///
/// Dropping it unsent delivers [`Dropped`], so the channel never waits for an answer that is lost.
#[must_use = "dropping a reply delivers `Dropped`"]
pub struct Reply<T: Send + 'static> {
    path: Arc<ReturnPath>,
    key: ReplyKey,
    value: Option<T>,
    /// It knows the type of the loop's state, which this type does not name.
    deliver: fn(&mut dyn Any, ReplyKey, &mut dyn Any),
}

/// A [`Reply`] or a submitted task was dropped before it gave a result, or a reply missed its
/// deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped;

impl<T: Send> Reply<T> {
    /// Sends the answer. It never blocks, is never refused as full, and never runs inline. If the
    /// channel or its loop has ended, the value is dropped.
    pub fn send(mut self, value: T) {
        self.value = Some(value);
    }

    /// Whether nobody waits for the answer any more: the channel has failed or ended, or the reply's
    /// deadline has passed. A worker can then skip its work.
    ///
    /// A peer that has only sent a FIN may still be reading, so that does not close a reply. The
    /// handler hears of it in [`on_closing`](crate::Handler::on_closing) or
    /// [`on_hangup`](crate::Handler::on_hangup), and may [`abort`](Context::abort).
    pub fn is_closed(&self) -> bool {
        self.path.is_closed()
    }
}

impl<T: Send> Drop for Reply<T> {
    fn drop(&mut self) {
        if self.path.is_forgotten() {
            return;
        }
        let (deliver, key, mut value) = (self.deliver, self.key, self.value.take());
        self.path.mailbox.post(Task::new(move |target| deliver(target, key, &mut value)));
    }
}

impl<S> Context<'_, S> {
    /// Makes a [`Reply`] to give to another thread or loop. When it is sent or dropped, `then` runs
    /// here with this channel's handler.
    ///
    /// Until then the channel owes it: closing, shutdown and migration wait, and input pauses at
    /// [`max_owed_replies`](crate::Settings::max_owed_replies). If the channel fails first, `then`
    /// is dropped. The wait has no bound while the peer is connected; after its FIN or a close, the
    /// [`progress_timeout`](crate::Settings::progress_timeout) applies. An error from `then` resets the
    /// channel once its output is delivered.
    ///
    /// `H` is the handler's type, or the type inside a `Framed`; a wrong `H` is a panic.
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
        self.make_reply(false, None, then)
    }

    /// Like [`reply`](Self::reply), and keeps its place in the output: what `then` writes goes out
    /// before anything written after this call, whichever answer comes first. This is what a
    /// pipelined protocol needs. An ordered reply made inside `then` keeps a place within that one.
    ///
    /// If `then` fails, the output ends at its place: what precedes it is delivered, and then a reset.
    pub fn ordered_reply<H: 'static, T: Send + 'static>(
        &mut self,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.make_reply(true, None, then)
    }

    /// Like [`reply`](Self::reply), with a deadline. If no answer has come after `timeout`, `then` runs
    /// with [`Dropped`], the reply [is closed](Reply::is_closed), and a later answer is dropped.
    pub fn reply_within<H: 'static, T: Send + 'static>(
        &mut self,
        timeout: Duration,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.make_reply(false, Some(timeout), then)
    }

    /// An [`ordered_reply`](Self::ordered_reply) with a deadline, as in
    /// [`reply_within`](Self::reply_within).
    pub fn ordered_reply_within<H: 'static, T: Send + 'static>(
        &mut self,
        timeout: Duration,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.make_reply(true, Some(timeout), then)
    }

    fn make_reply<H: 'static, T: Send + 'static>(
        &mut self,
        is_ordered: bool,
        timeout: Option<Duration>,
        then: impl FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    ) -> Reply<T> {
        self.reply_to_any(is_ordered, timeout, |occupant, cx, token, value| {
            let Occupant::Stream(handler) = occupant else {
                unreachable!("a stream has a stream's handler")
            };
            let cx = &mut Context::new(cx, token);
            // An answer continues output that was begun earlier, so a failure leaves that incomplete.
            then(handler.expect(), cx, value).inspect_err(|_| cx.channels.cut_output(token))
        })
    }
}

impl<S, K> Context<'_, S, K> {
    /// Makes a reply for a stream or a UDP socket.
    pub(super) fn reply_to_any<T: Send + 'static>(
        &mut self,
        is_ordered: bool,
        timeout: Option<Duration>,
        then: impl FnOnce(
            &mut Occupant<S>,
            LoopContext<'_, S>,
            Token,
            Result<T, Dropped>,
        ) -> io::Result<()>
        + 'static,
    ) -> Reply<T> {
        let then: Then<S> = Box::new(|occupant, cx, token, value| {
            let value = value.downcast_mut::<Option<T>>().and_then(Option::take);
            then(occupant, cx, token, value.ok_or(Dropped))
        });
        let token = self.token;
        let (path, key) = self.owe(token, is_ordered, timeout, then);
        let deliver = |target: &mut dyn Any, key, value: &mut dyn Any| {
            Reactor::<S>::of(target).answer(key, value);
        };
        Reply { path, key, value: None, deliver }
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
