//! The machinery behind the public types of `handler`, with which it shares a floor.
//!
//! The [`Reactor`] holds both halves of every channel, and makes the guarded calls into user code.

mod asks;
mod delivery;
mod group;
mod handover;
mod in_turn;
mod listeners;
mod marker;
mod placer;
mod replies;
pub(crate) mod sender;
mod slice;
mod timers;
mod watchdog;

pub(crate) use asks::Asks;
pub(crate) use group::{GroupOptions, Member};
pub(crate) use handover::Successor;
pub(crate) use in_turn::{InTurn, would_deadlock};
pub(crate) use listeners::{Admission, Listening};
pub(crate) use placer::Placer;
pub(crate) use replies::{Replies, ReplyKey, ReturnPath, Then};
pub(crate) use slice::Slice;
pub(crate) use timers::{Alarm, Firing, Timers};
pub(crate) use watchdog::Watchdog;

use self::watchdog::Activity;
use crate::channel::CloseReason;
use crate::handler::{
    Context, DatagramContext, DatagramHandler, Handler, Io, LoopContext, ReadyHandler,
};
use crate::selector::Token;
use crate::task::catch;
use std::any::{Any, type_name};
use std::sync::Arc;
use std::{io, mem};

/// One loop's handlers, channels and state. They are separate fields so that a callback can borrow
/// its own handler and everything else at the same time.
pub(crate) struct Reactor<S: 'static> {
    /// Each handler has the same index as its channel in `io.channels`, which allocates the
    /// indexes.
    handlers: Vec<Option<Occupant<S>>>,
    pub io: Io<S>,
    pub state: S,
    /// The watchdog, if there is one, reads here which callback is running.
    activity: Option<Arc<Activity>>,
}

/// The handler half of a channel.
pub(crate) enum Occupant<S> {
    Stream(Box<dyn Handler<S>>),
    Datagram(Box<dyn DatagramHandler<S>>),
    Ready(Box<dyn ReadyHandler<S>>),
}

/// Calls the channel's handler, whichever of the three traits it implements.
macro_rules! with_any_handler {
    ($reactor:expr, $token:expr, |$handler:ident, $cx:ident| $call:expr) => {
        $reactor.call($token, |occupant, cx| match occupant {
            $crate::reactor::Occupant::Stream($handler) => {
                let $cx = &mut $crate::handler::Context::new(cx, $token);
                $call
            }
            $crate::reactor::Occupant::Datagram($handler) => {
                let $cx = &mut $crate::handler::Context::new(cx, $token);
                $call
            }
            $crate::reactor::Occupant::Ready($handler) => {
                let $cx = &mut $crate::handler::Context::new(cx, $token);
                $call
            }
        })
    };
}
pub(crate) use with_any_handler;

impl<S> Reactor<S> {
    pub fn new(io: Io<S>, state: S) -> Self {
        Self { handlers: Vec::new(), activity: io.handle().member.activity.clone(), io, state }
    }

    /// Recovers the reactor from a task's argument. Mailboxes do not know the state's type, so they
    /// pass the reactor as `dyn Any`.
    #[inline]
    pub fn of(target: &mut dyn Any) -> &mut Self {
        target.downcast_mut().expect("a handle's state type is its loop's")
    }

    #[inline]
    pub fn context(&mut self) -> LoopContext<'_, S> {
        LoopContext { state: &mut self.state, io: &mut self.io }
    }

    /// Runs a callback of the channel's handler, and returns its value if it succeeded. An error
    /// closes the channel, and a panic resets it.
    #[inline]
    pub fn call<T>(
        &mut self,
        token: Token,
        callback: impl FnOnce(&mut Occupant<S>, LoopContext<'_, S>) -> io::Result<T>,
    ) -> Option<T> {
        if !self.io.newcomers.is_empty() {
            self.install_new_handlers();
        }
        self.io.channels.note_callback();
        let occupant = self.handlers.get_mut(token.index as usize)?.as_mut()?;
        let _running = self
            .activity
            .as_ref()
            .map(|activity| activity.enter(occupant.name(), Some(self.io.id_of(token))));
        let cx = LoopContext { state: &mut self.state, io: &mut self.io };
        match catch(|| callback(occupant, cx)) {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => self.io.channels.close(token, CloseReason::Handler(error)),
            Err(panic) => self.io.handler_panicked(token, panic),
        }
        None
    }

    #[inline]
    pub fn call_stream<T>(
        &mut self,
        token: Token,
        callback: impl FnOnce(&mut dyn Handler<S>, &mut Context<'_, S>) -> io::Result<T>,
    ) -> Option<T> {
        self.call(token, |occupant, cx| match occupant {
            Occupant::Stream(handler) => callback(&mut **handler, &mut Context::new(cx, token)),
            _ => unreachable!("a stream has a stream's handler"),
        })
    }

    /// Like `call_stream`, for a callback that continues output begun earlier. If it fails, that output
    /// is incomplete, and must not end cleanly.
    pub fn call_producer(
        &mut self,
        token: Token,
        callback: impl FnOnce(&mut dyn Handler<S>, &mut Context<'_, S>) -> io::Result<()>,
    ) {
        self.call_stream(token, |handler, cx| {
            callback(handler, cx).inspect_err(|_| cx.channels.cut_output(token))
        });
    }

    /// Calls `on_closing` with the reason that the stream has lent for it.
    pub fn announce_closing(&mut self, token: Token, reason: CloseReason) {
        if self.io.channels.view(token).is_some_and(|view| view.is_lost()) {
            self.io.replies.close_paths(token);
            self.io.abandon_blocking_work(token);
        }
        self.call_stream(token, |handler, cx| {
            handler.on_closing(cx, &reason);
            Ok(())
        });
        if let Some(mut stream) = self.io.channels.stream(token) {
            stream.end_last_words(reason);
        }
    }

    pub fn call_datagram(
        &mut self,
        token: Token,
        callback: impl FnOnce(
            &mut dyn DatagramHandler<S>,
            &mut DatagramContext<'_, S>,
        ) -> io::Result<()>,
    ) -> Option<()> {
        self.call(token, |occupant, cx| match occupant {
            Occupant::Datagram(handler) => callback(&mut **handler, &mut Context::new(cx, token)),
            _ => unreachable!("a UDP socket has a datagram handler"),
        })
    }

    /// Runs user code that belongs to no channel. A panic is logged and counted.
    #[inline]
    pub fn guard<T>(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&mut LoopContext<'_, S>) -> T,
    ) -> Option<T> {
        self.io.channels.note_callback();
        let _running = self.activity.as_ref().map(|activity| activity.enter(name, None));
        let mut cx = LoopContext { state: &mut self.state, io: &mut self.io };
        catch(|| work(&mut cx)).map_err(|panic| self.io.report_panic(name, &panic)).ok()
    }

    #[inline]
    pub fn run_task<F: FnOnce(&mut LoopContext<'_, S>)>(&mut self, task: F) {
        self.guard(type_name::<F>(), task);
    }

    /// Drops a user's value, whose destructor may panic.
    pub fn discard<T>(&mut self, value: T) {
        self.guard("a destructor", |_| drop(value));
    }

    /// Calls a handler's `on_close`, cancels its timers and drops it. The channel stays in the
    /// table, because a handover gives it another handler.
    pub fn dismiss(&mut self, token: Token, reason: CloseReason) {
        self.io.channels.record_close(token, &reason);
        self.forget_replies(token);
        with_any_handler!(self, token, |handler, cx| {
            handler.on_close(cx, reason);
            Ok(())
        });
        self.io.timers.cancel_all_of(token);
        let handler = self.handlers.get_mut(token.index as usize).and_then(Option::take);
        self.discard(handler);
    }

    /// Ends a channel for good, and drops any handler that was waiting to take it over.
    pub fn close(&mut self, token: Token, reason: CloseReason) {
        self.dismiss(token, reason);
        self.io.abandon_blocking_work(token);
        self.io.channels.remove(token);
        if !self.io.successors.is_empty() {
            let successor = self.io.successors.remove(&token);
            self.discard(successor);
        }
    }

    /// Drops the closures and handlers that an ended loop still holds. Any `Reply` inside them then
    /// delivers `Dropped`, so that nobody waits for it for ever.
    pub fn clear(&mut self) {
        let io = &mut self.io;
        let (deferred, answers) = (mem::take(&mut io.deferred), io.replies.take_all());
        let (alarms, newcomers) = (io.timers.take_all(), mem::take(&mut io.newcomers));
        let handlers = mem::take(&mut self.handlers);
        self.discard_each(deferred);
        self.discard_each(answers);
        self.discard_each(alarms);
        self.discard_each(newcomers);
        self.discard_each(handlers.into_iter().flatten());
        self.forget_asks();
    }

    /// Drops the values one at a time, because a second panic while the first unwinds would abort
    /// the process.
    fn discard_each(&mut self, values: impl IntoIterator) {
        values.into_iter().for_each(|value| self.discard(value));
    }

    /// Moves the handlers of new channels into the table. A callback that opens a channel cannot do
    /// this itself, because the table is borrowed while it runs.
    #[cold]
    fn install_new_handlers(&mut self) {
        for (token, occupant) in self.io.newcomers.drain(..) {
            let index = token.index as usize;
            if self.handlers.len() <= index {
                self.handlers.resize_with(index + 1, || None);
            }
            self.handlers[index] = Some(occupant);
        }
    }
}

impl<S> Io<S> {
    #[cold]
    fn handler_panicked(&mut self, token: Token, panic: String) {
        self.report_panic(format_args!("the handler of channel {}", self.id_of(token)), &panic);
        self.channels.abort(token, CloseReason::Panicked(panic));
    }

    #[cold]
    pub(crate) fn report_panic(&self, culprit: impl std::fmt::Display, panic: &str) {
        self.channels.metrics().panics.add(1);
        log::error!("loop {}: {culprit} panicked: {panic:?}", self.index());
    }
}

impl<S: 'static> Occupant<S> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stream(handler) => handler.name(),
            Self::Datagram(handler) => handler.name(),
            Self::Ready(handler) => handler.name(),
        }
    }
}
