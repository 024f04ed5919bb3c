//! The QUIC load, on quinn.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, Endpoint};
use tokio::time::timeout;

use super::{PATIENCE, Server, cpu_per_operation, noise, per_mebibyte_of};
use crate::contestant::ANY_PORT;
use crate::job::{Job, Sample, TLS_HOST};

pub const ALPN: &[u8] = b"echo";

/// Each client has a connection and a socket of its own, and echoes `size` bytes on one stream after
/// another.
pub fn per_mebibyte(job: &Job, server: &Server) -> Result<Sample> {
    let mut tls = Arc::unwrap_or_clone(job.tls_client()?);
    tls.alpn_protocols = vec![ALPN.into()];
    let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connections = runtime.block_on(try_join_all((0..job.work.clients).map(|_| async {
        let endpoint = Endpoint::client(ANY_PORT.parse()?)?;
        anyhow::Ok(endpoint.connect_with(config.clone(), server.ip_address()?, TLS_HOST)?.await?)
    })))?;
    let message = Bytes::from(noise(job.work.size));
    let sample = cpu_per_operation(job, server.process, |deadline| {
        let clients = connections.iter().map(|it| echo_until(deadline, it, &message));
        Ok(runtime.block_on(try_join_all(clients))?.into_iter().sum())
    })?;
    Ok(per_mebibyte_of(job.work.size, sample))
}

async fn echo_until(deadline: Instant, connection: &Connection, message: &Bytes) -> Result<usize> {
    let mut count = 0;
    while count == 0 || Instant::now() < deadline {
        timeout(PATIENCE, echo(connection, message)).await??;
        count += 1;
    }
    Ok(count)
}

async fn echo(connection: &Connection, message: &Bytes) -> Result<()> {
    let (mut output, mut input) = connection.open_bi().await?;
    let send = async {
        output.write_chunk(message.clone()).await?;
        Ok(output.finish()?)
    };
    let check = async {
        let mut rest = &message[..];
        while let Some(chunk) = input.read_chunk(usize::MAX, true).await? {
            ensure!(rest.starts_with(&chunk.bytes), "a wrong byte");
            rest = &rest[chunk.bytes.len()..];
        }
        ensure!(rest.is_empty(), "the echo ended early");
        Ok(())
    };
    tokio::try_join!(send, check).map(drop)
}
