//! All that a peer can make the process hold is counted, and the real heap follows the budget.

use crate::common::*;
use crate::pki::Pki;
use crate::rig::{file_of, relay_to, take_records};
use allocation_counter::measure;
use loopwright::codec::LengthField;

const BUDGET: usize = 4 * MIB;
/// The loop's read buffer, its tables and its spare buffers.
const FIXED: usize = MIB;

/// A simulation that adds up what its loop allocates. What peers send is not part of that.
struct Weighed {
    simulation: Simulation,
    peers: Vec<Peer>,
    live: i64,
    /// The most that was live at the end of a turn.
    peak: i64,
}

impl Weighed {
    fn new(builder: Builder) -> Self {
        Self { simulation: simulate(builder), peers: Vec::with_capacity(2048), live: 0, peak: 0 }
    }

    fn run<T>(&mut self, step: impl FnOnce(&mut Simulation) -> T) -> T {
        let mut result = None;
        let allocated = measure(|| {
            result = Some(step(&mut self.simulation));
            self.peers.iter().for_each(|peer| drop(peer.take_output()));
        });
        self.live += allocated.bytes_current;
        self.peak = self.peak.max(self.live);
        result.unwrap()
    }

    fn open(&mut self, handler: impl Handler) -> Peer {
        let peer = self.run(|simulation| simulation.open(handler));
        self.peers.push(peer.clone());
        peer
    }

    /// Opens a channel whose peer takes nothing, and which runs `serve` for each read.
    fn open_stalled(&mut self, mut serve: impl FnMut(&mut Context<'_>) + 'static) -> Peer {
        let peer = self.open(Probe::new(&Events::new()).read(move |cx, input| {
            serve(cx);
            Ok(input.len())
        }));
        peer.read_at_most(0);
        peer
    }

    fn advance(&mut self, time: Duration) {
        (0..3).for_each(|_| _ = self.run(Simulation::turn));
        self.run(|simulation| simulation.advance(time));
    }

    fn counted(&self) -> usize {
        self.simulation.handle().metrics().buffered_bytes as usize
    }

    #[track_caller]
    fn assert_counted(&self) {
        let (live, counted) = (self.live, self.counted());
        assert!(live <= (counted / 4 * 5 + FIXED) as i64, "{live} are live, {counted} counted");
    }
}

/// Lets `join` add `count` peers. Without a budget the ledger must show what they hold. With one,
/// the heap must keep to it, whether they come together or one by one. It all goes when they go.
#[track_caller]
fn assert_bounded(count: usize, join: impl Fn(&mut Weighed)) {
    for (budget, gap) in [(1024 * MIB, None), (BUDGET, None), (BUDGET, Some(millis(300)))] {
        println!("with a budget of {budget}, and gaps of {gap:?}");
        let mut it = Weighed::new(Builder::new().buffer_budget(budget));
        for _ in 0..count {
            join(&mut it);
            gap.into_iter().for_each(|gap| it.advance(gap));
        }
        it.advance(millis(100));
        it.assert_counted();
        it.advance(seconds(20));
        it.assert_counted();
        assert!(it.peak <= (budget / 4 * 5 + FIXED) as i64, "the heap reached {}", it.peak);

        it.peers.iter().for_each(Peer::reset);
        it.advance(MINUTE);
        assert_eq!(it.counted(), 0);
        assert!(it.live <= FIXED as i64, "{} bytes stayed", it.live);
    }
}

/// Makes each peer send one request, which `serve` answers, and never read.
#[track_caller]
fn assert_answers_bounded(count: usize, serve: impl Fn(&mut Context<'_>) + Clone + 'static) {
    assert_bounded(count, |it| it.open_stalled(serve.clone()).send("?"));
}

fn frames_of(len: usize) -> Probe {
    Probe::new(&Events::new()).read(move |_, input| Ok(input.len() / len * len))
}

#[test]
fn the_buffer_that_a_large_frame_leaves_behind_is_counted() {
    assert_bounded(12, |it| it.open(frames_of(530 * KIB)).send(zeros(670 * KIB)));
}

#[test]
fn a_partial_frame_counts_with_the_room_that_it_has_grown() {
    assert_bounded(120, |it| {
        let peer = it.open(frames_of(MIB));
        peer.send(zeros(39 * KIB));
        it.advance(Duration::ZERO);
        peer.send(zeros(KIB));
    });
}

#[test]
fn a_large_frame_that_is_nearly_sent_counts_with_all_that_it_holds() {
    assert_bounded(24, |it| {
        let peer = it.open_stalled(|cx| {
            cx.write_frame(&LengthField::big_endian(4), &zeros(500 * KIB)[..]).unwrap();
        });
        peer.read_at_most(490 * KIB);
        peer.send("?");
    });
}

#[test]
fn a_large_write_that_is_nearly_sent_counts_with_all_that_it_holds() {
    assert_bounded(24, |it| {
        let peer = it.open_stalled(|cx| _ = cx.write(&zeros(500 * KIB)));
        peer.send("?");
        it.advance(Duration::ZERO);
        peer.read_at_most(490 * KIB);
    });
}

#[test]
fn shared_bytes_that_only_the_queue_keeps_alive_are_counted() {
    assert_answers_bounded(28, |cx| _ = cx.write_shared(&zeros(500 * KIB)));
}

#[test]
fn small_copies_between_shared_bytes_count_with_their_buffers() {
    static BODY: [u8; 512] = [0; 512];
    assert_answers_bounded(60, |cx| {
        for _ in 0..500 {
            cx.write(b"header");
            cx.write_shared(&Bytes::from_static(&BODY));
        }
    });
}

#[test]
fn the_queue_entries_of_shared_bytes_are_counted() {
    static BODY: [u8; 512] = [0; 512];
    assert_answers_bounded(40, |cx| {
        (0..3000).for_each(|_| _ = cx.write_shared(&Bytes::from_static(&BODY)));
    });
}

#[test]
fn a_small_unsent_answer_counts_with_its_buffer() {
    assert_answers_bounded(500, |cx| _ = cx.write(b"a few bytes"));
}

#[test]
fn output_behind_ordered_replies_is_counted() {
    for (replies, len) in [(1, 400 * KIB), (60, 10)] {
        let parked = Rc::new(RefCell::new(Vec::with_capacity(10_000)));
        assert_answers_bounded(24, move |cx| {
            for _ in 0..replies {
                parked.borrow_mut().push(ask(cx, true));
                cx.write(&zeros(len));
            }
        });
    }
}

#[test]
fn what_is_read_of_a_file_for_a_stalled_peer_is_counted() {
    let file = file_of(&zeros(MIB));
    assert_answers_bounded(150, move |cx| _ = cx.write_file(file.clone(), 0..MIB as u64));
}

#[test]
fn output_for_a_channel_that_is_still_connecting_is_counted() {
    assert_answers_bounded(24, |cx| {
        let id = cx.connect("upstream:1", Echo);
        cx.channel(id).unwrap().write(&zeros(400 * KIB));
    });
}

#[test]
fn input_that_is_read_ahead_is_counted() {
    assert_bounded(16, |it| {
        let peer = it.open_stalled(|cx| {
            cx.configure(|settings| settings.read_ahead(MIB));
            cx.write(&zeros(100 * KIB));
        });
        peer.send("?");
        it.advance(Duration::ZERO);
        peer.send(zeros(400 * KIB));
    });
}

#[test]
fn what_a_relay_holds_is_counted() {
    assert_bounded(70, |it| {
        let client = it
            .open(Probe::new(&Events::new()).on("open", |cx| relay_to(cx, "up:1", &Events::new())));
        client.read_at_most(0);
        let upstream = it.run(|simulation| Some(simulation.next_connect()?.accept(simulation)));
        it.peers.extend(upstream.inspect(|upstream| upstream.send(zeros(130 * KIB))));
    });
}

#[test]
fn what_handles_have_queued_is_counted() {
    assert_bounded(24, |it| {
        let id = it.open_stalled(|_| {}).id();
        it.run(|simulation| {
            let handle = simulation.context().channel_handle_of(id).unwrap();
            _ = (0..25).try_for_each(|_| handle.write(&[0; 16 * KIB]));
        });
    });
}

#[test]
fn handles_keep_to_the_budget_while_their_loop_is_busy() {
    let mut it = Weighed::new(Builder::new().buffer_budget(BUDGET));
    let id = it.open_stalled(|_| {}).id();
    it.run(|simulation| {
        let handle = simulation.context().channel_handle_of(id).unwrap();
        while handle.write(&[0; 16 * KIB]).is_ok() {}
    });
    assert!(it.peak <= (BUDGET / 4 * 5 + FIXED) as i64, "the heap reached {}", it.peak);
}

#[test]
fn a_burst_leaves_nothing_with_the_channels_that_stay_open() {
    let mut it = Weighed::new(Builder::new());
    for _ in 0..16 {
        let peer = it.open(Probe::new(&Events::new()).read(|cx, input| match input.len() {
            len if len < 300 * KIB => Ok(0),
            _ => Echo.on_read(cx, input),
        }));
        peer.read_at_most(0);
        peer.send(zeros(300 * KIB));
    }
    it.advance(seconds(1));
    assert!(it.counted() >= 16 * 300 * KIB);
    it.peers.iter().for_each(Peer::read_freely);
    it.advance(MINUTE);
    assert_eq!((it.counted(), count_reset(&it.peers)), (0, 0));
    assert!(it.live <= FIXED as i64, "{} bytes stayed", it.live);
}

#[test]
fn bytes_shared_by_many_count_once_until_the_last_has_sent_them() {
    let (mut it, message) = (Weighed::new(Builder::new().buffer_budget(BUDGET)), zeros(MIB));
    for index in 0..50 {
        let message = message.clone();
        let peer = it.open_stalled(move |cx| _ = cx.write_shared(&message));
        peer.read_at_most(index * KIB);
        peer.send("?");
    }
    it.advance(HOUR);
    assert_eq!(count_reset(&it.peers), 0);
    assert!((MIB..MIB + MIB / 4).contains(&it.counted()), "{}", it.counted());

    it.peers[1..25].iter().for_each(Peer::reset);
    it.peers[25..].iter().for_each(Peer::read_freely);
    it.advance(MINUTE);
    assert!((MIB..MIB + MIB / 4).contains(&it.counted()), "{}", it.counted());
    it.peers[0].read_freely();
    it.advance(MINUTE);
    assert_eq!(it.counted(), 0);
}

#[test]
fn the_output_cap_does_not_spare_a_whole_turn_of_writes() {
    type Send = fn(&mut Simulation, ChannelId);
    fn publish(io: &mut loopwright::Io, id: ChannelId) {
        io.channel(id).into_iter().for_each(|mut it| _ = it.write_shared(&zeros(100 * KIB)));
    }
    let senders: [Send; 4] = [
        |it, id| it.handle().execute(move |cx| publish(cx, id)).unwrap(),
        |it, id| it.context().defer(move |cx| publish(cx, id)),
        |it, id| _ = it.context().schedule(Duration::ZERO, move |cx| publish(cx, id)),
        |it, id| {
            it.context().with_handler(id, move |_: &mut Probe, cx| {
                publish(cx, id);
                Ok(())
            });
        },
    ];
    for send in senders {
        let mut it = Simulated::with(Settings::default().output_cap(64 * KIB), Probe::new);
        it.take(0);
        (0..100).for_each(|_| send(&mut it.simulation, it.peer.id()));
        it.expect_cut("output_cap");
        let queued = it.simulation.handle().metrics().discarded_bytes as usize;
        assert!(queued <= 300 * KIB, "{queued} bytes were queued");
    }
}

#[test]
fn the_output_cap_spares_all_writes_of_one_callback() {
    let mut it = Simulated::with(Settings::default().output_cap(64 * KIB), Probe::new);
    it.take(0);
    assert!(it.act(|cx| (0..20).all(|_| cx.write_shared(&zeros(100 * KIB)))));
    assert_eq!(it.after(HOUR), NOTHING);
    it.peer.read_freely();
    assert_eq!(it.output().len(), 2000 * KIB);
}

#[test]
fn partial_tls_records_are_counted() {
    const CLIENTS: usize = 60;
    let (pki, mut event_loop) = (Pki::new(), EventLoop::new().unwrap());
    let listen = loopwright::Listen::from(LOOPBACK).tls(pki.server());
    let (address, handle) = (event_loop.listen(listen, |_| Echo).unwrap(), event_loop.handle());
    let mut clients = Vec::from_iter((0..CLIENTS).map(|_| {
        let mut client = pki.secure(connect(&address));
        client.sock.set_nonblocking(true).unwrap();
        client.conn.writer().write_all(b"!").unwrap();
        turn_until(&mut event_loop, || client.read(&mut [0]).is_ok());
        client
    }));
    let before = handle.metrics().buffered_bytes as usize;
    for client in &mut clients {
        client.conn.writer().write_all(&[0; 16_000]).unwrap();
        client.sock.write_all(&take_records(&mut client.conn)[..15_000]).unwrap();
    }
    let counted = || handle.metrics().buffered_bytes as usize;
    let allocated = measure(|| turn_until(&mut event_loop, || counted() >= CLIENTS * 15_000));
    let (grown, counted) = (allocated.bytes_current, counted() - before);
    assert!(grown <= (counted / 4 * 5 + 64 * KIB) as i64, "{grown} are live, {counted} counted");
    drop(clients);
    turn_until(&mut event_loop, || handle.metrics().open_channels == 0);
    assert_eq!(handle.metrics().buffered_bytes, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn queued_datagrams_are_counted_and_keep_to_the_budget() {
    for budget in [1024 * MIB, BUDGET] {
        let mut it = Weighed::new(Builder::new().buffer_budget(budget));
        let sockets = Vec::from_iter((0..8).map(|_| {
            let (socket, far) = blocking_udp();
            let id = it.run(|it| it.context().add_udp(socket, Mailer(Events::new())).unwrap());
            it.run(|simulation| {
                let mut cx = simulation.context();
                _ = (0..1100).try_for_each(|_| {
                    cx.datagram_channel(id).ok_or(io::ErrorKind::NotFound)?.send(&[0; 1000])
                });
            });
            it.advance(millis(100));
            (id, far)
        }));
        it.assert_counted();
        assert!(it.peak <= (budget / 4 * 5 + FIXED) as i64, "the heap reached {}", it.peak);

        for (_, far) in &sockets {
            far.set_nonblocking(true).unwrap();
        }
        wait_until("the queues are empty", || {
            sockets.iter().for_each(|(_, far)| while far.recv(&mut [0]).is_ok() {});
            it.advance(millis(100));
            it.counted() == 0
        });
        assert!(it.live <= FIXED as i64, "{} bytes stayed", it.live);
    }
}

/// The heap that each further connection holds after one round trip.
#[cfg(unix)]
fn bytes_per_idle_connection(settings: Settings) -> i64 {
    let builder = Builder::new().selector(loopwright::SelectorKind::Native).settings(settings);
    let mut event_loop = builder.build(()).unwrap();
    let address = event_loop.listen(LOOPBACK, |_| Echo).unwrap();
    let mut clients = Vec::with_capacity(256);
    let mut add = |count| {
        for _ in 0..count {
            let mut client = connect(&address);
            client.write_all(b"!").unwrap();
            client.set_nonblocking(true).unwrap();
            turn_until(&mut event_loop, || client.read(&mut [0]).is_ok());
            clients.push(client);
        }
    };
    allow_descriptors(1024);
    // From just under 128 entries to just under 256, so that every table doubles once.
    add(124);
    measure(|| add(128)).bytes_current / 128
}

#[cfg(unix)]
#[test]
fn an_idle_connection_holds_at_most_110_bytes_and_150_with_an_idle_timeout() {
    let each = bytes_per_idle_connection(Settings::default());
    println!("{each} bytes without an idle timeout");
    assert!((1..=110).contains(&each));
    for kind in [Idle::Read, Idle::Write, Idle::Both] {
        let each = bytes_per_idle_connection(Settings::default().idle_timeout(kind, HOUR));
        println!("{each} bytes with {kind:?}");
        assert!((1..=150).contains(&each));
    }
}
