//! A host that refuses things: descriptors, system calls, and a signal that is the program's own.

use crate::rig::*;
use crate::support::*;
use loopwright::{EventLoop, Listen};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use std::io::Write;
use std::{mem, ptr};

/// Makes `call` fail with `code` on this thread, if it matches one of `rules` or there are none.
fn refuse(call: i64, rules: Vec<SeccompRule>, code: i32) {
    let (calls, error) = ([(call, rules)].into(), SeccompAction::Errno(code as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, error, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn the_descriptor_limit_is_an_error_only_once_a_client_waits() {
    in_child_process(|| {
        let (log, server) = (Log::capture(), Server::start(|| Echo));
        let mut files = use_up_descriptors();
        files.truncate(files.len() - 2);
        let mut last = server.connect();
        ping(&mut last);
        wait_until_idle(&server.handle);
        assert_eq!((server.handle.metrics().accept_errors, log.count("cannot accept")), (0, 0));
        files.pop();
        let mut waiting = server.connect();
        wait_until("it has failed", || server.handle.metrics().accept_errors > 0);
        assert_eq!(log.count("ulimit -n"), 1);
        files.pop();
        ping(&mut waiting);
    });
}

#[test]
fn the_connection_limit_is_a_warning_only_once_a_client_waits() {
    in_child_process(|| {
        let (log, rig) = (Log::capture(), Rig::new());
        let address = rig.listen(Listen::from(LOOPBACK).max_connections(1), |_| Echo);
        let mut first = connect(&address);
        ping(&mut first);
        assert_eq!(log.count("max_connections"), 0);
        let mut second = connect(&address);
        wait_until("it has warned", || log.count("max_connections") == 1);
        drop(first);
        ping(&mut second);
    });
}

#[test]
fn a_relay_copies_when_either_half_of_a_splice_is_refused() {
    for code in [libc::EINVAL, libc::ENOSYS, libc::EPERM] {
        for refuses_only_sends in [false, true] {
            let rig = Rig::new();
            let (mut client, mut upstream) = rig.relay(Over::Tcp);
            rig.on_loop(move |_, _| {
                // A splice from the socket asks for more than has arrived, and one to it does not.
                let (size, at_most) = (SeccompCmpArgLen::Qword, SeccompCmpOp::Le);
                let is_send = SeccompCondition::new(4, size, at_most, 48 * KIB as u64).unwrap();
                let rule = refuses_only_sends.then(|| SeccompRule::new(vec![is_send]).unwrap());
                refuse(libc::SYS_splice, rule.into_iter().collect(), code);
            });
            for block in pattern(480 * KIB).chunks(48 * KIB) {
                let held = hold(&rig.server.handle);
                upstream.write_all(block).unwrap();
                drop(held);
                assert_same(&read_exactly(&mut client, block.len()), block);
            }
            drop(upstream);
            assert_eq!(read_all(&mut client), b"");
        }
    }
}

/// macOS refuses every option on such a connection. Here a filter does.
#[test]
fn a_client_that_has_reset_is_heard_although_its_options_cannot_be_set() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let mut client = connect(address);
    client.write_all(b"last words").unwrap();
    reset(client);
    rig.on_loop(|_, _| refuse(libc::SYS_setsockopt, Vec::new(), libc::EINVAL));
    rig.listen(listener, reporter);
    rig.events.expect(&["open", "last words", "close reset"]);
    let _live = connect(address);
    wait_until("a live one is dropped", || rig.server.handle.metrics().accept_errors == 1);
}

#[test]
fn a_sigpipe_that_waits_for_the_host_program_outlasts_a_short_send() {
    in_child_process(|| {
        // SAFETY: all zeros is a valid signal set, and the signal is blocked before it is raised.
        let mut signals = unsafe {
            let mut signals = mem::zeroed();
            libc::sigaddset(&mut signals, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
            libc::raise(libc::SIGPIPE);
            signals
        };
        let mut event_loop = EventLoop::new().unwrap();
        let (ours, _stalled) = std::os::unix::net::UnixStream::pair().unwrap();
        let lend = |cx: &mut loopwright::Context<'_>| {
            cx.lend_file(file_of(&pattern(MIB)), 0..MIB as u64);
        };
        event_loop.context().adopt(ours, Probe::new(&Events::new()).on("open", lend)).unwrap();
        while event_loop.context().handle().metrics().sent_bytes == 0 {
            event_loop.turn(Some(millis(1))).unwrap();
        }
        // SAFETY: `signals` is a valid set.
        let is_pending = unsafe {
            libc::sigpending(&mut signals) == 0 && libc::sigismember(&signals, libc::SIGPIPE) == 1
        };
        assert!(is_pending);
    });
}
