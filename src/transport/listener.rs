//! A listening socket.

use super::unix::SocketFile;
use super::wire::Wire;
use super::{Address, Link, SocketHook, SocketOptions};
use crate::sys;
use rustix::fd::{AsFd, BorrowedFd};
use socket2::{Socket, Type};
use std::io;

/// Below this, an ordinary burst of connections overflows the backlog.
const LOW_BACKLOG: u32 = 1024;

#[derive(Clone, Default)]
pub(crate) struct BindOptions {
    pub backlog: Option<u32>,
    pub reuse_port: bool,
    pub hook: Option<SocketHook>,
}

pub(crate) struct Listener {
    // Before the socket, which keeps the file's inode from being reused while it is checked.
    _file: Option<SocketFile>,
    socket: Socket,
    address: Address,
    passes_options_on: bool,
}

impl Listener {
    pub fn bind(address: &Address, bind: &BindOptions, each: &SocketOptions) -> io::Result<Self> {
        let raw = address.to_raw()?;
        let socket = sys::socket::open(raw.domain(), Type::STREAM)?;
        let is_tcp = address.inet().is_some();
        if is_tcp {
            sys::bind::allow_restart(&socket)?;
        }
        if raw.is_ipv6() {
            // Systems differ in whether `[::]` includes IPv4. OpenBSD does not allow it.
            let _ = socket.set_only_v6(false);
        }
        if is_tcp && bind.reuse_port {
            sys::bind::share_port(&socket)?;
        }
        // Before `listen`, since the receive buffer decides the window scale of the handshake.
        each.apply_inheritable(&socket, is_tcp)?;
        bind.hook.as_ref().map_or(Ok(()), |hook| hook(&socket))?;
        let file = match address {
            Address::Unix(path) => Some(SocketFile::bind(&socket, path, &raw)?),
            _ => socket.bind(&raw).map(|()| None).map_err(|error| address.explain(error))?,
        };
        let backlog = bind.backlog.unwrap_or(u32::MAX);
        sys::bind::listen(&socket, backlog)?;
        if let Some(limit) = sys::bind::backlog_limit().filter(|&it| it < backlog.min(LOW_BACKLOG))
        {
            log::warn!("net.core.somaxconn limits the backlog of {address} to {limit}");
        }
        let passes_options_on = is_tcp && sys::socket::ACCEPT_INHERITS_OPTIONS;
        let address = Address::from_raw(&socket.local_addr()?);
        Ok(Self { _file: file, socket, address, passes_options_on })
    }

    pub fn adopt(socket: Socket, backlog: Option<u32>) -> io::Result<Self> {
        let is_listening = socket.r#type()? == Type::STREAM && socket.peer_addr().is_err();
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        let is_listening = is_listening && socket.is_listener()?;
        if !is_listening {
            let cause = "it is not a listening stream socket; a connected one goes to `adopt`";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        backlog.map_or(Ok(()), |backlog| sys::bind::listen(&socket, backlog))?;
        sys::socket::prepare(&socket)?;
        sys::socket::stop_lingering(&socket);
        let address = Address::from_raw(&socket.local_addr()?);
        // Connections that are already waiting would not inherit options set now.
        Ok(Self { _file: None, socket, address, passes_options_on: false })
    }

    /// Lets sockets that are bound later share the port. Linux allows that after the bind, although
    /// its manual does not promise it.
    pub fn share_port(&self) -> io::Result<()> {
        sys::bind::share_port(&self.socket)
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Whether a client may be waiting to be accepted. It needs no free descriptor.
    pub fn has_waiting_client(&self) -> bool {
        !sys::poll::read_would_block(&self.socket).unwrap_or(false)
    }

    /// The outer error is the listener's. The inner one concerns only that connection.
    pub fn accept(&self, options: &SocketOptions) -> io::Result<io::Result<(Link, Address)>> {
        let (socket, peer) = match sys::socket::accept(&self.socket) {
            Err(error) if sys::socket::is_reset(&error) => return Ok(Err(error)),
            result => result?,
        };
        let is_tcp = self.address.inet().is_some();
        let applied = match self.passes_options_on {
            true => options.run_hook(&socket),
            false => options.apply_to_connected(&socket, is_tcp),
        };
        let peer = Address::from_raw(&peer);
        Ok(applied.map(|()| (Link::new(Wire::new(socket, is_tcp, &peer)), peer)))
    }
}
