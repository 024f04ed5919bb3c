//! The ways to write.

use crate::fixtures::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn shared_bytes_are_held_without_a_copy_until_they_are_sent() {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    let bytes = Bytes::from(pattern(MIB));
    let shared = bytes.clone();
    it.act(move |cx| cx.write_shared(&shared));
    assert!(!bytes.is_unique());
    assert!((MIB..MIB + KIB).contains(&(it.simulation.handle().metrics().buffered_bytes as usize)));
    it.take(MIB);
    assert!(bytes.is_unique() && it.peer.take_output() == bytes);
}

#[test]
fn every_kind_of_write_keeps_its_order_over_more_slices_than_one_send_takes() {
    let live = Live::new(Probe::new);
    let (mut client, id) = live.connect();
    let wanted = live.act(id, |cx| {
        let mut wanted = Vec::new();
        for number in 0..1000 {
            let body = Bytes::from(pattern(number * 3));
            write!(cx, "{number}");
            cx.write_shared(&body);
            cx.write_with(|output| output.put(b";"));
            cx.write(&body);
            wanted.extend([number.to_string().as_bytes(), &body, b";", &body].concat());
        }
        cx.close();
        wanted
    });
    assert!(read_all(&mut client) == wanted);
}

#[test]
fn a_message_whose_encoder_panics_is_not_sent_in_part() {
    let mut it = Simulated::new(Probe::new);
    it.act(|cx| {
        cx.write(b"one ");
        let half = |output: &mut loopwright::Appender<'_>| {
            output.put(b"half");
            panic!("the encoder fails");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| cx.write_with(half))).is_err());
        cx.write(b"two");
    });
    assert_eq!(it.output(), "one two");
}

#[test]
fn the_first_write_of_16_kib_in_a_flush_goes_straight_to_the_socket() {
    let mut it = Simulated::new(Probe::new);
    let queued_after = |lens: [usize; 2]| {
        move |cx: &mut Context<'_>| {
            lens.map(|len| {
                cx.write(&zeros(len));
                cx.queued_bytes() as usize
            })
        }
    };
    assert_eq!(it.act(queued_after([16 * KIB; 2])), [0, 16 * KIB]);
    assert_eq!(it.act(queued_after([16 * KIB - 1, 16 * KIB])), [16 * KIB - 1, 32 * KIB - 1]);
}

#[test]
fn a_large_write_waits_for_the_connect() {
    let mut simulation = loopwright::testing::Simulation::new().unwrap();
    let id = simulation.context().connect(LOOPBACK, Echo);
    assert!(simulation.context().channel(id).unwrap().write(&pattern(MIB)));
    simulation.settle();
    let peer = simulation.next_connect().unwrap().accept(&mut simulation);
    assert!(peer.take_output() == pattern(MIB));
}
