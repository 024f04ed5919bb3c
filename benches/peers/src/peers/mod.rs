//! The peers, each in its own best idiom.

mod bare;
mod programs;
mod tokio_crowds;
mod tokio_frames;
mod tokio_http;
mod tokio_streams;
mod tokio_udp;
mod without_sockets;

use std::io;
use std::net::{SocketAddr, TcpListener};

use anyhow::Result;
use socket2::{Domain, Socket, Type};

use crate::contestant::Launch::{Inside, Program, Serve};
use crate::contestant::Service::*;
use crate::contestant::names::*;
use crate::contestant::{ANY_PORT, Contestant, announce};
use tokio_crowds::Care;

pub const CONTESTANTS: &[Contestant] = &[
    Contestant(Echo, TOKIO, Serve(tokio_streams::tcp_echo)),
    Contestant(Echo, LIBUV, Program(programs::libuv)),
    Contestant(Echo, EPOLL, Serve(bare::epoll_echo)),
    Contestant(Echo, FLAT_POLL, Serve(bare::poll_echo)),
    Contestant(UnixEcho, TOKIO, Serve(tokio_streams::unix_echo)),
    Contestant(TlsEcho, TOKIO, Serve(tokio_streams::tls_echo)),
    Contestant(Handshakes, TOKIO, Serve(|job| tokio_crowds::handshakes(job, Care::Budget))),
    Contestant(Handshakes, TOKIO_PERMIT, Serve(|job| tokio_crowds::handshakes(job, Care::Permit))),
    Contestant(Downloads, TOKIO, Serve(|job| tokio_crowds::downloads(job, Care::Budget))),
    Contestant(Downloads, TOKIO_YIELDING, Serve(|job| tokio_crowds::downloads(job, Care::Yield))),
    Contestant(Downloads, TOKIO_PERMIT, Serve(|job| tokio_crowds::downloads(job, Care::Permit))),
    Contestant(Alarms, TOKIO, Serve(|_| tokio_crowds::timers(Care::Budget))),
    Contestant(Alarms, TOKIO_YIELDING, Serve(|_| tokio_crowds::timers(Care::Yield))),
    Contestant(Alarms, TOKIO_PERMIT, Serve(|_| tokio_crowds::timers(Care::Permit))),
    Contestant(AskWorker, TOKIO, Serve(tokio_streams::ask_worker)),
    Contestant(WorkerPush, TOKIO, Serve(tokio_streams::worker_push)),
    Contestant(Relay, TOKIO, Serve(tokio_streams::relay)),
    Contestant(Lines, TOKIO, Serve(tokio_frames::lines::<false>)),
    Contestant(Lines, TOKIO_YIELDING, Serve(tokio_frames::lines::<true>)),
    Contestant(Broadcast, TOKIO, Serve(tokio_frames::broadcast)),
    Contestant(Relay, SPLICE, Serve(bare::splice_relay)),
    Contestant(Lines, EPOLL, Serve(bare::epoll_echo)),
    Contestant(Broadcast, EPOLL, Serve(bare::epoll_broadcast)),
    Contestant(Datagrams, TOKIO, Serve(tokio_frames::datagrams)),
    Contestant(Datagrams, OFFLOAD, Serve(bare::segmented_datagrams)),
    Contestant(DatagramSink, TOKIO, Serve(tokio_udp::sink)),
    Contestant(QuicEcho, QUINN, Serve(tokio_udp::quinn_echo)),
    Contestant(Http, TOKIO, Serve(tokio_http::serve)),
    Contestant(Http, NGINX, Program(programs::nginx)),
    Contestant(Kv, REDIS, Program(programs::redis)),
    Contestant(Tasks, TOKIO, Inside(without_sockets::tokio_tasks)),
    Contestant(Tasks, CALLOOP, Inside(without_sockets::calloop_tasks)),
    Contestant(Submit, TOKIO, Inside(without_sockets::tokio_submit)),
    Contestant(Timers, TOKIO, Inside(without_sockets::tokio_sleeps)),
    Contestant(Timers, DELAY_QUEUE, Inside(without_sockets::tokio_delay_queue)),
    Contestant(Lateness, TOKIO, Inside(without_sockets::tokio_lateness)),
];

/// Announced and non-blocking, with the largest backlog. Accepted sockets inherit its nodelay.
fn tcp_listener() -> Result<TcpListener> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&ANY_PORT.parse::<SocketAddr>()?.into())?;
    socket.listen(i32::MAX)?;
    let listener = TcpListener::from(socket);
    announce(listener.local_addr()?);
    Ok(listener)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `main` as a task: the future given to `block_on` is polled on a slower schedule.
fn run_tokio(main: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    let runtime = runtime()?;
    runtime.block_on(runtime.spawn(main))?
}

/// Spawns a task for each TCP connection. An error ends that task only.
fn serve_tokio<F: Future<Output = io::Result<()>> + Send + 'static>(
    connection: impl Fn(tokio::net::TcpStream) -> F + Send + 'static,
) -> Result<()> {
    run_tokio(async move {
        let listener = tokio::net::TcpListener::from_std(tcp_listener()?)?;
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(connection(stream));
        }
    })
}
