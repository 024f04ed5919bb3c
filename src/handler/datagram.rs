//! UDP.

use super::channel::channel_methods;
use super::{ChannelId, Context, Io, TimerId, kind};
use crate::channel::{CloseReason, Datagrams, Medium};
use crate::reactor::Occupant;
use crate::sys::datagram::{self, Arrival, Transmit};
use crate::task::Refusal;
use std::any::Any;
use std::io;
use std::net::{SocketAddr, UdpSocket};

/// What a [`DatagramHandler`]'s callbacks are given.
pub type DatagramContext<'a, S = ()> = Context<'a, S, kind::Datagram>;

/// A protocol over one UDP socket. See [`Io::add_udp`].
///
/// One socket serves all its peers, so an error from `on_datagram`, `on_batch_end` or a reply only
/// goes to `on_error`. An error from any other callback closes the channel, and so does a panic.
#[expect(unused_variables, reason = "the defaults show their parameters' names in the docs")]
pub trait DatagramHandler<S = ()>: Any {
    /// One whole datagram has arrived. It may be empty. [`Context::arrival`] has its local address
    /// and its ECN mark.
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_, S>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()>;

    /// The loop has given the handler one or more datagrams in a row, and now turns to other work. This
    /// is the place for what is best done once for many datagrams, such as sending acknowledgements.
    fn on_batch_end(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The first callback.
    fn on_open(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// `on_datagram`, `on_batch_end`, a reply or a call failed, a queued datagram could not be sent, or the
    /// network reported an error, such as a connected peer's closed port. The default logs it at debug
    /// level and carries on.
    fn on_error(&mut self, cx: &mut DatagramContext<'_, S>, error: io::Error) -> io::Result<()> {
        log::debug!("channel {}: {:?}", cx.id(), error.to_string());
        Ok(())
    }

    /// The send queue is empty again, after it refused a datagram or `is_writable` said `false`.
    fn on_writable(&mut self, cx: &mut DatagramContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// A timer from [`Context::set_timer`], [`Context::set_timer_at`] or [`Context::set_interval`] is due.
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
    ///
    /// On Linux it turns on `UDP_GRO`, so nothing else should read from the socket or a duplicate of
    /// it without expecting joined datagrams.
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
    /// A datagram to the sender of the current [`arrival`](Context::arrival) leaves from the address
    /// that was asked, even if the socket is bound to a wildcard.
    ///
    /// It fails with kind `WouldBlock` when the queue is full (`on_writable` follows),
    /// `InvalidInput` for more than UDP can carry, and `BrokenPipe` once the channel is closing.
    pub fn send_to(&mut self, datagram: &[u8], to: SocketAddr) -> io::Result<()> {
        let (channels, token) = self.table_mut();
        channels.source(token).ok_or(Refusal::Closed)?.send_to(datagram, to)
    }

    /// Like [`send_to`](Self::send_to), to the peer of a connected socket.
    pub fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        self.send_with(datagram, Transmit::connected())
    }

    /// Like [`send_to`](Self::send_to), with a choice of local address, ECN mark and segment size. A
    /// buffer of several segments may have any length, and is taken whole or refused.
    ///
    /// It also fails with kind `InvalidInput` for a segment size of zero or a local address of another
    /// family than the peer's, and `Unsupported` where the system cannot choose a local address.
    pub fn send_with(&mut self, bytes: &[u8], transmit: Transmit) -> io::Result<()> {
        let (channels, token) = self.table_mut();
        channels.source(token).ok_or(Refusal::Closed)?.send(bytes, transmit)
    }

    /// Whether the send queue has room for any datagram, or for 64 segments that would fit in one. A
    /// producer sends while this holds, and continues in `on_writable`.
    pub fn is_writable(&self) -> bool {
        let (channels, token) = self.table();
        channels.takes_datagrams(token)
    }

    /// The bytes of the datagrams that the kernel has not taken yet.
    pub fn queued_bytes(&self) -> u64 {
        self.datagrams().queued_bytes() as u64
    }

    /// Input pauses while this many replies are owed, and at least one is allowed. Default: 4,096.
    pub fn set_max_owed_replies(&mut self, count: usize) {
        self.change_source(|source| source.set_max_owed_replies(count));
    }

    /// Forbids fragmentation, as a protocol that finds the path's MTU needs. A datagram that is too
    /// large for the interface then goes to `on_error`. Default: the system's, which fragments.
    ///
    /// It fails with kind `Unsupported` on systems other than Linux, macOS and FreeBSD.
    pub fn set_dont_fragment(&mut self, on: bool) -> io::Result<()> {
        datagram::set_dont_fragment(self.udp_socket(), on)
    }

    /// Limits the send queue. Each datagram counts as its length plus 64 bytes. Default: 4 MiB.
    pub fn set_send_queue_limit(&mut self, bytes: usize) {
        self.change_source(|source| source.set_queue_limit(bytes));
    }

    /// The socket, for its address and options. Making it blocking breaks the loop.
    pub fn udp_socket(&self) -> &UdpSocket {
        &self.datagrams().socket
    }

    fn datagrams(&self) -> &Datagrams {
        let (channels, token) = self.table();
        match channels.medium(token) {
            Some(Medium::Datagrams(datagrams)) => datagrams,
            _ => unreachable!("a channel outlives every borrow of it"),
        }
    }
}

impl<S> DatagramContext<'_, S> {
    /// How the datagram in hand arrived: inside `on_datagram`, and inside a reply that was made there.
    /// Keep it to [answer](Arrival::answer) from a timer, a task or another thread.
    pub fn arrival(&self) -> Option<Arrival> {
        self.datagrams().arrival
    }
}

super::ready::source_methods!(kind::Datagram);
