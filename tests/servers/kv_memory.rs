//! What `kv` allocates. The count is the whole process's, so each test has one to itself.

use crate::clients::{ask, kv_in_process, request};
use crate::support::{MIB, connect, in_child_process, wait_until};
use std::alloc::System;
use std::io::{Read, Write};

#[global_allocator]
pub static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

#[test]
fn local_commands_on_existing_keys_allocate_nothing() {
    in_child_process(|| {
        let (_group, address) = kv_in_process(1);
        let (mut client, value) = (connect(&address), "v".repeat(100));
        let set = request(&[b"SET", b"a key that is too long to be inline", value.as_bytes()]);
        let get = request(&[b"GET", b"a key that is too long to be inline"]);
        let input = [&set[..], &get, b"SET n 1 EX 100\nINCR n\nGET none\n"].concat().repeat(8);
        let output = format!("+OK\r\n$100\r\n{value}\r\n+OK\r\n:2\r\n$-1\r\n").repeat(8);
        let mut received = vec![0; output.len()];
        let mut allocated_after_rounds = || {
            for _ in 0..200 {
                client.write_all(&input).and_then(|()| client.read_exact(&mut received)).unwrap();
                assert_eq!(received, output.as_bytes());
            }
            HEAP.total_allocated()
        };
        assert_eq!(allocated_after_rounds(), allocated_after_rounds());
    });
}

#[test]
fn expired_keys_are_freed_without_being_asked_for() {
    in_child_process(|| {
        let (_group, address) = kv_in_process(1);
        let (mut client, before) = (connect(&address), HEAP.allocated());
        let mut for_all_keys = |command: &str, argument: &str, reply: &str| {
            for keys in Vec::from_iter(0..20_000).chunks(100) {
                let input = keys.iter().map(|key| format!("{command} {key} {argument}\n"));
                ask(&mut client, String::from_iter(input), reply.repeat(100));
            }
        };
        for_all_keys("SET", &"v".repeat(500), "+OK\r\n");
        assert!(HEAP.allocated() > before + 10 * MIB);
        for_all_keys("EXPIRE", "1", ":1\r\n");
        // The timer wheel keeps its slots for the next timers.
        wait_until("they are freed", || HEAP.allocated() < before + 3 * MIB);
    });
}

#[test]
fn an_announced_length_allocates_nothing() {
    in_child_process(|| {
        let (_group, address) = kv_in_process(1);
        let (mut client, before) = (connect(&address), HEAP.total_allocated());
        ask(&mut client, "PING\n*1000000\r\n$60000000\r\nabc", "+PONG\r\n");
        assert!(HEAP.total_allocated() < before + MIB);
    });
}
