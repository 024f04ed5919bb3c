//! Two channels in a relay, each plain or TLS, whose peers stall, finish, leave and reset at random.

use crate::far::{self, Configs, Far};
use crate::seeds;
use crate::world::stream;
use fastrand::Rng;
use loopwright::rustls::Connection;
use loopwright::testing::Simulation;
use loopwright::{Builder, ChannelId, CloseReason, Context, Handler, LoopContext, Settings};
use std::io;
use std::time::Duration;

/// At most: short runs leave a handshake or a stream unfinished.
pub const STEPS_PER_RUN: u64 = 160;
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
/// A held-up source is checked every 5 s, and then each channel may wait out a close timeout.
pub const RESET_TIMEOUT: Duration = Duration::from_secs(5 + 2 * CLOSE_TIMEOUT.as_secs());

#[derive(Default)]
pub struct Relay {
    ids: Vec<ChannelId>,
    /// Whether the call to `relay` succeeded, once it has been made.
    is_joined: Option<bool>,
    /// Whether a timeout may end a relay whose peers are both sound.
    may_time_out: bool,
    pub reasons: [Option<CloseReason>; 2],
}

fn join(cx: &mut LoopContext<'_, Relay>) {
    let (ids, None) = (cx.state().ids.clone(), cx.state().is_joined) else { return };
    let is_joined = cx.relay(ids[0], ids[1]).is_ok();
    cx.state().is_joined = Some(is_joined);
    for id in ids.into_iter().filter(|_| !is_joined) {
        cx.channel(id).into_iter().for_each(|mut channel| channel.abort());
    }
}

/// Consumes nothing, so that the relay inherits all the input.
struct Near {
    index: usize,
    session: Option<Connection>,
    pauses: bool,
    joins_on_read: bool,
}

impl Handler<Relay> for Near {
    fn on_open(&mut self, cx: &mut Context<'_, Relay>) -> io::Result<()> {
        if self.pauses {
            cx.pause_reading();
        }
        self.session.take().map_or(Ok(()), |session| cx.start_tls(session))
    }

    fn on_read(&mut self, cx: &mut Context<'_, Relay>, _: &[u8]) -> io::Result<usize> {
        assert_eq!(cx.state().is_joined, None, "on_read in a relay");
        if self.joins_on_read {
            join(cx);
        }
        Ok(0)
    }

    fn on_eof(&mut self, cx: &mut Context<'_, Relay>, _: &[u8]) -> io::Result<()> {
        assert_eq!(cx.state().is_joined, None, "on_eof in a relay");
        join(cx);
        Ok(())
    }

    fn on_close(&mut self, cx: &mut Context<'_, Relay>, reason: CloseReason) {
        assert!(cx.state().reasons[self.index].replace(reason).is_none(), "a second on_close");
    }
}

fn open(simulation: &mut Simulation<Relay>, rng: &mut Rng, configs: &Configs) -> Far {
    let (near, far) = far::sessions(rng, configs);
    let (index, pauses) = (simulation.state().ids.len(), rng.u8(..4) == 0);
    let peer = simulation.open(Near { index, session: near, pauses, joins_on_read: rng.bool() });
    simulation.state().ids.push(peer.id());
    Far::new(index, peer, far)
}

pub fn check(simulation: &mut Simulation<Relay>, fars: &mut [Far; 2]) {
    let relay = simulation.state();
    let is_sound =
        !relay.may_time_out && fars.iter().all(|it| it.reset_at.is_none() && !it.is_truncated);
    assert!(!is_sound || relay.is_joined != Some(false), "a sound relay was refused");
    for (index, reason) in relay.reasons.iter().enumerate() {
        let [far, other] = fars.get_disjoint_mut([index, 1 - index]).unwrap();
        let bytes = far.receive(reason.is_some());
        assert!(bytes == stream(other.index, far.received, bytes.len()), "wrong bytes on {index}");
        far.received += bytes.len();
        assert!(far.received <= other.sent, "too many bytes on {index}");
        if far.saw_clean_end && relay.is_joined == Some(true) {
            let is_whole = other.has_sent_its_end() && far.received == other.sent;
            assert!(is_whole, "a cut stream ended cleanly on {index}: {:?}", relay.reasons);
        }
        // An idle timeout counts as a clean reason, but it resets a relay that has not finished.
        let reason = reason.as_ref().filter(|it| !matches!(it, CloseReason::IdleTimeout));
        if let Some(reason) = reason.filter(|it| is_sound || it.is_clean()) {
            let is_clean = reason.is_clean() && far.saw_clean_end && !far.peer.saw_reset();
            assert!(is_clean, "{index} ended badly: {:?}", relay.reasons);
        }
    }
}

fn advance(simulation: &mut Simulation<Relay>, time: Duration) {
    let before = simulation.handle().metrics().turns;
    simulation.advance(time);
    assert!(simulation.handle().metrics().turns - before < 200, "the loop spins");
}

/// Enough round trips for a handshake, and enough time for every scripted fault.
pub fn exchange(simulation: &mut Simulation<Relay>, fars: &mut [Far; 2]) {
    for _ in 0..4 {
        fars.iter_mut().for_each(|far| far.transmit(usize::MAX));
        advance(simulation, Duration::from_millis(100));
        check(simulation, fars);
    }
}

/// Takes random steps with two new channels, and leaves them joined if they can be.
///
/// Without `timeouts` those that could end a stall are off, so that no stall excuses a failure.
pub fn wander(
    rng: &mut Rng,
    timeouts: Option<Settings>,
    configs: &Configs,
) -> (Simulation<Relay>, [Far; 2]) {
    let relay = Relay { may_time_out: timeouts.is_some(), ..Relay::default() };
    let never = Duration::MAX;
    let settings = timeouts
        .unwrap_or(Settings::default().handshake_timeout(never).deadlock_timeout(never))
        .watermarks(500, 1000)
        .read_ahead([0, 5000][rng.usize(..2)])
        .close_timeout(CLOSE_TIMEOUT);
    let event_loop = Builder::new().settings(settings).build(relay).unwrap();
    let mut simulation = Simulation::of(event_loop);
    let mut fars = [(); 2].map(|()| open(&mut simulation, rng, configs));
    take_steps(&mut simulation, &mut fars, rng);
    (simulation, fars)
}

fn take_steps(simulation: &mut Simulation<Relay>, fars: &mut [Far; 2], rng: &mut Rng) {
    if rng.bool() {
        exchange(simulation, fars);
    }
    for _ in 0..rng.u64(..STEPS_PER_RUN) {
        match rng.u8(..100) {
            0..65 => fars[rng.usize(..2)].act(rng, simulation.context().now()),
            65..72 => join(&mut simulation.context()),
            72..80 => advance(simulation, Duration::from_micros(rng.u64(..5000))),
            80..82 => advance(simulation, Duration::from_secs(rng.u64(..40))),
            _ => _ = simulation.turn(),
        }
        check(simulation, fars);
    }
    join(&mut simulation.context());
}

/// Gives the labels of the ways in which it ended.
fn run(seed: u64, configs: &Configs) -> Vec<&'static str> {
    let rng = &mut Rng::with_seed(seed);
    let (simulation, fars) = &mut wander(rng, None, configs);
    if rng.bool() {
        check_resets_end_it(simulation, fars);
    }
    let promise = check_nothing_is_stuck(simulation, fars);
    let metrics = simulation.handle().metrics();
    assert_eq!([metrics.open_channels, metrics.pending_closes, metrics.buffered_bytes], [0; 3]);
    let reasons = simulation.state().reasons.iter();
    reasons.map(|it| it.as_ref().expect("no on_close").label()).chain(promise).collect()
}

/// With the obstacles left in place, and no help from either peer.
fn check_resets_end_it(simulation: &mut Simulation<Relay>, fars: &mut [Far; 2]) {
    advance(simulation, RESET_TIMEOUT + Duration::from_secs(1));
    check(simulation, fars);
    let reasons = &simulation.state().reasons;
    for far in fars.iter().filter(|it| it.reset_at.is_some()) {
        // A reset that comes after both ends of a stream harms nothing.
        let is_late = reasons[far.index].as_ref().is_some_and(CloseReason::is_clean);
        assert!(is_late || reasons.iter().all(Option::is_some), "a reset left {reasons:?}");
    }
}

/// Gives a label if a stream had to outlive its source's reset.
fn check_nothing_is_stuck(
    simulation: &mut Simulation<Relay>,
    fars: &mut [Far; 2],
) -> Option<&'static str> {
    fars.iter().for_each(|far| far.peer.read_freely());
    exchange(simulation, fars);
    let (now, mut label) = (simulation.context().now(), None);
    let is_joined = simulation.state().is_joined == Some(true);
    for (from, to) in [(&fars[0], &fars[1]), (&fars[1], &fars[0])] {
        let is_kept = from.reset_at.is_none_or(|at| from.is_whole && now - at < CLOSE_TIMEOUT);
        if is_joined && is_kept && !from.is_truncated && !to.is_truncated && to.reset_at.is_none() {
            let (got, wanted) = ((to.received, to.saw_clean_end), (from.sent, from.is_finished));
            assert_eq!(got, wanted, "stuck or lost on the way to {}", to.index);
            label = label.or(from.reset_at.map(|_| "whole_despite_reset"));
        }
    }
    if fars.iter().all(|it| it.reset_at.is_none() && !it.is_truncated) {
        fars.iter_mut().for_each(Far::finish);
        exchange(simulation, fars);
    } else {
        advance(simulation, RESET_TIMEOUT);
        check(simulation, fars);
    }
    label
}

#[test]
fn a_relay_passes_on_whole_streams_and_only_those_end_cleanly() {
    let configs = far::configs();
    let wanted = "aborted eof relay_failed reset tls truncated whole_despite_reset";
    seeds::explore(STEPS_PER_RUN, wanted, |seed| run(seed, &configs));
}
