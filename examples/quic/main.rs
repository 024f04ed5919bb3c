//! A QUIC server on quinn-proto that echoes every bidirectional stream. Its ALPN protocol is `echo`.
//! Usage: `quic [ADDR] --cert PEM --key PEM`.

#[path = "../common/mod.rs"]
mod common;
mod echo;
mod server;
#[path = "../common/tls.rs"]
mod tls;

use lexopt::prelude::*;
use loopwright::{EventLoop, Listen};
use quinn_proto::crypto::rustls::QuicServerConfig;
use std::{net::UdpSocket, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

const USAGE: &str = "usage: quic [ADDR] --cert PEM --key PEM";
const GRACE: Duration = Duration::from_secs(10);

fn main() -> ExitCode {
    common::main(|mut arguments| {
        let (mut address, mut cert, mut key) = (None, None, None);
        while let Some(argument) = arguments.next()? {
            match argument {
                Value(value) if address.is_none() => address = Some(value.string()?),
                Long("cert") => cert = Some(PathBuf::from(arguments.value()?)),
                Long("key") => key = Some(PathBuf::from(arguments.value()?)),
                _ => return Err(format!("{}; {USAGE}", argument.unexpected()).into()),
            }
        }
        let address = address.as_deref().unwrap_or("127.0.0.1:4433");
        let socket = UdpSocket::bind(Listen::from(address))
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let (cert, key) = cert.zip(key).ok_or(format!("--cert and --key are needed; {USAGE}"))?;
        let mut tls = tls::server_config(&cert, &key)?;
        tls.alpn_protocols = vec![b"echo".to_vec()];
        let mut config =
            quinn_proto::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
        config.transport_config(Arc::new(echo::limits()));

        let mut event_loop = EventLoop::new()?;
        event_loop.group().shutdown_on_signals(GRACE)?;
        let address = socket.local_addr()?;
        event_loop.context().add_udp(socket, server::Server::new(config))?;
        println!("listening on {address}");
        Ok(event_loop.run()?)
    })
}
