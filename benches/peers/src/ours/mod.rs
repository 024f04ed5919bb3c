//! loopwright's contestants, on its public API and default settings.

mod crowds;
mod servers;
mod udp;
mod without_sockets;

use crate::contestant::Contestant;
use crate::contestant::Launch::{Example, Inside, Serve};
use crate::contestant::Service::*;
use crate::contestant::names::*;

/// One line enters a contestant in every race of that service that mentions its name.
pub const CONTESTANTS: &[Contestant] = &[
    Contestant(Echo, OURS, Serve(servers::tcp_echo)),
    Contestant(Echo, BATCHED, Serve(servers::tcp_echo)),
    Contestant(Echo, URING, Serve(servers::ring_echo)),
    Contestant(Echo, POLLING, Serve(servers::polling_echo)),
    Contestant(Echo, TURN, Serve(servers::turn_echo)),
    Contestant(Echo, GROUP, Serve(servers::group_echo)),
    Contestant(UnixEcho, OURS, Serve(servers::unix_echo)),
    Contestant(TlsEcho, OURS, Serve(servers::tls_echo)),
    Contestant(Handshakes, OURS, Serve(servers::tls_echo)),
    Contestant(Downloads, OURS, Serve(crowds::downloads)),
    Contestant(Alarms, OURS, Serve(crowds::timers)),
    Contestant(AskWorker, OURS, Serve(servers::ask_worker)),
    Contestant(WorkerPush, OURS, Serve(servers::worker_push)),
    Contestant(Relay, OURS, Serve(servers::relay)),
    Contestant(Lines, OURS, Serve(servers::lines)),
    Contestant(Broadcast, OURS, Serve(servers::broadcast)),
    Contestant(Broadcast, URING, Serve(servers::ring_broadcast)),
    Contestant(Kv, OURS, Example("kv", |_| vec!["--loops".into(), "1".into()])),
    Contestant(Kv, GROUP, Example("kv", |_| vec!["--loops".into(), "2".into()])),
    Contestant(Kv, GROUP_OF_4, Example("kv", |_| vec!["--loops".into(), "4".into()])),
    Contestant(
        Http,
        OURS,
        Example("http", |job| vec!["--file".into(), job.file().display().to_string()]),
    ),
    Contestant(
        Http,
        LENDING,
        Example("http", |job| {
            vec!["--file".into(), job.file().display().to_string(), "--immutable".into()]
        }),
    ),
    Contestant(Datagrams, OURS, Serve(servers::datagrams)),
    Contestant(DatagramSink, OURS, Serve(udp::sink)),
    Contestant(QuicEcho, OURS, Example("quic", |job| job.pem_flags())),
    Contestant(Tasks, OURS, Inside(without_sockets::execute)),
    Contestant(Submit, OURS, Inside(without_sockets::submit)),
    Contestant(Timers, OURS, Inside(without_sockets::set_and_cancel)),
    Contestant(Lateness, OURS, Inside(without_sockets::lateness)),
];
