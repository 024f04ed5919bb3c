//! The halves of replies that stay on the loop, and what happens when an answer arrives.

use super::{Occupant, Reactor};
use crate::channel::OwedReply;
use crate::handler::{Io, LoopContext, TimerId};
use crate::selector::Token;
use crate::task::Mailbox;
use slab::Slab;
use std::any::Any;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// An empty table keeps room for this many replies.
const RETAINED_REPLIES: usize = 4096;

/// Its last argument is an `Option<T>` to take the value from.
pub(crate) type Then<S> =
    Box<dyn FnOnce(&mut Occupant<S>, LoopContext<'_, S>, Token, &mut dyn Any) -> io::Result<()>>;

/// The way back to a handler. Its replies share one, except those with a deadline of their own.
pub(crate) struct ReturnPath {
    pub mailbox: Arc<Mailbox>,
    is_closed: AtomicBool,
    /// The callbacks of its replies are gone, so their answers are not sent. One that was kept until
    /// the serial numbers had wrapped could otherwise be taken for a later reply's.
    is_forgotten: AtomicBool,
}

/// Names an entry. The serial number keeps a late answer from a later reply in the same entry.
#[derive(Clone, Copy)]
pub(crate) struct ReplyKey {
    index: u32,
    serial: u32,
}

pub(crate) struct Continuation<S: 'static> {
    token: Token,
    serial: u32,
    owed: OwedReply,
    then: Then<S>,
    deadline: Option<Box<(TimerId, Arc<ReturnPath>)>>,
}

/// What is kept for a handler that has asked for a reply.
struct Asker {
    path: Arc<ReturnPath>,
    /// Its replies. Those that have been answered are swept out when the list is full.
    keys: Vec<ReplyKey>,
}

pub(crate) struct Replies<S: 'static> {
    waiting: Slab<Continuation<S>>,
    last_serial: u32,
    /// By channel index.
    askers: Vec<Option<Box<Asker>>>,
}

impl ReturnPath {
    fn new(mailbox: &Arc<Mailbox>, is_closed: bool) -> Arc<Self> {
        let (is_closed, is_forgotten) = (is_closed.into(), false.into());
        Arc::new(Self { mailbox: Arc::clone(mailbox), is_closed, is_forgotten })
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    #[inline]
    pub fn is_forgotten(&self) -> bool {
        self.is_forgotten.load(Relaxed)
    }

    fn forget(&self) {
        self.close();
        self.is_forgotten.store(true, Relaxed);
    }
}

impl ReplyKey {
    const NONE: Self = Self { index: u32::MAX, serial: 0 };

    fn find<S>(self, waiting: &Slab<Continuation<S>>) -> Option<&Continuation<S>> {
        waiting.get(self.index as usize).filter(|it| it.serial == self.serial)
    }
}

impl<S> Replies<S> {
    pub fn new() -> Self {
        Self { waiting: Slab::new(), last_serial: 0, askers: Vec::new() }
    }

    /// Tells the holders of a channel's replies that nobody waits for them any more.
    pub fn close_paths(&self, token: Token) {
        let Some(Some(asker)) = self.askers.get(token.index as usize) else { return };
        asker.path.close();
        let waiting = asker.keys.iter().filter_map(|key| key.find(&self.waiting));
        waiting.filter_map(|it| it.deadline.as_ref()).for_each(|deadline| deadline.1.close());
    }

    pub fn take_all(&mut self) -> Slab<Continuation<S>> {
        std::mem::take(&mut self.waiting)
    }
}

impl<S> Io<S> {
    /// Makes channel `token` owe a reply, and returns what the other half needs to deliver it.
    pub(crate) fn owe(
        &mut self,
        token: Token,
        is_ordered: bool,
        timeout: Option<Duration>,
        then: Then<S>,
    ) -> (Arc<ReturnPath>, ReplyKey) {
        let owed = self.channels.stream(token).and_then(|mut stream| stream.owe(is_ordered));
        let owed =
            owed.or_else(|| self.channels.source(token)?.owe().map(|()| OwedReply::default()));
        // The handler is in its last callbacks, and would never hear an answer.
        let Some(owed) = owed else { return (self.new_path(token, true), ReplyKey::NONE) };
        let serial = self.replies.last_serial.wrapping_add(1);
        self.replies.last_serial = serial;
        let key = ReplyKey { index: self.replies.waiting.vacant_key() as u32, serial };
        let mut path = self.list_reply(token, key);
        let deadline = timeout.map(|timeout| {
            path = self.new_path(token, false);
            // The step through the deferred tasks lets an answer that has just arrived go first.
            let give_up = move |reactor: &mut Reactor<S>| reactor.answer(key, &mut ());
            let timer = self.schedule(timeout, move |cx| cx.deferred.push_back(Box::new(give_up)));
            Box::new((timer, Arc::clone(&path)))
        });
        self.replies.waiting.insert(Continuation { token, serial, owed, then, deadline });
        (path, key)
    }

    fn new_path(&self, token: Token, is_closed: bool) -> Arc<ReturnPath> {
        let is_lost = self
            .channels
            .view(token)
            .map_or_else(|| !self.channels.is_open(token), |it| it.is_lost());
        ReturnPath::new(&self.handle().member.mailbox, is_closed || is_lost)
    }

    /// Adds a reply to its channel's list, and returns the channel's path.
    fn list_reply(&mut self, token: Token, key: ReplyKey) -> Arc<ReturnPath> {
        let index = token.index as usize;
        if self.replies.askers.get(index).is_none_or(Option::is_none) {
            let asker = Asker { path: self.new_path(token, false), keys: Vec::new() };
            let askers = &mut self.replies.askers;
            askers.resize_with(askers.len().max(index + 1), || None);
            askers[index] = Some(Box::new(asker));
        }
        let Replies { askers, waiting, .. } = &mut self.replies;
        let Asker { path, keys } = &mut **askers[index].as_mut().expect("it was just added");
        if keys.len() == keys.capacity() {
            keys.retain(|key| key.find(waiting).is_some());
            // Room for as many again keeps the sweeps O(1) a reply.
            keys.reserve(keys.len());
        }
        keys.push(key);
        Arc::clone(path)
    }

    fn take_continuation(&mut self, key: ReplyKey) -> Option<Continuation<S>> {
        let waiting = &mut self.replies.waiting;
        key.find(waiting)?;
        let continuation = waiting.remove(key.index as usize);
        if waiting.is_empty() && waiting.capacity() > RETAINED_REPLIES {
            *waiting = Slab::new();
        }
        if let Some((timer, path)) = continuation.deadline.as_deref() {
            self.cancel_timer(*timer);
            path.forget();
        }
        Some(continuation)
    }
}

impl<S> Reactor<S> {
    /// Runs a reply's callback, unless it has run or its channel has ended.
    pub fn answer(&mut self, key: ReplyKey, value: &mut dyn Any) {
        let Some(Continuation { token, owed, then, .. }) = self.io.take_continuation(key) else {
            return;
        };
        if !self.io.channels.is_open(token) {
            return;
        }
        if let Some(mut stream) = self.io.channels.stream(token) {
            stream.begin_answer(owed);
        }
        self.work_for(token, |it| {
            _ = it.call(token, |occupant, cx| then(occupant, cx, token, value))
        });
        if let Some(mut stream) = self.io.channels.stream(token) {
            stream.end_answer();
        }
    }

    /// Drops the callbacks of the replies that a departing handler is still owed.
    pub(super) fn forget_replies(&mut self, token: Token) {
        self.io.replies.close_paths(token);
        let asker = self.io.replies.askers.get_mut(token.index as usize).and_then(Option::take);
        let Some(asker) = asker else { return };
        asker.path.forget();
        for key in asker.keys {
            if let Some(continuation) = self.io.take_continuation(key) {
                self.discard(continuation);
            }
        }
    }
}
