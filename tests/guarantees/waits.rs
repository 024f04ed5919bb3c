//! A peer that has gone is noticed, and only the waits that the application chose have no end.

use crate::common::*;
use crate::rig::{assert_same, relay_to};
use crate::states::{State::*, *};
use loopwright::Listen;
use std::sync::{Arc, Mutex};

#[test]
fn a_connected_peer_may_wait_for_ever_unless_the_channel_is_closing() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        if state.is_closing() {
            it.simulation.advance(TEN_MINUTES);
            assert_all_ended(&it);
            assert!(it.peer.saw_reset() && !it.peer.saw_eof());
        } else if state != FinishedWriting {
            assert_eq!(it.after(DAY), NOTHING);
        }
    });
}

#[test]
fn a_channel_ends_within_ten_minutes_of_its_peers_fin() {
    in_every_state(|state| {
        let (mut it, replies) = state.enter(Settings::default());
        it.peer.shutdown_write();
        it.simulation.advance(TEN_MINUTES);
        assert_all_ended(&it);
        assert!(replies.iter().all(|reply| reply.is_closed()));
        assert!(!state.owes_output() || it.peer.saw_reset() && !it.peer.saw_eof());
    });
}

#[test]
fn the_progress_timeout_holds_after_a_fin_whatever_the_deadlock_timeout_is() {
    let settings = || Settings::default().progress_timeout(seconds(5));
    for deadlock_timeout in [MINUTE, Duration::MAX] {
        in_every_state(|state| {
            let (mut it, _replies) = state.enter(settings().deadlock_timeout(deadlock_timeout));
            it.peer.shutdown_write();
            it.simulation.advance(seconds(5));
            assert!(!state.owes_output() || it.metrics().open_channels == 0);
        });
    }
}

#[test]
fn a_channel_that_owes_output_gets_the_whole_ten_minutes() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        it.peer.shutdown_write();
        it.simulation.advance(TEN_MINUTES - millis(1));
        assert!(!state.owes_output() || it.metrics().open_channels == 1);
    });
}

#[test]
fn a_channel_ends_within_the_close_timeout_of_a_reset() {
    in_every_state(|state| {
        let (mut it, replies) = state.enter(Settings::default());
        it.peer.send("x");
        it.peer.reset();
        it.simulation.settle();
        assert!(replies.iter().all(|reply| reply.is_closed()));
        it.simulation.advance(seconds(30));
        assert_all_ended(&it);
    });
}

#[test]
fn a_reset_after_a_fin_also_ends_a_channel_within_the_close_timeout() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        it.peer.shutdown_write();
        it.simulation.advance(seconds(1));
        it.peer.reset();
        it.simulation.advance(seconds(30));
        assert_all_ended(&it);
    });
}

#[test]
fn an_idle_timeout_holds_in_every_state() {
    for kind in [Idle::Both, Idle::Write] {
        in_every_state(|state| {
            let (mut it, _replies) =
                state.enter(Settings::default().idle_timeout(kind, seconds(5)));
            assert!(it.after(seconds(5)).contains(&format!("idle {kind:?}")));
            it.simulation.advance(seconds(10));
            assert_all_ended(&it);
            assert!(!state.owes_output() || it.peer.saw_reset() && !it.peer.saw_eof());
        });
    }
}

#[test]
fn a_shutdown_ends_with_its_grace_in_every_state() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        it.simulation.handle().shutdown(seconds(5));
        assert!(state.is_closing() || it.settled().contains(&"shutdown".into()));
        assert!(!it.simulation.advance(seconds(5)));
        assert!(!state.owes_output() || it.peer.saw_reset() && !it.peer.saw_eof());
    });
}

#[test]
fn a_wait_after_a_fin_costs_few_turns() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        it.peer.shutdown_write();
        it.simulation.advance(HOUR);
        assert!(it.metrics().turns < 1000, "{}", it.metrics().turns);
    });
}

#[test]
fn the_progress_timeout_can_be_changed_or_turned_off() {
    let (mut it, _reply) = OwingReply.enter(Settings::default().progress_timeout(seconds(7)));
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["eof", "closing eof"]);
    assert_eq!(it.at(seconds(7)), ["close progress_timeout"]);
    let lines = Log::capture().take_own();
    assert!(matches!(&lines[..], [line] if line.contains("progress_timeout")), "{lines:?}");

    let (mut it, _reply) = OwingReply.enter(Settings::default().progress_timeout(Duration::MAX));
    it.peer.shutdown_write();
    assert_eq!(it.after(DAY), ["eof", "closing eof"]);
}

#[test]
fn a_half_open_channel_lives_for_as_long_as_it_makes_progress() {
    let mut it = Simulated::new(|events| Probe::new(events).on("eof", |_| {}));
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["eof"]);
    for _ in 0..5 {
        assert_eq!(it.after(TEN_MINUTES - seconds(1)), NOTHING);
        it.act(|cx| cx.write(b"news"));
    }
    assert_eq!(it.at(TEN_MINUTES), ["close progress_timeout"]);
}

#[test]
fn a_peer_that_half_closes_and_reads_slowly_gets_everything() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    it.act(|cx| cx.write(&pattern(MIB)));
    it.peer.shutdown_write();
    assert_same(&read_steadily(&mut it.simulation, &it.peer, 100_000, 9 * MINUTE), &pattern(MIB));
    assert!(it.peer.saw_eof());
}

#[test]
fn a_peer_that_keeps_sending_cannot_hold_a_closing_channel_open() {
    for state in [ClosingWithOutput, ClosingWithReply, Reading] {
        let (mut it, _replies) = state.enter(Settings::default());
        it.act(|cx| cx.close());
        for _ in 0..61 {
            it.peer.send("still here");
            it.simulation.advance(seconds(10));
        }
        assert_all_ended(&it);
    }
}

#[test]
fn departed_long_polls_give_their_places_back() {
    let (parked, events) = (Arc::new(Mutex::new(Vec::new())), Events::new());
    let server = Server::with_settings(Settings::default().progress_timeout(millis(200)), || Echo);
    let (shared, seen) = (Arc::clone(&parked), events.clone());
    let poll = move |_: &_| {
        let parked = Arc::clone(&shared);
        Probe::new(&seen).on("open", move |cx| parked.lock().unwrap().push(ask(cx, false)))
    };
    let address = server.group.listen(Listen::from(LOOPBACK).max_connections(5), poll).unwrap();
    for _ in 0..10 {
        let _client = connect(&address);
        events.until("open");
    }
    wait_until("the workers can tell that nobody waits", || {
        let parked = parked.lock().unwrap();
        parked.len() == 10 && parked.iter().all(|reply| reply.is_closed())
    });
}

/// Not every system shows the end of a stream behind unread input.
#[cfg(target_os = "linux")]
#[test]
fn the_end_of_a_real_peer_is_noticed_during_a_pause() {
    for is_reset in [true, false] {
        let settings = Settings::default().close_timeout(millis(100)).progress_timeout(millis(100));
        let live = Live::with(Builder::new().settings(settings), Probe::new);
        let (mut client, id) = live.connect();
        live.act(id, |cx| cx.pause_reading());
        client.write_all(b"x").unwrap();
        assert_eq!(live.settled(), NOTHING);
        if is_reset {
            reset(client)
        } else {
            drop(client)
        }
        let wanted = if is_reset { "close reset" } else { "close progress_timeout" };
        live.events.expect(&[wanted]);
    }
}

#[cfg(unix)]
#[test]
fn a_real_peer_that_half_closes_and_never_reads_is_cut() {
    let events = Events::new();
    let seen = events.clone();
    let server = Server::with_settings(small_buffers().progress_timeout(millis(200)), move || {
        Witness::new(&seen, Probe::new(&seen).on("open", |cx| _ = cx.write(&zeros(8 * MIB))))
    });
    let mut client = server.connect();
    client.shutdown(Shutdown::Write).unwrap();
    events.expect(&["open"]);
    assert!(["eof", "hangup"].contains(&&*events.next()));
    wait_until("the channel has ended", || server.handle.metrics().open_channels == 0);
    assert_reset(&mut client);
}

/// A relay between two peers that both write and do not read.
fn deadlocked_relay(settings: Settings) -> (Simulated, [Peer; 2]) {
    let mut it = Simulated::with(settings, Probe::new);
    let peers = [it.peer.clone(), it.relay()];
    for peer in &peers {
        peer.read_at_most(0);
        peer.send(zeros(MIB));
    }
    (it, peers)
}

#[test]
fn a_deadlocked_relay_is_cut() {
    let (mut it, peers) = deadlocked_relay(Settings::default());
    assert_eq!(it.at(MINUTE).len(), 1);
    assert_eq!(count_reset(&peers), 2);
    assert!(closes(&it.simulation).iter().any(|it| it.0 == "deadlock_timeout"));
}

#[test]
fn a_deadlocked_relay_is_idle() {
    let settings = Settings::default().deadlock_timeout(Duration::MAX);
    let (mut it, peers) = deadlocked_relay(settings.idle_timeout(Idle::Both, seconds(5)));
    it.simulation.advance(seconds(10));
    assert_eq!(count_reset(&peers), 2);
}

#[test]
fn a_client_that_only_writes_through_a_relay_to_an_echo_is_cut() {
    let limits = [
        small_buffers().deadlock_timeout(millis(200)),
        small_buffers().deadlock_timeout(Duration::MAX).idle_timeout(Idle::Both, millis(200)),
    ];
    for settings in limits {
        let echo = Server::with_settings(small_buffers().deadlock_timeout(Duration::MAX), || Echo);
        let upstream = echo.address.clone();
        let proxy = Server::with_settings(settings, move || {
            let upstream = upstream.clone();
            Probe::new(&Events::new())
                .on("open", move |cx| relay_to(cx, upstream.clone(), &Events::new()))
        });
        let error = io::copy(&mut io::repeat(0).take(256 * MIB as u64), &mut proxy.connect());
        let kind = error.unwrap_err().kind();
        assert!(!matches!(kind, io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut), "{kind}");
    }
}

#[test]
fn a_paused_download_through_a_relay_is_not_a_deadlock() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    it.relay().send(pattern(MIB));
    assert_eq!(it.after(DAY), NOTHING);
    it.take(MIB);
    assert_same(&it.peer.take_output(), &pattern(MIB));
}

#[test]
fn a_relay_whose_upstream_ignores_the_half_close_ends_after_its_last_progress() {
    let mut it = Simulated::new(Probe::new);
    let upstream = it.relay();
    it.peer.shutdown_write();
    for _ in 0..3 {
        assert_eq!(it.after(9 * MINUTE), NOTHING);
        upstream.send("more");
    }
    assert_eq!(it.at(TEN_MINUTES).len(), 1);
    assert_all_ended(&it);
    assert!(it.peer.saw_reset() && !it.peer.saw_eof());
}

/// Owes an ordered reply that the next input answers, and has written `len` bytes behind it.
fn waiting_for_input(len: usize) -> Simulated {
    let parked = Rc::new(RefCell::new(None::<loopwright::Reply<Bytes>>));
    let shared = Rc::clone(&parked);
    let mut it = Simulated::new(|events| {
        bytewise(events, move |_, _| shared.take().unwrap().send("first".into()))
    });
    it.act(move |cx| (parked.replace(Some(ask(cx, true))), cx.write(&zeros(len))));
    it
}

#[test]
fn an_ordered_reply_may_depend_on_later_input() {
    let mut it = waiting_for_input(100_000);
    it.send("x");
    let output = it.output();
    assert!(output.starts_with("first") && output.len() == 100_005);
}

#[test]
fn a_huge_backlog_behind_a_reply_that_depends_on_input_is_a_deadlock() {
    let mut it = waiting_for_input(2 * MIB);
    assert_eq!(it.after(HOUR), NOTHING);
    it.send("x");
    assert_eq!(it.at(MINUTE), ["close deadlock_timeout"]);
}

#[cfg(target_os = "linux")]
#[test]
fn keepalive_is_on_for_accepted_outbound_and_adopted_channels() {
    for (settings, wanted) in [(Settings::default(), 60), (small_buffers().keepalive(HOUR), 3600)] {
        let report = |events: &Events| {
            let events = events.clone();
            Probe::new(&Events::new()).on("open", move |cx| {
                let socket = cx.socket().unwrap();
                events.push(format!(
                    "{} {:?} {:?} {}",
                    socket.keepalive().unwrap(),
                    socket.tcp_keepalive_time().unwrap(),
                    socket.tcp_keepalive_interval().unwrap(),
                    socket.tcp_keepalive_retries().unwrap()
                ));
            })
        };
        let mut event_loop = Builder::new().settings(settings).build(()).unwrap();
        let (events, mut seen) = (Events::new(), Vec::new());
        let shared = events.clone();
        let address = event_loop.listen(LOOPBACK, move |_| report(&shared)).unwrap();
        event_loop.context().adopt(connect(&address), report(&events)).unwrap();
        event_loop.connect(address, report(&events));
        turn_until(&mut event_loop, || {
            seen.extend(events.take());
            seen.len() == 4
        });
        assert_eq!(seen, vec![format!("true {wanted}s 10s 6"); 4]);
    }
}

#[test]
fn an_idle_close_with_nothing_to_deliver_does_not_linger() {
    let mut it =
        witnessed_with(Settings::default().idle_timeout(Idle::Read, MINUTE), Witness::echo);
    it.send("hello");
    assert_eq!(it.at(MINUTE), ["idle Read", "closing idle_timeout", "close idle_timeout"]);
    assert!(it.peer.saw_eof() && !it.peer.saw_reset());
}

#[test]
fn a_peer_that_has_all_output_gets_thirty_seconds_to_finish() {
    let mut it = Simulated::new(Probe::new);
    it.act(|cx| (cx.write(b"bye"), cx.close()));
    assert_eq!(it.at(seconds(30)), ["close closed"]);
}

#[test]
fn a_configured_close_timeout_bounds_the_wait_for_a_stalled_reader() {
    let (mut it, _) = ClosingWithOutput.enter(Settings::default().close_timeout(seconds(3)));
    it.events.take();
    assert_eq!(it.at(seconds(3)), ["close close_timeout"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_closing_udp_channel_whose_socket_stays_blocked_ends_and_counts_its_loss() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let (socket, _far) = blocking_udp();
    let mut cx = simulation.context();
    let id = cx.add_udp(socket, Mailer(events.clone())).unwrap();
    let mut channel = cx.datagram_channel(id).unwrap();
    (0..2000).for_each(|_| channel.send(&[0; 1000]).unwrap());
    channel.close();
    simulation.advance(seconds(1));
    assert_eq!(events.take(), NOTHING);
    simulation.advance(TEN_MINUTES);
    assert_eq!(events.take(), ["close close_timeout"]);
    let metrics = simulation.handle().metrics();
    assert_eq!(metrics.sent_bytes + metrics.discarded_bytes, 2_000_000);
}
