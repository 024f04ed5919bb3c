//! The one seam between a stream and what carries its bytes: a wire, and any TLS session over it.

#[cfg(feature = "tls")]
use super::tls::Tls;
use super::wire::Wire;
use super::{Address, MemoryWire, SocketOptions};
use crate::sys::credentials::Credentials;
use rustix::fd::{AsFd, BorrowedFd};
use socket2::Socket;
use std::io::{self, IoSlice};
use std::{error, fmt};

/// How the input ended.
#[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "only TLS ends uncleanly"))]
pub(crate) enum End {
    Clean,
    /// The wire ended without TLS's close_notify.
    Truncated,
    TlsFailed(io::Error),
}

/// The cause inside the error of a send for which the TLS session has no key left.
#[derive(Debug)]
#[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "only TLS makes one"))]
pub(crate) struct RecordLimit;

impl fmt::Display for RecordLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "rustls's limit on the records sent with one TLS 1.2 key was reached (2^24 for \
             AES-GCM); reconnect, or use TLS 1.3, which renews its keys",
        )
    }
}

impl error::Error for RecordLimit {}

pub(crate) struct Received {
    /// Bytes taken from the wire, which under TLS differ from those appended.
    pub wire_bytes: usize,
    pub end: Option<End>,
}

/// A connection, with the bytes as a handler sees them.
pub(crate) struct Link(Stack);

/// TLS keeps the wire in its own box, so that a plain link has no pointer to pay for.
enum Stack {
    Plain(Wire),
    #[cfg(feature = "tls")]
    Tls(Box<Tls>),
}

impl Link {
    /// The link of an outbound channel that is still connecting.
    pub const ABSENT: Self = Self(Stack::Plain(Wire::Absent(None)));

    pub(super) fn new(wire: Wire) -> Self {
        Self(Stack::Plain(wire))
    }

    pub fn in_memory(wire: MemoryWire) -> Self {
        Self::new(Wire::Memory(wire))
    }

    pub fn adopt(socket: Socket, options: &SocketOptions) -> io::Result<Self> {
        Wire::adopt(socket, options).map(Self::new)
    }

    /// Starts connecting, and returns whether that finished at once.
    pub fn connect(address: &Address, options: &SocketOptions) -> io::Result<(Self, bool)> {
        Wire::connect(address, options).map(|(wire, is_connected)| (Self::new(wire), is_connected))
    }

    /// Takes over the wire of `other`, and keeps its own TLS session.
    pub fn attach(&mut self, mut other: Self) {
        std::mem::swap(self.wire_mut(), other.wire_mut());
    }

    /// Closes any socket, and has `peer_address` answer with `peer` until the next `attach`.
    pub fn detach(&mut self, peer: Option<Address>) {
        *self.wire_mut() = Wire::Absent(peer.map(Box::new));
    }

    /// Sets the socket options in which `new` differs from `old`.
    pub fn change_options(&self, old: &SocketOptions, new: &SocketOptions) -> io::Result<()> {
        self.socket().map_or(Ok(()), |socket| new.apply_changes(old, socket, self.is_tcp()))
    }

    #[inline]
    fn wire(&self) -> &Wire {
        match &self.0 {
            Stack::Plain(wire) => wire,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => &tls.wire,
        }
    }

    fn wire_mut(&mut self) -> &mut Wire {
        match &mut self.0 {
            Stack::Plain(wire) => wire,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => &mut tls.wire,
        }
    }
}

/// Moving bytes.
impl Link {
    /// Takes up to `limit` bytes from the wire, and appends all that they yield to `buffer`.
    #[inline]
    pub fn receive(&mut self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<Received> {
        match &mut self.0 {
            Stack::Plain(wire) => {
                let wire_bytes = wire.receive(buffer, limit)?;
                Ok(Received { wire_bytes, end: (wire_bytes == 0).then_some(End::Clean) })
            }
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.receive(buffer, limit),
        }
    }

    /// Zero means that nothing can be sent until the handshake has finished.
    #[inline]
    pub fn send(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.0 {
            Stack::Plain(wire) => wire.send(slices),
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.send(slices),
        }
    }

    /// Sends what the link itself holds.
    #[inline]
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Stack::Plain(_) => Ok(()),
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.flush(),
        }
    }

    /// Ends the output, and under TLS vouches for it if it `is_whole`. After `WouldBlock`, call it
    /// again.
    #[cfg_attr(not(feature = "tls"), expect(unused_variables, reason = "a FIN cannot vouch"))]
    pub fn finish(&mut self, is_whole: bool) -> io::Result<()> {
        match &mut self.0 {
            Stack::Plain(wire) => wire.shutdown_write(),
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.finish(is_whole),
        }
    }

    /// Makes the coming close a reset, so that the peer cannot take it for a clean end.
    pub fn reset_on_close(&self) {
        self.wire().reset_on_close();
    }
}

/// What the link holds.
impl Link {
    /// Bytes that `send` took and the wire has not.
    #[inline]
    pub fn unflushed(&self) -> u64 {
        match &self.0 {
            Stack::Plain(_) => 0,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.unflushed,
        }
    }

    /// Returns `unflushed`, which is zero from then on.
    pub fn abandon_unflushed(&mut self) -> u64 {
        match &mut self.0 {
            Stack::Plain(_) => 0,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => std::mem::take(&mut tls.unflushed),
        }
    }

    /// The heap that it holds beyond what it does when idle.
    #[inline]
    pub fn footprint(&self) -> usize {
        match &self.0 {
            Stack::Plain(_) => 0,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.footprint(),
        }
    }

    #[inline]
    pub fn is_handshaking(&self) -> bool {
        match &self.0 {
            Stack::Plain(_) => false,
            #[cfg(feature = "tls")]
            Stack::Tls(tls) => tls.session.is_handshaking(),
        }
    }

    #[inline]
    pub fn has_tls(&self) -> bool {
        !matches!(self.0, Stack::Plain(_))
    }
}

/// Questions for the wire.
impl Link {
    /// Whether a connect has finished. An event is only a hint that it has.
    pub fn is_connected(&self) -> io::Result<bool> {
        self.wire().is_connected()
    }

    /// What reading one byte from the wire would return. The byte stays in place.
    pub fn peek(&self) -> io::Result<usize> {
        self.wire().peek()
    }

    /// Takes the error that the connection has met, if any.
    pub fn check(&self) -> io::Result<()> {
        self.wire().check()
    }

    /// Bytes that have arrived and have not been read.
    pub fn unread(&self) -> usize {
        self.wire().unread()
    }

    /// Bytes sent that the peer has not taken, or `None` if the system does not say.
    pub fn unacknowledged(&self) -> Option<usize> {
        self.wire().unacknowledged()
    }

    #[inline]
    pub fn is_tcp(&self) -> bool {
        self.wire().is_tcp()
    }

    #[inline]
    pub fn socket(&self) -> Option<&Socket> {
        self.wire().socket()
    }

    /// The socket, if the kernel may move the handler's bytes through it unchanged.
    pub fn plain_socket(&self) -> Option<&Socket> {
        self.socket().filter(|_| !self.has_tls())
    }

    #[inline]
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.socket().map(AsFd::as_fd)
    }

    /// For a connection in memory on which something has happened: whether its peer has hung up.
    pub fn take_memory_event(&self) -> Option<bool> {
        let Wire::Memory(wire) = self.wire() else { return None };
        let mut state = wire.state();
        let has_hung_up = state.is_finished_by_peer || state.is_reset_by_peer;
        std::mem::take(&mut state.has_event).then_some(has_hung_up)
    }

    pub fn peer_address(&self) -> io::Result<Address> {
        self.wire().peer_address()
    }

    pub fn local_address(&self) -> io::Result<Address> {
        self.wire().local_address()
    }

    pub fn peer_credentials(&self) -> io::Result<Credentials> {
        self.wire().peer_credentials()
    }
}

#[cfg(feature = "tls")]
impl Link {
    /// Encrypts all output after the next `cleartext_bytes`, and decrypts all input.
    pub fn secure(&mut self, session: rustls::Connection, cleartext_bytes: u64) {
        let wire = std::mem::replace(self.wire_mut(), Wire::Absent(None));
        self.0 = Stack::Tls(Box::new(Tls::new(wire, session, cleartext_bytes)));
    }

    pub fn session(&self) -> Option<&rustls::Connection> {
        let Stack::Tls(tls) = &self.0 else { return None };
        Some(&tls.session)
    }

    /// Decrypts what had been read from the wire before `secure`.
    pub fn decrypt(&mut self, ciphertext: &[u8], buffer: &mut Vec<u8>) -> Option<End> {
        let Stack::Tls(tls) = &mut self.0 else { return None };
        tls.decrypt(ciphertext, buffer)
    }
}
