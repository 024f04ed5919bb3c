//! No way of sending raises SIGPIPE, which Rust programs ignore but a host program may not.

use crate::rig::*;
use crate::support::*;
use loopwright::{Bytes, Context};
use std::io::Write;

fn with_fatal_sigpipe(test: impl Fn(Over)) {
    in_child_process(|| {
        // SAFETY: the default action is no handler, and this process runs only this test.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        EVERY_STREAM.iter().copied().for_each(test);
    });
}

/// The peer closes cleanly, so that the first write succeeds and a later one meets `EPIPE`.
fn write_to_a_closed_peer(over: Over, write: fn(&mut Context<'_>)) {
    let rig = Rig::new();
    let mut client = rig.serve(over, move |events| {
        let probe = Probe::echo(events).on("timer", write);
        probe.on("eof", |cx| _ = cx.set_interval(millis(1)))
    });
    ping(&mut client);
    client.finish();
    drop(client);
    rig.events.until("close reset");
}

#[test]
fn writes_of_one_buffer_and_of_several_raise_none() {
    with_fatal_sigpipe(|over| {
        write_to_a_closed_peer(over, |cx| _ = cx.write(b"one"));
        write_to_a_closed_peer(over, |cx| {
            (0..3).for_each(|_| _ = cx.write_shared(&Bytes::from_static(&[0; KIB])));
        });
    });
}

#[test]
fn files_raise_none() {
    with_fatal_sigpipe(|over| {
        write_to_a_closed_peer(over, |cx| _ = cx.write_file(file_of(b"small"), 0..5));
        write_to_a_closed_peer(over, |cx| _ = cx.lend_file(file_of(&[0; MIB]), 0..MIB as u64));
    });
}

#[test]
fn bulk_relays_raise_none() {
    with_fatal_sigpipe(|over| {
        let rig = Rig::new();
        let (mut client, mut upstream) = rig.relay(over);
        let block = pattern(48 * KIB);
        let mut send_at_once = || {
            let _held = hold(&rig.server.handle);
            upstream.write_all(&block)
        };
        send_at_once().unwrap();
        read_exactly(&mut client, block.len());
        client.finish();
        drop(client);
        wait_until("the relay fails", || send_at_once().is_err());
        rig.expect_closes(&["close reset", "close relay_failed"]);
    });
}
