//! What travels with a datagram besides its bytes.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

/// An Explicit Congestion Notification mark (RFC 3168). `as u8` gives its two bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecn {
    /// ECT(0): the sender reacts to congestion marks.
    Ect0 = 0b10,
    /// ECT(1): the same, as L4S uses it.
    Ect1 = 0b01,
    /// CE: a router on the way was congested.
    Ce = 0b11,
}

/// How a datagram arrived. See [`Context::arrival`](crate::Context::arrival).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub(super) peer: SocketAddr,
    pub(super) destination: Option<IpAddr>,
    /// The destination is known to be a broadcast address.
    pub(super) is_broadcast: bool,
    /// The interface of a link-local destination, and otherwise zero.
    pub(super) interface: u32,
    pub(super) ecn: Option<Ecn>,
}

/// How to send a buffer. See [`Context::send_with`](crate::Context::send_with).
///
/// ```
/// use loopwright::{Ecn, Transmit};
///
/// let transmit = Transmit::to("192.0.2.1:443".parse()?).ecn(Ecn::Ect0).segment_size(1200);
/// # Ok::<(), std::net::AddrParseError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Transmit {
    pub(crate) route: Route,
    pub(crate) segment_size: Option<usize>,
}

/// What all the datagrams of one system call have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Route {
    /// `None` stands for the peer of a connected socket.
    pub to: Option<SocketAddr>,
    pub source: Option<Source>,
    pub ecn: Option<Ecn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub ip: IpAddr,
    pub interface: u32,
    /// The user named it. Any other source is left to the system if it turns out to be unusable.
    pub is_required: bool,
}

/// One received datagram, or several from one peer that the kernel has joined.
pub(crate) struct Message {
    /// Where its bytes are in the buffer.
    pub range: Range<usize>,
    /// The size of each datagram. The last may be shorter.
    pub segment_size: usize,
    pub arrival: Arrival,
}

impl Ecn {
    /// The mark in the two low bits of `bits`, if there is one.
    pub fn from_bits(bits: u8) -> Option<Self> {
        [None, Some(Self::Ect1), Some(Self::Ect0), Some(Self::Ce)][usize::from(bits & 0b11)]
    }
}

impl Arrival {
    pub(super) fn new(peer: SocketAddr, destination: Option<IpAddr>) -> Self {
        Self { peer, destination, is_broadcast: false, interface: 0, ecn: None }
    }

    /// The sender.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The address that the datagram was sent to, which may be a broadcast or multicast address. It
    /// is of the same family as [`peer`](Self::peer). For a wildcard socket, only Linux tells it.
    pub fn destination(&self) -> Option<IpAddr> {
        self.destination
    }

    /// The [`destination`](Self::destination), unless it is a broadcast or multicast address. An
    /// answer should come from this address.
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.destination.filter(|ip| !self.is_broadcast && !ip.to_canonical().is_multicast())
    }

    /// The datagram's congestion mark. Only Linux tells it.
    pub fn ecn(&self) -> Option<Ecn> {
        self.ecn
    }

    /// Sends to the peer, from the address that it asked. If the host cannot send from that address,
    /// as when it has lost it meanwhile, the system picks another.
    pub fn answer(&self) -> Transmit {
        let mut transmit = Transmit::to(self.peer);
        transmit.route.source =
            self.local_ip().map(|ip| Source { ip, interface: self.interface, is_required: false });
        transmit
    }
}

impl Transmit {
    /// Sends one datagram to `peer`, from an address of the system's choice.
    #[inline]
    pub fn to(peer: SocketAddr) -> Self {
        Self { route: Route { to: Some(peer), ..Route::default() }, segment_size: None }
    }

    /// Sends one datagram to the peer of a connected socket.
    #[inline]
    pub fn connected() -> Self {
        Self { route: Route::default(), segment_size: None }
    }

    /// Sends from this address of the host. Outside Linux, it must be the one that the socket is
    /// bound to.
    pub fn local_ip(mut self, ip: impl Into<Option<IpAddr>>) -> Self {
        self.route.source = ip.into().map(|ip| Source { ip, interface: 0, is_required: true });
        self
    }

    /// Marks the datagrams, and keeps the socket's DSCP. Outside Linux they go unmarked.
    pub fn ecn(mut self, ecn: impl Into<Option<Ecn>>) -> Self {
        self.route.ecn = ecn.into();
        self
    }

    /// Sends the buffer as datagrams of this many bytes each. The last may be shorter.
    pub fn segment_size(mut self, bytes: impl Into<Option<usize>>) -> Self {
        self.segment_size = bytes.into();
        self
    }
}
