//! The contract of [`Selector`], on real sockets and every kind that the platform has.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fd::AsFd;
use socket2::SockRef;

use super::*;

pub(super) const READ: Interest = Interest::READ;
const WRITE: Interest = Interest::WRITE;
const NONE: Interest = Interest::new(false, false);
const TOKEN: Token = Token { index: 7, generation: u32::MAX };

/// A wait that ends only if the test is failing.
pub(super) fn patiently() -> Wait {
    within(Duration::from_secs(30))
}

fn within(delay: Duration) -> Wait {
    Wait::Until(Instant::now() + delay)
}

/// A selector with one end of a TCP connection registered.
struct Rig {
    selector: Selector,
    kind: SelectorKind,
    waker: Waker,
    socket: TcpStream,
    peer: TcpStream,
}

impl Rig {
    fn new(kind: SelectorKind, interest: Interest) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (socket, _) = listener.accept().unwrap();
        socket.set_nonblocking(true).unwrap();
        let waker = Waker::new().unwrap();
        let mut selector = Selector::new(kind, waker.clone()).unwrap();
        selector.register(socket.as_fd(), TOKEN, interest).unwrap();
        Self { selector, kind, waker, socket, peer }
    }

    fn each(interest: Interest) -> impl Iterator<Item = Self> {
        let kinds = cfg!(unix).then_some(SelectorKind::Native).into_iter();
        kinds.chain([SelectorKind::Batched]).map(move |kind| Self::new(kind, interest))
    }

    fn select(&mut self, wait: Wait) -> (bool, Vec<Event>) {
        let mut events = Vec::new();
        (self.selector.select(&mut events, wait).unwrap(), events)
    }

    fn next_event(&mut self) -> Event {
        let event = *self.select(patiently()).1.first().expect("no event");
        assert_eq!(event.token, TOKEN);
        event
    }

    fn modify(&mut self, old: Interest, new: Interest) {
        self.selector.modify(self.socket.as_fd(), TOKEN, old, new).unwrap();
    }

    /// Whether a select slept to its deadline with nothing to report.
    fn sleeps(&mut self, delay: Duration) -> bool {
        let wait = within(delay);
        let (woken, events) = self.select(wait);
        !woken && events.is_empty() && wait.is_over()
    }

    fn assert_quiet(&mut self) {
        assert!(self.sleeps(Duration::from_millis(20)), "{:?} is not quiet", self.kind);
    }
}

#[test]
fn input_is_reported_until_the_socket_is_deregistered() {
    for mut rig in Rig::each(READ) {
        for _ in 0..3 {
            rig.peer.write_all(b"0123456789").unwrap();
            let event = rig.next_event();
            assert!(event.readable && !event.writable && !event.exceptional);
            assert_eq!(rig.socket.read(&mut [0; 64]).unwrap(), 10);
        }
        rig.peer.write_all(b"late").unwrap();
        rig.selector.deregister(rig.socket.as_fd(), TOKEN);
        rig.assert_quiet();
    }
}

#[test]
fn room_to_write_is_reported_only_while_asked_for() {
    for mut rig in Rig::each(NONE) {
        rig.assert_quiet();
        rig.modify(NONE, WRITE);
        assert!(rig.next_event().writable);
        rig.modify(WRITE, READ);
        rig.assert_quiet();
    }
}

#[test]
fn a_fin_is_readable() {
    for mut rig in Rig::each(READ) {
        rig.peer.shutdown(Shutdown::Write).unwrap();
        let event = rig.next_event();
        assert!(event.readable && event.exceptional);
    }
}

#[test]
fn a_reset_sets_every_flag() {
    for mut rig in Rig::each(READ) {
        SockRef::from(&rig.peer).set_linger(Some(Duration::ZERO)).unwrap();
        drop(rig.peer);
        let mut events = Vec::new();
        rig.selector.select(&mut events, patiently()).unwrap();
        assert!(events[0].readable && events[0].exceptional);
        // kqueue tells of a reset through the filters that were asked for.
        assert!(events[0].writable || cfg!(not(any(target_os = "linux", windows))));
    }
}

#[test]
fn batched_is_silent_about_a_hang_up_until_there_is_interest() {
    let mut rig = Rig::new(SelectorKind::Batched, READ);
    rig.modify(READ, NONE);
    rig.peer.shutdown(Shutdown::Both).unwrap();
    rig.socket.shutdown(Shutdown::Write).unwrap();
    rig.assert_quiet();
    rig.modify(NONE, READ);
    assert!(rig.next_event().readable);
}

#[test]
fn a_writer_blocked_on_a_half_closed_peer_sleeps_and_then_goes_on() {
    for mut rig in Rig::each(WRITE) {
        rig.peer.shutdown(Shutdown::Write).unwrap();
        let (limit, mut written) = (patiently(), 0);
        loop {
            assert!(!limit.is_over(), "{:?} never sleeps", rig.kind);
            match rig.socket.write(&[0; 65536]) {
                Ok(count) => written += count,
                Err(error) if error.kind() != ErrorKind::WouldBlock => panic!("{error}"),
                Err(_) if rig.sleeps(Duration::from_millis(50)) => break,
                Err(_) => {}
            }
        }
        rig.peer.read_exact(&mut vec![0; written]).unwrap();
        assert!(rig.next_event().writable);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn urgent_data_is_exceptional_on_epoll() {
    let mut rig = Rig::new(SelectorKind::Native, READ);
    SockRef::from(&rig.peer).send_out_of_band(b"!").unwrap();
    let event = rig.next_event();
    assert!(event.readable && event.exceptional);
}

#[test]
fn each_wakeup_is_reported_once() {
    for mut rig in Rig::each(READ) {
        for _ in 0..3 {
            rig.waker.wake();
            assert!(rig.select(patiently()).0);
            rig.assert_quiet();
        }
    }
}

#[test]
fn a_wakeup_ends_any_wait() {
    let century = within(Duration::from_secs(100 * 365 * 86_400));
    for mut rig in Rig::each(READ) {
        for wait in [Wait::Forever, century, within(Duration::from_secs(25 * 86_400))] {
            // Leave an alarm behind, which must not end the wait.
            rig.waker.wake();
            while !rig.select(within(Duration::from_millis(2))).0 {}
            let waker = rig.waker.clone();
            let waking = thread::spawn(move || {
                thread::sleep(Duration::from_millis(20));
                waker.wake();
            });
            assert!(rig.select(wait).0, "{:?} returned early from {wait:?}", rig.kind);
            waking.join().unwrap();
        }
    }
}

#[test]
fn a_deadline_is_never_cut_short() {
    for mut rig in Rig::each(READ) {
        for micros in [0, 1, 300, 999, 1001, 1500, 20_000, 300] {
            assert!(rig.sleeps(Duration::from_micros(micros)), "{:?}, {micros} µs", rig.kind);
        }
    }
}

#[test]
fn an_earlier_deadline_replaces_a_later_one() {
    for mut rig in Rig::each(READ) {
        let later = patiently();
        rig.waker.wake();
        assert!(rig.select(later).0);
        rig.assert_quiet();
        assert!(!later.is_over());
    }
}

#[test]
fn a_rebuild_loses_neither_a_wakeup_nor_input() {
    for mut rig in Rig::each(READ) {
        rig.waker.wake();
        rig.peer.write_all(b"x").unwrap();
        let mut rebuilt = Selector::new(rig.kind, rig.waker.clone()).unwrap();
        rebuilt.register(rig.socket.as_fd(), TOKEN, READ).unwrap();
        rig.selector = rebuilt;
        let (limit, mut woken, mut events) = (patiently(), false, Vec::new());
        while !woken || events.is_empty() {
            assert!(!limit.is_over(), "woken: {woken}, events: {events:?}");
            woken |= rig.selector.select(&mut events, limit).unwrap();
        }
    }
}

#[test]
#[cfg(windows)]
fn native_is_refused_on_windows() {
    let error = Selector::new(SelectorKind::Native, Waker::new().unwrap()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
