//! One connection's raw bytes.

use super::{Address, MemoryWire, SocketOptions};
use crate::sys::{self, credentials::Credentials};
use socket2::{SockAddr, Socket, Type};
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::time::Duration;

pub(super) enum Wire {
    /// An outbound channel that is still connecting, or has failed to.
    Absent(KeptPeer),
    Tcp(Socket, KeptPeer),
    Unix(Socket, KeptPeer),
    Memory(MemoryWire),
}

/// The peer's address, where the system could not be asked for it at the channel's end.
type KeptPeer = Option<Box<Address>>;

impl Wire {
    pub fn new(socket: Socket, is_tcp: bool, peer: &Address) -> Self {
        let peer = (!sys::socket::REMEMBERS_PEER).then(|| Box::new(peer.clone()));
        if is_tcp { Self::Tcp(socket, peer) } else { Self::Unix(socket, peer) }
    }

    pub fn adopt(socket: Socket, options: &SocketOptions) -> io::Result<Self> {
        let refuse = |cause| Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        if socket.r#type()? != Type::STREAM {
            return refuse("not a stream socket; a UDP socket goes to `add_udp`");
        }
        let peer = match sys::socket::peer(&socket) {
            Ok(peer) => Address::from_raw(&peer),
            // It was connected, and the input from before its reset is still to be served.
            Err(_) if sys::socket::unread(&socket) > 0 => Address::Unnamed,
            Err(_) => return refuse("the socket is not connected; a listener goes to `listen`"),
        };
        let is_tcp = socket.local_addr()?.as_socket().is_some();
        sys::socket::prepare(&socket)?;
        if is_tcp {
            sys::socket::stop_lingering(&socket);
        }
        options.apply_to_connected(&socket, is_tcp)?;
        Ok(Self::new(socket, is_tcp, &peer))
    }

    /// Starts connecting, and returns whether that finished at once.
    pub fn connect(address: &Address, options: &SocketOptions) -> io::Result<(Self, bool)> {
        let raw = address.to_raw()?;
        let socket = sys::socket::open(raw.domain(), Type::STREAM)?;
        let is_tcp = address.inet().is_some();
        options.apply(&socket, is_tcp)?;
        let is_done = sys::socket::connect(&socket, &raw).map_err(|it| address.explain(it))?;
        let wire = Self::new(socket, is_tcp, address);
        if is_done {
            wire.refuse_if_own_peer(&raw)?;
        }
        Ok((wire, is_done))
    }

    /// Whether a connect has finished. An event is only a hint that it has.
    pub fn is_connected(&self) -> io::Result<bool> {
        let peer = sys::socket::connected_peer(self.connected_socket()?)?;
        peer.map_or(Ok(false), |peer| self.refuse_if_own_peer(&peer).map(|()| true))
    }

    /// TCP lets a socket reach itself when it is given the very port that it is calling. Such a
    /// socket is reset, because after a close TIME_WAIT would keep the server from that port.
    fn refuse_if_own_peer(&self, peer: &SockAddr) -> io::Result<()> {
        let Self::Tcp(socket, _) = self else { return Ok(()) };
        if peer.as_socket() != socket.local_addr()?.as_socket() {
            return Ok(());
        }
        self.reset_on_close();
        Err(io::ErrorKind::ConnectionRefused.into())
    }

    #[inline]
    pub fn is_tcp(&self) -> bool {
        matches!(self, Self::Tcp(..))
    }

    #[inline]
    pub fn socket(&self) -> Option<&Socket> {
        match self {
            Self::Tcp(socket, _) | Self::Unix(socket, _) => Some(socket),
            Self::Absent(_) | Self::Memory(_) => None,
        }
    }

    #[inline]
    fn connected_socket(&self) -> io::Result<&Socket> {
        self.socket().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    /// Appends up to `limit` bytes to `buffer`. Zero means EOF.
    #[inline]
    pub fn receive(&self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        match self {
            Self::Memory(memory) => memory.receive(buffer, limit),
            _ => sys::socket::receive(self.connected_socket()?, buffer, limit),
        }
    }

    #[inline]
    pub fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Memory(memory) => memory.send(slices),
            _ => sys::socket::send(self.connected_socket()?, slices),
        }
    }

    /// What `receive` would return with a limit of one, leaving the byte in place.
    pub fn peek(&self) -> io::Result<usize> {
        match self {
            Self::Memory(memory) => memory.peek(),
            _ => sys::socket::peek(self.connected_socket()?),
        }
    }

    pub fn shutdown_write(&self) -> io::Result<()> {
        match self {
            Self::Memory(memory) => memory.shutdown_write(),
            // macOS and the BSDs refuse once the peer has closed, although it closed cleanly.
            Self::Unix(socket, _) => match socket.shutdown(Shutdown::Write) {
                Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
                result => result,
            },
            _ => self.connected_socket()?.shutdown(Shutdown::Write),
        }
    }

    /// Takes the error that the connection has met, if any.
    pub fn check(&self) -> io::Result<()> {
        match self {
            Self::Memory(memory) => memory.check(),
            _ => self.connected_socket()?.take_error()?.map_or(Ok(()), Err),
        }
    }

    /// Makes the coming close a reset, so that the peer cannot take it for a clean end.
    pub fn reset_on_close(&self) {
        match self {
            Self::Memory(memory) => memory.state().is_reset_by_loop = true,
            // It fails only on a connection that is already gone.
            Self::Tcp(socket, _) => drop(socket.set_linger(Some(Duration::ZERO))),
            Self::Unix(..) | Self::Absent(_) => {}
        }
    }

    /// Bytes sent that the peer has not taken, where the system says.
    pub fn unacknowledged(&self) -> Option<usize> {
        self.socket().map_or(Some(0), sys::socket::unacknowledged)
    }

    pub fn unread(&self) -> usize {
        match self {
            Self::Memory(memory) => memory.state().to_loop.len(),
            _ => self.socket().map_or(0, sys::socket::unread),
        }
    }

    pub fn peer_address(&self) -> io::Result<Address> {
        match self {
            Self::Memory(_) => Ok(Address::Unnamed),
            Self::Absent(Some(peer)) | Self::Tcp(_, Some(peer)) | Self::Unix(_, Some(peer)) => {
                Ok(Address::clone(peer))
            }
            _ => Ok(Address::from_raw(&sys::socket::peer(self.connected_socket()?)?)),
        }
    }

    pub fn local_address(&self) -> io::Result<Address> {
        match self {
            Self::Memory(_) => Ok(Address::Unnamed),
            _ => Ok(Address::from_raw(&self.connected_socket()?.local_addr()?)),
        }
    }

    pub fn peer_credentials(&self) -> io::Result<Credentials> {
        match self {
            Self::Unix(socket, _) => sys::credentials::of_peer(socket),
            _ => Err(io::Error::new(io::ErrorKind::Unsupported, "not a Unix socket")),
        }
    }
}
