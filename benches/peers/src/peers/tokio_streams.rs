//! tokio on plain byte streams.

use std::io;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::{mpsc, oneshot};

use super::{run_tokio, serve_tokio};
use crate::contestant::{announce, start_worker};
use crate::job::Job;

const RELAY_BUFFER: usize = 64 << 10;

/// Tuned to the race. Room to spare lets a short read tell tokio that the socket is drained.
fn buffer_size(job: &Job) -> usize {
    (2 * job.work.size).clamp(1 << 10, 256 << 10)
}

pub(super) async fn echo(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    size: usize,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(size);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        stream.flush().await?;
        buffer.clear();
    }
    Ok(())
}

pub fn tcp_echo(job: &Job) -> Result<()> {
    let size = buffer_size(job);
    serve_tokio(move |stream| echo(stream, size))
}

pub fn unix_echo(job: &Job) -> Result<()> {
    let (size, path) = (buffer_size(job), job.socket_path());
    run_tokio(async move {
        let listener = UnixListener::bind(&path)?;
        announce(path.display());
        loop {
            tokio::spawn(echo(listener.accept().await?.0, size));
        }
    })
}

pub fn tls_echo(job: &Job) -> Result<()> {
    let (size, acceptor) = (buffer_size(job), tokio_rustls::TlsAcceptor::from(job.tls_server()?));
    serve_tokio(move |stream| {
        let handshake = acceptor.accept(stream);
        async move {
            let mut stream = handshake.await?;
            echo(&mut stream, size).await?;
            stream.shutdown().await
        }
    })
}

pub fn relay(job: &Job) -> Result<()> {
    let upstream = job.upstream;
    serve_tokio(move |mut near| async move {
        let mut far = TcpStream::connect(upstream).await?;
        far.set_nodelay(true)?;
        tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, RELAY_BUFFER, RELAY_BUFFER)
            .await
            .map(drop)
    })
}

pub fn ask_worker(job: &Job) -> Result<()> {
    let size = buffer_size(job);
    let worker = start_worker(|reply: oneshot::Sender<_>, bytes| reply.send(bytes));
    serve_tokio(move |mut stream| {
        let worker = worker.clone();
        async move {
            let mut buffer = Vec::with_capacity(size);
            while stream.read_buf(&mut buffer).await? > 0 {
                let (reply, answer) = oneshot::channel();
                worker.send((reply, buffer.clone())).map_err(io::Error::other)?;
                stream.write_all(&answer.await.map_err(io::Error::other)?).await?;
                buffer.clear();
            }
            Ok(())
        }
    })
}

pub fn worker_push(job: &Job) -> Result<()> {
    let size = buffer_size(job);
    let worker = start_worker(|to: mpsc::UnboundedSender<_>, bytes| to.send(bytes));
    serve_tokio(move |mut stream| {
        let worker = worker.clone();
        async move {
            let (handle, mut pushed) = mpsc::unbounded_channel::<Vec<u8>>();
            let mut buffer = Vec::with_capacity(size);
            loop {
                tokio::select! {
                    Some(bytes) = pushed.recv() => stream.write_all(&bytes).await?,
                    count = stream.read_buf(&mut buffer) => {
                        if count? == 0 {
                            return Ok(());
                        }
                        worker.send((handle.clone(), buffer.clone())).map_err(io::Error::other)?;
                        buffer.clear();
                    }
                }
            }
        }
    })
}
