//! Two channels joined.

use crate::pki::localhost;
use crate::rig::*;
use crate::support::*;
use loopwright::socket2::Socket;
use loopwright::testing::Simulation;
use loopwright::{Settings, Target};
use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

/// Writes until nothing more fits on the whole path, and gives what was taken.
fn fill(rig: &Rig, mut source: &Socket) -> Vec<u8> {
    let (mut bytes, mut sent) = (pattern(64 * MIB), 0);
    source.set_nonblocking(true).unwrap();
    let mut is_settled = false;
    loop {
        assert!(sent < bytes.len(), "nothing pushes back");
        match source.write(&bytes[sent..bytes.len().min(sent + MIB)]) {
            Ok(count) => (sent, is_settled) = (sent + count, false),
            Err(error) if error.kind() != ErrorKind::WouldBlock => panic!("{error}"),
            Err(_) if is_settled => break,
            Err(_) => {
                rig.wait_until_idle();
                is_settled = true;
            }
        }
    }
    source.set_nonblocking(false).unwrap();
    bytes.truncate(sent);
    bytes
}

#[test]
fn small_and_bulk_data_and_each_half_close_pass() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let (mut client, mut upstream) = rig.relay(over);
        for len in [1, 8 * MIB, 10] {
            thread::scope(|scope| {
                scope.spawn(|| {
                    client.write_all(&pattern(len)).and_then(|()| client.flush()).unwrap()
                });
                assert_same(&read_exactly(&mut upstream, len), &pattern(len));
            });
        }
        client.finish();
        assert_eq!(read_all(&mut upstream), b"");
        rig.wait_until_idle();
        thread::scope(|scope| {
            scope.spawn(move || upstream.write_all(&pattern(8 * MIB)).unwrap());
            assert_same(&read_all(&mut client), &pattern(8 * MIB));
        });
        rig.expect_closes(&["close eof", "close eof"]);
    }
}

#[test]
fn bulk_data_passes_both_ways_at_once() {
    let rig = Rig::new();
    let (client, upstream) = rig.relay(Over::Tcp);
    let (upstream, bytes) = (Socket::from(upstream), &pattern(32 * MIB));
    thread::scope(|scope| {
        for mut end in [client.socket(), &upstream] {
            scope.spawn(move || {
                end.write_all(bytes).and_then(|()| end.shutdown(Shutdown::Write)).unwrap()
            });
            scope.spawn(move || assert_same(&read_all(&mut end), bytes));
        }
    });
}

#[test]
fn a_stalled_reader_stops_its_source_and_not_the_other_direction() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let (mut client, upstream) = rig.relay(over);
        let mut upstream = Socket::from(upstream);
        let sent = fill(&rig, &upstream);
        let buffered = rig.server.handle.metrics().buffered_bytes;
        assert!(buffered <= 320 * KIB as u64, "{buffered} bytes are buffered");
        client.write_all(b"up").unwrap();
        assert_eq!(read_exactly(&mut upstream, 2), b"up");
        upstream.finish();
        assert_same(&read_all(&mut client), &sent);
    }
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_reset_passes_as_a_reset_either_way() {
    for over in [Over::Tcp, Over::Tls] {
        let rig = Rig::new();
        let (mut client, upstream) = rig.relay(over);
        reset(upstream);
        read_until_reset(&mut client);
        rig.events.expect(&["close reset", "close relay_failed"]);

        let (client, mut upstream) = rig.relay(over);
        client.socket().set_linger(Some(Duration::ZERO)).unwrap();
        drop(client);
        read_until_reset(&mut upstream);
        rig.events.expect(&["close reset", "close relay_failed"]);
    }
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_reset_behind_a_backlog_is_still_a_reset() {
    let rig = Rig::new();
    let (mut client, upstream) = rig.relay(Over::Tcp);
    let upstream = Socket::from(upstream);
    let sent = fill(&rig, &upstream);
    reset(upstream.into());
    rig.wait_until_idle();
    assert!(sent.starts_with(&read_until_reset(&mut client)));
}

#[test]
fn a_reset_in_the_midst_of_bulk_traffic_is_the_reason_for_both_closes() {
    let (rig, bytes) = (Rig::new(), pattern(MIB));
    for round in 0..30 {
        let (client, mut upstream) = rig.relay(Over::Tcp);
        thread::scope(|scope| {
            scope.spawn(|| while client.socket().write_all(&bytes).is_ok() {});
            read_exactly(&mut upstream, MIB + round * 50 * KIB);
            upstream.write_all(b"bye").unwrap();
            reset(upstream);
        });
        rig.expect_closes(&["close reset", "close relay_failed"]);
    }
}

#[test]
fn a_reset_that_a_write_meets_first_is_passed_on() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let [one, other] = [(); 2].map(|()| simulation.open(Probe::new(&events)));
    simulation.context().relay(one.id(), other.id()).unwrap();
    other.send("last words");
    other.reset();
    simulation.context().channel(other.id()).unwrap().write(b"too late");
    simulation.settle();
    assert_eq!(one.take_output(), b"last words");
    assert!(one.saw_reset() && !one.saw_eof());
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn truncated_tls_passes_as_a_reset() {
    let rig = Rig::new();
    let (client, mut upstream) = rig.relay(Over::Tls);
    client.socket().shutdown(Shutdown::Write).unwrap();
    read_until_reset(&mut upstream);
    rig.events.until("close truncated");
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_failed_upstream_resets_the_client() {
    let (rig, closed) = (Rig::new(), DeadEnd::refusing());
    let upstream = closed.address;
    let mut client = rig.serve(Over::Tcp, move |events| {
        let seen = events.clone();
        Probe::new(events).read(move |cx, _| {
            relay_to(cx, upstream, &seen);
            Ok(0)
        })
    });
    client.write_all(b"?").unwrap();
    read_until_reset(&mut client);
    rig.events.expect(&["open", "close connect_failed", "close relay_failed"]);
}

#[test]
fn unconsumed_input_and_an_early_eof_wait_for_a_tls_upstream() {
    let rig = Rig::new();
    let echo = rig.listen(rig.tls_listener(), |_| Echo);
    let upstream = Target::from(echo).tls(rig.pki.client(), localhost());
    let mut client = rig.serve(Over::Tcp, move |events| {
        let (seen, upstream) = (events.clone(), upstream.clone());
        Probe::new(events).read(move |cx, _| {
            cx.write(b"OK ");
            relay_to(cx, upstream.clone(), &seen);
            Ok(8)
        })
    });
    let held = hold(&rig.server.handle);
    client.write_all(b"CONNECT the rest").unwrap();
    client.finish();
    drop(held);
    assert_eq!(read_all(&mut client), b"OK the rest");
}

#[cfg(target_os = "linux")]
#[test]
fn urgent_data_does_not_stall_or_end_a_relay() {
    let rig = Rig::new();
    let (mut client, mut upstream) = rig.relay(Over::Tcp);
    for len in [10, 40 * KIB, 40 * KIB] {
        let (held, bytes) = (hold(&rig.server.handle), pattern(len));
        client.write_all(&bytes).unwrap();
        client.socket().send_out_of_band(b"!").unwrap();
        client.write_all(b"after").unwrap();
        drop(held);
        assert_same(&read_exactly(&mut upstream, len + 5), &[&bytes, &b"after"[..]].concat());
    }
}

#[test]
fn closing_one_side_delivers_what_both_hold() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let [one, other] = [(); 2].map(|()| simulation.open(Probe::new(&events)));
    simulation.context().relay(one.id(), other.id()).unwrap();
    for peer in [&one, &other] {
        peer.read_at_most(0);
        peer.send("held");
    }
    simulation.settle();
    simulation.context().channel(one.id()).unwrap().close();
    simulation.settle();
    for peer in [&one, &other] {
        peer.read_freely();
        simulation.settle();
        assert_eq!(peer.take_output(), b"held");
        assert!(peer.saw_eof());
    }
}

#[test]
fn a_reader_that_has_half_closed_may_pause_for_up_to_the_progress_timeout() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let [one, other] = [(); 2].map(|()| simulation.open(Probe::new(&events)));
    simulation.context().relay(one.id(), other.id()).unwrap();
    one.shutdown_write();
    one.read_at_most(0);
    other.send(pattern(KIB));
    other.shutdown_write();
    simulation.advance(Duration::from_secs(599));
    one.read_freely();
    simulation.settle();
    assert_same(&one.take_output(), &pattern(KIB));
    assert_eq!(events.take(), ["open", "open", "close eof", "close eof"]);
}

#[test]
fn only_two_free_streams_can_be_joined() {
    let mut simulation = Simulation::new().unwrap();
    let [one, two, free, closing, finished] = [(); 5].map(|()| simulation.open(Echo).id());
    let mut cx = simulation.context();
    cx.relay(one, two).unwrap();
    cx.channel(closing).unwrap().close();
    cx.channel(finished).unwrap().shutdown_write();
    for other in [free, one, closing, finished] {
        assert_eq!(cx.relay(free, other).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_source_that_resets_behind_a_reader_that_never_resumes_ends_the_relay() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let [source, sink] = [(); 2].map(|()| simulation.open(Probe::new(&events)));
    simulation.context().relay(source.id(), sink.id()).unwrap();
    sink.read_at_most(0);
    source.send(pattern(MIB));
    simulation.advance(Duration::from_secs(60));
    assert_eq!(events.take(), ["open", "open"]);
    source.reset();
    simulation.advance(Duration::from_secs(30));
    assert_eq!(events.take(), ["close reset", "close relay_failed"]);
    assert!(sink.saw_reset());
}

#[test]
fn an_idle_timeout_or_an_error_does_not_pass_a_cut_stream_off_as_complete() {
    for label in ["close idle_timeout", "close handler"] {
        let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
        let [one, other] = [(); 2].map(|()| simulation.open(Probe::new(&events)));
        simulation.context().relay(one.id(), other.id()).unwrap();
        other.send("half of a download");
        simulation.settle();
        simulation.context().with_handler(one.id(), move |_: &mut Probe, cx| {
            cx.configure(|it| it.idle_timeout(loopwright::Idle::Read, millis(1)));
            if label == "close handler" { Err(ErrorKind::Other.into()) } else { Ok(()) }
        });
        simulation.advance(millis(1));
        for peer in [one, other] {
            assert!(peer.saw_reset() && !peer.saw_eof(), "{label}");
        }
        assert_eq!(events.until("close relay_failed").last().unwrap(), label);
    }
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_truncated_upload_gets_no_close_notify_after_its_cut_download() {
    let rig = Rig::new();
    let (mut client, _upstream) = rig.relay(Over::Tls);
    client.socket().shutdown(Shutdown::Write).unwrap();
    read_until_reset(&mut client);
}

#[test]
fn bulk_data_never_overtakes_what_is_queued_or_was_read_ahead() {
    let changes: [fn(Settings) -> Settings; 2] =
        [|it| it.watermarks(64 * MIB, 64 * MIB), |it| it.read_ahead(MIB)];
    for change in changes {
        let (rig, (listener, upstream)) = (Rig::new(), listener());
        let mut client = rig.serve(Over::Tcp, move |events| {
            let far = events.clone();
            Probe::new(events).on("open", move |cx| {
                cx.configure(change);
                let small = move |it: Settings| change(it.send_buffer(64 * KIB));
                relay_to(cx, Target::from(upstream).configure(small), &far);
            })
        });
        let mut upstream = accept(&listener);
        thread::scope(|scope| {
            scope.spawn(|| client.write_all(&pattern(32 * MIB)).unwrap());
            wait_until("there is a backlog", || rig.server.handle.metrics().buffered_bytes > 0);
            assert_same(&read_exactly(&mut upstream, 32 * MIB), &pattern(32 * MIB));
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn only_bulk_data_is_spliced_and_a_splice_that_fails_resets_both_sides() {
    let fault = "fault=splice:error=EIO";
    in_child_process_under(&["strace", "-f", "-e", "trace=splice", "-e", fault], || {
        let rig = Rig::new();
        let (mut client, mut upstream) = rig.relay(Over::Tcp);
        for _ in 0..3 {
            client.write_all(&pattern(16 * KIB)).unwrap();
            read_exactly(&mut upstream, 16 * KIB);
        }
        thread::spawn(move || while client.write_all(&[0; MIB]).is_ok() {});
        read_until_reset(&mut upstream);
        rig.expect_closes(&["close io", "close relay_failed"]);
    });
}

#[test]
fn a_relay_ends_a_pause_and_takes_no_new_handler() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let paused = || Probe::new(&events).on("open", |cx| cx.pause_reading());
    let [one, other] = [(); 2].map(|()| simulation.open(paused()));
    simulation.context().relay(one.id(), other.id()).unwrap();
    simulation.context().with_handler(one.id(), |_: &mut Probe, cx| {
        cx.replace_handler(Echo);
        Ok(())
    });
    one.send("through");
    simulation.settle();
    assert_eq!(other.take_output(), b"through");
    assert_eq!(events.take(), ["open"; 2]);
}

#[test]
fn a_channel_that_is_changing_hands_joins_no_relay() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let (other, seen) = (simulation.open(Echo).id(), events.clone());
    simulation.open(Probe::new(&events).on("open", move |cx| {
        cx.replace_handler(Echo);
        let own = cx.id();
        seen.push(format!("{:?}", cx.relay(own, other).unwrap_err().kind()));
    }));
    assert_eq!(events.take(), ["open", "InvalidInput", "close replaced"]);
}

#[test]
fn a_channel_that_finishes_both_ways_closes_its_partner() {
    let mut simulation = Simulation::new().unwrap();
    let [one, other] = [(); 2].map(|()| simulation.open(Echo));
    simulation.context().relay(one.id(), other.id()).unwrap();
    simulation.context().channel(one.id()).unwrap().shutdown_write();
    one.shutdown_write();
    simulation.advance(HOUR);
    assert!(other.saw_eof() && !other.saw_reset());
    assert_eq!(simulation.handle().metrics().open_channels, 0);
}
