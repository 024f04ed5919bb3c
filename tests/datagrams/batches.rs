//! Datagrams are read many at a time, and the handler sees no sign of it but `on_batch_end`.

use crate::common::*;
use crate::support::*;
use std::io::ErrorKind;
use std::time::Duration;

#[test]
fn a_segmented_burst_arrives_as_its_datagrams() {
    for has_gro_already in [false, true] {
        let (server, client) = (socket(), socket());
        let (bytes, to) = (pattern(4 * 1200 + 7), address_of(&server));
        if has_gro_already {
            #[cfg(target_os = "linux")]
            set_option(&server, libc::SOL_UDP, libc::UDP_GRO, 1);
        }
        send_burst(&client, &bytes, 1200, to);
        let mut served = Served::on(server, Script::echo());
        client.send_to(b"", to).unwrap();
        send_burst(&client, &bytes, 100, to);
        for datagram in bytes.chunks(1200).chain([&[][..]]).chain(bytes.chunks(100)) {
            assert_eq!(served.answer(&client).0, datagram);
        }
        assert_eq!(served.metrics().received_bytes, 2 * bytes.len() as u64);
        let batches = served.batches();
        assert!(
            batches.iter().sum::<usize>() == 5 + 1 + 49 && !batches.contains(&0),
            "{batches:?}"
        );
    }
}

/// The simulation's clock stands still, so no batch ends for lack of time.
#[cfg(target_os = "linux")]
#[test]
fn datagrams_that_wait_together_are_one_batch() {
    use loopwright::{DatagramContext, DatagramHandler, testing::Simulation};
    struct Counter(u8);
    impl DatagramHandler for Counter {
        fn on_datagram(
            &mut self,
            cx: &mut DatagramContext<'_>,
            _: &[u8],
            from: std::net::SocketAddr,
        ) -> std::io::Result<()> {
            self.0 += 1;
            cx.udp_socket().connect(from)
        }

        fn on_batch_end(&mut self, cx: &mut DatagramContext<'_>) -> std::io::Result<()> {
            cx.send(&[std::mem::take(&mut self.0)])
        }
    }
    let (mut simulation, server, client) = (Simulation::new().unwrap(), socket(), socket());
    (0..100).for_each(|_| _ = client.send_to(b"x", address_of(&server)).unwrap());
    simulation.context().add_udp(server, Counter(0)).unwrap();
    wait_until("all has been read", || {
        simulation.settle();
        simulation.handle().metrics().received_bytes == 100
    });
    let batches = Vec::from_iter(std::iter::from_fn(|| try_receive(&client)).map(|it| it.0[0]));
    assert_eq!(batches, [64, 36]);
}

#[test]
fn a_pause_or_an_error_in_the_middle_of_a_batch_loses_nothing() {
    let script = Script::new(|cx, datagram, from| {
        cx.send_to(datagram, from)?;
        match datagram[0] % 10 {
            4 => return Err(ErrorKind::InvalidData.into()),
            9 => cx.pause_reading(),
            _ => {}
        }
        Ok(())
    });
    let (mut served, client, stranger) = (Served::new(script), socket(), socket());
    // Another socket on the loop is read into the same buffer meanwhile.
    let neighbour = socket();
    let neighbour_address = address_of(&neighbour);
    served.event_loop.context().add_udp(neighbour, Script::echo()).unwrap();
    let bytes = Vec::from_iter((0..120).flat_map(|number| [number; 100]));
    send_burst(&client, &bytes, 100, served.address);
    for ten in bytes.chunks(1000) {
        ten.chunks(100).for_each(|datagram| assert_eq!(served.answer(&client).0, datagram));
        stranger.send_to(&[0xff; 8000], neighbour_address).unwrap();
        served.answer(&stranger);
        assert_eq!(try_receive(&client), None);
        assert_eq!(served.events.take(), ["error InvalidData"]);
        let metrics = served.metrics();
        assert!(metrics.buffered_bytes >= metrics.received_bytes - metrics.sent_bytes);
        served.act(|channel| channel.resume_reading());
    }
    assert_eq!(served.metrics().buffered_bytes, 0);
}

#[test]
fn what_a_close_or_a_panic_leaves_of_a_batch_is_counted() {
    for (panics, event) in [(false, "close closed"), (true, "close panicked")] {
        let script = Script::new(move |cx, _, _| {
            assert!(!panics, "on purpose");
            cx.close();
            Ok(())
        });
        let mut served = Served::new(script);
        send_burst(&socket(), &pattern(1000), 100, served.address);
        assert_eq!(served.next_events(), [event]);
        let metrics = served.metrics();
        assert_eq!(metrics.received_bytes, if cfg!(target_os = "linux") { 1000 } else { 100 });
        assert_eq!(metrics.discarded_input_bytes, metrics.received_bytes - 100);
        assert_eq!(metrics.buffered_bytes, 0);
        assert_eq!(served.batches(), if panics { vec![] } else { vec![1] });
    }
}

fn slow_echo() -> Script {
    Script::new(|cx, datagram, from| {
        std::thread::sleep(Duration::from_micros(500));
        cx.send_to(datagram, from)
    })
}

#[test]
fn a_slow_handler_gets_one_datagram_a_turn() {
    let (mut served, client, bytes) = (Served::new(slow_echo()), socket(), pattern(600));
    send_burst(&client, &bytes, 10, served.address);
    served.turn(5);
    assert!(served.metrics().sent_bytes <= 50);
    bytes.chunks(10).for_each(|datagram| assert_eq!(served.answer(&client).0, datagram));
    assert_eq!(served.batches(), [1; 60]);
}

#[test]
fn a_shutdown_first_serves_what_the_loop_has_read() {
    let mut served = Served::new(slow_echo());
    let client = socket();
    send_burst(&client, &pattern(300), 10, served.address);
    served.answer(&client);
    served.event_loop.group().shutdown(PATIENCE);
    assert_eq!(served.next_events(), ["close shutdown"]);
    let metrics = served.metrics();
    assert_eq!((metrics.sent_bytes, metrics.discarded_input_bytes), (metrics.received_bytes, 0));
}

#[test]
fn a_stuck_loop_that_a_socket_sends_tasks_to_does_not_silence_its_peers() {
    let group = loopwright::EventLoopGroup::new(1).unwrap();
    let (worker, release) = (group.loops()[0].clone(), hold(&group.loops()[0]));
    let script = Script::new(move |cx, datagram, from| {
        (0..100).try_for_each(|_| worker.execute(|_| ()))?;
        cx.send_to(datagram, from)
    });
    let (mut served, client) = (Served::new(script), socket());
    for datagram in pattern(30).chunks(1) {
        send_burst(&client, datagram, 1, served.address);
        assert_eq!(served.answer(&client).0, datagram);
    }
    drop(release);
}
