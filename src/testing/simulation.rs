//! A loop whose network and clock are the test's.

use super::Peer;
use crate::event_loop::EventLoop;
use crate::handler::{ChannelId, Handler, LoopContext, LoopHandle};
use crate::reactor::Occupant;
use crate::timer::Nanos;
use crate::transport::{Link, MemoryWire};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

/// More turns than this without a pause mean that something renews itself for ever.
const MAX_TURNS_TO_SETTLE: usize = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// An [`EventLoop`] whose streams are in memory and whose clock only moves when told to.
///
/// Calls to `connect` do not reach the network: the test answers them through
/// [`next_connect`](Self::next_connect). The loop is a group of one, so every key routes to it.
///
/// A loop survives a panic in a handler, task or timer, which would hide a failed `assert!` there.
/// So the call that ran the simulation panics too, unless [told not to](Self::allow_panics).
pub struct Simulation<S: 'static = ()> {
    event_loop: EventLoop<S>,
    allows_panics: bool,
}

/// An outbound connection that waits for the test to decide its fate. Dropping it lets it time out.
#[derive(Debug)]
pub struct Connect {
    id: ChannelId,
    target: String,
}

impl Simulation {
    /// A simulation with default settings and no state.
    pub fn new() -> io::Result<Self> {
        Self::with_state(())
    }
}

impl<S> Simulation<S> {
    /// A simulation with default settings and this state.
    pub fn with_state(state: S) -> io::Result<Self> {
        EventLoop::with_state(state).map(Self::of)
    }

    /// Takes over a loop, with its state and settings.
    pub fn of(mut event_loop: EventLoop<S>) -> Self {
        event_loop.reactor.io.channels.simulate();
        Self { event_loop, allows_panics: false }
    }

    /// Lets the loop carry on after a panic, as it does outside a simulation.
    pub fn allow_panics(&mut self) {
        self.allows_panics = true;
    }

    /// Opens a channel as if it had been accepted, and settles.
    pub fn open(&mut self, handler: impl Handler<S>) -> Peer {
        let (io, wire) = (&mut self.event_loop.reactor.io, MemoryWire::default());
        let token = io.channels.open_link(Link::in_memory(wire.clone()));
        let id = io.seat(token, Occupant::Stream(Box::new(handler)));
        self.settle();
        Peer { id, wire }
    }

    /// The oldest call to `connect` that the test has not taken yet.
    pub fn next_connect(&mut self) -> Option<Connect> {
        let io = &mut self.event_loop.reactor.io;
        let (token, target) = io.channels.intercepted.as_mut()?.pop_front()?;
        Some(Connect { id: io.id_of(token), target })
    }

    /// Runs one turn without waiting. `false` once the loop has ended.
    ///
    /// # Panics
    /// If the loop fails, or code that it runs panics.
    #[track_caller]
    pub fn turn(&mut self) -> bool {
        self.event_loop.reactor.io.channels.note_memory_events();
        let panics = self.panics();
        let is_alive =
            self.event_loop.turn(Some(Duration::ZERO)).expect("the simulated loop failed");
        assert!(
            self.allows_panics || self.panics() == panics,
            "code on the simulated loop panicked"
        );
        is_alive
    }

    /// Runs turns until nothing more can happen without time passing or a peer acting. It does not
    /// wait for other threads. `false` once the loop has ended.
    ///
    /// # Panics
    /// As [`turn`](Self::turn) does, or if the loop is still busy after a million turns.
    #[track_caller]
    pub fn settle(&mut self) -> bool {
        for _ in 0..MAX_TURNS_TO_SETTLE {
            if !self.turn() {
                return false;
            }
            self.event_loop.reactor.io.channels.note_memory_events();
            let is_due = self.event_loop.next_deadline().is_some_and(|first| first <= self.now());
            let has_mail = !self.event_loop.reactor.io.handle().member.mailbox.is_empty();
            if !is_due && !has_mail && !self.event_loop.has_work() {
                return true;
            }
        }
        panic!("the simulated loop is still busy after {MAX_TURNS_TO_SETTLE} turns");
    }

    /// Settles again and again until `is_done`, for an answer that another thread gives. The
    /// simulation's clock stands still meanwhile.
    ///
    /// # Panics
    /// As [`settle`](Self::settle) does, or if the loop ends or a real minute passes first.
    #[track_caller]
    pub fn settle_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        loop {
            let is_alive = self.settle();
            if is_done(self) {
                return;
            }
            assert!(is_alive, "the simulated loop ended before the condition held");
            assert!(
                start.elapsed() < LONGEST_WAIT,
                "the condition is false after {LONGEST_WAIT:?}"
            );
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Moves the clock on, settling at each deadline on the way. `false` once the loop has ended.
    #[track_caller]
    pub fn advance(&mut self, time: Duration) -> bool {
        // The clock's last value stands for "never".
        let end = self.event_loop.reactor.io.channels.clock().after(time).min(Nanos::MAX - 1);
        while self.settle() {
            if self.now() >= end {
                return true;
            }
            let next = self.event_loop.next_deadline().map_or(end, |first| first.min(end));
            self.event_loop.reactor.io.channels.clock_mut().set(next);
        }
        false
    }

    /// See [`EventLoop::context`].
    pub fn context(&mut self) -> LoopContext<'_, S> {
        self.event_loop.context()
    }

    /// The loop's state.
    pub fn state(&mut self) -> &mut S {
        self.event_loop.state()
    }

    /// The loop's handle, for sending it tasks, shutting it down or reading its metrics.
    pub fn handle(&self) -> LoopHandle<S> {
        self.event_loop.handle()
    }

    fn panics(&self) -> u64 {
        self.event_loop.reactor.io.channels.metrics().panics.get()
    }

    fn now(&self) -> Nanos {
        self.event_loop.reactor.io.channels.clock().now()
    }
}

impl Connect {
    /// The name or addresses that the channel asked for.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Lets it connect, and settles. If the channel has given up, the peer sees a reset.
    pub fn accept<S>(self, simulation: &mut Simulation<S>) -> Peer {
        let wire = MemoryWire::default();
        let channels = &mut simulation.event_loop.reactor.io.channels;
        wire.state().is_reset_by_loop = !channels.is_open(self.id.token);
        channels.connected(self.id.token, Link::in_memory(wire.clone()));
        simulation.settle();
        Peer { id: self.id, wire }
    }

    /// Refuses it, and settles.
    pub fn refuse<S>(self, simulation: &mut Simulation<S>) {
        let channels = &mut simulation.event_loop.reactor.io.channels;
        channels.resolved(self.id.token, Err(io::ErrorKind::ConnectionRefused.into()));
        simulation.settle();
    }
}

impl<S> fmt::Debug for Simulation<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("now", &Duration::from_nanos(self.now())).finish()
    }
}
