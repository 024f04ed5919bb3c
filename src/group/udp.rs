//! One UDP port, served by every loop of a group.

use super::EventLoopGroup;
use crate::handler::{DatagramHandler, LoopContext};
use crate::reactor::InTurn;
use crate::sys::bind::{REUSE_PORT_BALANCES, share_port};
use socket2::{Domain, SockRef, Socket, Type};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;

impl<S> EventLoopGroup<S> {
    /// Binds a UDP socket for each loop to one address, and serves each with a handler that `factory`
    /// makes on that loop. Returns the bound address, which has the port when 0 was asked for.
    ///
    /// The kernel sends all datagrams between one pair of addresses to the same loop, for as long as
    /// none of the sockets closes. Only Linux shares a port in that way. Elsewhere the first loop gets
    /// the only socket.
    ///
    /// # Errors
    /// Of kind `AddrInUse` if any other socket has the port. Like [`listen`](Self::listen), it waits
    /// for the loops, so inside a callback or task it fails with kind `Deadlock`.
    pub fn bind_udp<H: DatagramHandler<S>>(
        &self,
        address: impl ToSocketAddrs,
        factory: impl Fn(&mut LoopContext<'_, S>) -> H + Send + Sync + 'static,
    ) -> io::Result<SocketAddr> {
        InTurn::forbid_waiting()?;
        let live = self.live_loops()?;
        let sockets = bind(address, if REUSE_PORT_BALANCES { live.len() } else { 1 })?;
        let (address, factory) = (sockets[0].local_addr()?, Arc::new(factory));
        let mut added = Vec::new();
        let result = sockets.into_iter().zip(live).try_for_each(|(socket, handle)| {
            let factory = Arc::clone(&factory);
            let adding = handle.submit_as(true, move |cx| {
                let handler = factory(cx);
                cx.add_udp(socket, handler)
            });
            adding?.wait()?.map(|id| added.push((handle, id)))
        });
        if result.is_err() {
            for (handle, id) in added {
                handle.post(move |reactor| {
                    _ = reactor.io.datagram_channel(id).map(|mut it| it.close())
                });
            }
        }
        result.map(|()| address)
    }
}

fn bind(address: impl ToSocketAddrs, copies: usize) -> io::Result<Vec<UdpSocket>> {
    let mut result = Err(io::Error::new(io::ErrorKind::InvalidInput, "the name has no address"));
    for address in address.to_socket_addrs()? {
        result = bind_copies(address, copies).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot bind {address}: {error}"))
        });
        // A port in use ends the search, since binding another address would hide that server.
        if !result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AddrInUse) {
            break;
        }
    }
    result
}

fn bind_copies(address: SocketAddr, copies: usize) -> io::Result<Vec<UdpSocket>> {
    let mut sockets = vec![UdpSocket::bind(address)?];
    let address = sockets[0].local_addr()?;
    if copies > 1 {
        // The port is shared only now, so that the first bind fails if another server has the port.
        share_port(&SockRef::from(&sockets[0]))?;
    }
    for _ in 1..copies {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        share_port(&socket)?;
        socket.bind(&address.into())?;
        sockets.push(socket.into());
    }
    Ok(sockets)
}
