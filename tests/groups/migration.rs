//! Moving a live channel to another loop loses, repeats and reorders nothing.

use crate::fixtures::*;
use crate::*;
use loopwright::Refusal;
use std::io::Write;
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

/// Serves on loop 0 a probe that consumes one byte, calls `before`, and moves to loop 1, where an
/// echoing probe takes over. Both report to the same events.
fn mover(
    group: &EventLoopGroup,
    before: impl Fn(&mut Context<'_>) + Clone + Send + Sync + 'static,
) -> (TcpStream, Events) {
    let events = Events::new();
    let seen = events.clone();
    let address = serve(group, on_loop(0), move || {
        let (next, before) = (seen.clone(), before.clone());
        Probe::new(&seen).read(move |cx, _| {
            before(cx);
            let next = next.clone();
            cx.migrate(1, move |cx| {
                next.push(format!("made on {}", cx.index()));
                Probe::echo(&next)
            });
            Ok(1)
        })
    });
    let client = connect(address);
    events.expect(&["open"]);
    (client, events)
}

const MOVE: [&str; 3] = ["close migrated", "made on 1", "open"];

#[test]
fn unread_input_and_an_eof_that_came_with_it_follow_the_channel() {
    for len in [0, 1, 20 * KIB, 40 * KIB] {
        let group = EventLoopGroup::new(2).unwrap();
        let (mut client, events) = mover(&group, |_| {});
        let held = hold(&group.loops()[0]);
        client.write_all(&pattern(1 + len)).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        drop(held);
        assert!(read_all(&mut client) == pattern(1 + len)[1..]);
        events.expect(&MOVE);
        events.expect(&["eof", "close eof"]);
    }
}

#[test]
fn queued_output_follows_the_channel_and_so_does_its_place_in_the_metrics() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut client, events) = mover(&group, |cx| _ = cx.write(&pattern(32 * MIB)));
    client.write_all(b"-tail").unwrap();
    events.expect(&MOVE);
    let [old, new] = [0, 1].map(|index| ask(&group.loops()[index], |cx| cx.handle().metrics()));
    assert_eq!((old.open_channels, old.buffered_bytes, new.open_channels), (0, 0, 1));
    let counted = (old.sent_bytes + new.sent_bytes + new.buffered_bytes) as usize;
    assert!((32 * MIB..33 * MIB).contains(&counted), "{counted}");
    assert!(read_exactly(&mut client, 32 * MIB) == pattern(32 * MIB));
    assert_eq!(read_exactly(&mut client, 4), b"tail");
    assert_eq!(ask(&group.loops()[1], |cx| cx.handle().metrics().buffered_bytes), 0);
}

#[test]
fn the_move_waits_for_owed_replies_even_during_a_shutdown() {
    for shuts_down in [false, true] {
        let (group, (replies, asked)) = (EventLoopGroup::new(2).unwrap(), mpsc::channel());
        let (mut client, events) = mover(&group, move |cx| {
            let reply = cx.ordered_reply(|_: &mut Probe, cx, text: Result<&str, _>| {
                cx.write(text?.as_bytes());
                Ok(())
            });
            cx.write(b"two ");
            replies.send(reply).unwrap();
        });
        client.write_all(b"-").unwrap();
        let reply = asked.recv_timeout(PATIENCE).unwrap();
        match shuts_down {
            true => group.shutdown(HOUR),
            false => client.write_all(b"three").and(client.shutdown(Shutdown::Write)).unwrap(),
        }
        group.loops().iter().for_each(wait_until_idle);
        assert_eq!(events.take(), ["shutdown"][..usize::from(shuts_down)]);
        reply.send("one ");
        let (output, ending): (&[u8], _) = match shuts_down {
            true => (b"one two ", ["shutdown", "close shutdown"]),
            false => (b"one two three", ["eof", "close eof"]),
        };
        assert_eq!(read_all(&mut client), output);
        drop(client);
        stop(group);
        assert_eq!(events.take(), [&MOVE[..], &ending].concat());
    }
}

#[test]
fn a_channel_between_loops_holds_up_the_shutdown() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut client, events) = mover(&group, |cx| _ = cx.write(&pattern(16 * MIB)));
    let held = hold(&group.loops()[1]);
    client.write_all(b"-").unwrap();
    events.expect(&MOVE[..1]);
    group.shutdown(HOUR);
    wait_until_idle(&group.loops()[0]);
    drop(held);
    assert!(read_all(&mut client) == pattern(16 * MIB));
    drop(client);
    stop(group);
    assert_eq!(events.take(), ["made on 1", "open", "shutdown", "writable", "close shutdown"]);
}

#[test]
fn the_old_id_handle_timers_and_pause_end_with_the_move() {
    let (group, (names, named)) = (EventLoopGroup::new(2).unwrap(), mpsc::channel());
    let (mut client, events) = mover(&group, move |cx| {
        let handle = cx.channel_handle();
        handle.write(b"pushed").unwrap();
        cx.pause_reading();
        names.send((handle, cx.set_timer(HOUR))).unwrap();
    });
    client.write_all(b"-").unwrap();
    events.expect(&MOVE);
    let (handle, timer) = named.recv().unwrap();
    assert_eq!(handle.write(b"late"), Err(Refusal::Closed));
    let id = handle.id();
    assert_eq!(group.owner(id).unwrap().index(), 0);
    handle.close();
    for handle in group.loops() {
        assert!(ask(handle, move |cx| cx.channel(id).is_none() && !cx.cancel_timer(timer)));
    }
    assert_eq!(read_exactly(&mut client, 6), b"pushed");
    ping(&mut client);
}

#[test]
fn a_move_to_a_dead_loop_delivers_the_output_and_closes_with_an_error() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut client, events) = mover(&group, |cx| _ = cx.write(b"written"));
    fail(&group, 1);
    client.write_all(b"-rest").unwrap();
    assert_eq!(read_all(&mut client), b"written");
    drop(client);
    events.expect(&["close migration_failed"]);
}

#[test]
fn a_channel_that_no_handler_takes_is_reset() {
    let group = EventLoopGroup::new(2).unwrap();
    let moves: [fn(&mut Context<'_>); 2] =
        [|cx| cx.migrate(1, |_| -> Echo { panic!("on purpose") }), |cx| cx.migrate(2, |_| Echo)];
    for (migrate, ending) in moves.into_iter().zip(["close migrated", "close panicked"]) {
        let (address, events) = serve_probe(&group, on_loop(0), move |it| it.on("eof", migrate));
        let mut client = connect(address);
        client.shutdown(Shutdown::Write).unwrap();
        assert_reset(&mut client);
        events.expect(&["open", "eof", ending]);
    }

    let (mut client, events) = mover(&group, |_| {});
    let held = hold(&group.loops()[1]);
    group.loops()[1].execute(|cx| cx.fail_loop(io::Error::other("corrupt"))).unwrap();
    client.write_all(b"-").unwrap();
    events.expect(&MOVE[..1]);
    drop(held);
    assert_reset(&mut client);
}

/// Echoes one record, and moves on by the record's first byte: sometimes to the loop that it is on.
struct Nomad;

const RECORD: usize = 64;

impl Handler for Nomad {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        let Some(record) = input.first_chunk::<RECORD>() else { return Ok(0) };
        cx.write(record);
        cx.migrate((cx.index() + usize::from(record[0])) % 3, |_| Nomad);
        Ok(RECORD)
    }
}

#[test]
fn a_hundred_thousand_moves_under_traffic_lose_no_byte_and_leak_no_descriptor() {
    const CLIENTS: u32 = 20;
    const RECORDS: u32 = 5000;
    in_child_process(|| {
        let group = EventLoopGroup::new(3).unwrap();
        let address = serve(&group, Placement::RoundRobin, || Nomad);
        #[cfg(target_os = "linux")]
        let descriptors_before = descriptors("");
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let record =
                    |number: u32| [number, client].map(u32::to_le_bytes).concat().repeat(8);
                let sent = Vec::from_iter((0..RECORDS).flat_map(record));
                let (mut reader, expected) = (connect(&address), sent.clone());
                let mut writer = reader.try_clone().unwrap();
                scope.spawn(move || {
                    sent.chunks(1001).for_each(|piece| writer.write_all(piece).unwrap());
                    writer.shutdown(Shutdown::Write).unwrap();
                });
                scope.spawn(move || assert!(read_all(&mut reader) == expected));
            }
        });
        wait_until("all have closed", || total(&group, |it| it.open_channels) == 0);
        let closes = |label| total(&group, |it| it.closes.get(label).copied().unwrap_or(0));
        assert_eq!(
            [total(&group, |it| it.handovers), closes("eof")],
            [CLIENTS * RECORDS, CLIENTS].map(u64::from)
        );
        assert_eq!(total(&group, |it| it.buffered_bytes + it.pending_closes), 0);
        #[cfg(target_os = "linux")]
        wait_until("every socket is closed", || descriptors("") == descriptors_before);
    });
}

#[test]
fn a_handles_close_that_the_move_overtakes_still_closes() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut client, events) = mover(&group, |cx| {
        let handle = cx.channel_handle();
        handle.write(b"bye").unwrap();
        handle.close();
    });
    client.write_all(b"-").unwrap();
    assert_eq!(read_all(&mut client), b"bye");
    drop(client);
    events.expect(&MOVE);
    events.expect(&["close closed"]);
}
