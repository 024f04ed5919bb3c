//! Every interleaving of the real [`Exchange`], with a stand-in for the system's poll.
//!
//! Run with `RUSTFLAGS="--cfg loopwright_loom" cargo test --lib loom_`. A lost wakeup shows as a deadlock.

use std::io;

use loom::thread::{self, JoinHandle};

use super::batch::Socket;
use super::exchange::{Bell, Change, Exchange, Report, Watchlist};
use crate::selector::{Event, Interest, Token};
use crate::sys::sync::{Arc, Condvar, Mutex, lock, wait_while};

/// What one thread's poll can see. Sockets are named by their token's index.
#[derive(Default)]
struct Facts {
    rung: bool,
    rings: usize,
    ready: Vec<u32>,
    closed: Vec<u32>,
    fail_once: bool,
}

#[derive(Clone)]
struct Kernel(Arc<(Mutex<Facts>, Condvar)>);

impl Kernel {
    fn new() -> Self {
        Self(Arc::new((Mutex::new(Facts::default()), Condvar::new())))
    }

    fn change(&self, change: impl FnOnce(&mut Facts)) {
        let mut facts = lock(&self.0.0);
        change(&mut facts);
        self.0.1.notify_all();
    }

    fn poll(&self, sockets: &[Socket]) -> io::Result<Vec<u32>> {
        let any_in = |set: &[u32]| sockets.iter().any(|socket| set.contains(&socket.token.index));
        let mut facts = wait_while(&self.0.1, lock(&self.0.0), |facts| {
            assert!(!any_in(&facts.closed), "a closed socket is being polled");
            !(facts.rung || facts.fail_once || any_in(&facts.ready))
        });
        if std::mem::take(&mut facts.fail_once) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        facts.rung = false;
        Ok(facts.ready.clone())
    }
}

impl Bell for Kernel {
    fn ring(&self) {
        self.change(|facts| {
            facts.rung = true;
            facts.rings += 1;
        });
    }
}

struct Sockets(Vec<Socket>, Kernel);

impl Watchlist for Sockets {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Insert(socket) => self.0.push(socket),
            Change::Remove(token) => self.0.retain(|socket| socket.token != token),
        }
    }

    fn wait(&mut self, reports: &mut Vec<Report>) -> io::Result<()> {
        let ready = self.1.poll(&self.0)?;
        for socket in self.0.extract_if(.., |socket| ready.contains(&socket.token.index)) {
            let event = Event {
                token: socket.token,
                readable: true,
                writable: false,
                exceptional: false,
                hung_up: false,
            };
            reports.push(Report { socket, event });
        }
        Ok(())
    }
}

/// The loop thread's view of a running helper.
struct Rig {
    exchange: Arc<Exchange<Kernel>>,
    helper_side: Kernel,
    loop_side: Kernel,
    helper: JoinHandle<()>,
}

impl Rig {
    fn check(sockets: u32, scenario: fn(&Self)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(4);
        model.check(move || {
            let (helper_side, loop_side) = (Kernel::new(), Kernel::new());
            let exchange = Arc::new(Exchange::new(helper_side.clone(), loop_side.clone()));
            let (shared, kernel) = (exchange.clone(), helper_side.clone());
            let helper = thread::spawn(move || shared.serve(&mut Sockets(Vec::new(), kernel)));
            let rig = Self { exchange, helper_side, loop_side, helper };
            for index in 0..sockets {
                let interest = Interest::READ;
                rig.exchange.insert(Socket { fd: 0, token: token(index), interest, active_at: 0 });
            }
            rig.exchange.resume();
            scenario(&rig);
            rig.exchange.retire();
            rig.helper.join().unwrap();
        });
    }

    fn make_ready(&self, index: u32) {
        self.helper_side.change(|facts| facts.ready.push(index));
    }

    fn close(&self, index: u32) {
        self.exchange.remove(token(index));
        self.helper_side.change(|facts| facts.closed.push(index));
    }

    /// Sleeps like the loop until `count` sockets have been reported.
    fn reports(&self, count: usize) -> io::Result<Vec<u32>> {
        let mut reported = Vec::new();
        while reported.len() < count {
            self.loop_side.poll(&[])?;
            self.exchange.collect(|report| reported.push(report.event.token.index))?;
        }
        reported.sort_unstable();
        Ok(reported)
    }
}

fn token(index: u32) -> Token {
    Token { index, generation: 0 }
}

#[test]
fn loom_every_ready_socket_is_reported_once() {
    Rig::check(2, |rig| {
        rig.make_ready(0);
        rig.make_ready(1);
        assert_eq!(rig.reports(2).unwrap(), [0, 1]);
    });
}

#[test]
fn loom_a_removed_socket_is_neither_polled_nor_reported() {
    Rig::check(3, |rig| {
        rig.make_ready(0);
        rig.close(0);
        rig.close(1);
        rig.exchange.resume();
        rig.make_ready(2);
        assert_eq!(rig.reports(1).unwrap(), [2]);
    });
}

#[test]
fn loom_removals_in_one_turn_share_one_handshake() {
    Rig::check(3, |rig| {
        let rings = || lock(&rig.helper_side.0.0).rings;
        let before = rings();
        (0..3).for_each(|index| rig.close(index));
        assert_eq!(rings() - before, 1);
    });
}

#[test]
fn loom_a_removal_in_every_turn_does_not_starve_the_batch() {
    Rig::check(3, |rig| {
        rig.close(0);
        rig.make_ready(2);
        rig.exchange.resume();
        rig.close(1);
        assert_eq!(rig.reports(1).unwrap(), [2]);
    });
}

#[test]
fn loom_an_error_reaches_the_loop_and_the_helper_carries_on() {
    Rig::check(2, |rig| {
        rig.helper_side.change(|facts| facts.fail_once = true);
        rig.close(0);
        rig.exchange.resume();
        assert_eq!(rig.reports(1).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
        rig.exchange.resume();
        rig.make_ready(1);
        assert_eq!(rig.reports(1).unwrap(), [1]);
    });
}
