//! One run: the steps that the world outside the loop takes, and the checks after each.

use crate::actor::{self, Actor};
use crate::seeds;
use crate::world::{CLOSE_TIMEOUT, CONNECT_TIMEOUT, DEADLOCK_TIMEOUT};
use crate::world::{
    Connection, HIGH_WATERMARK, INPUT_CAP, MAX_OWED_REPLIES, PROGRESS_TIMEOUT, World, stream,
};
use loopwright::testing::{Fault, Simulation};
use loopwright::{Builder, Idle, Settings};
use std::time::{Duration, Instant};

const STEPS_PER_RUN: u64 = 400;

#[test]
fn the_guarantees_hold_whatever_happens() {
    let wanted = "aborted buffer_budget close_timeout closed connect_failed connect_timeout \
        deadlock_timeout eof handler idle_timeout input_cap output_cap panicked handover \
        reset shutdown shutdown_deadline";
    seeds::explore(STEPS_PER_RUN, wanted, |seed| {
        let mut simulation = wander(seed, STEPS_PER_RUN);
        check_nothing_is_stuck(&mut simulation);
        shut_down(&mut simulation, STEPS_PER_RUN / 10);
        check_sums(&mut simulation);
        let handover = (simulation.state().handovers > 0).then_some("handover");
        simulation.handle().metrics().closes.into_keys().chain(handover).collect()
    });
}

/// Makes a loop and takes random steps with it.
pub fn wander(seed: u64, steps: u64) -> Simulation<World> {
    let mut world = World::new(seed);
    let settings = Settings::default()
        .watermarks(HIGH_WATERMARK / 2, HIGH_WATERMARK)
        .output_cap(8000)
        .input_cap(INPUT_CAP)
        .read_ahead([0, 5000][world.rng.usize(..2)])
        .max_owed_replies(MAX_OWED_REPLIES)
        .close_timeout(CLOSE_TIMEOUT)
        .progress_timeout(PROGRESS_TIMEOUT)
        .deadlock_timeout(DEADLOCK_TIMEOUT)
        .connect_timeout(CONNECT_TIMEOUT)
        .idle_timeout(Idle::Both, world.idle_timeout.unwrap_or(Duration::MAX));
    let builder = Builder::new().settings(settings).buffer_budget(world.buffer_budget);
    let mut simulation = Simulation::of(builder.build(world).unwrap());
    simulation.allow_panics();
    for _ in 0..steps {
        step(&mut simulation);
        check(&mut simulation);
    }
    simulation
}

fn step(simulation: &mut Simulation<World>) {
    let now = simulation.context().now();
    let world = simulation.state();
    let (choice, index) = (world.rng.usize(..100), world.any_connection());
    match (choice, index) {
        (0..4, _) | (_, None) => open(simulation),
        (4, _) => actor::dial(&mut simulation.context()),
        (5..9, _) => answer_connect(simulation),
        (9..50, Some(index)) => act_as_peer(world, index, now),
        (50..62, Some(index)) => actor::meddle(&mut simulation.context(), index),
        (62..72, _) if !world.replies.is_empty() => {
            let owed = world.replies.swap_remove(world.rng.usize(..world.replies.len()));
            if world.rng.bool() {
                owed.reply.send(());
            }
        }
        (72..76, Some(index)) => {
            let number = world.tasks_sent;
            let sent = simulation.handle().execute(move |cx| {
                assert_eq!(cx.state().tasks_run, number, "a task out of order");
                cx.state().tasks_run += 1;
                actor::meddle(cx, index);
            });
            simulation.state().tasks_sent += u64::from(sent.is_ok());
        }
        (76..84, _) => {
            let time = Duration::from_micros(world.rng.u64(..80_000));
            simulation.advance(time);
        }
        (84..92, _) => _ = simulation.settle(),
        _ => _ = simulation.turn(),
    }
}

fn open(simulation: &mut Simulation<World>) {
    let index = simulation.state().add_connection();
    let peer = simulation.open(Actor::new(index));
    simulation.state().connections[index].peer = Some(peer);
}

fn answer_connect(simulation: &mut Simulation<World>) {
    let Some(connect) = simulation.next_connect() else { return };
    let world = simulation.state();
    let index = world.dialling.pop_front().unwrap();
    let (is_refused, id) = (world.rng.usize(..4) == 0, world.connections[index].id.unwrap());
    if is_refused || simulation.context().channel(id).is_none() {
        return connect.refuse(simulation);
    }
    let peer = connect.accept(simulation);
    simulation.state().connections[index].peer = Some(peer);
}

fn act_as_peer(world: &mut World, index: usize, now: Instant) {
    let (choice, len) = (world.rng.usize(..100), world.any_len());
    let faults = [
        Fault::Short(len),
        Fault::Short(1),
        Fault::Interrupted,
        Fault::WouldBlock,
        Fault::NoBuffers,
    ];
    let fault = faults[world.rng.usize(..faults.len())];
    let it = &mut world.connections[index];
    let Some(peer) = it.peer.as_ref().filter(|_| it.peer_reset.is_none()) else { return };
    match choice {
        0..55 if !it.peer_finished => {
            peer.send(stream(index, it.peer_sent, len));
            it.peer_sent += len;
        }
        55..62 => peer.read_at_most(0),
        62..68 => peer.read_at_most(len),
        68..76 => peer.read_freely(),
        76..85 => peer.fault_read(fault),
        85..94 => peer.fault_write(fault),
        94..98 => {
            peer.shutdown_write();
            it.peer_finished = true;
        }
        98.. => {
            peer.reset();
            it.peer_reset = Some(now);
        }
        _ => {}
    }
}

pub fn check(simulation: &mut Simulation<World>) {
    check_replies(simulation);
    let handle = simulation.handle();
    let (metrics, world) = (handle.metrics(), simulation.state());
    assert_eq!(metrics.panics, world.planned_panics, "a check inside a callback failed");
    for (index, it) in world.connections.iter_mut().enumerate() {
        let Some(peer) = &it.peer else { continue };
        let output = peer.take_output();
        assert!(
            output == stream(index, it.peer_received, output.len()),
            "the wrong output on {index}"
        );
        it.peer_received += output.len();
        it.taken = it.peer_sent - peer.unread_bytes();
        if peer.saw_eof() {
            assert_eq!(it.peer_received, it.promised, "a FIN before all the output of {index}");
        }
        let Some(end) = &it.end else { continue };
        let what = format!("connection {index}, which ended with {}", end.label);
        // The write that passes a limit is discarded too, but says so itself.
        assert!(it.peer_received + end.discarded >= it.written, "output silently lost on {what}");
        if end.is_clean {
            assert_eq!((it.peer_received, end.discarded), (it.written, 0), "{what}");
            assert!(!peer.saw_reset(), "{what}");
        } else {
            assert!(
                peer.saw_eof() || peer.saw_reset() || it.peer_reset.is_some() || it.written == 0,
                "{what}"
            );
        }
        it.peer = None;
    }
}

/// A worker can tell whether anybody still waits for its answer.
fn check_replies(simulation: &mut Simulation<World>) {
    let now = simulation.context().now();
    let world = simulation.state();
    for owed in &world.replies {
        let (index, it) = (owed.index, &world.connections[owed.index]);
        if it.end.is_some() || owed.deadline.is_some_and(|at| at < now) {
            assert!(owed.reply.is_closed(), "nobody waits for an open reply of {index}");
        } else if !it.is_closing && !it.got_closing && owed.deadline != Some(now) {
            // A failure closes the reply at once, but `on_closing` comes only in the next turn.
            let is_sound = it.peer_reset.is_none() && world.is_calm;
            assert!(!is_sound || !owed.reply.is_closed(), "{index} waits for a closed reply");
        }
    }
}

/// Once every channel has ended, the loop's counters agree with what the peers and handlers saw.
fn check_sums(simulation: &mut Simulation<World>) {
    let (metrics, world) = (simulation.handle().metrics(), simulation.state());
    let sum =
        |part: fn(&Connection) -> usize| world.connections.iter().map(part).sum::<usize>() as u64;
    assert_eq!(metrics.sent_bytes, sum(|it| it.peer_received), "sent bytes");
    assert_eq!(
        metrics.discarded_bytes,
        sum(|it| it.end.as_ref().unwrap().discarded),
        "lost output"
    );
    // Input that is still in the socket when its channel ends counts as received and discarded.
    let (received, arrived) = (metrics.received_bytes, sum(|it| it.taken)..=sum(|it| it.peer_sent));
    assert!(arrived.contains(&received), "{received} bytes count as received, of {arrived:?}");
    assert_eq!(
        metrics.discarded_input_bytes,
        received - sum(|it| it.consumed - it.dropped),
        "lost input"
    );
    assert_eq!(metrics.handovers, world.handovers, "handovers");
    assert_eq!(metrics.closes.values().sum::<u64>(), sum(|_| 1), "closes");
}

/// With every obstacle gone, all input is delivered and all output sent, without a new event.
fn check_nothing_is_stuck(simulation: &mut Simulation<World>) {
    let world = simulation.state();
    world.is_calm = true;
    world.replies.clear();
    world.connections.iter().filter_map(|it| it.peer.as_ref()).for_each(|peer| peer.read_freely());
    simulation.advance(Duration::from_millis(60));
    check(simulation);
    let metrics = simulation.handle().metrics();
    let world = simulation.state();
    assert_eq!(
        (world.tasks_run, metrics.open_channels),
        (world.tasks_sent, world.live_handlers as u64)
    );
    let has_room = world.has_room(metrics.buffered_bytes);
    for (index, it) in world.connections.iter().enumerate().filter(|(_, it)| it.peer.is_some()) {
        let deliverable = if it.peer_reset.is_some() { it.peer_received } else { it.promised };
        assert_eq!((it.owed, it.peer_received), (0, deliverable), "output is stuck on {index}");
        if has_room && !it.is_paused && !it.is_closing && it.shown - it.consumed <= INPUT_CAP {
            assert_eq!(
                (it.shown, it.got_eof),
                (it.peer_sent, it.peer_finished),
                "input is stuck on {index}"
            );
            assert!(it.peer_reset.is_none(), "a reset went unnoticed on {index}");
        }
    }
    world.is_calm = false;
}

fn shut_down(simulation: &mut Simulation<World>, steps: u64) {
    (0..steps).for_each(|_| step(simulation));
    // Every wait has a shorter bound than the long grace, so only the short one can run out.
    let grace =
        [Duration::from_millis(80), Duration::from_secs(3600)][simulation.state().rng.usize(..2)];
    simulation.handle().shutdown(grace);
    for _ in 0..steps {
        if !simulation.turn() {
            break;
        }
        step(simulation);
        check(simulation);
    }
    assert!(!simulation.advance(grace), "the loop outlived its deadline");
    check(simulation);
    let metrics = simulation.handle().metrics();
    let world = simulation.state();
    assert_eq!((world.live_handlers, world.tasks_run), (0, world.tasks_sent));
    assert_eq!([metrics.open_channels, metrics.pending_closes, metrics.buffered_bytes], [0; 3]);
}
