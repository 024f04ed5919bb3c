//! Everything on a loop but its state and its handlers.

use super::{ChannelId, Context, GroupHandle, Handler, LoopContext, LoopHandle};
use crate::channel::{Channels, Target};
use crate::reactor::{Asks, Listening, Occupant, Reactor, Replies, Successor, Timers};
use crate::selector::Token;
use crate::task::Task;
use crate::timer::Nanos;
use std::collections::{HashMap, VecDeque};
use std::time::Instant;
use std::{fmt, io};

pub(crate) type Deferred<S> = Box<dyn FnOnce(&mut Reactor<S>)>;

/// A loop's channels, listeners and timers, and its way to other loops.
///
/// Every context derefs to it; [`LoopContext::split`] gives it apart from the state.
pub struct Io<S: 'static = ()> {
    pub(crate) channels: Channels,
    pub(crate) deferred: VecDeque<Deferred<S>>,
    pub(crate) failure: Option<io::Error>,
    pub(crate) timers: Timers<S>,
    pub(crate) listeners: HashMap<Token, Listening<S>>,
    /// Handlers of new channels. The handler table is borrowed while a callback runs.
    pub(crate) newcomers: Vec<(Token, Occupant<S>)>,
    pub(crate) successors: HashMap<Token, Successor<S>>,
    pub(crate) replies: Replies<S>,
    pub(crate) asks: Asks<S>,
    /// The channel that the running callback works for, which is charged for what that causes.
    pub(crate) cause: Option<Token>,
    /// How long a queue of work may run in this turn.
    pub(crate) slice: Nanos,
    /// The rest of a task that has used up its slice. The loop runs it first in the next turn.
    pub(crate) unfinished: Option<Task>,
    pub(crate) serial: u32,
    handle: LoopHandle<S>,
    group: GroupHandle<S>,
}

impl<S> Io<S> {
    pub(crate) fn new(mut channels: Channels, group: GroupHandle<S>, index: usize) -> Self {
        let handle = group.loops()[index].clone();
        channels.set_owner(handle.member.serial);
        Self {
            channels,
            deferred: VecDeque::new(),
            failure: None,
            timers: Timers::new(),
            listeners: HashMap::new(),
            newcomers: Vec::new(),
            successors: HashMap::new(),
            replies: Replies::new(),
            asks: Asks::new(group.loops()),
            cause: None,
            slice: 0,
            unfinished: None,
            serial: handle.member.serial,
            handle,
            group,
        }
    }

    /// This loop's position in its group.
    pub fn index(&self) -> usize {
        self.handle.index()
    }

    /// The handle by which other threads reach this loop.
    pub fn handle(&self) -> &LoopHandle<S> {
        &self.handle
    }

    /// All loops of the group. A loop on its own is a group of one.
    pub fn group(&self) -> &GroupHandle<S> {
        &self.group
    }

    /// The time on the loop's clock, which in a simulation is the virtual one.
    pub fn now(&self) -> Instant {
        let clock = self.channels.clock();
        clock.instant(clock.now()).expect("the loop's clock has run past the end of `Instant`")
    }

    /// Whether a shutdown has begun, or the loop is ending. A client should then stop reconnecting.
    pub fn is_shutting_down(&self) -> bool {
        self.handle.member.shutdown.requests() > 0 || !self.handle.is_alive()
    }

    /// Ends this one loop as failed, as when its state is found corrupt. Its channels are reset and
    /// get only `on_closing` and `on_close`, its tasks and timers are dropped, the rest of the group carries on, and
    /// `run` or `join` returns `error`.
    pub fn fail_loop(&mut self, error: io::Error) {
        self.failure.get_or_insert(error);
    }

    /// Opens an outbound stream. It takes writes at once, and any failure arrives as `on_close`.
    pub fn connect(&mut self, to: impl Into<Target>, handler: impl Handler<S>) -> ChannelId {
        let (token, name) = self.channels.connect(to.into());
        if let Some(name) = name {
            self.look_up(token, name);
        }
        self.seat(token, Occupant::Stream(Box::new(handler)))
    }

    /// Serves a connected `TcpStream`, `UnixStream` or `Socket` as if this loop had accepted it.
    /// It fails with kind `InvalidInput` for a listener, or a socket that is not connected.
    pub fn adopt(
        &mut self,
        stream: impl Into<socket2::Socket>,
        handler: impl Handler<S>,
    ) -> io::Result<ChannelId> {
        self.refuse_if_ended()?;
        let token = self.channels.adopt(stream.into())?;
        Ok(self.seat(token, Occupant::Stream(Box::new(handler))))
    }

    /// Joins two streams: each one's input, from what is unconsumed on, becomes the other's output.
    ///
    /// Back-pressure, half-close and resets pass both ways, and the two close together. Their
    /// handlers get no more `on_read` or `on_eof`. Either may still be connecting. If one side fails,
    /// the other gets what had arrived and then a reset, since its stream may be incomplete; a stream
    /// whose end had been read ends cleanly. A timeout resets both at once.
    pub fn relay(&mut self, one: ChannelId, other: ChannelId) -> io::Result<()> {
        if !self.is_open(one) || !self.is_open(other) {
            return Err(io::Error::new(io::ErrorKind::NotFound, "no such channel on this loop"));
        }
        self.channels.relay(one.token, other.token)
    }

    /// Runs `task` in the next turn, in order. It need not be `Send`, and is never refused.
    pub fn defer<F: FnOnce(&mut LoopContext<'_, S>) + 'static>(&mut self, task: F) {
        self.deferred.push_back(match self.cause {
            Some(token) => Box::new(move |reactor| reactor.work_for(token, |it| it.run_task(task))),
            None => Box::new(|reactor| reactor.run_task(task)),
        });
    }

    /// Calls `call` with the handler of stream `id` in the next turn, unless it has ended by then.
    ///
    /// `H` is that handler's type, or the type inside a `Framed`. If the channel has another kind of
    /// handler by then, as after [`replace_handler`](Context::replace_handler), the call is dropped and
    /// a warning names both types. An error from `call` closes that channel.
    pub fn with_handler<H: 'static>(
        &mut self,
        id: ChannelId,
        call: impl FnOnce(&mut H, &mut Context<'_, S>) -> io::Result<()> + 'static,
    ) {
        self.call_later::<H>(id, move |occupant, cx| {
            let Occupant::Stream(handler) = occupant else { return None };
            Some(call(handler.find_as()?, &mut Context::new(cx, id.token)))
        });
    }

    /// Runs `call` with a channel's handler in the next turn. It gives `None` if that is not an `H`.
    pub(super) fn call_later<H>(
        &mut self,
        id: ChannelId,
        call: impl FnOnce(&mut Occupant<S>, LoopContext<'_, S>) -> Option<io::Result<()>> + 'static,
    ) {
        let wanted = std::any::type_name::<H>();
        self.deferred.push_back(Box::new(move |reactor| {
            if !reactor.io.is_open(id) {
                return;
            }
            reactor.call(id.token, |occupant, cx| {
                call(occupant, cx).unwrap_or_else(|| {
                    let actual = occupant.name();
                    log::warn!(
                        "channel {id}: a call is dropped, as the handler is a {actual}, not a {wanted}"
                    );
                    Ok(())
                })
            });
        }));
    }

    #[inline]
    pub(crate) fn id_of(&self, token: Token) -> ChannelId {
        ChannelId { owner: self.serial, token }
    }

    #[inline]
    pub(super) fn is_open(&self, id: ChannelId) -> bool {
        id.owner == self.serial && self.channels.is_open(id.token)
    }

    /// The owner of an ended loop still has its context, but no turn will serve a socket.
    pub(super) fn refuse_if_ended(&self) -> io::Result<()> {
        match self.handle.member.ended.get() {
            Some(()) => Err(io::Error::other("the loop has ended")),
            None => Ok(()),
        }
    }

    pub(crate) fn seat(&mut self, token: Token, handler: Occupant<S>) -> ChannelId {
        self.newcomers.push((token, handler));
        self.id_of(token)
    }
}

impl<S> fmt::Debug for Io<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Io").field(&self.index()).finish()
    }
}
