//! Whatever keeps a loop busy, its sockets, timers and tasks are served, and it can be stopped.

use crate::fixtures::*;
use crate::support::*;
use loopwright::{Address, Builder, Io, LoopContext};
use std::io::Write;
use std::time::Duration;

fn assert_responsive(server: Server) {
    let (mut client, events) = (server.connect(), Events::new());
    (0..20).for_each(|_| ping(&mut client));
    let fired = events.clone();
    let mut task = Some(move |_: &mut LoopContext<'_>| fired.push("timer"));
    wait_until("there is room in the queue", || {
        task = server.handle.schedule(millis(1), task.take().unwrap()).err().map(|it| it.value);
        task.is_none()
    });
    events.expect(&["timer"]);
    drop(client);
    server.group.shutdown(HOUR);
    block_on(server.group.ended());
}

#[test]
fn work_that_renews_itself_starves_nothing() {
    fn defer(cx: &mut LoopContext<'_>) {
        cx.defer(defer);
    }
    fn rearm(cx: &mut LoopContext<'_>) {
        cx.schedule(Duration::ZERO, rearm);
    }
    fn tick(cx: &mut LoopContext<'_>) {
        cx.schedule_every(Duration::ZERO, |_, _| {});
    }
    for work in [renew_for_ever, defer, rearm, tick] {
        let server = Server::start(|| Echo);
        ask(&server.handle, work);
        assert_responsive(server);
    }
}

#[test]
fn a_flood_of_tasks_starves_nothing() {
    let server = Server::with_builder(Builder::new().task_queue_limit(50_000), || Echo);
    let _floods = [(); 4].map(|()| {
        let handle = server.handle.clone();
        repeat(move || {
            if handle.execute(|_| {}).is_err() {
                std::thread::sleep(millis(1));
            }
        })
    });
    assert_responsive(server);
}

#[test]
fn a_backlog_of_slow_tasks_or_timers_is_spread_over_turns() {
    let mut event_loop = loopwright::EventLoop::with_state(0).unwrap();
    let slow = |cx: &mut LoopContext<'_, u32>| {
        std::thread::sleep(millis(2));
        *cx.state() += 1;
    };
    for _ in 0..10 {
        event_loop.handle().execute(slow).unwrap();
        event_loop.context().defer(slow);
        event_loop.context().schedule(Duration::ZERO, slow);
    }
    for turns in 1..=10 {
        event_loop.turn(None).unwrap();
        assert_eq!(*event_loop.state(), 3 * turns);
    }
}

#[test]
fn busy_sockets_starve_nothing() {
    let server = Server::start(|| Echo);
    let sink = |_: &_| Probe::new(&Events::new()).on("shutdown", |cx| cx.abort());
    let address = server.group.listen(LOOPBACK, sink).unwrap();
    let _floods = [(); 3].map(|()| {
        let mut stream = connect(&address);
        repeat(move || _ = stream.write(&[0; 64 * KIB]))
    });
    wait_until("they are flooding", || server.handle.metrics().received_bytes > MIB as u64);
    assert_responsive(server);
}

#[test]
fn reconnecting_from_on_close_for_ever_starves_nothing() {
    fn dial(io: &mut Io) {
        if !io.is_shutting_down() {
            io.connect(Address::Unnamed, Probe::new(&Events::new()).on("close", |cx| dial(cx)));
        }
    }
    let server = Server::start(|| Echo);
    ask(&server.handle, |cx| dial(cx));
    wait_until("it fails", || server.handle.metrics().closes.get("connect_failed") > Some(&100));
    assert_responsive(server);
}

#[test]
#[cfg(target_os = "linux")] // Elsewhere a socket may never hold a whole budget.
fn floods_get_as_much_of_a_turn_as_all_else_took_and_at_least_one_read() {
    let (mut event_loop, reads) = (loopwright::EventLoop::new().unwrap(), Events::new());
    let seen = reads.clone();
    let sink = move |_: &_| {
        let seen = seen.clone();
        Probe::new(&Events::new()).read(move |cx, input| {
            seen.push(cx.id().to_string());
            std::thread::sleep(millis(20));
            Ok(input.len())
        })
    };
    let listen = loopwright::Listen::from(LOOPBACK).configure(|it| it.receive_buffer(MIB));
    let address = event_loop.listen(listen, sink).unwrap();
    let floods = [(); 3].map(|()| {
        let mut stream = connect(&address);
        repeat(move || _ = stream.write(&[0; 64 * KIB]))
    });
    let mut channels_served_after = |other_work: Duration| {
        std::thread::sleep(other_work);
        event_loop.turn(Some(PATIENCE)).unwrap();
        std::collections::BTreeSet::from_iter(reads.take()).len()
    };
    wait_until("they are served one a turn", || {
        (0..6).all(|_| channels_served_after(Duration::ZERO) == 1)
    });
    wait_until("all are served in one turn", || channels_served_after(millis(200)) == 3);
    drop((event_loop, floods));
}

#[test]
fn a_turn_runs_4096_quick_tasks_of_each_kind() {
    let mut simulation = loopwright::testing::Simulation::with_state([0; 3]).unwrap();
    simulation.advance(HOUR);
    for _ in 0..5000 {
        simulation.handle().execute(|cx| cx.state()[0] += 1).unwrap();
        simulation.context().defer(|cx| cx.state()[1] += 1);
        simulation.context().schedule(Duration::ZERO, |cx| cx.state()[2] += 1);
    }
    for wanted in [4096, 5000] {
        simulation.turn();
        assert_eq!(*simulation.state(), [wanted; 3]);
    }
}

#[test]
fn slow_tasks_behind_many_quick_ones_are_noticed_within_16() {
    let mut event_loop = loopwright::EventLoop::with_state(0).unwrap();
    (0..520).for_each(|_| event_loop.context().defer(|_| {}));
    for _ in 0..100 {
        event_loop.context().defer(|cx| {
            std::thread::sleep(millis(1));
            *cx.state() += 1;
        });
    }
    while *event_loop.state() == 0 {
        event_loop.turn(None).unwrap();
    }
    assert!(*event_loop.state() <= 16);
}
