//! Replies, calls into the handler, and handles for other threads.

use crate::common::*;
use crate::loops::*;
use crate::support::*;
use loopwright::{Builder, Dropped, Refusal, Reply, Settings};
use std::io::ErrorKind;
use std::sync::mpsc;
use std::time::Duration;

/// Answers each datagram through a reply that the test gets, with a `timeout` if there is one.
fn asking(timeout: Option<Duration>) -> (Script, mpsc::Receiver<Reply<u8>>) {
    let (sender, replies) = mpsc::channel();
    let script = Script::new(move |cx, _, from| {
        let then =
            move |_: &mut Script,
                  cx: &mut loopwright::DatagramContext<'_>,
                  answer: Result<u8, Dropped>| { cx.send_to(&[answer?], from) };
        let reply = match timeout {
            Some(timeout) => cx.reply_within(timeout, then),
            None => cx.reply(then),
        };
        sender.send(reply).unwrap();
        Ok(())
    });
    (script, replies)
}

fn next_reply(served: &mut Served, replies: &mpsc::Receiver<Reply<u8>>) -> Reply<u8> {
    let mut reply = None;
    served.turn_until(|_| {
        reply = replies.try_recv().ok();
        reply.is_some()
    });
    reply.unwrap()
}

#[test]
fn input_pauses_while_too_many_replies_are_owed_and_a_lost_one_costs_no_other() {
    let ((script, replies), client) = (asking(None), socket());
    let mut served = Served::new(script);
    served.act(|channel| channel.set_max_owed_replies(2));
    send_burst(&client, &[0; 4], 1, served.address);
    let [first, second] = [(); 2].map(|()| next_reply(&mut served, &replies));
    served.turn(10);
    assert!(replies.try_recv().is_err() && !first.is_closed());
    drop(second);
    assert_eq!(served.next_events(), ["error Other"]);
    (3..=4).for_each(|number| next_reply(&mut served, &replies).send(number));
    first.send(1);
    assert_eq!([(); 3].map(|()| served.answer(&client).0[0]), [3, 4, 1]);
}

#[test]
fn a_reply_that_misses_its_deadline_is_closed() {
    let ((script, replies), client) = (asking(Some(millis(1))), socket());
    let mut served = Served::new(script);
    client.send_to(b"", served.address).unwrap();
    let reply = next_reply(&mut served, &replies);
    assert_eq!(served.next_events(), ["error Other"]);
    assert!(reply.is_closed());
    reply.send(1);
    served.turn(3);
    assert_eq!(served.metrics().sent_bytes, 0);
}

#[test]
fn a_shutdown_waits_for_an_owed_reply_and_sends_it() {
    let ((script, replies), client) = (asking(None), socket());
    let mut served = Served::new(script);
    client.send_to(b"", served.address).unwrap();
    let reply = next_reply(&mut served, &replies);
    served.event_loop.group().shutdown(PATIENCE);
    served.turn(10);
    let refusal = served.act(|channel| channel.send_to(b"new", address_of(&client)));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::BrokenPipe);
    reply.send(7);
    assert_eq!(served.answer(&client).0, [7]);
    assert_eq!(served.next_events(), ["close shutdown"]);
}

#[test]
fn a_close_gives_up_on_a_reply_that_never_comes() {
    let (script, replies) = asking(None);
    let builder = Builder::new().settings(Settings::default().close_timeout(millis(20)));
    let mut served = Served::with(builder, socket(), script);
    socket().send_to(b"", served.address).unwrap();
    let reply = next_reply(&mut served, &replies);
    served.act(|channel| channel.close());
    assert_eq!(served.next_events(), ["close close_timeout"]);
    assert!(reply.is_closed());
    reply.send(1);
    served.turn(3);
}

#[test]
fn a_call_reaches_only_a_handler_of_its_type_and_its_error_closes_nothing() {
    let (mut served, client) = (Served::new(Script::echo()), socket());
    let (id, to, mut cx) = (served.id, address_of(&client), served.event_loop.context());
    cx.with_datagram_handler(id, move |_: &mut String, cx| cx.send_to(b"wrong", to));
    cx.with_datagram_handler(id, |_: &mut Script, _| Err(ErrorKind::InvalidData.into()));
    cx.with_datagram_handler(id, move |_: &mut Script, cx| cx.send_to(b"right", to));
    assert_eq!(served.answer(&client).0, b"right");
    assert_eq!(served.events.take(), ["error InvalidData"]);
}

#[test]
fn a_handle_is_bounded_and_counted_and_a_close_sends_what_it_took() {
    for closes_by_handle in [false, true] {
        let (mut served, client) = (Served::new(Script::echo()), socket());
        let handle = served.event_loop.context().datagram_handle_of(served.id).unwrap();
        let to = address_of(&client);
        served.act(|channel| channel.set_send_queue_limit(10 * KIB));
        let send = |number| handle.send_to(&[number; KIB - 64], to).map_err(|error| error.kind());
        assert!((0..10).all(|number| send(number).is_ok()));
        assert_eq!((send(10), handle.is_writable()), (Err(ErrorKind::WouldBlock), false));
        assert!(served.metrics().buffered_bytes >= 10 * (KIB as u64 - 64));
        if closes_by_handle {
            handle.close()
        } else {
            served.act(|channel| channel.close())
        }
        assert_eq!(send(10), Err(ErrorKind::BrokenPipe));
        (0..10).for_each(|number| assert_eq!(served.answer(&client).0, [number; KIB - 64]));
        assert_eq!(served.next_events(), ["close closed"]);
        assert_eq!(block_on(handle.writable()), Err(Refusal::Closed));
        assert_eq!(served.metrics().buffered_bytes, 0);
    }
}

#[test]
fn a_loop_that_ends_releases_a_waiting_sender_and_counts_its_datagrams() {
    let (mut served, client) = (Served::new(Script::echo()), socket());
    let handle = served.event_loop.context().datagram_handle_of(served.id).unwrap();
    served.act(|channel| channel.set_send_queue_limit(0));
    handle.send_to(b"lost", address_of(&client)).unwrap();
    let waiter = std::thread::spawn(move || handle.wait_writable());
    let loop_handle = served.event_loop.handle();
    drop(served);
    assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
    let metrics = loop_handle.metrics();
    assert_eq!((metrics.discarded_bytes, metrics.buffered_bytes), (4, 0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_sender_that_waits_keeps_to_the_budget_and_loses_nothing_behind_a_stalled_socket() {
    const COUNT: u32 = 5000;
    let group = Builder::new().buffer_budget(MIB).spawn(1, |_| ()).unwrap();
    let ((near, far), event_loop) = (blocking_socket(), &group.loops()[0]);
    let handle = ask(event_loop, |cx| {
        let id = cx.add_udp(near, Script::echo()).unwrap();
        cx.datagram_handle_of(id).unwrap()
    });
    let (refused, refusals) = mpsc::channel();
    let sender = std::thread::spawn(move || {
        for number in 0..COUNT {
            while let Err(error) = handle.send(&number.to_be_bytes().repeat(250)) {
                refused.send(error.kind()).unwrap();
                handle.wait_writable().unwrap();
            }
        }
    });
    assert_eq!(refusals.recv_timeout(PATIENCE), Ok(ErrorKind::WouldBlock));
    wait_until_idle(event_loop);
    far.set_read_timeout(Some(PATIENCE)).unwrap();
    for number in 0..COUNT {
        assert!(event_loop.metrics().buffered_bytes <= (MIB + MIB / 4) as u64);
        let mut start = [0; 4];
        far.recv(&mut start).unwrap();
        assert_eq!(u32::from_be_bytes(start), number);
    }
    sender.join().unwrap();
}
