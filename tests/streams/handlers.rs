//! Reaching the state and other handlers, and changing handlers.

use crate::fixtures::*;
use loopwright::testing::Simulation;
use loopwright::{CloseReason, Handler};
use std::io;

#[derive(Default)]
struct Room {
    banner: Vec<u8>,
    members: Vec<ChannelId>,
    farewells: Vec<String>,
}

struct Member(&'static str);

impl Handler<Room> for Member {
    fn on_open(&mut self, cx: &mut Context<'_, Room>) -> io::Result<()> {
        let id = cx.id();
        cx.state().members.push(id);
        cx.write_from(|room| &room.banner);
        Ok(())
    }

    fn on_read(&mut self, cx: &mut Context<'_, Room>, input: &[u8]) -> io::Result<usize> {
        let (room, io) = cx.split();
        room.members.retain(|&id| io.channel(id).is_some_and(|mut member| member.write(input)));
        Ok(input.len())
    }

    fn on_close(&mut self, cx: &mut Context<'_, Room>, reason: CloseReason) {
        cx.state().farewells.push(reason.to_string());
    }
}

fn room() -> Simulation<Room> {
    Simulation::with_state(Room::default()).unwrap()
}

#[test]
fn a_handler_writes_from_the_state_and_to_other_channels_within_one_turn() {
    let mut room = room();
    room.state().banner = b"welcome ".into();
    let peers = [room.open(Member("one")), room.open(Member("two"))];
    peers[0].send("hello");
    room.turn();
    assert_eq!(peers.map(|peer| peer.take_output()), [b"welcome hello"; 2]);
}

#[test]
fn with_handler_is_queued_and_sees_through_boxes() {
    let mut room = room();
    let boxed: Box<dyn Handler<Room>> = Box::new(Member("boxed"));
    for (peer, name) in [(room.open(Member("plain")), "plain"), (room.open(boxed), "boxed")] {
        room.context().with_handler(peer.id(), |member: &mut Member, cx| {
            write!(cx, "{}", member.0);
            Ok(())
        });
        room.context().channel(peer.id()).unwrap().write(b"I am ");
        room.settle();
        assert_eq!(peer.take_output(), format!("I am {name}").as_bytes());
    }
}

#[test]
fn a_reply_that_names_the_wrong_handler_resets_its_own_channel_and_names_both_types() {
    let mut room = room();
    let peer = room.open(Member("one"));
    room.context().with_handler(peer.id(), |_: &mut Member, cx| {
        cx.reply(|_: &mut Echo, _, _| Ok(())).send(());
        Ok(())
    });
    room.allow_panics();
    room.settle();
    let farewell = &room.state().farewells[0];
    assert!(peer.saw_reset() && farewell.contains("Member, not a"), "{farewell}");
    assert!(farewell.ends_with("Echo"), "{farewell}");
}

#[test]
fn a_boxed_handler_gets_every_callback() {
    let settings = Settings::default().idle_timeout(loopwright::Idle::Read, seconds(2));
    let mut it = Simulated::with(settings, Probe::new);
    let events = Events::new();
    let probe = bytewise(&events, |cx, _| {
        cx.write_shared(&zeros(MIB));
        cx.set_timer(seconds(1));
    });
    let boxed: Box<dyn Handler> = Box::new(probe.on("idle", |_| ()).on("shutdown", |_| ()));
    it.peer = it.simulation.open(boxed);
    it.send("x");
    it.after(seconds(2));
    it.simulation.handle().shutdown(PATIENCE);
    it.simulation.settle();
    it.peer.shutdown_write();
    it.simulation.settle();
    let wanted = ["open", "x", "writable", "timer", "idle Read", "shutdown", "eof", "close eof"];
    assert_eq!(events.take(), wanted);
}

#[test]
fn a_new_handler_gets_the_unread_input_and_the_eof_but_no_old_timer_or_pause() {
    let live = Live::new(|events| {
        let next = events.clone();
        bytewise(events, move |cx, _| {
            cx.write(b"switching ");
            cx.set_timer(Duration::ZERO);
            cx.pause_reading();
            cx.replace_handler(Probe::echo(&next));
        })
    });
    let (mut client, _) = live.connect();
    client.write_all(b"urest").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&mut client), b"switching rest");
    live.events.expect(&["u", "close replaced", "open", "eof", "close eof"]);
}

#[test]
fn a_replacement_waits_for_owed_replies_and_keeps_the_id() {
    let mut it = Simulated::new(Probe::new);
    let next = Probe::echo(&it.events);
    let (reply, handle) = it.act(|cx| {
        cx.replace_handler(next);
        (ask(cx, false), cx.channel_handle())
    });
    it.send("new");
    assert_eq!(it.settled(), NOTHING);
    reply.send("old ".into());
    assert_eq!(it.settled(), ["close replaced", "open"]);
    handle.write(b" pushed").unwrap();
    assert_eq!(it.output(), "old new pushed");
    assert_eq!(it.act(|cx| cx.id()), handle.id());
}

#[test]
fn a_replacement_is_dropped_unopened_if_the_channel_closes_first() {
    let mut it = Simulated::new(Probe::new);
    let next = Probe::new(&it.events);
    it.act(|cx| {
        cx.replace_handler(next);
        cx.close();
    });
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["close closed"]);
}
