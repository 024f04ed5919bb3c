//! UDP.

use super::channel::channel_methods;
use super::{ChannelId, Context, Io, TimerId, kind};
use crate::channel::{CloseReason, Medium};
use crate::reactor::Occupant;
use crate::task::Refusal;
use std::io;
use std::net::{SocketAddr, UdpSocket};

/// What a [`DatagramHandler`]'s callbacks are given.
pub type DatagramContext<'a, S = ()> = Context<'a, S, kind::Datagram>;

/// A protocol over one UDP socket. See [`Io::add_udp`].
///
/// One socket serves all its peers, so an error from `on_datagram` only goes to `on_error`. An error
/// from any other callback closes the channel, and so does a panic.
#[expect(unused_variables, reason = "the defaults show their parameters' names in the docs")]
pub trait DatagramHandler<S = ()>: 'static {
    /// One whole datagram has arrived. It may be empty.
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_, S>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()>;

    /// The first callback.
    fn on_open(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// `on_datagram` failed, a queued datagram could not be sent, or the network reported an error,
    /// such as a connected peer's closed port. The default logs it at debug level and carries on.
    fn on_error(&mut self, cx: &mut DatagramContext<'_, S>, error: io::Error) -> io::Result<()> {
        log::debug!("channel {}: {:?}", cx.id(), error.to_string());
        Ok(())
    }

    /// The send queue refused a datagram, and is empty again.
    fn on_writable(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// A timer from [`Context::set_timer`] or [`Context::set_interval`] is due.
    fn on_timer(&mut self, cx: &mut DatagramContext<'_, S>, timer: TimerId) -> io::Result<()> {
        Ok(())
    }

    /// The loop is shutting down. The default closes the channel.
    fn on_shutdown(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        cx.close();
        Ok(())
    }

    /// The last callback, called exactly once.
    fn on_close(&mut self, cx: &mut DatagramContext<'_, S>, reason: CloseReason) {}

    /// What a [`Stall`](crate::Stall) calls this handler. The default is its type's name.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl<S> Io<S> {
    /// Serves a UDP socket. Bind it, and connect it or join multicast groups, with the standard
    /// library's own methods, before this or later through [`Context::udp_socket`].
    pub fn add_udp(
        &mut self,
        socket: UdpSocket,
        handler: impl DatagramHandler<S>,
    ) -> io::Result<ChannelId> {
        self.refuse_if_ended()?;
        let token = self.channels.add_source(Medium::udp(socket)?)?;
        Ok(self.seat(token, Occupant::Datagram(Box::new(handler))))
    }
}

channel_methods! {
    kind::Datagram;

    /// Queues one datagram. The loop sends the queue in order before it next sleeps.
    ///
    /// It fails with kind `WouldBlock` when the queue is full (`on_writable` follows),
    /// `InvalidInput` for more than UDP can carry, and `BrokenPipe` once the channel is closing.
    pub fn send_to(&mut self, datagram: &[u8], to: SocketAddr) -> io::Result<()> {
        self.queue(datagram, Some(to))
    }

    /// Like [`send_to`](Self::send_to), to the peer of a connected socket.
    pub fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        self.queue(datagram, None)
    }

    /// Limits the send queue. Each datagram counts as its length plus 64 bytes. Default: 4 MiB.
    pub fn set_send_queue_limit(&mut self, bytes: usize) {
        self.change_source(|source| source.set_queue_limit(bytes));
    }

    /// The socket, for its address and options. Making it blocking breaks the loop.
    pub fn udp_socket(&self) -> &UdpSocket {
        let (channels, token) = self.table();
        match channels.medium(token) {
            Some(Medium::Datagrams(datagrams)) => &datagrams.socket,
            _ => unreachable!("a channel outlives every borrow of it"),
        }
    }

    fn queue(&mut self, datagram: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        let (channels, token) = self.table_mut();
        channels.source(token).ok_or(Refusal::Closed)?.send(datagram, to)
    }
}

super::ready::source_methods!(kind::Datagram);
