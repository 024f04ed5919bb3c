//! Every race: its work, how it is measured and its goals.

use crate::contestant::Service::{self, *};
use crate::contestant::names::*;
use crate::job::Work;
use crate::load::{Load, bursts, crowds, datagrams, latency, quic, streams, tools};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone)]
pub struct Race {
    pub name: &'static str,
    pub service: Service,
    pub meter: Meter,
    pub work: Work,
    pub goals: Vec<Goal>,
    /// Contestants that run for comparison, with no goal against them.
    pub also: Vec<&'static str>,
}

/// `rival`'s figure over `who`'s should be at least `factor`.
#[derive(Clone, Copy)]
pub struct Goal {
    pub who: &'static str,
    pub rival: Rival,
    pub factor: f64,
}

#[derive(Clone, Copy)]
pub enum Rival {
    Contestant(&'static str),
    /// A fixed figure, in the race's unit.
    Limit(f64),
    /// The same contestant, in the earlier race of this name.
    Race(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanoseconds,
    Bytes,
}

/// What is measured, and by which load. Contestants that measure themselves need none.
#[derive(Clone, Copy)]
pub struct Meter {
    pub label: &'static str,
    pub unit: Unit,
    pub load: Option<Load>,
}

const fn under(load: Load, label: &'static str) -> Meter {
    Meter { load: Some(load), ..inside(label) }
}

const fn inside(label: &'static str) -> Meter {
    Meter { label, unit: Unit::Nanoseconds, load: None }
}

const MESSAGE: Meter = under(streams::per_message, "CPU per message");
const LINE: Meter = under(streams::per_message, "CPU per line");
const VOLUME: Meter = under(streams::per_mebibyte, "CPU per MiB");
const DELIVERY: Meter = under(streams::broadcast, "CPU per delivery");
const CHURN: Meter = under(streams::churn, "CPU per connection");
const MEMORY: Meter =
    Meter { unit: Unit::Bytes, ..under(streams::memory, "memory per connection") };
const DATAGRAM: Meter = under(datagrams::per_datagram, "CPU per datagram sent");
const RECEIVED: Meter = under(bursts::per_datagram, "CPU per datagram received");
const QUIC: Meter = under(quic::per_mebibyte, "CPU per MiB");
const ROUND_TRIP: Meter = under(latency::round_trip, "median round trip");
const PING: Meter = under(latency::ping_beside_floods, "p99 round trip");
const PING_DOWNLOADS: Meter = under(crowds::downloads, "p99 round trip");
const PING_HANDSHAKES: Meter = under(crowds::handshakes, "p99 round trip");
const PING_TIMERS: Meter = under(crowds::timers, "p99 round trip");
const DOWNLOAD: Meter = under(tools::download, "CPU per MiB");
const WRK: Meter = under(tools::wrk, "CPU per request");
const SET: Meter = under(tools::redis_set, "CPU per command");
const GET: Meter = under(tools::redis_get, "CPU per command");
const TASK: Meter = inside("CPU per closure, both sides");
const TIMER: Meter = inside("CPU per set and cancel");
const LATE: Meter = inside("median lateness");

/// The headline races. Each starts with its clients and its message size; see [`Work`].
#[rustfmt::skip]
pub fn headline() -> Vec<Race> {
    let floor = |race: Race| race.beats(TOKIO, 1.0).beats(EPOLL, 1.0 / 1.03);
    let sharded = |race: Race| race.goal(GROUP, OURS, 1.0 / 1.25).goal(GROUP_OF_4, OURS, 1.0 / 1.4);
    let fair = |race: Race| race.against(Rival::Limit(2e6), 1.0).beats(TOKIO, 2.0).beats(TOKIO_PERMIT, 2.0);
    vec![
        floor(race("echo-256", Echo, MESSAGE, 256, 64))
            .goal(BATCHED, OURS, 1.0 / 1.15).goal(URING, TOKIO, 1.04).also(LIBUV),
        floor(race("echo-10000", Echo, MESSAGE, 10_000, 64)).goal(URING, TOKIO, 1.08).goal(URING, OURS, 1.05),
        race("echo-sparse", Echo, MESSAGE, 64, 64).idle(10_000)
            .goal(BATCHED, OURS, 0.5).goal(BATCHED, FLAT_POLL, 5.0),
        race("echo-16KiB", Echo, MESSAGE, 64, 16 * KIB).beats(TOKIO, 1.0),
        race("echo-1MiB", Echo, MESSAGE, 4, MIB).beats(TOKIO, 1.0),
        race("churn", Echo, CHURN, 32, 64).beats(TOKIO, 1.0),
        race("round-trip", Echo, ROUND_TRIP, 1, 64).goal(POLLING, TOKIO, 1.25).also(OURS),
        race("idle-memory", Echo, MEMORY, 64, 4 * KIB).idle(15_000)
            .beats(LIBUV, 1.0).against(Rival::Limit(130.0), 1.0).also(TOKIO),
        race("lines-32B", Lines, LINE, 64, 32).depth(256).beats(TOKIO, 1.8).also(EPOLL),
        race("lines-8B", Lines, LINE, 64, 8).depth(256).beats(TOKIO, 2.0).also(EPOLL),
        race("ping-flood", Lines, PING, 4, 32).depth(128 * KIB)
            .beats(TOKIO, 2.0).beats(TOKIO_YIELDING, 2.0),
        fair(race("ping-downloads", Downloads, PING_DOWNLOADS, 100, 64 * KIB)).beats(TOKIO_YIELDING, 2.0),
        fair(race("ping-handshakes", Handshakes, PING_HANDSHAKES, 1_000, 0)),
        fair(race("ping-timers", Alarms, PING_TIMERS, 16, 1).depth(32 * KIB)).beats(TOKIO_YIELDING, 2.0),
        race("broadcast-1000", Broadcast, DELIVERY, 1_000, 64).depth(32).beats(TOKIO, 2.0).also(EPOLL).also(URING),
        race("broadcast-10000", Broadcast, DELIVERY, 10_000, 64).depth(32).beats(TOKIO, 2.0).also(EPOLL).also(URING),
        race("relay", Relay, VOLUME, 2, 16 * MIB).beats(TOKIO, 2.0).also(SPLICE),
        race("udp-burst", Datagrams, DATAGRAM, 2, 1_200).depth(32).beats(TOKIO, 2.5).also(OFFLOAD),
        race("udp-receive", DatagramSink, RECEIVED, 4, 1_200).depth(40).beats(TOKIO, 2.0),
        race("quic-1", QuicEcho, QUIC, 1, 4 * MIB).beats(QUINN, 1.0),
        race("quic-16", QuicEcho, QUIC, 16, 64 * KIB).beats(QUINN, 1.0),
        race("tls-echo", TlsEcho, MESSAGE, 64, 64).beats(TOKIO, 1.0),
        race("tls-handshake", TlsEcho, CHURN, 8, 64).beats(TOKIO, 1.0),
        race("http", Http, WRK, 64, 0).beats(TOKIO, 1.0).beats(NGINX, 1.0),
        race("file", Http, DOWNLOAD, 1, 64 * MIB).beats(TOKIO, 1.0)
            .goal(LENDING, TOKIO, 2.0).goal(LENDING, NGINX, 1.0),
        race("kv-set", Kv, SET, 50, 16).depth(64).beats(REDIS, 2.0),
        race("kv-get", Kv, GET, 50, 16).depth(64).beats(REDIS, 2.0),
        sharded(race("kv-loops-16", Kv, SET, 50, 16).depth(16)),
        sharded(race("kv-loops-64", Kv, SET, 50, 16).depth(64)),
        race("tasks-1", Tasks, TASK, 1, 0).depth(10_000).beats(TOKIO, 3.0).also(CALLOOP),
        // A sender preempted in mid-push makes tokio's others walk the backlog, so keep it short.
        race("tasks-4", Tasks, TASK, 4, 0).depth(1_000).beats(TOKIO, 3.0),
        race("timers", Timers, TIMER, 0, 0).depth(500_000).beats(TOKIO, 4.0).also(DELAY_QUEUE),
        race("timer-lateness", Lateness, LATE, 0, 0).beats(TOKIO, 4.0),
    ]
}

/// The sweeps look for cliffs away from the headline work. All are against tokio.
#[rustfmt::skip]
pub fn sweeps() -> Vec<Race> {
    let selectors = |race: Race| race.also(BATCHED);
    let drivers = |race: Race| race.goal(TURN, OURS, 0.95).also(GROUP);
    [
        selectors(race("size-1B", Echo, MESSAGE, 16, 1)),
        selectors(race("size-1KiB", Echo, MESSAGE, 16, KIB)),
        selectors(race("size-8KiB", Echo, MESSAGE, 16, 8 * KIB)),
        selectors(race("size-64KiB", Echo, MESSAGE, 16, 64 * KIB)),
        selectors(race("size-256KiB", Echo, MESSAGE, 16, 256 * KIB)),
        selectors(race("size-1MiB", Echo, MESSAGE, 16, MIB)),
        selectors(race("connections-1", Echo, MESSAGE, 1, 64)),
        selectors(race("connections-16", Echo, MESSAGE, 16, 64)),
        selectors(race("connections-1000", Echo, MESSAGE, 1_000, 64)),
        selectors(race("connections-4000", Echo, MESSAGE, 4_000, 64)),
        selectors(race("connections-19000", Echo, MESSAGE, 19_000, 64)),
        drivers(race("driver-echo", Echo, MESSAGE, 256, 64)),
        drivers(race("driver-churn", Echo, CHURN, 32, 64)),
        race("frame-320B", Lines, VOLUME, 16, 320).depth(100),
        race("frame-3200B", Lines, VOLUME, 16, 3_200).depth(10).flat("frame-320B"),
        race("frame-32000B", Lines, VOLUME, 16, 32_000).flat("frame-3200B"),
        race("udp-64B", Datagrams, DATAGRAM, 32, 64),
        race("udp-32KiB", Datagrams, DATAGRAM, 4, 32 * KIB),
        race("udp-few-bursts", DatagramSink, RECEIVED, 2, 1_200).depth(32),
        race("unix-alone", UnixEcho, MESSAGE, 1, 64),
        race("unix-64B", UnixEcho, MESSAGE, 64, 64),
        race("unix-1MiB", UnixEcho, MESSAGE, 4, MIB),
        race("tls-16KiB", TlsEcho, MESSAGE, 16, 16 * KIB),
        race("tls-1MiB", TlsEcho, MESSAGE, 4, MIB),
        race("execute-1", Tasks, TASK, 1, 0),
        race("execute-10000", Tasks, TASK, 1, 0).depth(10_000),
        race("execute-100000", Tasks, TASK, 1, 0).depth(100_000).flat("execute-10000"),
        race("submit-1", Submit, TASK, 1, 0),
        race("submit-1000", Submit, TASK, 1, 0).depth(1_000),
        race("reply", AskWorker, MESSAGE, 64, 64),
        race("channel-handle", WorkerPush, MESSAGE, 64, 64),
        race("live-timers-50000", Timers, TIMER, 0, 0).depth(50_000),
        race("live-timers-500000", Timers, TIMER, 0, 0).depth(500_000).flat("live-timers-50000"),
        race("live-timers-5000000", Timers, TIMER, 0, 0).depth(5_000_000).flat("live-timers-500000"),
    ]
    .map(|race| race.beats(TOKIO, 1.0))
    .into()
}

fn race(name: &'static str, service: Service, meter: Meter, clients: usize, size: usize) -> Race {
    let work = Work { clients, size, depth: 1, idle: 0 };
    Race { name, service, meter, work, goals: Vec::new(), also: Vec::new() }
}

impl Race {
    /// Whether the contestant of this name takes part.
    pub fn mentions(&self, name: &str) -> bool {
        let in_goal = |goal: &Goal| {
            goal.who == name || matches!(goal.rival, Rival::Contestant(rival) if rival == name)
        };
        self.goals.iter().any(in_goal) || self.also.contains(&name)
    }

    fn depth(mut self, depth: usize) -> Self {
        self.work.depth = depth;
        self
    }

    fn idle(mut self, idle: usize) -> Self {
        self.work.idle = idle;
        self
    }

    fn also(mut self, name: &'static str) -> Self {
        self.also.push(name);
        self
    }

    fn goal(mut self, who: &'static str, rival: &'static str, factor: f64) -> Self {
        self.goals.push(Goal { who, rival: Rival::Contestant(rival), factor });
        self
    }

    fn against(mut self, rival: Rival, factor: f64) -> Self {
        self.goals.push(Goal { who: OURS, rival, factor });
        self
    }

    fn beats(self, rival: &'static str, factor: f64) -> Self {
        self.goal(OURS, rival, factor)
    }

    /// Costs at most a quarter more than in the race that is a tenth the size.
    fn flat(self, smaller: &'static str) -> Self {
        self.against(Rival::Race(smaller), 1.0 / 1.25)
    }
}
