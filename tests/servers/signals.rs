use crate::clients::{ask, bulk, exit_of, expect, four_loops, request, signal};
use crate::example::Example;
use crate::support::{MIB, connect, pattern, read_all, wait_until};
use rustix::process::Signal;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::thread;

#[test]
fn sigterm_under_load_cuts_no_reply_and_exits_zero() {
    let mut kv = four_loops("kv");
    let address = kv.address;
    let clients = Vec::from_iter((0..8).map(|_| {
        let mut client = connect(address);
        ask(&mut client, "PING\n", "+PONG\r\n");
        let mut writer = client.try_clone().unwrap();
        let requests = request(&[b"INCR", b"total"]).repeat(50);
        let writing = thread::spawn(move || while writer.write_all(&requests).is_ok() {});
        thread::spawn(move || {
            let replies = read_all(&mut client);
            // This stops the writer, unless the server has gone and that did.
            _ = client.shutdown(std::net::Shutdown::Write);
            writing.join().unwrap();
            String::from_utf8(replies).unwrap()
        })
    }));
    // A total of five digits or more.
    wait_until("the load is under way", || {
        crate::clients::conversation(address, "GET total\n").len() >= "$5\r\n12345\r\n".len()
    });
    signal(&kv, Signal::TERM);

    let mut totals = Vec::new();
    for client in clients {
        for reply in client.join().unwrap().split_inclusive('\n') {
            let number = reply.strip_prefix(':').and_then(|it| it.strip_suffix("\r\n"));
            totals.push(number.expect(reply).parse::<usize>().unwrap());
        }
    }
    totals.sort_unstable();
    assert!(totals.iter().copied().eq(1..=totals.len()), "an INCR ran and its reply was lost");
    assert_eq!(exit_of(&mut kv).code(), Some(0));
}

/// A server that has had one signal, and a client to which it still owes the returned reply.
fn draining(first: Signal) -> (Example, TcpStream, Vec<u8>) {
    let kv = four_loops("kv");
    let (mut client, mut idle, value) =
        (connect(kv.address), connect(kv.address), pattern(32 * MIB));
    ask(&mut idle, "PING\n", "+PONG\r\n");
    ask(&mut client, request(&[b"SET", b"a", &value]), "+OK\r\n");
    client.write_all(b"GET a\n").unwrap();
    client.peek(&mut [0]).unwrap();
    signal(&kv, first);
    assert_eq!(read_all(&mut idle), b"");
    (kv, client, bulk(&value))
}

#[test]
fn a_reply_that_is_read_after_the_signal_arrives_whole() {
    let (mut kv, mut client, reply) = draining(Signal::INT);
    expect(&mut client, reply);
    assert_eq!(read_all(&mut client), b"");
    assert_eq!(exit_of(&mut kv).code(), Some(0));
}

#[test]
fn a_signal_that_is_repeated_at_once_is_one_request() {
    let (mut kv, mut client, reply) = draining(Signal::TERM);
    signal(&kv, Signal::TERM);
    signal(&kv, Signal::INT);
    expect(&mut client, reply);
    assert_eq!(read_all(&mut client), b"");
    assert_eq!(exit_of(&mut kv).code(), Some(0));
}

#[test]
fn a_later_signal_ends_the_process_at_once() {
    let (mut kv, _client, _) = draining(Signal::TERM);
    wait_until("a signal ends it", || {
        signal(&kv, Signal::INT);
        kv.process.child.try_wait().unwrap().is_some()
    });
    assert_eq!(exit_of(&mut kv).signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn chat_exits_zero_with_members_present() {
    let mut chat = four_loops("chat");
    let mut member = connect(chat.address);
    ask(&mut member, "room\n", "joined room\n");
    signal(&chat, Signal::TERM);
    assert_eq!(read_all(&mut member), b"");
    assert_eq!(exit_of(&mut chat).code(), Some(0));
}
