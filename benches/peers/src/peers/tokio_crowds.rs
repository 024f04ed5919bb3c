//! tokio with heavy work beside small requests, at three degrees of care.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::{coop, yield_now};
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::time::DelayQueue;

use super::serve_tokio;
use super::tokio_streams::echo;
use crate::contestant::{ORDER, next_tick};
use crate::job::Job;

const PING_BUFFER: usize = 1 << 10;
/// A task sets or fires at most this many timers in one step.
const TIMERS_PER_STEP: usize = 1 << 10;

/// How a task makes way for others after a step of heavy work.
#[derive(Clone, Copy)]
pub enum Care {
    /// It leaves that to tokio's budget of 128 steps.
    Budget,
    /// It yields, so a small request waits for one step of each heavy task.
    Yield,
    /// It yields while it holds the only permit, so a small request waits for one step in all.
    Permit,
}

impl Care {
    async fn step<R>(self, work: impl FnOnce() -> R) -> R {
        static TURN: Semaphore = Semaphore::const_new(1);
        let _permit = match self {
            Self::Permit => TURN.acquire().await.ok(),
            Self::Budget | Self::Yield => None,
        };
        let result = work();
        match self {
            Self::Budget => coop::consume_budget().await,
            Self::Yield | Self::Permit => yield_now().await,
        }
        result
    }
}

async fn is_heavy(stream: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    Ok(first == [ORDER])
}

pub fn downloads(job: &Job, care: Care) -> Result<()> {
    let chunk = Arc::<[u8]>::from(vec![ORDER; job.work.size]);
    serve_tokio(move |stream| {
        let chunk = chunk.clone();
        async move {
            if !is_heavy(&stream).await? {
                return echo(stream, PING_BUFFER).await;
            }
            loop {
                stream.writable().await?;
                match care.step(|| stream.try_write(&chunk)).await {
                    Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    _ => {}
                }
            }
        }
    })
}

pub fn handshakes(job: &Job, care: Care) -> Result<()> {
    let config = job.tls_server()?;
    serve_tokio(move |stream| {
        let config = config.clone();
        async move {
            let hello = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
            // This is the call that signs.
            let handshake = care.step(|| hello.into_stream(config)).await;
            echo(handshake.await?, PING_BUFFER).await
        }
    })
}

/// Each connection has a `DelayQueue`, which costs far less than a task for each timer.
pub fn timers(care: Care) -> Result<()> {
    let start = Instant::now();
    serve_tokio(move |mut stream| async move {
        if !is_heavy(&stream).await? {
            return echo(stream, PING_BUFFER).await;
        }
        let (mut queue, mut orders) = (DelayQueue::new(), vec![0; TIMERS_PER_STEP]);
        loop {
            tokio::select! {
                count = stream.read(&mut orders) => {
                    let count @ 1.. = count? else { return Ok(()) };
                    care.step(|| {
                        let tick = next_tick(start).into();
                        (0..count).for_each(|_| _ = queue.insert_at((), tick));
                    }).await;
                }
                Some(_) = queue.next() => {
                    let more = std::iter::from_fn(|| queue.next().now_or_never().flatten());
                    let count = 1 + care.step(|| more.take(TIMERS_PER_STEP - 1).count()).await;
                    stream.write_all(&[ORDER; TIMERS_PER_STEP][..count]).await?;
                }
            }
        }
    })
}
