//! Writing to one stream from any thread.

use super::{ChannelId, Context, Io};
use crate::channel::{Channels, Inbox};
use crate::reactor::{InTurn, Reactor};
use crate::selector::Token;
use crate::task::{Mailbox, Refusal, Task};
use bytes::Bytes;
use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::{fmt, io};

/// Pushes output to one stream from any thread. See [`Context::channel_handle`] and
/// [`Io::channel_handle_of`].
///
/// Writes through all of a channel's handles go out in the order in which they returned. They
/// always queue, even on the loop's own thread, and are fetched together. So they keep no order with
/// what a callback, a task or a reply writes.
/// A handle owes nothing: the channel may close at any time, though a graceful close first takes
/// all that its handles have accepted.
///
/// To send a stream, call [`wait_writable`](Self::wait_writable) before each write. That keeps the
/// backlog near the high watermark, and the default `on_eof` and `on_shutdown` then let the stream
/// finish: they wait until the handles are closed or dropped, or have been silent for a second.
#[derive(Clone)]
pub struct ChannelHandle {
    id: ChannelId,
    inbox: Arc<Inbox>,
    mailbox: Arc<Mailbox>,
    /// It knows the type of the loop's state, which this type does not name.
    channels: fn(&mut dyn Any) -> &mut Channels,
}

impl ChannelHandle {
    /// The channel's id.
    pub fn id(&self) -> ChannelId {
        self.id
    }

    /// Queues `bytes`, all or none. With no backlog, a write of any size is taken while the loop is
    /// within its budget.
    ///
    /// # Errors
    /// [`Full`](Refusal::Full) if the bytes would take the channel's backlog past its
    /// [`output_cap`](crate::Settings::output_cap), or past its high watermark while the loop has used
    /// three quarters of its [budget](crate::Builder::buffer_budget). Write them again after
    /// [`wait_writable`](Self::wait_writable). [`Closed`](Refusal::Closed) once the output has ended.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Refusal> {
        self.inbox.write(bytes, || self.post(Channels::fetch_inbox))
    }

    /// Like [`write`](Self::write), but shares `bytes` in place of copying them (from 512 bytes up).
    pub fn write_shared(&self, bytes: &Bytes) -> Result<(), Refusal> {
        self.inbox.write_shared(bytes, || self.post(Channels::fetch_inbox))
    }

    /// Resolves, on any runtime, once the channel [is writable](Self::is_writable) and has room for the
    /// write that was last refused.
    ///
    /// # Errors
    /// [`Closed`](Refusal::Closed) once the output has ended.
    pub async fn writable(&self) -> Result<(), Refusal> {
        let mut waiter = Waiter { inbox: &self.inbox, key: None };
        poll_fn(|cx| waiter.inbox.poll_writable(&mut waiter.key, cx.waker())).await
    }

    /// Blocks this thread until [`writable`](Self::writable) would resolve.
    ///
    /// # Errors
    /// Of kind `BrokenPipe` once the output has ended, and `Deadlock` inside any loop's callback or task.
    pub fn wait_writable(&self) -> io::Result<()> {
        InTurn::forbid_waiting()?;
        Ok(pollster::block_on(self.writable())?)
    }

    /// Whether the channel takes output and its backlog is within the high watermark.
    pub fn is_writable(&self) -> bool {
        self.inbox.is_writable()
    }

    /// Refuses further writes, and closes the channel after those already accepted.
    pub fn close(&self) {
        self.inbox.close();
        self.post(|channels, token| {
            channels.stream(token).into_iter().for_each(|mut it| it.close())
        });
    }

    fn post(&self, work: fn(&mut Channels, Token)) {
        let (channels, token) = (self.channels, self.id.token);
        self.mailbox.post(Task::new(move |target| work(channels(target), token)));
    }
}

/// A writer's place among those that wait. Dropping it gives the place up.
struct Waiter<'a> {
    inbox: &'a Inbox,
    key: Option<usize>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.inbox.stop_waiting(key);
        }
    }
}

impl<S> Io<S> {
    /// A handle by which any thread can write to stream `id`, unless it has ended.
    pub fn channel_handle_of(&mut self, id: ChannelId) -> Option<ChannelHandle> {
        self.channel(id)?;
        Some(self.make_handle(id))
    }

    fn make_handle(&mut self, id: ChannelId) -> ChannelHandle {
        ChannelHandle {
            id,
            inbox: self.channels.inbox(id.token),
            mailbox: Arc::clone(&self.handle().member.mailbox),
            channels: |target| &mut Reactor::<S>::of(target).io.channels,
        }
    }
}

impl<S> Context<'_, S> {
    /// A handle by which any thread can write to this channel.
    pub fn channel_handle(&mut self) -> ChannelHandle {
        let id = self.id();
        self.make_handle(id)
    }
}

impl fmt::Debug for ChannelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelHandle").field(&self.id).finish()
    }
}
