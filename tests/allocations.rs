//! What the loop asks of the allocator. Each test turns a loop on its own thread, and counts there.

mod support;

use allocation_counter::measure;
use loopwright::testing::{Fault, Peer, Simulation};
use loopwright::{Builder, Bytes, Context, EventLoop, Handler, SelectorKind, Settings};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::time::{Duration, Instant};
use support::*;

const SELECTORS: &[SelectorKind] = &[
    #[cfg(unix)]
    SelectorKind::Native,
    SelectorKind::Batched,
];

/// Answers each read with the loop's state, or echoes it if that is empty.
struct Answer;

impl Handler<Bytes> for Answer {
    fn on_read(&mut self, cx: &mut Context<'_, Bytes>, input: &[u8]) -> io::Result<usize> {
        let (answer, mut channel) = cx.split_channel();
        _ = if answer.is_empty() { channel.write(input) } else { channel.write_shared(answer) };
        Ok(input.len())
    }
}

struct Bench {
    event_loop: EventLoop<Bytes>,
    address: loopwright::Address,
    clients: Vec<TcpStream>,
    received: Vec<u8>,
}

impl Bench {
    fn new(selector: SelectorKind, answer_bytes: Option<usize>) -> Self {
        let settings = Settings::default().send_buffer(64 * KIB);
        let answer = vec![0; answer_bytes.unwrap_or(0)].into();
        let mut event_loop =
            Builder::new().selector(selector).settings(settings).build(answer).unwrap();
        let address = event_loop.listen(LOOPBACK, |_| Answer).unwrap();
        let received = vec![0; answer_bytes.unwrap_or(64)];
        Self { event_loop, address, clients: Vec::with_capacity(256), received }
    }

    /// Adds clients, each with one round trip.
    fn connect(&mut self, count: usize) {
        for _ in 0..count {
            let client = connect(&self.address);
            client.set_nonblocking(true).unwrap();
            self.clients.push(client);
            self.round_trip(self.clients.len() - 1);
        }
    }

    fn round_trip(&mut self, first_client: usize) {
        let (clients, start) = (&mut self.clients[first_client..], Instant::now());
        clients.iter_mut().for_each(|client| client.write_all(&[7; 64]).unwrap());
        for client in clients {
            let mut rest = &mut self.received[..];
            while !rest.is_empty() {
                assert!(start.elapsed() < PATIENCE, "no answer came");
                self.event_loop.turn(Some(Duration::ZERO)).unwrap();
                let count = client.read(rest).unwrap_or(0);
                rest = &mut rest[count..];
            }
        }
    }
}

#[test]
fn a_steady_echo_allocates_nothing() {
    for &selector in SELECTORS {
        let mut bench = Bench::new(selector, None);
        bench.connect(16);
        // That is when the loop's lists grow to their working size.
        wait_until("all clients were ready in one turn", || {
            (0..100).for_each(|_| bench.round_trip(0));
            bench.event_loop.handle().metrics().ready_channels.quantile(1.0) >= 16
        });
        let allocated = measure(|| {
            (0..500).for_each(|_| bench.round_trip(0));
            bench.event_loop.turn(Some(millis(1))).unwrap();
        });
        assert_eq!(allocated.count_total, 0, "{selector:?}");
    }
}

/// The heap that each further connection holds after one round trip.
fn bytes_per_idle_connection(selector: SelectorKind, answer_bytes: Option<usize>) -> i64 {
    // From just under 128 entries to just under 256, so that every table doubles once.
    let mut bench = Bench::new(selector, answer_bytes);
    bench.connect(124);
    measure(|| bench.connect(128)).bytes_current / 128
}

#[cfg(unix)]
#[test]
fn an_idle_connection_holds_at_most_130_bytes_even_if_it_was_once_backed_up() {
    for answer_bytes in [None, Some(MIB)] {
        let each = bytes_per_idle_connection(SelectorKind::Native, answer_bytes);
        assert!((1..=130).contains(&each), "{each} bytes after answers of {answer_bytes:?}");
    }
}

/// This selector keeps on the heap what the kernel keeps for the native one.
#[test]
fn on_the_batched_selector_an_idle_connection_holds_at_most_265_bytes() {
    let each = bytes_per_idle_connection(SelectorKind::Batched, None);
    assert!((1..=265).contains(&each), "{each} bytes");
}

#[test]
fn the_start_of_a_frame_does_not_keep_the_buffer_of_a_large_one_alive() {
    const FRAME: usize = 4 * MIB;
    let mut simulation = Simulation::new().unwrap();
    let frames = |_: &mut Context<'_>, input: &[u8]| Ok(input.len() / FRAME * FRAME);
    let peer = simulation.open(Probe::new(&Events::new()).read(frames));
    peer.send(vec![0; FRAME - 1]);
    let allocated = measure(|| {
        simulation.settle();
        peer.send([0; 20 * KIB]);
        simulation.settle();
    });
    // The loop's own read buffer is part of this.
    assert!(allocated.bytes_current < FRAME as i64 / 4, "{allocated:?}");
}

#[test]
fn a_long_chain_of_ordered_replies_holds_no_more_than_a_short_one() {
    fn chain(cx: &mut Context<'_>, left: usize) {
        let Some(left) = left.checked_sub(1) else { return cx.close() };
        let next = move |_: &mut Probe, cx: &mut Context<'_>, _| {
            chain(cx, left);
            Ok(())
        };
        cx.ordered_reply(next).send(());
    }
    let [short, long] = [100, 10_000].map(|links| {
        let mut simulation = Simulation::new().unwrap();
        let probe = Probe::new(&Events::new()).on("open", move |cx| chain(cx, links));
        measure(|| assert!(simulation.open(probe).saw_eof())).bytes_max
    });
    assert!(long < short + KIB as u64, "{short} {long}");
}

fn set_and_cancel_timers(rounds: usize) {
    let mut simulation = Simulation::new().unwrap();
    simulation.context().schedule(HOUR / 2, |_| {});
    let peer = simulation.open(Probe::new(&Events::new()).on("open", move |cx| {
        let captured = Rc::new(());
        let allocated = measure(|| {
            for _ in 0..rounds {
                let copy = Rc::clone(&captured);
                let timers = [cx.schedule(HOUR, |_| drop(copy)), cx.set_timer(HOUR)];
                assert_eq!(timers.map(|timer| cx.cancel_timer(timer)), [true; 2]);
                assert_eq!(Rc::strong_count(&captured), 1);
            }
        });
        assert!(allocated.bytes_max < 4 * KIB as u64, "{allocated:?}");
        cx.close();
    }));
    assert!(peer.saw_eof());
}

#[test]
fn cancelled_timers_keep_no_memory() {
    set_and_cancel_timers(50_000);
}

#[test]
#[ignore = "takes long"]
fn five_million_cancelled_timers_keep_no_memory() {
    set_and_cancel_timers(5_000_000);
}

/// The heap that is left after a burst of timers has ended, but for every `spacing`th of them.
fn bytes_left_by_timers(count: usize, spacing: usize, is_channels: bool, do_fire: bool) -> i64 {
    let mut simulation = Simulation::new().unwrap();
    let peer = simulation.open(Echo);
    let allocated = measure(|| {
        simulation.context().with_handler(peer.id(), move |_: &mut Echo, cx| {
            let survives = |number: usize| number % spacing == spacing - 1;
            let timers = Vec::from_iter((0..count).map(|number| {
                let delay = if survives(number) { HOUR } else { seconds(1) };
                if is_channels { cx.set_timer(delay) } else { cx.schedule(delay, |_| {}) }
            }));
            for (number, timer) in timers.into_iter().enumerate() {
                assert!(do_fire || survives(number) || cx.cancel_timer(timer));
            }
            Ok(())
        });
        simulation.advance(seconds(2));
    });
    assert!(allocated.bytes_max > 40 * count as u64, "{allocated:?}");
    allocated.bytes_current
}

#[test]
fn a_burst_of_timers_gives_its_memory_back_wherever_the_survivors_lie() {
    for (is_channels, do_fire) in [(false, false), (false, true), (true, false), (true, true)] {
        for (count, spacing) in [(1_000_000, 10_000), (50_000, usize::MAX)] {
            let left = bytes_left_by_timers(count, spacing, is_channels, do_fire);
            assert!(left < 128 * KIB as i64, "{left} for {:?}", (count, is_channels, do_fire));
        }
    }
}

#[test]
fn timers_that_outlive_a_burst_fire_in_order_and_stale_ids_match_nothing() {
    let mut simulation = Simulation::with_state(Vec::new()).unwrap();
    let (mut cx, mut stale, mut wanted) = (simulation.context(), Vec::new(), Vec::new());
    for round in 0..3 {
        let timers = Vec::from_iter((0..20_000).map(|number| {
            let label = (number % 7, round, number);
            (cx.schedule(seconds(label.0), move |cx| cx.state().push(label)), label)
        }));
        assert!(stale.iter().all(|&id| !cx.reset_timer(id, HOUR) && !cx.cancel_timer(id)));
        for (id, label) in timers {
            if label.2 % 499 < 2 {
                wanted.push(label);
            } else {
                assert!(cx.cancel_timer(id));
                stale.push(id);
            }
        }
    }
    simulation.advance(seconds(7));
    wanted.sort_unstable();
    assert_eq!(*simulation.state(), wanted);
}

#[test]
fn setting_and_cancelling_timers_steadily_allocates_nothing() {
    let mut simulation = Simulation::new().unwrap();
    let peer = simulation.open(Probe::new(&Events::new()).on("open", |cx| {
        let mut round = || {
            let timers = [(); 300]
                .map(|()| [cx.schedule(HOUR, |_| {}), cx.set_timer(HOUR), cx.set_interval(HOUR)]);
            assert!(timers.as_flattened().iter().all(|&timer| cx.cancel_timer(timer)));
        };
        round();
        assert_eq!(measure(|| (0..20).for_each(|_| round())).count_total, 0);
        cx.close();
    }));
    assert!(peer.saw_eof());
}

#[test]
fn a_channel_keeps_nothing_of_a_timeout_that_is_over() {
    let mut simulation = Simulation::new().unwrap();
    let peers = [(); 2].map(|()| simulation.open(Echo));
    let rest = |simulation: &mut Simulation, peer: &Peer| {
        peer.fault_read(Fault::NoBuffers);
        peer.send("x");
        simulation.advance(seconds(1));
        assert_eq!(peer.take_output(), b"x");
    };
    rest(&mut simulation, &peers[0]);
    let allocated = measure(|| rest(&mut simulation, &peers[1]));
    assert!(allocated.bytes_current < 128, "{allocated:?}");
}

#[test]
fn spare_buffers_are_bounded_and_go_with_the_last_channel() {
    let mut simulation = Simulation::new().unwrap();
    let asker = |is_ordered| {
        Probe::new(&Events::new()).on("open", move |cx| {
            let then = |_: &mut Probe, _: &mut Context<'_>, _| Ok(());
            for _ in 0..50_000 {
                if is_ordered { cx.ordered_reply(then) } else { cx.reply(then) }.send(());
            }
        })
    };
    let [first, second] = [(); 2].map(|()| simulation.open(Echo));
    // The loop's tables keep the size of their peak, so they reach it before the count.
    (0..2).for_each(|_| simulation.open(asker(false)).reset());
    let kept = measure(|| simulation.open(asker(true)).reset()).bytes_current;
    assert!(kept < 4 * MIB as i64, "{kept}");

    simulation.context().channel(first.id()).unwrap().write_with(|it| it.put(&[0; 100 * KIB]));
    simulation.settle();
    let freed = [&first, &second].map(|peer| {
        peer.reset();
        -measure(|| _ = simulation.settle()).bytes_current
    });
    assert!(freed[0] < KIB as i64 && freed[1] > 100 * KIB as i64, "{freed:?}");
}

#[test]
fn a_handle_does_not_keep_the_buffer_of_a_burst() {
    let mut simulation = Simulation::new().unwrap();
    let peers = [(); 2].map(|()| simulation.open(Echo));
    let [_, kept] = peers.each_ref().map(|peer| {
        let handle = simulation.context().channel_handle_of(peer.id()).unwrap();
        let allocated = measure(|| {
            handle.write(&[0; 60 * KIB]).unwrap();
            simulation.settle();
            assert_eq!(peer.take_output().len(), 60 * KIB);
        });
        allocated.bytes_current
    });
    assert!(kept <= 4 * KIB as i64, "{kept}");
}
