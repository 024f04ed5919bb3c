//! Once its peer has gone or stalled, every channel ends within its stated bound.
//!
//! Nothing helps the loop here: replies stay unanswered, pauses stay on, and no peer acts again.

use crate::far::{self, Configs, Far};
use crate::relays::{self, RESET_TIMEOUT};
use crate::world::{CLOSE_TIMEOUT, CONNECT_TIMEOUT, DEADLOCK_TIMEOUT, HIGH_WATERMARK};
use crate::world::{Connection, MAX_OWED_REPLIES, PROGRESS_TIMEOUT, World};
use crate::{run, seeds};
use fastrand::Rng;
use loopwright::testing::Simulation;
use loopwright::{Idle, Settings};
use std::time::Duration;

const STEPS_PER_RUN: u64 = 200;
/// The relays keep the default.
const RELAY_PROGRESS_TIMEOUT: Duration = Duration::from_secs(600);
/// Timers, replies' deadlines and scripted faults are over in this time, and after it nothing makes progress.
const LAST_PROGRESS: Duration = Duration::from_millis(60);
/// A loop that is short of memory cuts a holder once channels have waited about this long.
const MEMORY_WAIT: Duration = Duration::from_secs(31);

/// The longest that a channel may stay open, and a label for the rule that says so.
type Bound = (Duration, &'static str);

/// The tightest of the rules that apply.
fn tightest(rules: impl IntoIterator<Item = (bool, Duration, &'static str)>) -> Option<Bound> {
    rules.into_iter().filter_map(|(applies, time, label)| applies.then_some((time, label))).min()
}

/// The first `on_idle` closes a channel. If it then cannot finish, the second resets it.
fn idle_rule(timeout: Option<Duration>) -> (bool, Duration, &'static str) {
    (timeout.is_some(), 2 * timeout.unwrap_or_default(), "idle")
}

#[test]
fn an_abandoned_channel_ends_within_its_bound() {
    let wanted = "closing closing_with_debt connecting deadlock fin idle reset unbounded";
    seeds::explore(STEPS_PER_RUN, wanted, abandon_channels);
}

fn abandon_channels(seed: u64) -> Vec<&'static str> {
    let simulation = &mut run::wander(seed, STEPS_PER_RUN);
    leave_or_stall(simulation);
    simulation.advance(LAST_PROGRESS);
    run::check(simulation);

    let buffered_bytes = simulation.handle().metrics().buffered_bytes;
    let world = simulation.state();
    let memory_wait = if world.has_room(buffered_bytes) { Duration::ZERO } else { MEMORY_WAIT };
    let (mut bounded, mut unbounded) = (Vec::new(), Vec::new());
    for (index, it) in world.connections.iter().enumerate().filter(|(_, it)| it.end.is_none()) {
        if it.is_open {
            check_handler_was_told(index, it);
        }
        match bound_of(it, world.idle_timeout, memory_wait) {
            Some(bound) => bounded.push((bound, index)),
            None if world.idle_timeout.is_none() && is_waiting_by_choice(it) => {
                unbounded.push(index)
            }
            None => {}
        }
    }
    bounded.sort();
    let mut elapsed = Duration::ZERO;
    for &((time, rule), index) in &bounded {
        simulation.advance(time - std::mem::replace(&mut elapsed, time));
        run::check(simulation);
        let it = &simulation.state().connections[index];
        assert!(
            it.end.is_some(),
            "connection {index} outlived the {time:?} of the rule `{rule}` (paused: {}, owed: {})",
            it.is_paused,
            it.owed
        );
    }
    simulation.advance(2 * PROGRESS_TIMEOUT);
    run::check(simulation);
    for &index in &unbounded {
        let label = simulation.state().connections[index].end.as_ref().map(|end| end.label);
        let is_spared = matches!(label, None | Some("buffer_budget" | "input_cap"));
        assert!(is_spared, "connection {index} may wait for ever, but ended with {label:?}");
    }
    let rules = bounded.into_iter().map(|((_, rule), _)| rule);
    rules.chain(unbounded.first().map(|_| "unbounded")).collect()
}

/// Each peer takes its last step, and the handlers stop acting of their own accord.
fn leave_or_stall(simulation: &mut Simulation<World>) {
    let now = simulation.context().now();
    let world = simulation.state();
    world.is_calm = true;
    for it in world.connections.iter_mut().filter(|it| it.peer_reset.is_none()) {
        let Some(peer) = &it.peer else { continue };
        if world.rng.bool() {
            peer.read_at_most(0);
        }
        match world.rng.u8(..3) {
            0 => {
                peer.shutdown_write();
                it.peer_finished = true;
            }
            1 => {
                peer.reset();
                it.peer_reset = Some(now);
            }
            _ => {}
        }
    }
}

/// A handler hears at once that its peer has gone or its channel is closing, whatever it waits for.
fn check_handler_was_told(index: usize, it: &Connection) {
    assert!(it.got_closing || !it.is_closing, "{index} is closing without on_closing");
    // A handover outlasts a reset for a while, so that the successor can have the last input.
    if it.peer_reset.is_some() && it.is_changing_hands {
        return;
    }
    assert!(it.got_closing || it.peer_reset.is_none(), "{index} was not told of the reset");
    let was_told = it.got_eof || it.got_hangup || it.got_closing;
    assert!(was_told || !it.peer_finished, "{index} was not told of the FIN");
}

fn bound_of(
    it: &Connection,
    idle_timeout: Option<Duration>,
    memory_wait: Duration,
) -> Option<Bound> {
    let Some(peer) = &it.peer else { return Some((CONNECT_TIMEOUT, "connecting")) };
    // With no reply owed, only the peer can be what holds the output up.
    let is_backed_up = it.owed == 0 && it.written - it.peer_received > HIGH_WATERMARK;
    // Input that only waits for memory may yet be read ahead, which would free the peer.
    let is_deadlocked = memory_wait.is_zero()
        && is_backed_up
        && !it.is_outbound
        && !it.is_paused
        && peer.unread_bytes() > 0;
    // Input that had to wait for memory is progress when it is read at last.
    let idle_timeout = idle_timeout.map(|timeout| timeout + memory_wait / 2);
    tightest([
        (it.peer_reset.is_some(), CLOSE_TIMEOUT, "reset"),
        (it.peer_finished, PROGRESS_TIMEOUT + memory_wait, "fin"),
        (it.is_closing && it.owed == 0, CLOSE_TIMEOUT, "closing"),
        (it.is_closing, PROGRESS_TIMEOUT, "closing_with_debt"),
        (is_deadlocked && !it.is_closing, DEADLOCK_TIMEOUT, "deadlock"),
        idle_rule(idle_timeout.filter(|_| !keeps_input_waiting(it))),
    ])
}

/// Whether input may be waiting for the application, which is not idleness.
fn keeps_input_waiting(it: &Connection) -> bool {
    let has_input = it.consumed < it.peer_sent || (it.peer_finished && !it.got_eof);
    let is_held = it.is_paused || it.is_changing_hands || it.owed >= MAX_OWED_REPLIES;
    has_input && is_held && !it.is_closing
}

/// Whether a channel without a bound is sure to be left alone. One that has both input and output
/// waiting may be deadlocked in a way that the model cannot see.
fn is_waiting_by_choice(it: &Connection) -> bool {
    it.shown == it.peer_sent || it.written == it.peer_received
}

#[test]
fn an_abandoned_relay_ends_within_its_bound() {
    let configs = far::configs();
    let run = |seed| Vec::from_iter(abandon_relay(seed, &configs));
    seeds::explore(2 * relays::STEPS_PER_RUN, "deadlock fin idle reset", run);
}

fn abandon_relay(seed: u64, configs: &Configs) -> Option<&'static str> {
    let rng = &mut Rng::with_seed(seed);
    let idle_timeout = (rng.u8(..3) == 0).then_some(Duration::from_secs(100));
    let deadlock_timeout = Duration::from_secs(60);
    let settings = Settings::default()
        .deadlock_timeout(deadlock_timeout)
        .idle_timeout(Idle::Both, idle_timeout.unwrap_or(Duration::MAX));
    let (simulation, fars) = &mut relays::wander(rng, Some(settings), configs);
    let both_flood = rng.u8(..3) == 0;
    for far in fars.iter_mut().filter(|it| it.reset_at.is_none()) {
        if both_flood || rng.bool() {
            far.peer.read_at_most(0);
        }
        match rng.u8(..6) {
            _ if both_flood => far.flood(simulation),
            0 | 1 => far.finish(),
            2 => far.reset(simulation.context().now()),
            _ => {}
        }
    }
    relays::exchange(simulation, fars);
    if simulation.state().reasons.iter().all(Option::is_some) {
        return None;
    }

    let any = |holds: fn(&Far) -> bool| fars.iter().any(holds);
    // A reset that follows the peer's own end may find its channel finished, and go unseen.
    let is_cut = any(|it| it.reset_at.is_some() && !it.has_sent_its_end());
    let has_left = any(|it| it.is_shut || it.reset_at.is_some());
    let is_deadlocked = !has_left && !any(|it| it.peer.unread_bytes() == 0);
    let (time, rule) = tightest([
        (is_cut, RESET_TIMEOUT, "reset"),
        // The channel that is cut first passes that on, and its partner may wait for its own peer.
        (has_left, RELAY_PROGRESS_TIMEOUT + relays::CLOSE_TIMEOUT, "fin"),
        (is_deadlocked, deadlock_timeout + relays::CLOSE_TIMEOUT, "deadlock"),
        idle_rule(idle_timeout),
    ])?;
    simulation.advance(time);
    relays::check(simulation, fars);
    let reasons = &simulation.state().reasons;
    let has_ended = reasons.iter().all(Option::is_some);
    assert!(has_ended, "a relay outlived the {time:?} of the rule `{rule}`: {reasons:?}");
    Some(rule)
}
