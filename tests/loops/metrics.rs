//! The counters and histograms follow what the loop does.

use crate::fixtures::*;
use crate::support::*;
use loopwright::EventLoop;
use std::io::Write;
use std::thread;
use std::time::Duration;

#[test]
fn traffic_and_closes_are_counted() {
    let server = Server::start(|| {
        Probe::new(&Events::new()).read(|cx, input| {
            if input == b"!" {
                cx.abort();
            }
            cx.write(input);
            Ok(input.len())
        })
    });
    let mut clients = [(); 3].map(|()| server.connect());
    clients.iter_mut().for_each(ping);
    let now = ask(&server.handle, |cx| cx.handle().metrics());
    assert_eq!((now.open_channels, now.received_bytes, now.sent_bytes), (3, 12, 12));
    assert!(now.ready_channels.sum() >= 4 && now.closes.is_empty());
    clients[0].write_all(b"!").unwrap();
    wait_until("one has closed", || server.handle.metrics().open_channels == 2);
    drop(clients);
    wait_until("all have closed", || server.handle.metrics().open_channels == 0);
    assert_eq!(Vec::from_iter(server.handle.metrics().closes), [("aborted", 1), ("eof", 2)]);
}

#[test]
fn the_gauges_follow_a_close_that_waits_for_its_peer() {
    let server = Server::start(|| {
        Probe::new(&Events::new()).read(|cx, input| {
            cx.write(&pattern(32 * MIB));
            cx.close();
            Ok(input.len())
        })
    });
    let mut client = server.connect();
    client.write_all(b"x").unwrap();
    wait_until("it is closing", || server.handle.metrics().pending_closes == 1);
    let now = ask(&server.handle, |cx| cx.handle().metrics());
    assert!((32 * MIB..33 * MIB).contains(&((now.buffered_bytes + now.sent_bytes) as usize)));
    reset(client);
    wait_until("it has closed", || server.handle.metrics().open_channels == 0);
    let now = ask(&server.handle, |cx| cx.handle().metrics());
    assert_eq!((now.pending_closes, now.buffered_bytes), (0, 0));
    // What the kernel held at the reset counts as both.
    assert!(now.discarded_bytes + now.sent_bytes >= 32 * MIB as u64);
    assert!(now.discarded_bytes <= 32 * MIB as u64);
}

#[test]
fn a_stall_shows_while_it_lasts_and_in_the_histograms_afterwards() {
    const STALL: Duration = Duration::from_millis(30);
    let server = Server::start(|| Echo);
    let held = hold(&server.handle);
    let before = server.handle.metrics();
    (0..5).for_each(|_| server.handle.execute(|_| {}).unwrap());
    thread::sleep(STALL);
    let stuck = server.handle.metrics();
    assert_eq!((stuck.turns, stuck.pending_tasks), (before.turns, before.pending_tasks + 5));
    drop(held);
    let after = ask(&server.handle, |cx| cx.handle().metrics());
    for histogram in [after.busy_time, after.task_delay] {
        assert!(histogram.quantile(1.0) >= STALL.as_nanos() as u64, "{histogram:?}");
    }
}

#[test]
fn time_that_the_host_keeps_makes_timers_late_and_is_not_the_loops() {
    let mut event_loop = EventLoop::new().unwrap();
    let start = std::time::Instant::now();
    event_loop.turn(Some(millis(20))).unwrap();
    event_loop.context().schedule(millis(10), |_| {});
    thread::sleep(millis(60));
    event_loop.turn(None).unwrap();
    let (now, in_turns) = (event_loop.handle().metrics(), start.elapsed() - millis(60));
    assert_eq!([now.turns, now.select_time.count(), now.busy_time.count()], [2; 3]);
    assert!(now.timer_lateness.p50() >= 50_000_000 && now.select_time.p99() >= 20_000_000);
    assert!(now.busy_time.sum() + now.select_time.sum() <= in_turns.as_nanos() as u64);
}
