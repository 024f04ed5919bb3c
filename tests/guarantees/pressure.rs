//! Limits and timeouts cut the peers that stall, and spare those that make progress.

use crate::common::*;
use crate::pki::Pki;
use crate::rig::{assert_same, relay_to};
use loopwright::codec::{FrameHandler, Framed, Lines};
use loopwright::{Listen, Refusal};
use std::thread;
use std::time::Instant;

/// Answers each line with `ok`.
struct Acknowledge;

impl FrameHandler<Lines> for Acknowledge {
    fn on_frame(&mut self, cx: &mut Context<'_>, _: &[u8]) -> io::Result<()> {
        cx.write(b"ok");
        Ok(())
    }
}

fn clients(simulation: &mut Simulation, count: usize) -> Vec<Peer> {
    Vec::from_iter((0..count).map(|_| simulation.open(Framed::new(Lines::new(), Acknowledge))))
}

/// Clients that send the start of a line, and no more.
fn silent_clients(simulation: &mut Simulation, count: usize, len: usize) -> Vec<Peer> {
    let peers = clients(simulation, count);
    peers.iter().for_each(|peer| peer.send(zeros(len)));
    simulation.settle();
    peers
}

/// Makes all peers send a line side by side, a piece every 100 ms, and checks each one's answer.
#[track_caller]
fn assert_served(simulation: &mut Simulation, peers: &[Peer], pieces: usize, piece_len: usize) {
    for _ in 0..pieces {
        peers.iter().for_each(|peer| peer.send(zeros(piece_len)));
        simulation.advance(millis(100));
    }
    peers.iter().for_each(|peer| peer.send("\n"));
    simulation.advance(seconds(30));
    assert_eq!(count_reset(peers), 0);
    peers.iter().for_each(|peer| assert_eq!(peer.take_output(), b"ok"));
}

#[test]
fn silent_holders_are_cut_to_make_room_for_healthy_clients() {
    for head_start in [Duration::ZERO, seconds(10)] {
        let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
        let silent = silent_clients(&mut simulation, 40, 50 * KIB);
        simulation.advance(head_start);
        let healthy = clients(&mut simulation, 6);
        assert_served(&mut simulation, &healthy, 6, 50 * KIB);
        // Without a head start, the healthy clients may be done before anyone counts as silent.
        if !head_start.is_zero() {
            assert_eq!(closes(&simulation), [("buffer_budget", count_reset(&silent) as u64)]);
        }
    }
}

#[test]
fn stalled_readers_are_cut_to_make_room_for_healthy_clients() {
    let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
    let download = || Probe::new(&Events::new()).on("open", |cx| _ = cx.write(&zeros(100 * KIB)));
    let stalled = Vec::from_iter((0..19).map(|_| open_stalled(&mut simulation, download())));
    simulation.advance(seconds(10));
    let healthy = clients(&mut simulation, 4);
    assert_served(&mut simulation, &healthy, 6, 50 * KIB);
    assert!(count_reset(&stalled) > 0);
}

#[test]
fn frames_that_do_not_fit_side_by_side_finish_one_after_another() {
    for (pieces, piece_len) in [(1, 400 * KIB), (20, 20 * KIB)] {
        let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
        let healthy = clients(&mut simulation, 14);
        assert_served(&mut simulation, &healthy, pieces, piece_len);
    }
}

#[test]
fn frames_whose_pieces_come_half_a_second_apart_finish_one_after_another() {
    let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
    let healthy = clients(&mut simulation, 14);
    for _ in 0..8 {
        healthy.iter().for_each(|peer| peer.send(zeros(50 * KIB)));
        simulation.advance(millis(500));
    }
    assert_served(&mut simulation, &healthy, 0, 0);
}

#[test]
fn a_client_that_trickles_does_not_keep_the_others_waiting_for_ever() {
    let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
    let oldest = silent_clients(&mut simulation, 1, 400 * KIB).remove(0);
    let healthy = clients(&mut simulation, 10);
    for piece in 0..240 {
        oldest.send("x");
        match piece {
            0..8 => healthy.iter().for_each(|peer| peer.send(zeros(50 * KIB))),
            8 => healthy.iter().for_each(|peer| peer.send("\n")),
            _ => {}
        }
        simulation.advance(millis(500));
    }
    assert_eq!(count_reset(&healthy), 0);
    healthy.iter().for_each(|peer| assert_eq!(peer.take_output(), b"ok"));
}

#[test]
fn those_that_have_held_the_most_for_the_longest_are_cut_first() {
    let mut simulation = simulate(Builder::new().buffer_budget(2 * MIB));
    let idle = clients(&mut simulation, 5);
    let small = silent_clients(&mut simulation, 5, 100);
    let old = silent_clients(&mut simulation, 5, 200 * KIB);
    simulation.advance(HOUR);
    let young = silent_clients(&mut simulation, 4, 200 * KIB);
    simulation.advance(seconds(10));
    assert_eq!(closes(&simulation), [], "nobody is cut within the budget");

    let healthy = clients(&mut simulation, 2);
    assert_served(&mut simulation, &healthy, 2, 100 * KIB);
    assert!(count_reset(&old) > 0);
    assert_eq!([&idle, &small, &young].map(|peers| count_reset(peers)), [0; 3]);
}

#[test]
fn a_steady_reader_of_shared_bytes_larger_than_the_budget_is_not_cut() {
    let mut simulation = simulate(Builder::new().buffer_budget(MIB));
    let download = Probe::new(&Events::new()).on("open", |cx| {
        cx.write_shared(&pattern(8 * MIB).into());
        cx.close();
    });
    let peer = open_stalled(&mut simulation, download);
    assert_same(&read_steadily(&mut simulation, &peer, 64 * KIB, millis(200)), &pattern(8 * MIB));
    assert!(peer.saw_eof());
}

#[test]
fn small_requests_are_served_beside_a_steady_download_of_large_shared_bytes() {
    let mut simulation = simulate(Builder::new().buffer_budget(MIB));
    let download = Probe::new(&Events::new()).on("open", |cx| _ = cx.write_shared(&zeros(8 * MIB)));
    let (client, reader) = (simulation.open(Echo), open_stalled(&mut simulation, download));
    client.send("ping");
    for _ in 0..50 {
        reader.read_at_most(16 * KIB);
        simulation.advance(millis(200));
    }
    assert!(!reader.saw_reset());
    assert_eq!(client.take_output(), b"ping");
}

#[test]
fn steady_downloads_through_a_relay_fit_in_twice_the_high_watermark_each() {
    const RELAYS: usize = 10;
    let content = pattern(600 * KIB);
    let mut simulation = simulate(Builder::new().buffer_budget(RELAYS * 128 * KIB));
    let clients = [(); RELAYS].map(|()| {
        let relay = |cx: &mut Context<'_>| relay_to(cx, "upstream:1", &Events::new());
        let client = open_stalled(&mut simulation, Probe::new(&Events::new()).on("open", relay));
        let upstream = simulation.next_connect().unwrap().accept(&mut simulation);
        upstream.send(&content);
        upstream.shutdown_write();
        client
    });
    for _ in 0..30 {
        clients.iter().for_each(|client| client.read_at_most(40 * KIB));
        simulation.advance(millis(100));
        for client in &clients {
            let queued = simulation.context().channel(client.id()).map(|it| it.queued_bytes());
            assert!(queued.is_some_and(|bytes| bytes <= 128 * KIB as u64), "{queued:?}");
        }
    }
    for client in clients {
        assert_same(&client.take_output(), &content);
        assert!(client.saw_eof());
    }
}

#[test]
fn writers_that_back_off_when_full_get_no_steady_reader_cut() {
    let mut simulation = simulate(Builder::new().buffer_budget(4 * MIB));
    let peers = [(); 24].map(|()| simulation.open(Echo));
    let handles = peers.each_ref().map(|it| simulation.context().channel_handle_of(it.id()));
    let mut taken = [0; 24];
    for _ in 0..100 {
        for handle in handles.iter().flatten() {
            let refusal = std::iter::repeat_with(|| handle.write(&[0; 16 * KIB]));
            assert_eq!(refusal.filter_map(Result::err).next(), Some(Refusal::Full));
        }
        peers.iter().for_each(|peer| peer.read_at_most(8 * KIB));
        simulation.advance(millis(200));
        taken.iter_mut().zip(&peers).for_each(|(sum, peer)| *sum += peer.take_output().len());
    }
    assert_eq!(closes(&simulation), []);
    assert!(taken.iter().all(|&bytes| bytes >= 400 * KIB), "a reader starved: {taken:?}");
}

#[test]
fn a_handle_is_refused_for_what_other_handles_have_queued_since_it_was_made() {
    let mut simulation = simulate(Builder::new().buffer_budget(4 * MIB));
    let peers = [(); 4].map(|()| open_stalled(&mut simulation, Echo));
    let handles = peers.each_ref().map(|it| simulation.context().channel_handle_of(it.id()));
    for handle in handles.iter().flatten() {
        while handle.write(&[0; 16 * KIB]).is_ok() {}
        simulation.settle();
    }
    assert_eq!(closes(&simulation), []);
}

#[test]
fn a_closing_channel_waits_for_a_reader_whose_window_opens_in_large_steps() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    it.act(|cx| (cx.write(&pattern(MIB)), cx.close()));
    assert_same(&read_steadily(&mut it.simulation, &it.peer, 100_000, seconds(100)), &pattern(MIB));
    assert!(it.peer.saw_eof());
}

#[test]
#[ignore = "takes long"]
fn a_closing_channel_waits_for_a_client_that_reads_a_kilobyte_a_second() {
    let live = Live::with(Builder::new(), Probe::new);
    let (mut client, id) = live.connect();
    live.act(id, |cx| (cx.write(&pattern(8 * MIB)), cx.close()));
    let mut received = Vec::new();
    for _ in 0..45 {
        received.extend(read_exactly(&mut client, 1000));
        thread::sleep(seconds(1));
    }
    received.extend(read_all(&mut client));
    assert_same(&received, &pattern(8 * MIB));
}

const TIMEOUT: Duration = Duration::from_millis(400);

/// Lets `prepare` start a timeout and make the peer do its part. Then the loop stands still until
/// that timeout is long past. Gives the first event after that.
fn first_event_after_a_freeze<T>(
    settings: Settings,
    prepare: impl Fn(&mut EventLoop, &Events) -> T,
) -> String {
    for _ in 0..100 {
        let mut event_loop = Builder::new().settings(settings.clone()).build(()).unwrap();
        let (events, start) = (Events::new(), Instant::now());
        let _peer = prepare(&mut event_loop, &events);
        // On a busy machine the timeout may have passed before the peer did its part.
        if start.elapsed() >= TIMEOUT {
            continue;
        }
        events.take();
        thread::sleep(2 * TIMEOUT);
        let mut seen = Vec::new();
        turn_until(&mut event_loop, || {
            seen = events.take();
            !seen.is_empty()
        });
        return seen.remove(0);
    }
    panic!("the machine is too busy for this test");
}

#[test]
fn the_handshake_timeout_looks_at_the_socket_first() {
    let (pki, settings) = (Pki::new(), Settings::default().handshake_timeout(TIMEOUT));
    let event = first_event_after_a_freeze(settings, |event_loop, events| {
        let (listen, events) = (Listen::from(LOOPBACK).tls(pki.server()), events.clone());
        let address = event_loop.listen(listen, move |_| Probe::new(&events)).unwrap();
        let (mut client, start) = (pki.secure(connect(address)), Instant::now());
        client.sock.set_nonblocking(true).unwrap();
        turn_until(event_loop, || {
            _ = client.conn.complete_io(&mut client.sock);
            !client.conn.is_handshaking() || start.elapsed() >= TIMEOUT
        });
        _ = client.flush();
        client
    });
    assert_eq!(event, "open");
}

#[test]
fn the_connect_timeout_looks_at_the_socket_first() {
    let settings = Settings::default().connect_timeout(TIMEOUT);
    let event = first_event_after_a_freeze(settings, |event_loop, events| {
        let (listener, address) = listener();
        event_loop.connect(address, Probe::new(events));
        listener
    });
    assert_eq!(event, "open");
}

/// Gives the client of a new connection to `probe`, after the loop has opened it.
fn adopt(event_loop: &mut EventLoop, events: &Events, probe: Probe) -> TcpStream {
    let (listener, address) = listener();
    let client = connect(address);
    event_loop.context().adopt(accept(&listener), probe).unwrap();
    turn_until(event_loop, || !events.take().is_empty());
    client
}

#[test]
fn the_idle_timeout_looks_at_the_socket_first() {
    for kind in [Idle::Read, Idle::Both] {
        let settings = Settings::default().idle_timeout(kind, TIMEOUT);
        let event = first_event_after_a_freeze(settings, |event_loop, events| {
            let mut client = adopt(event_loop, events, bytewise(events, |_, _| {}));
            _ = client.write_all(b"x");
            client
        });
        assert_eq!(event, "x");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_close_timeout_looks_at_the_socket_first() {
    let settings = small_buffers().close_timeout(TIMEOUT);
    let event = first_event_after_a_freeze(settings, |event_loop, events| {
        let seen = events.clone();
        let download = move |cx: &mut Context<'_>| {
            cx.write(&zeros(8 * MIB));
            cx.close();
            let (id, seen) = (cx.id(), seen.clone());
            cx.schedule(2 * TIMEOUT, move |cx| {
                seen.push(cx.channel(id).map_or("cut", |_| "alive"))
            });
        };
        let mut client = adopt(event_loop, events, Probe::new(events).on("open", download));
        client.set_nonblocking(true).unwrap();
        _ = io::copy(&mut client, &mut io::sink());
        client
    });
    assert_eq!(event, "alive");
}

/// Opens a peer that reads nothing yet, and lets `write` queue its output.
fn downloader(
    simulation: &mut Simulation,
    write: impl FnOnce(&mut loopwright::Channel<'_>),
) -> Peer {
    let peer = simulation.open(Probe::new(&Events::new()));
    peer.read_at_most(0);
    write(&mut simulation.context().channel(peer.id()).unwrap());
    simulation.settle();
    peer
}

#[test]
fn slow_downloads_of_many_parts_of_a_cache_do_not_stop_the_loop() {
    let mut simulation = simulate(Builder::new().buffer_budget(64 * MIB));
    let cache = zeros(90 * MIB);
    let parts = (0..30).map(|index| cache.slice(index * 3 * MIB..(index + 1) * 3 * MIB));
    let peers = Vec::from_iter(
        parts.map(|part| downloader(&mut simulation, |channel| _ = channel.write_shared(&part))),
    );
    let newcomer = simulation.open(Probe::echo(&Events::new()));
    newcomer.send("ping");
    for _ in 0..10 {
        peers.iter().for_each(|peer| peer.read_at_most(2 * KIB));
        simulation.advance(millis(500));
    }
    assert_eq!((newcomer.take_output(), count_reset(&peers)), (b"ping".to_vec(), 0));
}

#[test]
fn one_large_write_does_not_lower_the_budget_once_it_is_sent() {
    let mut simulation = simulate(Builder::new().buffer_budget(16 * MIB));
    let paused = |simulation: &mut Simulation| {
        [(); 3].map(|()| downloader(simulation, |channel| _ = channel.write(&zeros(MIB))))
    };
    let (earlier, cache) = (paused(&mut simulation), zeros(20 * MIB));
    let fast = simulation.open(Probe::new(&Events::new()));
    simulation.context().channel(fast.id()).unwrap().write_shared(&cache);
    simulation.advance(DAY);
    assert_eq!(fast.take_output().len(), 20 * MIB);
    let later = paused(&mut simulation);
    simulation.open(Probe::echo(&Events::new())).send("ping");
    simulation.advance(seconds(3));
    assert_eq!(count_reset(&earlier) + count_reset(&later), 0);
}
