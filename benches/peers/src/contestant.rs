//! Who can enter a race, and what each must do.

use std::fmt::Display;
use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::job::{Job, Sample};

/// Where a server listens.
pub const ANY_PORT: &str = "127.0.0.1:0";
/// How a server's first line of output starts.
pub const ANNOUNCEMENT: &str = "listening on ";
/// The byte that orders heavy work. No small request contains it.
pub const ORDER: u8 = 1;

/// The behaviour that a race asks of its contestants.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Service {
    /// Sends TCP bytes back.
    Echo,
    /// Echo, listening on [`Job::socket_path`].
    UnixEcho,
    /// Echo, under [`Job::tls_server`].
    TlsEcho,
    /// `TlsEcho` with a P-384 key.
    Handshakes,
    /// Echo, but a connection that sends [`ORDER`] gets bytes without end, `work.size` at a time.
    Downloads,
    /// Echo, but each [`ORDER`] sets a timer for the [`next_tick`], and comes back when that fires.
    Alarms,
    /// Echo by way of one worker thread, which answers each read as a request.
    AskWorker,
    /// Echo by way of one worker thread, which pushes the bytes to the connection.
    WorkerPush,
    /// Decodes lines (LF or CRLF) and sends each back with LF.
    Lines,
    /// Sends each connection an empty line once it is subscribed, then every line that any sends.
    Broadcast,
    /// Joins each connection to a new one to [`Job::upstream`].
    Relay,
    /// Answers a datagram with `work.depth` copies, each with its index as the first byte.
    Datagrams,
    /// Answers every `work.depth` datagrams with the receipt of a [`crate::load::bursts::Tally`].
    DatagramSink,
    /// Echoes QUIC's bidirectional streams, under [`Job::tls_server`].
    QuicEcho,
    /// HTTP/1.1: `/` says hello, and `/file` is [`Job::file`].
    Http,
    /// Redis's SET and GET.
    Kv,
    /// Runs closures sent by [`crate::inside::tasks::send`].
    Tasks,
    /// Answers closures sent by [`crate::inside::tasks::ask`].
    Submit,
    /// Sets and cancels timers for [`crate::inside::timers::replace`].
    Timers,
    /// Fires timers for [`crate::inside::timers::Lateness`].
    Lateness,
}

/// How a contestant runs. Each gets a new process on the server's core for every sample.
#[derive(Clone, Copy)]
pub enum Launch {
    /// Listens, calls [`announce`] and serves until killed.
    Serve(fn(&Job) -> Result<()>),
    /// Measures itself with a driver from [`crate::inside`].
    Inside(fn(&Job) -> Result<Sample>),
    /// A release build of the library's example of this name, and its arguments after the address.
    Example(&'static str, fn(&Job) -> Vec<String>),
    /// Another program, told which address to listen on.
    Program(fn(&Job, SocketAddr) -> Result<Command>),
}

/// A service, a name from [`names`] and the way to start it.
#[derive(Clone, Copy)]
pub struct Contestant(pub Service, pub &'static str, pub Launch);

/// Tells the harness where to connect.
pub fn announce(address: impl Display) {
    println!("{ANNOUNCEMENT}{address}");
}

/// The next multiple of 20 ms after `start`. Timers that are set for it come due in a mass.
pub fn next_tick(start: Instant) -> Instant {
    const TICK_MS: u64 = 20;
    start + Duration::from_millis((start.elapsed().as_millis() as u64 / TICK_MS + 1) * TICK_MS)
}

/// Bound and announced.
pub fn udp_socket() -> Result<UdpSocket> {
    let socket = UdpSocket::bind(ANY_PORT)?;
    announce(socket.local_addr()?);
    Ok(socket)
}

/// Like [`udp_socket`], with the largest receive buffer that any default Linux grants.
pub fn roomy_udp_socket() -> Result<UdpSocket> {
    let socket = UdpSocket::bind(ANY_PORT)?;
    socket2::SockRef::from(&socket).set_recv_buffer_size(212_992)?;
    announce(socket.local_addr()?);
    Ok(socket)
}

/// The worker thread of [`Service::AskWorker`] and [`Service::WorkerPush`]. It ignores what
/// `give_back` returns, since that fails only for a connection that has closed.
pub fn start_worker<To: Send + 'static, Sent: 'static>(
    give_back: fn(To, Vec<u8>) -> Sent,
) -> mpsc::Sender<(To, Vec<u8>)> {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || requests.iter().for_each(|(to, bytes)| drop(give_back(to, bytes))));
    sender
}

/// A race runs the contestants of its service whose names it mentions.
pub mod names {
    /// Default settings.
    pub const OURS: &str = "loopwright";
    /// Started with `LOOPWRIGHT_SELECTOR=batched`.
    pub const BATCHED: &str = "loopwright batched";
    pub const URING: &str = "loopwright io-uring";
    /// Polls before it sleeps.
    pub const POLLING: &str = "loopwright polling";
    /// Driven by `turn`.
    pub const TURN: &str = "loopwright turn";
    /// Two loops, sharing the server's core.
    pub const GROUP: &str = "loopwright group";
    /// Four loops, sharing the server's core.
    pub const GROUP_OF_4: &str = "loopwright group of 4";
    /// Sends files with `lend_file`.
    pub const LENDING: &str = "loopwright lend_file";

    pub const TOKIO: &str = "tokio";
    pub const TOKIO_YIELDING: &str = "tokio yield_now";
    /// Heavy tasks take turns with one permit.
    pub const TOKIO_PERMIT: &str = "tokio Semaphore";
    pub const DELAY_QUEUE: &str = "tokio DelayQueue";
    pub const QUINN: &str = "quinn";
    pub const CALLOOP: &str = "calloop";
    pub const LIBUV: &str = "libuv";
    pub const NGINX: &str = "nginx";
    pub const REDIS: &str = "redis-server";
    pub const EPOLL: &str = "bare epoll";
    pub const SPLICE: &str = "bare splice";
    pub const FLAT_POLL: &str = "bare poll";
    pub const OFFLOAD: &str = "bare UDP_SEGMENT";
}
