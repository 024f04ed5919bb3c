//! Segmented buffers, and the state of the send queue.

use crate::common::*;
use crate::support::*;
use loopwright::Transmit;
use std::io::ErrorKind;

#[test]
fn a_segmented_buffer_arrives_as_its_datagrams() {
    for is_split_by_kernel in [true, false] {
        let (server, client) = (socket(), socket());
        if !is_split_by_kernel {
            #[cfg(target_os = "linux")]
            set_option(&server, libc::SOL_SOCKET, libc::SO_NO_CHECK, 1);
        }
        let (mut served, to) = (Served::on(server, Script::echo()), address_of(&client));
        for buffers in [
            &[(20_001, 1000)][..],
            &[(250, 100), (200, 100), (100, 100), (50, 100), (301, 100), (130, 1)],
            &[(70_000, 1400)],
            &[(80_001, 40_000)],
        ] {
            for &(len, size) in buffers {
                let transmit = Transmit::to(to).segment_size(size);
                served.act(|channel| channel.send_with(&pattern(len), transmit).unwrap());
            }
            for &(len, size) in buffers {
                pattern(len).chunks(size).for_each(|it| assert_eq!(served.answer(&client).0, it));
            }
        }
        assert_eq!((try_receive(&client), served.events.take().len()), (None, 0));
    }
}

#[test]
fn a_segmented_buffer_is_taken_whole_or_refused() {
    let (mut served, client) = (Served::new(Script::echo()), socket());
    let of = |size| Transmit::to(address_of(&client)).segment_size(size);
    served.act(|channel| {
        channel.set_send_queue_limit(1000);
        channel.send_with(&[1; 200], of(100)).unwrap();
        let refusals = [(500, 100), (10, 0), (140_000, 65_528)]
            .map(|(len, size)| channel.send_with(&vec![2; len], of(size)).unwrap_err().kind());
        use ErrorKind::{InvalidInput, WouldBlock};
        assert_eq!(refusals, [WouldBlock, InvalidInput, InvalidInput]);
        assert_eq!(channel.queued_bytes(), 200);
    });
    assert_eq!(served.next_events(), ["writable"]);
    assert_eq!(served.metrics().sent_bytes, 200);
}

#[test]
fn a_producer_that_asks_first_is_never_refused_and_hears_when_to_go_on() {
    let (mut served, client) = (Served::new(Script::echo()), socket());
    let transmit = Transmit::to(address_of(&client)).segment_size(1020);
    served.act(|channel| channel.set_send_queue_limit(300 * KIB));
    for len in [1, 64 * 1020] {
        served.act(|channel| {
            assert!(channel.is_writable() && channel.queued_bytes() == 0);
            while channel.is_writable() {
                channel.send_with(&vec![0; len], transmit).unwrap();
            }
            assert!((1..=300 * KIB as u64).contains(&channel.queued_bytes()));
        });
        assert_eq!(served.next_events(), ["writable"]);
    }
    served.act(|channel| {
        channel.close();
        assert!(!channel.is_writable());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_blocked_closing_socket_times_out_however_often_it_is_settled() {
    let (mut simulation, (near, _far)) =
        (loopwright::testing::Simulation::new().unwrap(), blocking_socket());
    let id = simulation.context().add_udp(near, Script::echo()).unwrap();
    let mut cx = simulation.context();
    (0..2000).for_each(|_| cx.datagram_channel(id).unwrap().send(&[0; 1000]).unwrap());
    let open_seconds = (0..100).take_while(|_| {
        let is_open = simulation.context().datagram_channel(id).map(|mut it| it.close()).is_some();
        simulation.advance(seconds(1));
        is_open
    });
    assert_eq!(open_seconds.count(), 30);
}
