//! Sends every datagram back to its sender. Usage: `udp_echo [ADDR]`.

mod common;

use loopwright::{DatagramContext, DatagramHandler, EventLoop, Listen};
use std::net::{SocketAddr, UdpSocket};
use std::{io, process::ExitCode};

struct Echo;

impl DatagramHandler for Echo {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        // An error, such as a full send queue, costs only this datagram.
        cx.send_to(datagram, from)
    }
}

fn main() -> ExitCode {
    common::main(|arguments| {
        let [address] = common::positional(arguments, ["127.0.0.1:7002"])?;
        let mut event_loop = EventLoop::new()?;
        let socket = UdpSocket::bind(Listen::from(&address))
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        println!("listening on {}", socket.local_addr()?);
        event_loop.context().add_udp(socket, Echo)?;
        Ok(event_loop.run()?)
    })
}
