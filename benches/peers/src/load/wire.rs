//! A client's end of a stream: TCP, Unix, TLS, or both ends of a relay.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{setsockopt, sockopt::IpBindAddressNoPort};
use rustls::{ClientConfig, ClientConnection};
use socket2::{Socket, Type};

use super::{PATIENCE, Server};
use crate::contestant::Service;
use crate::job::{Job, TLS_HOST};

/// Opens connections as the server's service needs them.
pub struct Dialer<'a> {
    server: &'a Server,
    tls: Option<Arc<ClientConfig>>,
    upstream: Option<Socket>,
}

impl<'a> Dialer<'a> {
    pub fn new(job: &Job, server: &'a Server) -> Result<Self> {
        let mut dialer = Self { server, tls: None, upstream: None };
        match server.service {
            Service::TlsEcho | Service::Handshakes => dialer.tls = Some(job.tls_client()?),
            Service::Relay => {
                let listener = dialer.upstream.insert(TcpListener::bind(job.upstream)?.into());
                listener.set_read_timeout(Some(PATIENCE))?;
            }
            _ => {}
        }
        Ok(dialer)
    }

    /// A blocking connection.
    pub fn dial(&self) -> Result<Wire> {
        let mut socket = Socket::new(self.server.address.domain(), Type::STREAM, None)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        if self.server.address.is_ipv4() {
            socket.set_tcp_nodelay(true)?;
        }
        if self.server.service == Service::Echo {
            // With one source address the search for a free port soon takes longer than the race.
            let source = Ipv4Addr::new(127, 0, 0, fastrand::u8(2..255));
            setsockopt(&socket, IpBindAddressNoPort, &true)?;
            socket.bind(&SocketAddr::from((source, 0)).into())?;
        }
        socket.connect(&self.server.address).context("connect")?;
        let mut tls = None;
        if let Some(config) = &self.tls {
            let session = ClientConnection::new(config.clone(), TLS_HOST.try_into()?)?;
            tls.insert(Box::new(session)).complete_io(&mut socket).context("handshake")?;
        }
        let accepted = self.upstream.as_ref().map(Socket::accept).transpose();
        let far_end = accepted.context("the relay did not connect")?.map(|(socket, _)| socket);
        Ok(Wire { socket, far_end, tls })
    }
}

pub struct Wire {
    socket: Socket,
    /// Where the bytes come out, if not from `socket`.
    far_end: Option<Socket>,
    tls: Option<Box<ClientConnection>>,
}

impl Wire {
    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        std::iter::once(&self.socket).chain(&self.far_end)
    }

    /// Stops blocking. Also resets on close, so that no TIME_WAIT entry weighs on the next sample.
    pub fn unblock(&self) -> io::Result<()> {
        self.sockets().try_for_each(|socket| {
            socket.set_linger(Some(Duration::ZERO))?;
            socket.set_nonblocking(true)
        })
    }

    /// Closes as a well-behaved client does.
    pub fn close(mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
        }
        self.flush()
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            return self.far_end.as_ref().unwrap_or(&self.socket).read(buffer);
        };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}
