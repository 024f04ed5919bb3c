//! Sending on one UDP socket from any thread.

use super::{ChannelId, DatagramContext, Io};
use crate::channel::{ActiveSource, Channels, DatagramInbox};
use crate::reactor::{InTurn, Reactor};
use crate::sys::datagram::Transmit;
use crate::task::{Mailbox, Refusal, Task};
use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

/// Sends on one UDP socket from any thread, as a [`ChannelHandle`](crate::ChannelHandle) writes to a
/// stream. Get one from `channel_handle` in a callback, or from [`Io::datagram_handle_of`].
///
/// Datagrams go out in the order in which their sends returned, but keep no order with what the
/// handler sends. They count against the socket's
/// [queue limit](crate::Context::set_send_queue_limit), and one that fails later is reported to
/// `on_error`. A close first sends all that the handles have accepted.
#[derive(Clone)]
pub struct DatagramHandle {
    id: ChannelId,
    inbox: Arc<DatagramInbox>,
    mailbox: Arc<Mailbox>,
    /// It knows the type of the loop's state, which this type does not name.
    channels: fn(&mut dyn Any) -> &mut Channels,
}

impl DatagramHandle {
    /// The channel's id.
    pub fn id(&self) -> ChannelId {
        self.id
    }

    /// Queues one datagram. It fails as [`send_with`](Self::send_with) does.
    pub fn send_to(&self, datagram: &[u8], to: SocketAddr) -> io::Result<()> {
        self.send_with(datagram, Transmit::to(to))
    }

    /// Like [`send_to`](Self::send_to), to the peer of a connected socket.
    pub fn send(&self, datagram: &[u8]) -> io::Result<()> {
        self.send_with(datagram, Transmit::connected())
    }

    /// Queues `bytes` as `transmit` says, all or none.
    ///
    /// # Errors
    /// Those of [`Context::send_with`](crate::Context::send_with). A socket with a backlog is also
    /// full while its loop has used three quarters of its [budget](crate::Builder::buffer_budget).
    /// After `WouldBlock`, send again once [`wait_writable`](Self::wait_writable) returns.
    pub fn send_with(&self, bytes: &[u8], transmit: Transmit) -> io::Result<()> {
        self.inbox.send(bytes, transmit, || self.post(|source| source.take_inbox()))
    }

    /// Whether the socket is open, and has room for any datagram and for the send that was last refused.
    pub fn is_writable(&self) -> bool {
        self.inbox.is_writable()
    }

    /// Resolves, on any runtime, once the socket [is writable](Self::is_writable).
    ///
    /// # Errors
    /// [`Closed`](Refusal::Closed) once the socket is closing.
    pub async fn writable(&self) -> Result<(), Refusal> {
        self.inbox.writable().await
    }

    /// Blocks this thread until [`writable`](Self::writable) would resolve.
    ///
    /// # Errors
    /// Of kind `BrokenPipe` once the socket is closing, and `Deadlock` inside any loop's callback or task.
    pub fn wait_writable(&self) -> io::Result<()> {
        InTurn::forbid_waiting()?;
        Ok(pollster::block_on(self.writable())?)
    }

    /// Refuses further sends, and closes the channel after those already accepted.
    pub fn close(&self) {
        self.inbox.close();
        self.post(|source| source.close());
    }

    fn post(&self, work: fn(&mut ActiveSource<'_>)) {
        let (channels, token) = (self.channels, self.id.token);
        self.mailbox.post(Task::new(move |target| {
            channels(target).source(token).iter_mut().for_each(work);
        }));
    }
}

impl<S> Io<S> {
    /// A handle by which any thread can send on UDP socket `id`, unless it has ended.
    pub fn datagram_handle_of(&mut self, id: ChannelId) -> Option<DatagramHandle> {
        self.datagram_channel(id)?;
        self.make_datagram_handle(id)
    }

    fn make_datagram_handle(&mut self, id: ChannelId) -> Option<DatagramHandle> {
        Some(DatagramHandle {
            id,
            inbox: self.channels.datagram_inbox(id.token)?,
            mailbox: Arc::clone(&self.handle().member.mailbox),
            channels: |target| &mut Reactor::<S>::of(target).io.channels,
        })
    }
}

impl<S> DatagramContext<'_, S> {
    /// A handle by which any thread can send on this socket.
    pub fn channel_handle(&mut self) -> DatagramHandle {
        let id = self.id();
        self.make_datagram_handle(id).expect("a channel outlives every borrow of it")
    }
}

impl fmt::Debug for DatagramHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DatagramHandle").field(&self.id).finish()
    }
}
