//! Each limit at its default value, with its reason and its log line.

use crate::fixtures::*;
use loopwright::Builder;

const DAY: Duration = Duration::from_secs(86_400);

/// A channel with a megabyte that its peer does not take.
fn stalled() -> Simulated {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    it.act(|cx| cx.write_shared(&zeros(MIB)));
    it
}

fn expect_cut_at(it: &mut Simulated, time: Duration, setting: &str) {
    assert_eq!(it.after(time - millis(1)), NOTHING);
    it.simulation.advance(millis(1));
    it.expect_cut(setting);
    assert!(it.peer.saw_reset());
}

#[test]
fn a_peer_that_writes_without_reading_is_cut_60_s_after_it_last_took_a_byte() {
    let mut it = stalled();
    it.send("x");
    assert_eq!(it.after(seconds(59)), NOTHING);
    it.take(1);
    expect_cut_at(&mut it, seconds(60), "deadlock_timeout");
}

#[test]
fn a_paused_download_is_not_cut_while_its_peer_is_connected_or_just_after_its_fin() {
    for half_closes in [false, true] {
        let mut it = stalled();
        if half_closes {
            it.peer.shutdown_write();
        }
        assert_eq!(it.after(if half_closes { seconds(599) } else { DAY }), NOTHING);
        it.take(MIB);
        assert_eq!(it.peer.take_output().len(), MIB);
        let rest = if half_closes { &["writable", "eof", "close eof"][..] } else { &["writable"] };
        assert_eq!(it.settled(), rest);
    }
}

#[test]
fn on_real_sockets_the_deadlock_timeout_cuts_a_writer_and_spares_downloads() {
    let builder = Builder::new().settings(small_buffers().deadlock_timeout(millis(100)));
    let live = Live::with(builder, Probe::new);
    let [mut paused, mut finished, mut writer] = [(); 3].map(|()| {
        let (client, id) = live.connect();
        live.act(id, |cx| cx.write_shared(&zeros(32 * MIB)));
        client
    });
    finished.shutdown(Shutdown::Write).unwrap();
    wait_until_idle(&live.server.handle);
    writer.write_all(b"x").unwrap();
    live.events.expect(&["close deadlock_timeout"]);
    assert_eq!(live.settled(), NOTHING);
    read_exactly(&mut paused, 32 * MIB);
    assert_eq!(read_all(&mut finished).len(), 32 * MIB);
}

#[test]
fn a_closing_channel_is_cut_ten_minutes_or_its_close_timeout_after_its_peer_last_took_a_byte() {
    for (close_timeout, bound) in [(None, 600), (Some(seconds(30)), 30)] {
        let mut it = stalled();
        it.act(move |cx| {
            cx.configure(|settings| {
                close_timeout.into_iter().fold(settings, Settings::close_timeout)
            });
            cx.close();
        });
        for _ in 0..10 {
            assert_eq!(it.after(seconds(bound - 1)), NOTHING);
            it.take(1);
        }
        expect_cut_at(&mut it, seconds(bound), "close_timeout");
    }
}

#[test]
fn the_longest_timeouts_never_end() {
    let never = Settings::default().deadlock_timeout(Duration::MAX).close_timeout(Duration::MAX);
    let mut it = stalled();
    it.act(|cx| cx.configure(|_| never));
    it.send("x");
    assert_eq!(it.after(DAY), NOTHING);
    it.act(|cx| cx.close());
    let target =
        loopwright::Target::from(LOOPBACK).configure(|it| it.connect_timeout(Duration::MAX));
    it.simulation.context().connect(target, Probe::new(&it.events));
    assert_eq!(it.after(36_500 * DAY), NOTHING);
}

#[test]
fn a_subscriber_is_cut_64_mib_beyond_the_callback_in_which_it_fell_behind() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    assert!(it.act(|cx| cx.write_shared(&zeros(100 * MIB)) && cx.write_shared(&zeros(100 * MIB))));
    assert!(it.act(|cx| cx.write_shared(&zeros(64 * MIB))));
    assert!(!it.act(|cx| cx.write(b"1")));
    it.expect_cut("output_cap");
    assert_eq!(it.simulation.handle().metrics().discarded_bytes as usize, 264 * MIB + 1);
}

#[test]
fn the_output_cap_can_be_set() {
    let mut it = Simulated::with(Settings::default().output_cap(10), Probe::new);
    it.take(0);
    assert!(it.act(|cx| cx.write(&zeros(MIB))) && it.act(|cx| cx.write(&zeros(10))));
    assert!(!it.act(|cx| cx.write(b"1")));
    it.expect_cut("output_cap");
}

#[test]
fn the_output_cap_spares_replies_asked_for_while_the_channel_was_writable() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    for reply in it.act(|cx| [(); 3].map(|()| ask(cx, true))) {
        reply.send(zeros(100 * MIB));
        assert_eq!(it.settled(), NOTHING);
    }
    it.act(|cx| ask(cx, true)).send(zeros(100 * MIB));
    it.expect_cut("output_cap");
}

#[test]
fn unconsumed_input_is_capped_at_16_mib() {
    let mut it = Simulated::new(|events| Probe::new(events).read(|_, _| Ok(0)));
    it.send(zeros(16 * MIB));
    assert!(!it.peer.saw_eof());
    it.send("1");
    assert!(it.peer.saw_eof());
    assert_eq!(it.simulation.handle().metrics().buffered_bytes, 0);
    it.peer.shutdown_write();
    it.expect_cut("input_cap");
}

#[test]
fn past_1_gib_the_holder_that_has_stalled_the_longest_is_cut() {
    let mut it = stalled();
    let (oldest, bytes) = (it.peer.clone(), zeros(64 * MIB));
    it.simulation.context().channel(oldest.id()).unwrap().write(&bytes);
    it.simulation.advance(seconds(10));
    for _ in 0..16 {
        it.peer = it.simulation.open(Probe::new(&it.events));
        it.take(0);
        let bytes = bytes.clone();
        assert!(it.act(move |cx| cx.write(&bytes[..59 * MIB])));
    }
    assert_eq!(it.settled(), ["open"; 16]);
    assert!(it.act(move |cx| cx.write(&bytes[..16 * MIB])));
    it.expect_cut("buffer_budget");
    assert!(oldest.saw_reset());
}

#[test]
fn many_partial_frames_stay_within_the_budget_and_small_clients_are_served() {
    const BUDGET: usize = MIB;
    let live = Live::with(Builder::new().buffer_budget(BUDGET), |events| {
        Probe::new(events).read(|cx, input| match input {
            b"ping" => Ok(usize::from(cx.write(input)) * 4),
            _ => Ok(0),
        })
    });
    let (mut small, _) = live.connect();
    small.write_all(b"pi").unwrap();
    let hoarders = Vec::from_iter((0..50).map(|_| live.connect().0));
    for mut hoarder in &hoarders {
        hoarder.write_all(&zeros(32 * KIB)).unwrap();
    }
    live.events.expect(&["close buffer_budget"; 50 - 32]);
    assert!(live.server.handle.metrics().buffered_bytes as usize <= BUDGET + BUDGET / 4);
    small.write_all(b"ng").unwrap();
    assert_eq!(read_exactly(&mut small, 4), b"ping");
}

#[test]
fn what_a_close_takes_in_from_a_handle_counts_against_the_budget_at_once() {
    let event_loop = Builder::new().buffer_budget(KIB).build(()).unwrap();
    let mut simulation = loopwright::testing::Simulation::of(event_loop);
    let peer = simulation.open(Echo);
    peer.read_at_most(0);
    let mut cx = simulation.context();
    cx.channel_handle_of(peer.id()).unwrap().write(&zeros(2 * KIB)).unwrap();
    cx.channel(peer.id()).unwrap().close();
    assert!(peer.saw_reset());
    assert_eq!(simulation.handle().metrics().buffered_bytes, 0);
}

#[test]
fn a_listener_or_a_target_keeps_the_loops_settings_that_it_does_not_change() {
    use loopwright::{Builder, Listen, Target};
    let builder = Builder::new().settings(Settings::default().input_cap(4));
    let (server, events) = (Server::with_builder(builder, || Echo), Events::new());
    let hoarder = |events: &Events| Probe::new(events).read(|_, _| Ok(0));

    let (listen, seen) = (Listen::from(LOOPBACK).configure(|it| it.read_ahead(1)), events.clone());
    let mut client = connect(server.group.listen(listen, move |_| hoarder(&seen)).unwrap());
    client.write_all(b"12345").unwrap();
    assert_eq!(read_all(&mut client), b"");
    drop(client);
    events.expect(&["open", "close input_cap"]);

    let (upstream, seen) = (Server::start(|| Echo), events.clone());
    let target = Target::from(upstream.address.clone()).configure(|it| it.read_ahead(1));
    let dial = server.handle.execute(move |cx| {
        cx.connect(target, hoarder(&seen).on("open", |cx| _ = cx.write(b"12345")));
    });
    dial.unwrap();
    events.expect(&["open", "close input_cap"]);
}

#[test]
fn among_many_small_holders_one_search_makes_room_for_a_while() {
    const CHANNELS: usize = 1_000;
    let event_loop = Builder::new().buffer_budget(CHANNELS * 5_000).build(()).unwrap();
    let (mut simulation, events) = (loopwright::testing::Simulation::of(event_loop), Events::new());
    let holder = |_| simulation.open(Probe::new(&events).read(|_, _| Ok(0)));
    let peers = Vec::from_iter((0..CHANNELS).map(holder));
    let cut = || peers.iter().filter(|peer| peer.saw_reset()).count();
    peers.iter().for_each(|peer| peer.send([0; 4_900]));
    simulation.advance(HOUR);
    assert_eq!(cut(), 0);
    peers[..20].iter().for_each(|peer| peer.send([0; 4_900]));
    simulation.settle();
    // A sixteenth of the budget is freed, and none of those that have just sent something pays.
    assert!((CHANNELS / 16..CHANNELS / 8).contains(&cut()), "{}", cut());
    assert!(!peers[..20].iter().any(|peer| peer.saw_reset()));
}

#[test]
fn small_writes_to_a_stalled_peer_are_refused_before_the_ceiling() {
    const BUDGET: usize = 16 * KIB;
    let event_loop = Builder::new().buffer_budget(BUDGET).build(()).unwrap();
    let mut simulation = loopwright::testing::Simulation::of(event_loop);
    let peer = simulation.open(Echo);
    peer.read_at_most(0);
    let mut cx = simulation.context();
    let mut channel = cx.channel(peer.id()).unwrap();
    let taken = (0..2 * BUDGET).take_while(|_| channel.write(b"x")).count();
    assert!((BUDGET..=BUDGET + BUDGET / 4).contains(&taken), "{taken}");
}
