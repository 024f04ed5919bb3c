//! Name lookups that are slow. This program has a `getaddrinfo` of its own, which asks no server.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "support/mod.rs"]
mod support;

use libc::{addrinfo, c_char, c_int};
use loopwright::{EventLoop, EventLoopGroup, Io};
use std::ffi::CStr;
use std::sync::{Mutex, RwLock};
use support::*;

/// Every host that was looked up.
static ASKED: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Hosts that begin with `slow` are not answered while this is locked for writing.
static GATE: RwLock<()> = RwLock::new(());

type GetAddrInfo = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const addrinfo,
    *mut *mut addrinfo,
) -> c_int;

/// Finds every host at 127.0.0.1, except those that end with `missing`.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: the standard library always passes a host.
    let host = unsafe { CStr::from_ptr(host) }.to_string_lossy();
    ASKED.lock().unwrap().push(host.to_string());
    if host.starts_with("slow") {
        drop(GATE.read());
    }
    if host.ends_with("missing") {
        return libc::EAI_NONAME;
    }
    // SAFETY: the next symbol of this name is the C library's function, which has this type.
    unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"getaddrinfo".as_ptr());
        let real = std::mem::transmute::<*mut libc::c_void, GetAddrInfo>(real);
        real(c"127.0.0.1".as_ptr(), service, hints, found)
    }
}

fn asked() -> usize {
    ASKED.lock().unwrap().len()
}

/// Starts a connect and gives it up.
fn give_up_on(io: &mut Io, name: String) {
    let id = io.connect(name, Echo);
    io.channel(id).unwrap().abort();
}

fn turn_until(event_loop: &mut EventLoop, what: &str, mut is_so: impl FnMut() -> bool) {
    wait_until(what, || event_loop.turn(Some(millis(1))).unwrap() && is_so());
}

#[test]
fn connects_to_one_host_share_a_lookup_across_loops_and_keep_their_ports() {
    in_child_process(|| {
        let (group, events) = (EventLoopGroup::new(2).unwrap(), Events::new());
        let (closed, servers) = (GATE.write().unwrap(), [listener(), listener()]);
        for (handle, (_, address)) in group.loops().iter().zip(&servers) {
            let (events, name) = (events.clone(), format!("slow:{}", address.port()));
            let connect = handle.submit(move |cx| {
                give_up_on(cx, name.clone());
                (0..20).for_each(|_| _ = cx.connect(&*name, Probe::new(&events)));
            });
            connect.unwrap().wait().unwrap();
        }
        drop(closed);
        events.expect(&["open"; 40]);
        servers.iter().for_each(|(listener, _)| (0..20).for_each(|_| drop(accept(listener))));
        assert_eq!(asked(), 1);
    });
}

#[test]
fn slow_hosts_do_not_hold_up_a_healthy_one() {
    in_child_process(|| {
        let (mut event_loop, events) = (EventLoop::new().unwrap(), Events::new());
        let (_closed, (_listener, address)) = (GATE.write().unwrap(), listener());
        for number in 0..1000 {
            event_loop.context().connect(format!("slow-{}:{}", number % 100, address.port()), Echo);
        }
        event_loop.context().connect(format!("healthy:{}", address.port()), Probe::new(&events));
        turn_until(&mut event_loop, "it connects", || events.take() == ["open"]);
    });
}

#[test]
fn a_lookup_that_nobody_awaits_is_dropped_unless_it_has_begun() {
    in_child_process(|| {
        let (mut event_loop, events) = (EventLoop::new().unwrap(), Events::new());
        let (closed, (_listener, address)) = (GATE.write().unwrap(), listener());
        let name = |number| format!("slow-{number}:{}", address.port());
        (0..256).for_each(|number| give_up_on(&mut event_loop.context(), name(number)));
        wait_until("every thread is held", || asked() == 256);
        (256..1000).for_each(|number| give_up_on(&mut event_loop.context(), name(number)));
        // This joins a waiting lookup, whose first asker then leaves.
        event_loop.context().connect(name(500), Probe::new(&events));
        (0..10).for_each(|_| _ = event_loop.turn(Some(millis(0))).unwrap());
        // These join a running lookup, and renew a dropped one.
        _ = [0, 999].map(|number| event_loop.context().connect(name(number), Probe::new(&events)));
        drop(closed);
        let mut seen = Vec::new();
        turn_until(&mut event_loop, "they connect", || {
            seen.extend(events.take());
            seen == ["open"; 3]
        });
        assert_eq!(asked(), 258);
    });
}

#[test]
fn a_failed_lookup_reaches_every_connect_and_is_not_remembered() {
    in_child_process(|| {
        let (mut event_loop, events) = (EventLoop::new().unwrap(), Events::new());
        for round in 1..=2 {
            let (closed, mut seen) = (GATE.write().unwrap(), Vec::new());
            for name in ["slow-missing:1", "slow-missing:2", "no-port"] {
                event_loop.context().connect(name, Probe::new(&events));
            }
            drop(closed);
            turn_until(&mut event_loop, "they fail", || {
                seen.extend(events.take());
                seen.iter().filter(|event| event.starts_with("close connect")).count() == 3
            });
            assert_eq!(asked(), round);
        }
    });
}
