//! One UDP port, served by every loop of a group.

use super::EventLoopGroup;
use crate::channel::{Listen, bind_all};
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
    /// It takes the spellings of a [`Listen`], and none of its options. A name gets sockets for each of its
    /// addresses, and the first is returned.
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
        address: impl Into<Listen>,
        factory: impl Fn(&mut LoopContext<'_, S>) -> H + Send + Sync + 'static,
    ) -> io::Result<SocketAddr> {
        InTurn::forbid_waiting()?;
        let live = self.live_loops()?;
        let copies = if REUSE_PORT_BALANCES { live.len() } else { 1 };
        let addresses = Vec::from_iter(address.into().to_socket_addrs()?);
        let port_of = |set: &Vec<UdpSocket>| set[0].local_addr().ok().map(|it| it.port());
        let sets = bind_all(&addresses, |address| bind_copies(address, copies), port_of)?;
        let (address, factory) = (sets[0][0].local_addr()?, Arc::new(factory));
        let mut added = Vec::new();
        let mut sockets =
            sets.into_iter().flat_map(|set| set.into_iter().zip(live.iter().copied()));
        let result = sockets.try_for_each(|(socket, handle)| {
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

fn bind_copies(mut address: SocketAddr, copies: usize) -> io::Result<Vec<UdpSocket>> {
    let mut sockets = Vec::<UdpSocket>::new();
    for _ in 0..copies {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() && address.ip().is_unspecified() {
            // Systems differ in whether `::` takes IPv4 too, and a listener's does.
            socket.set_only_v6(false)?;
        }
        if let Some(first) = sockets.first() {
            // The port is shared only now, so that the first bind fails if another server has the port.
            share_port(&SockRef::from(first))?;
            share_port(&socket)?;
            address = first.local_addr()?;
        }
        socket.bind(&address.into())?;
        sockets.push(socket.into());
    }
    Ok(sockets)
}
