//! Relays each connection to another server. Usage: `proxy [ADDR [UPSTREAM]]`.

mod common;

use loopwright::{CloseReason, Context, EventLoop, Handler, Target};
use std::net::{SocketAddr, ToSocketAddrs};
use std::{io, process::ExitCode};

/// The loop's state: where the upstream server is.
type Upstream = Vec<SocketAddr>;

enum Side {
    Client,
    Server,
}

impl Handler<Upstream> for Side {
    fn on_open(&mut self, cx: &mut Context<'_, Upstream>) -> io::Result<()> {
        let Side::Client = self else { return Ok(()) };
        let (client, upstream) = (cx.id(), cx.state().clone());
        let server = cx.connect(upstream, Side::Server);
        // From here the loop passes on bytes, back-pressure, half-closes and resets.
        cx.relay(client, server)
    }

    fn on_read(&mut self, _: &mut Context<'_, Upstream>, _: &[u8]) -> io::Result<usize> {
        Ok(0) // a relayed channel's input does not come here
    }

    fn on_close(&mut self, _: &mut Context<'_, Upstream>, reason: CloseReason) {
        if let CloseReason::ConnectFailed(_) = reason {
            log::warn!("upstream: {reason}");
        }
    }
}

fn main() -> ExitCode {
    common::main(|arguments| {
        let [address, upstream] =
            common::positional(arguments, ["127.0.0.1:7003", "127.0.0.1:7000"])?;
        // Looked up once, so that a mistake shows now and not at the first client.
        let found = Target::from(&upstream).to_socket_addrs();
        let found = found.map_err(|error| format!("{upstream}: {error}"))?;
        let mut event_loop = EventLoop::with_state(found.collect())?;
        println!("listening on {}", event_loop.listen(address, |_peer| Side::Client)?);
        Ok(event_loop.run()?)
    })
}
