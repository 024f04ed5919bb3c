//! A peer sees a clean end only after all that was meant for it, and every loss is counted.

use crate::common::*;
use crate::rig::*;
use crate::states::*;
use loopwright::codec::{FrameHandler, Framed, Lines};
use std::net::UdpSocket;

/// A producer of a mebibyte whose peer has taken the first part.
fn downloading(settings: Settings, wrap: impl FnOnce(Witness) -> Witness) -> Simulated {
    let (mut simulation, events) = (simulate(Builder::new().settings(settings)), Events::new());
    let handler = wrap(Witness::new(&events, producer(&events, pattern(MIB))));
    let peer = open_stalled(&mut simulation, handler);
    let mut it = Simulated { simulation, peer, events };
    it.take(100 * KIB);
    it
}

#[test]
fn a_producer_finishes_after_a_shutdown_an_eof_or_a_read_timeout() {
    let interruptions: [Step; 3] = [
        |it| it.simulation.handle().shutdown(seconds(30)),
        |it| it.peer.shutdown_write(),
        |it| it.act(|cx| cx.configure(|it| it.idle_timeout(Idle::Read, seconds(3)))),
    ];
    for interrupt in interruptions {
        for is_paused_when_unwritable in [true, false] {
            let settings = Settings::default().pause_when_unwritable(is_paused_when_unwritable);
            let mut it = downloading(settings, |it| it);
            interrupt(&mut it);
            let received = read_steadily(&mut it.simulation, &it.peer, 50 * KIB, seconds(1));
            assert_same(&received, &pattern(MIB));
            assert!(it.peer.saw_eof());
        }
    }
}

#[test]
fn a_producer_that_outlasts_the_grace_is_reset() {
    let mut it = downloading(Settings::default(), |it| it);
    it.simulation.handle().shutdown(seconds(10));
    let received = read_steadily(&mut it.simulation, &it.peer, 50 * KIB, seconds(1));
    assert!(received.len() >= 500 * KIB, "it did not use the grace");
    assert!(it.peer.saw_reset() && !it.peer.saw_eof());
    assert_eq!(it.events.take().last().unwrap(), "close shutdown_deadline");
}

#[test]
fn a_handler_that_has_no_more_to_produce_does_not_hold_a_shutdown_up() {
    let (mut it, _) = State::Unwritable.enter(Settings::default());
    it.simulation.handle().shutdown(HOUR);
    it.take(MIB);
    assert_eq!((it.peer.take_output().len(), it.peer.saw_eof()), (200 * KIB, true));
    assert!(!it.simulation.advance(seconds(5)));
}

#[test]
fn a_real_download_finishes_during_a_shutdown() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let mut client = rig.serve(over, |events| producer(events, pattern(12 * MIB)));
        let mut received = read_exactly(&mut client, KIB);
        rig.server.group.shutdown(HOUR);
        received.extend(read_all(&mut client));
        assert_same(&received, &pattern(12 * MIB));
    }
}

#[test]
fn an_error_in_mid_stream_delivers_the_output_and_then_resets() {
    let failures: [(&str, Step); 4] = [
        ("writable", |_| {}),
        ("timer", |it| _ = it.act(|cx| cx.set_timer(Duration::ZERO))),
        ("read", |it| it.send("bad")),
        ("reply", |it| it.act(|cx| drop(cx.reply(|_: &mut Probe, _, answer| answer?)))),
    ];
    for (event, fail) in failures {
        let settings = Settings::default().pause_when_unwritable(false);
        let mut it = downloading(settings, |it| it.failing_in(event));
        fail(&mut it);
        let received = read_steadily(&mut it.simulation, &it.peer, 50 * KIB, seconds(1));
        assert!(received.len() < MIB && pattern(MIB).starts_with(&received), "{event}");
        assert!(it.peer.saw_reset() && !it.peer.saw_eof(), "{event}");
        assert_eq!(it.metrics().discarded_bytes, 0, "{event}");
        assert_eq!(it.settled().last().unwrap(), "close handler");
    }
}

#[test]
fn a_handlers_error_sends_no_close_notify() {
    for event in ["open", "read", "timer"] {
        let rig = Rig::new();
        let mut client = rig.serve_tls(move |events| {
            let start = |cx: &mut Context<'_>| _ = (cx.write(b"part"), cx.set_timer(millis(1)));
            Witness::new(events, Probe::new(events).on("open", start)).failing_in(event)
        });
        if event == "read" {
            client.write_all(b"bad").unwrap();
        }
        let mut received = Vec::new();
        let error = client.read_to_end(&mut received).expect_err(event);
        assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "{event}");
        // Other systems may drop unread input at a reset.
        assert!(received == b"part" || cfg!(not(target_os = "linux")), "{event}");
    }
}

/// Takes 2 ms to answer each line, and reads no other meanwhile.
struct Slow;

impl FrameHandler<Lines> for Slow {
    fn on_frame(&mut self, cx: &mut Context<'_>, _: &[u8]) -> io::Result<()> {
        let reply = cx.ordered_reply(|_: &mut Self, cx, _| {
            cx.write(b"+");
            Ok(())
        });
        cx.schedule(millis(2), |_| reply.send(()));
        Ok(())
    }
}

fn shut_down_with_lines_waiting(has_fin: bool, grace: Duration) -> (Simulation, Peer) {
    let mut simulation = simulate(Builder::new().settings(Settings::default().max_owed_replies(1)));
    let peer = simulation.open(Framed::new(Lines::new(), Slow));
    peer.send(format!("{:999}\n", "").repeat(1000));
    if has_fin {
        peer.shutdown_write();
    }
    simulation.advance(millis(100));
    simulation.handle().shutdown(grace);
    assert!(!simulation.advance(seconds(10)));
    (simulation, peer)
}

#[test]
fn input_that_has_arrived_is_served_within_the_grace() {
    for has_fin in [true, false] {
        let (simulation, peer) = shut_down_with_lines_waiting(has_fin, seconds(30));
        assert_eq!((peer.take_output().len(), peer.saw_eof()), (1000, true));
        assert_eq!(simulation.handle().metrics().discarded_input_bytes, 0);
    }
}

#[test]
fn a_sender_whose_input_outlasts_the_grace_is_reset() {
    let (simulation, peer) = shut_down_with_lines_waiting(true, seconds(1));
    assert!(peer.saw_reset() && !peer.saw_eof());
    assert_eq!(closes(&simulation), [("shutdown_deadline", 1)]);
}

#[test]
fn a_client_that_never_stops_asking_does_not_use_up_the_grace() {
    let mut it = Simulated::new(Probe::echo);
    it.simulation.handle().shutdown(HOUR);
    for _ in 0..10 {
        it.peer.send("again");
        it.simulation.advance(millis(10));
    }
    assert!(it.peer.saw_eof());
}

#[test]
fn a_request_that_is_a_round_trip_away_meets_no_reset_in_a_shutdown() {
    let mut it = Simulated::new(Probe::new);
    it.act(|cx| cx.write(&zeros(150_000)));
    it.simulation.handle().shutdown(seconds(20));
    assert!(it.simulation.advance(millis(300)));
    it.send("one more request");
    assert_eq!((it.peer.unread_bytes(), it.peer.saw_reset()), (0, false));
    assert!(!it.simulation.advance(seconds(10)));
}

#[test]
fn a_slow_client_that_asks_again_during_a_shutdown_gets_its_whole_answer() {
    let live = Live::with(Builder::new(), Probe::new);
    let (mut client, id) = live.connect();
    live.act(id, |cx| cx.write(&pattern(150_000)));
    let mut received = read_exactly(&mut client, 12_000);
    live.server.group.shutdown(HOUR);
    live.events.until("shutdown");
    for _ in 0..3 {
        std::thread::sleep(millis(100));
        client.write_all(b"one more request").unwrap();
        received.extend(read_exactly(&mut client, 12_000));
    }
    received.extend(read_all(&mut client));
    assert_same(&received, &pattern(150_000));
}

#[test]
fn a_relay_delivers_what_came_before_a_reset_and_then_resets() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    let upstream = it.relay();
    upstream.send(pattern(500_000));
    it.simulation.settle();
    upstream.reset();
    assert_same(
        &read_steadily(&mut it.simulation, &it.peer, 50_000, seconds(5)),
        &pattern(500_000),
    );
    assert!(it.peer.saw_reset() && !it.peer.saw_eof());
}

/// A relay that has taken 300,000 bytes and a reset from its upstream, and its client.
#[cfg(target_os = "linux")]
fn relay_after_a_reset(close_timeout: Duration) -> (Server, TcpStream) {
    let (listener, address) = listener();
    let settings = Settings::default().watermarks(MIB, MIB).close_timeout(close_timeout);
    let server = Server::with_settings(settings, move || {
        Probe::new(&Events::new()).on("open", move |cx| relay_to(cx, address, &Events::new()))
    });
    let client = server.connect();
    let mut upstream = accept(&listener);
    upstream.write_all(&pattern(300_000)).unwrap();
    wait_until("all has arrived", || server.handle.metrics().received_bytes == 300_000);
    reset(upstream);
    (server, client)
}

#[cfg(target_os = "linux")]
#[test]
fn a_relay_delays_a_reset_until_a_late_reader_has_what_came_before() {
    let (_server, mut client) = relay_after_a_reset(HOUR);
    std::thread::sleep(millis(300));
    assert_same(&read_until_reset(&mut client), &pattern(300_000));
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_reset_takes_from_the_kernels_queue_is_counted() {
    let (server, mut client) = relay_after_a_reset(millis(100));
    wait_until("the relay has ended", || server.handle.metrics().open_channels == 0);
    let received = read_until_reset(&mut client).len() as u64;
    let discarded = server.handle.metrics().discarded_bytes;
    assert!(received + discarded >= 300_000, "{received} arrived, and {discarded} are counted");
}

#[test]
fn a_relay_that_cannot_pass_input_on_counts_it_and_does_not_end_cleanly() {
    let endings: [fn(&mut Context<'_>); 2] = [|cx| cx.shutdown_write(), |cx| cx.close()];
    for end in endings {
        let mut it = Simulated::new(Probe::new);
        let upstream = it.relay();
        it.act(end);
        upstream.send(zeros(MIB));
        upstream.shutdown_write();
        it.simulation.settle();
        it.peer.shutdown_write();
        it.simulation.advance(HOUR);
        assert_all_ended(&it);
        let metrics = it.metrics();
        assert_eq!(metrics.sent_bytes, 0);
        assert_eq!(metrics.received_bytes, metrics.discarded_bytes + metrics.discarded_input_bytes);
        assert_ne!(closes(&it.simulation), [("eof", 2)]);
        assert!(upstream.saw_reset() || metrics.received_bytes == MIB as u64);
    }
}

#[cfg(unix)]
#[test]
fn a_socket_that_is_adopted_after_an_abort_closes_without_loss() {
    let live = Live::with(Builder::new(), Probe::new);
    let (mut client, id) = live.connect();
    let copy = live.act(id, |cx| (cx.socket().unwrap().try_clone().unwrap(), cx.abort()).0);
    live.events.expect(&["close aborted"]);
    client.shutdown(Shutdown::Write).unwrap();
    crate::loops::ask(&live.server.handle, |cx| {
        let send = |cx: &mut Context<'_>| _ = (cx.write(&pattern(MIB)), cx.close());
        cx.adopt(copy, Probe::new(&Events::new()).on("open", send)).unwrap();
    });
    std::thread::sleep(millis(200));
    assert_same(&read_all(&mut client), &pattern(MIB));
}

#[test]
fn a_datagram_that_cannot_be_sent_is_refused_or_counted() {
    for (len, is_other_family) in [(65_520, false), (100, true)] {
        let (mut simulation, socket) =
            (Simulation::new().unwrap(), UdpSocket::bind(LOOPBACK).unwrap());
        let mut to = socket.local_addr().unwrap();
        if is_other_family {
            to.set_ip(std::net::Ipv6Addr::LOCALHOST.into());
        }
        let mut cx = simulation.context();
        let id = cx.add_udp(socket, Mailer(Events::new())).unwrap();
        let outcome = cx.datagram_channel(id).unwrap().send_to(&zeros(len), to);
        simulation.settle();
        match outcome {
            Ok(()) => assert_eq!(simulation.handle().metrics().discarded_bytes, len as u64),
            Err(error) => assert_eq!(error.kind(), io::ErrorKind::InvalidInput),
        }
    }
}

#[test]
fn input_that_no_handler_consumed_is_counted_however_a_channel_ends() {
    let endings: [Step; 4] = [
        |it| it.peer.shutdown_write(),
        |it| it.peer.reset(),
        |it| it.act(|cx| cx.close()),
        |it| it.act(|cx| cx.abort()),
    ];
    in_every_state(|state| {
        for (index, end) in endings.into_iter().enumerate() {
            let (mut it, _replies) = state.enter(Settings::default());
            it.send("never consumed");
            end(&mut it);
            it.simulation.advance(HOUR);
            let metrics = it.metrics();
            let relayed = metrics.sent_bytes + metrics.discarded_bytes;
            let consumed = if state.is_relayed() { relayed } else { 0 };
            let counted = consumed + metrics.discarded_input_bytes;
            assert_eq!(metrics.received_bytes, counted, "ending {index}");
        }
    });
}

#[test]
fn output_that_is_lost_is_counted_wherever_it_waited() {
    let mut it = Simulated::new(Probe::new);
    it.take(10);
    let _reply = it.act(|cx| {
        cx.write(&zeros(1000));
        cx.write_shared(&zeros(2000));
        cx.write_file(file_of(&zeros(40_000)), 0..40_000);
        (ask(cx, true), cx.write(&zeros(300)))
    });
    it.act(|cx| (cx.channel_handle().write(&zeros(50)).unwrap(), cx.abort()));
    assert_eq!((it.metrics().sent_bytes, it.metrics().discarded_bytes), (10, 43_340));
}

#[test]
fn a_shutdown_stops_waiting_for_input_in_time_to_end_cleanly() {
    for (is_paused, grace) in [(true, seconds(20)), (false, seconds(20)), (false, millis(900))] {
        let mut it = witnessed(|events| {
            let never_whole = Probe::new(events).read(|_, _| Ok(0));
            Witness::new(events, never_whole).last_words(|cx| _ = cx.write(b"bye"))
        });
        if is_paused {
            it.act(|cx| cx.pause_reading());
        }
        it.peer.send("x");
        it.simulation.settle();
        it.simulation.handle().shutdown(grace);
        while !it.peer.saw_eof() && it.simulation.advance(millis(300)) {
            it.peer.send("x");
        }
        assert_eq!((it.output(), it.peer.saw_eof()), ("bye".into(), true), "{is_paused} {grace:?}");
    }
}

#[test]
fn a_burst_through_a_handle_does_not_cut_the_next_handlers_output() {
    let mut it = witnessed(Witness::plain);
    let handle = it.act(|cx| cx.channel_handle());
    handle.write(&zeros(70 * KIB)).unwrap();
    it.act(|cx| cx.replace_handler(Witness::plain(&Events::new()).failing_in("read")));
    it.peer.send("x");
    it.after(seconds(1));
    assert!(it.peer.saw_eof());
}

#[test]
#[cfg(target_os = "linux")] // Only Linux says whether a FIN came before a reset.
fn a_whole_input_gets_its_eof_even_if_a_write_meets_the_reset_first() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut event_loop, events) = (EventLoop::new().unwrap(), Events::new());
    let probe = Probe::new(&events).on("open", |cx| cx.pause_reading());
    let id = event_loop.context().adopt(listener.accept().unwrap().0, probe).unwrap();
    event_loop.turn(Some(Duration::ZERO)).unwrap();
    client.write_all(b"whole").unwrap();
    drop(client);
    // A write this large goes to the socket at once, so no select sees the reset first.
    let mut cx = event_loop.context();
    let mut channel = cx.channel(id).unwrap();
    channel.write(&zeros(20_000));
    channel.write(&zeros(20_000));
    channel.resume_reading();
    let mut seen = Vec::new();
    while !seen.iter().any(|event: &String| event.starts_with("close")) {
        event_loop.turn(Some(PATIENCE)).unwrap();
        seen.extend(events.take());
    }
    assert!(seen.iter().any(|event| event.starts_with("eof")), "{seen:?}");
}
