//! tokio receiving datagrams, and quinn on tokio.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, RecvStream, SendStream, TokioRuntime, TransportConfig};
use tokio::net::UdpSocket;

use super::run_tokio;
use crate::contestant::{roomy_udp_socket, udp_socket};
use crate::job::Job;
use crate::load::bursts::Tally;
use crate::load::quic::ALPN;

const MIB: u32 = 1 << 20;

pub fn sink(job: &Job) -> Result<()> {
    let mut tally = Tally::new(job);
    run_tokio(async move {
        let socket = roomy_udp_socket()?;
        socket.set_nonblocking(true)?;
        let socket = UdpSocket::from_std(socket)?;
        let mut buffer = vec![0; 64 << 10];
        loop {
            let (length, peer) = socket.recv_from(&mut buffer).await?;
            if let Some(receipt) = tally.add(&buffer[..length]) {
                socket.send_to(&receipt, peer).await?;
            }
        }
    })
}

/// On one thread, with the windows of the library's example, and quinn's own GSO and GRO.
pub fn quinn_echo(job: &Job) -> Result<()> {
    let mut tls = Arc::unwrap_or_clone(job.tls_server()?);
    tls.alpn_protocols = vec![ALPN.into()];
    let mut limits = TransportConfig::default();
    limits.stream_receive_window(MIB.into()).receive_window((2 * MIB).into());
    limits.send_window((2 * MIB).into());
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(Arc::new(limits));
    run_tokio(async move {
        let runtime = Arc::new(TokioRuntime);
        let endpoint =
            Endpoint::new(EndpointConfig::default(), Some(config), udp_socket()?, runtime)?;
        while let Some(incoming) = endpoint.accept().await {
            tokio::spawn(serve(incoming));
        }
        Ok(())
    })
}

async fn serve(incoming: quinn::Incoming) -> Result<()> {
    let connection = incoming.await?;
    loop {
        let (output, input) = connection.accept_bi().await?;
        tokio::spawn(echo(output, input));
    }
}

/// Moves many chunks at a time and copies none, as quinn's own benchmarks read.
async fn echo(mut output: SendStream, mut input: RecvStream) -> Result<()> {
    let mut chunks = [const { Bytes::new() }; 32];
    while let Some(count) = input.read_chunks(&mut chunks).await? {
        output.write_all_chunks(&mut chunks[..count]).await?;
    }
    Ok(output.finish()?)
}
