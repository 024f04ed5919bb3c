use crate::clients::{ask, conversation, expect, four_loops};
use crate::rooms::{self, Rooms};
use crate::support::{
    KIB, LOOPBACK, MIB, assert_reset, connect, hold, read_all, reset, wait_until,
};
use loopwright::{Address, EventLoopGroup};
use std::io::Write;
use std::net::{Shutdown, TcpStream, ToSocketAddrs};

fn join(address: impl ToSocketAddrs, room: &str) -> TcpStream {
    let mut member = connect(address);
    ask(&mut member, format!("{room}\n"), format!("joined {room}\n"));
    member
}

fn in_process() -> (EventLoopGroup<Rooms>, Address) {
    let group = EventLoopGroup::with_state(4, |_| Rooms::new()).unwrap();
    let address = rooms::listen(&group, LOOPBACK).unwrap();
    (group, address)
}

#[test]
fn lines_go_unchanged_to_the_other_members_of_the_room_only() {
    let chat = four_loops("chat");
    let names = Vec::from_iter((0..8).map(|number| format!("room {number}")));
    let members = Vec::from_iter(names.iter().map(|it| [(); 3].map(|()| join(chat.address, it))));
    let lines = |name: &str| [name.as_bytes(), b"\r\n\n \xff\0 \n"].concat();
    for name in &names {
        let input = [format!("{name}\n").into_bytes(), lines(name), b"no ending".into()].concat();
        assert_eq!(conversation(chat.address, input), format!("joined {name}\n"));
    }
    for (name, members) in names.iter().zip(members) {
        for mut member in members {
            member.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_all(&mut member), [lines(name), b"no ending\n".into()].concat());
        }
    }
}

#[test]
fn half_a_line_waits_for_its_rest_while_others_speak() {
    let chat = four_loops("chat");
    let [mut slow, mut quick, mut listener] = [(); 3].map(|()| join(chat.address, "room"));
    slow.write_all(b"one\nthr").unwrap();
    expect(&mut listener, "one\n");
    quick.write_all(b"two\n").unwrap();
    expect(&mut listener, "two\n");
    slow.write_all(b"ee\n").unwrap();
    expect(&mut listener, "three\n");
}

#[test]
fn a_name_is_read_as_people_type_it_or_refused_with_the_cause() {
    let chat = four_loops("chat");
    for name in ["café", "café\r\n", " café \t\n", "\u{feff}café\n"] {
        assert_eq!(conversation(chat.address, name), "joined café\n");
    }
    for name in ["\n", "a\rb\n", "\x1b[2J\n"] {
        assert!(conversation(chat.address, name).starts_with("error: the first line must name"));
    }
    assert!(conversation(chat.address, "a".repeat(KIB + 1)).contains("limit of 1024 bytes"));
}

#[test]
fn a_line_over_the_limit_ends_its_sender_and_reaches_no_one() {
    let chat = four_loops("chat");
    let (mut member, longest) = (join(chat.address, "room"), "a".repeat(MIB));
    let answer = conversation(chat.address, format!("room\n{longest}\n{longest}a\nlost\n"));
    assert_eq!(answer, "joined room\nerror: a line is over the limit of 1048576 bytes\n");
    conversation(chat.address, "room\nnext\n");
    expect(&mut member, format!("{longest}\nnext\n"));
}

#[test]
fn a_sender_that_closes_without_reading_loses_no_line() {
    let (group, address) = in_process();
    let mut member = join(&address, "room");
    for number in 0..200 {
        let lines = format!("line {number}\n").repeat(1 + number * 10);
        // Held, the room's loop first sees the sender after it has gone.
        let held = (number % 2 == 0).then(|| hold(group.route("room")));
        connect(&address).write_all(format!("room\n{lines}").as_bytes()).unwrap();
        drop(held);
        expect(&mut member, lines);
    }
}

/// A close with unread input is a reset.
#[cfg(target_os = "linux")]
#[test]
fn lines_that_arrived_before_a_reset_still_go_out() {
    let (group, address) = in_process();
    let mut member = join(&address, "room");
    for has_joined in [true, false].repeat(20) {
        let mut sender = if has_joined { join(&address, "room") } else { connect(&address) };
        wait_until("it is accepted", || {
            group.loops().iter().map(|it| it.metrics().open_channels).sum::<u64>() == 2
        });
        let held = Vec::from_iter(group.loops().iter().map(hold));
        sender.write_all(if has_joined { b"bye\n" } else { b"room\nbye\n" }).unwrap();
        reset(sender);
        drop(held);
        expect(&mut member, "bye\n");
        wait_until("it is gone", || group.route("room").metrics().open_channels == 1);
    }
}

#[test]
fn a_member_who_never_reads_is_dropped_at_the_output_cap_and_holds_up_no_one() {
    let (group, address) = in_process();
    let [mut deaf, mut sender, mut reader] = [(); 3].map(|()| join(&address, "room"));
    let lines = format!("{}\n", "a".repeat(KIB - 1)).repeat(256);
    let cuts = || group.route("room").metrics().closes.get("output_cap").copied();
    let mut sent = 0;
    while cuts().is_none() {
        sender.write_all(lines.as_bytes()).unwrap();
        expect(&mut reader, &lines);
        sent += lines.len();
        assert!(sent < 128 * MIB);
    }
    assert!(sent > 64 * MIB && cuts() == Some(1));
    assert_reset(&mut deaf);
    sender.write_all(b"still here\n").unwrap();
    expect(&mut reader, "still here\n");
}

#[test]
fn a_backlog_is_shared_among_the_members_and_not_copied() {
    let (group, address) = in_process();
    let [mut sender, mut reader, _deaf @ ..] = [(); 6].map(|()| join(&address, "room"));
    let line = format!("{}\n", "a".repeat(256 * KIB));
    for _ in 0..100 {
        sender.write_all(line.as_bytes()).unwrap();
        expect(&mut reader, &line);
    }
    let metrics = group.route("room").metrics();
    assert!(metrics.sent_bytes < 5 * 100 * line.len() as u64, "nothing is queued");
    assert!(metrics.buffered_bytes < 101 * line.len() as u64, "a line is held more than once");
    group.shutdown(std::time::Duration::ZERO);
}

#[test]
fn a_room_lives_on_the_loop_of_its_name_until_it_is_empty() {
    let (group, address) = in_process();
    let names = Vec::from_iter((0..20).map(|number| format!("room {number}")));
    let members = Vec::from_iter(names.iter().map(|it| [join(&address, it), join(&address, it)]));
    let size = |name: &String| {
        let key = name.clone();
        let task = group.route(name).submit(move |cx| Some(cx.state().get(key.as_bytes())?.len()));
        task.unwrap().wait().unwrap()
    };
    for (name, [first, last]) in names.iter().zip(members) {
        assert_eq!(size(name), Some(2));
        reset(first);
        wait_until("one is left", || size(name) == Some(1));
        drop(last);
        wait_until("it is freed", || size(name).is_none());
    }
}
