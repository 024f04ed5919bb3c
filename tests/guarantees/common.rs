//! Handlers and helpers that several subjects use.

pub use crate::fixtures::*;
pub use loopwright::testing::{Peer, Simulation};
pub use loopwright::{Builder, CloseReason, EventLoop, Handler, Idle, Metrics};
pub use std::cell::RefCell;
pub use std::io;
pub use std::rc::Rc;

use loopwright::TimerId;
use std::any::{Any, TypeId};
use std::time::Instant;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const TEN_MINUTES: Duration = Duration::from_secs(600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Something that a test does to its simulation.
pub type Step = fn(&mut Simulated);

/// Wraps a probe, and also reports `closing LABEL` and `hangup`.
pub struct Witness {
    probe: Probe,
    events: Events,
    last_words: Box<dyn FnMut(&mut Context<'_>)>,
    fails_in: &'static str,
}

impl Witness {
    pub fn new(events: &Events, probe: Probe) -> Self {
        Self { probe, events: events.clone(), last_words: Box::new(|_| {}), fails_in: "" }
    }

    pub fn plain(events: &Events) -> Self {
        Self::new(events, Probe::new(events))
    }

    pub fn echo(events: &Events) -> Self {
        Self::new(events, Probe::echo(events))
    }

    /// Runs `callback` in `on_closing`.
    pub fn last_words(self, callback: impl FnMut(&mut Context<'_>) + 'static) -> Self {
        Self { last_words: Box::new(callback), ..self }
    }

    /// Returns an error from the callback for this event, after the probe has run.
    pub fn failing_in(self, event: &'static str) -> Self {
        Self { fails_in: event, ..self }
    }

    fn outcome(&self, event: &str) -> io::Result<()> {
        if self.fails_in == event { Err(io::Error::other("on purpose")) } else { Ok(()) }
    }
}

impl Handler for Witness {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        let consumed = self.probe.on_read(cx, input)?;
        self.outcome("read").map(|()| consumed)
    }

    fn on_open(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.probe.on_open(cx).and(self.outcome("open"))
    }

    fn on_eof(&mut self, cx: &mut Context<'_>, rest: &[u8]) -> io::Result<()> {
        self.probe.on_eof(cx, rest).and(self.outcome("eof"))
    }

    fn on_writable(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.probe.on_writable(cx).and(self.outcome("writable"))
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, timer: TimerId) -> io::Result<()> {
        self.probe.on_timer(cx, timer).and(self.outcome("timer"))
    }

    fn on_idle(&mut self, cx: &mut Context<'_>, idle: Idle) -> io::Result<()> {
        self.probe.on_idle(cx, idle)
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.probe.on_shutdown(cx)
    }

    fn on_hangup(&mut self, _: &mut Context<'_>) -> io::Result<()> {
        self.events.push("hangup");
        self.outcome("hangup")
    }

    fn on_closing(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.events.push(format!("closing {}", reason.label()));
        (self.last_words)(cx);
    }

    fn on_close(&mut self, cx: &mut Context<'_>, reason: CloseReason) {
        self.probe.on_close(cx, reason);
    }

    fn wrapped(&mut self, wanted: TypeId) -> Option<&mut dyn Any> {
        (wanted == TypeId::of::<Probe>()).then_some(&mut self.probe as &mut dyn Any)
    }
}

pub fn simulate(builder: Builder) -> Simulation {
    Simulation::of(builder.build(()).unwrap())
}

/// One witness in a simulation, past its `open` event.
pub fn witnessed(make: impl FnOnce(&Events) -> Witness) -> Simulated {
    witnessed_with(Settings::default(), make)
}

pub fn witnessed_with(settings: Settings, make: impl FnOnce(&Events) -> Witness) -> Simulated {
    Log::capture().take_own();
    let (mut simulation, events) = (simulate(Builder::new().settings(settings)), Events::new());
    let peer = simulation.open(make(&events));
    events.expect(&["open"]);
    Simulated { simulation, peer, events }
}

impl Simulated {
    pub fn metrics(&self) -> Metrics {
        self.simulation.handle().metrics()
    }

    /// Relays the channel to a new one, and gives the peer of that one.
    pub fn relay(&mut self) -> Peer {
        self.act(|cx| crate::rig::relay_to(cx, "upstream:1", &Events::new()));
        self.simulation.next_connect().unwrap().accept(&mut self.simulation)
    }
}

pub fn closes(simulation: &Simulation) -> Vec<(&'static str, u64)> {
    Vec::from_iter(simulation.handle().metrics().closes.into_iter().filter(|it| it.1 > 0))
}

pub fn count_reset(peers: &[Peer]) -> usize {
    peers.iter().filter(|peer| peer.saw_reset()).count()
}

/// A probe that sends `content` in blocks while its channel is writable, and closes at the end.
pub fn producer(events: &Events, content: impl Into<Bytes>) -> Probe {
    let rest = Rc::new(RefCell::new(content.into()));
    let produce = move |cx: &mut Context<'_>| {
        let mut rest = rest.borrow_mut();
        while cx.is_writable() && !rest.is_empty() {
            let len = rest.len().min(16 * KIB);
            cx.write(&rest.split_to(len));
        }
        if rest.is_empty() {
            cx.close();
        }
    };
    Probe::new(events).on("open", produce.clone()).on("writable", produce)
}

/// Lets the peer take `step` bytes in each `period` until its stream ends, and gives what it took.
#[track_caller]
pub fn read_steadily(
    simulation: &mut Simulation,
    peer: &Peer,
    step: usize,
    period: Duration,
) -> Vec<u8> {
    for _ in 0..10_000 {
        if peer.saw_eof() || peer.saw_reset() {
            return peer.take_output();
        }
        peer.read_at_most(step);
        simulation.advance(period);
    }
    panic!("the stream never ended");
}

/// Opens a channel whose peer takes nothing, before the handler can write to it.
pub fn open_stalled(simulation: &mut Simulation, handler: impl Handler) -> Peer {
    let peer = simulation.open(Probe::new(&Events::new()));
    peer.read_at_most(0);
    simulation.context().with_handler(peer.id(), |_: &mut Probe, cx| {
        cx.replace_handler(handler);
        Ok(())
    });
    simulation.settle();
    peer
}

/// Turns a loop with real sockets on the test's own thread.
#[track_caller]
pub fn turn_until(event_loop: &mut EventLoop, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up turning the loop");
        event_loop.turn(Some(millis(1))).unwrap();
    }
}

/// A UDP socket whose sends block, and the socket that fails to read them. UDP on loopback drops
/// what it cannot deliver, so this is a Unix datagram socket in disguise.
#[cfg(target_os = "linux")]
pub fn blocking_udp() -> (std::net::UdpSocket, std::os::unix::net::UnixDatagram) {
    let (near, far) = std::os::unix::net::UnixDatagram::pair().unwrap();
    (std::os::fd::OwnedFd::from(near).into(), far)
}

/// Ignores datagrams, and reports `close LABEL`.
pub struct Mailer(pub Events);

impl loopwright::DatagramHandler for Mailer {
    fn on_datagram(
        &mut self,
        _: &mut loopwright::DatagramContext<'_>,
        _: &[u8],
        _: std::net::SocketAddr,
    ) -> io::Result<()> {
        Ok(())
    }

    fn on_close(&mut self, _: &mut loopwright::DatagramContext<'_>, reason: CloseReason) {
        self.0.push(format!("close {}", reason.label()));
    }
}
