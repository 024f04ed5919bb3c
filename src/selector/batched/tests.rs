//! Where sockets live, and that every one is served wherever that is.

use std::collections::{BTreeMap, BTreeSet};
use std::net::UdpSocket;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::fd::AsFd;

use super::*;
use crate::selector::tests::{READ, patiently};

const SMALL: Tuning = Tuning {
    sockets_per_batch: 4,
    quiet_after_selects: 3,
    sweep_every_selects: 2,
    smallest_sweep: 2,
    ..TUNING
};

/// A plain model of one registration. UDP needs just one descriptor for each.
struct Modelled {
    socket: UdpSocket,
    token: Token,
    interest: Interest,
    has_input: bool,
}

/// The selector beside the model. It comes first, so it is dropped before the sockets.
struct Rig {
    selector: Batched,
    model: BTreeMap<u32, Modelled>,
    generation: u32,
}

impl Rig {
    fn new(tuning: Tuning, sockets: u32) -> Self {
        let selector = Batched { tuning, ..Batched::new(Waker::new().unwrap()) };
        let mut rig = Self { selector, model: BTreeMap::new(), generation: 0 };
        (0..sockets).for_each(|index| rig.open(index, READ).unwrap());
        rig
    }

    fn open(&mut self, index: u32, interest: Interest) -> io::Result<()> {
        self.close(index);
        self.generation += 1;
        let token = Token { index, generation: self.generation };
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        // Connected to itself, so that no stray datagram reaches it.
        socket.connect(socket.local_addr().unwrap()).unwrap();
        self.selector.register(socket.as_fd(), token, interest)?;
        self.model.insert(index, Modelled { socket, token, interest, has_input: false });
        Ok(())
    }

    fn close(&mut self, index: u32) {
        if let Some(entry) = self.model.remove(&index) {
            self.selector.deregister(entry.token);
        }
    }

    fn modify(&mut self, index: u32, interest: Interest) {
        if let Some(entry) = self.model.get_mut(&index) {
            self.selector.modify(entry.socket.as_fd(), entry.token, entry.interest, interest);
            entry.interest = interest;
        }
    }

    fn send(&mut self, index: u32) {
        if let Some(entry) = self.model.get_mut(&index).filter(|entry| !entry.has_input) {
            entry.socket.send(b"x").unwrap();
            entry.has_input = true;
        }
    }

    /// Selects once, checks each event against the model, and reads what is readable.
    fn select(&mut self, wait: Wait) -> Vec<Event> {
        let mut events = Vec::new();
        self.selector.select(&mut events, wait).unwrap();
        for event in &events {
            let entry = self.model.get_mut(&event.token.index).expect("an event after close");
            assert_eq!(event.token, entry.token);
            assert_eq!((event.writable, event.exceptional), (entry.interest.write, false));
            if event.readable {
                assert!(entry.interest.read && entry.has_input, "{event:?} is unfounded");
                entry.socket.recv(&mut [0]).unwrap();
                entry.has_input = false;
            }
        }
        events
    }

    /// Selects until everything that the model holds ready has been reported.
    fn settle(&mut self) {
        let writers = self.model.values().filter(|entry| entry.interest.write);
        let mut writers: BTreeSet<_> = writers.map(|entry| entry.token).collect();
        let wait = patiently();
        while !writers.is_empty() || self.model.values().any(|e| e.interest.read && e.has_input) {
            assert!(!wait.is_over(), "a ready socket was never reported");
            for event in self.select(wait) {
                writers.remove(&event.token);
            }
        }
    }

    fn active(&self) -> BTreeSet<u32> {
        self.selector.active.sockets().iter().map(|socket| socket.token.index).collect()
    }

    fn check_bookkeeping(&self) {
        let (selector, active) = (&self.selector, self.active());
        for (index, helper) in (0..).zip(&selector.helper_of) {
            let watched = self.model.get(&index).is_some_and(|e| e.interest != Interest::default());
            let homes = usize::from(active.contains(&index)) + usize::from(helper.is_some());
            assert_eq!(homes, usize::from(watched), "socket {index}");
        }
        for (key, helper) in &selector.helpers {
            let given = selector.helper_of.iter().filter(|&&of| of == Some(key as u32)).count();
            assert_eq!(helper.load(), given);
            assert!(given <= selector.tuning.sockets_per_batch);
        }
        assert_eq!(selector.registrations, self.model.len());
        assert!(selector.capacity() >= self.model.len());
    }
}

#[derive(Clone, Debug)]
enum Step {
    Open(u32, Interest),
    Close(u32),
    Modify(u32, Interest),
    Send(u32),
    Select,
    Settle,
}

fn step() -> impl Strategy<Value = Step> {
    let index = || 0..24u32;
    let interest = || {
        (prop::bool::weighted(0.8), prop::bool::weighted(0.15))
            .prop_map(|(read, write)| Interest::new(read, write))
    };
    prop_oneof![
        3 => (index(), interest()).prop_map(|(index, interest)| Step::Open(index, interest)),
        2 => index().prop_map(Step::Close),
        2 => (index(), interest()).prop_map(|(index, interest)| Step::Modify(index, interest)),
        4 => index().prop_map(Step::Send),
        4 => Just(Step::Select),
        1 => Just(Step::Settle),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1023),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bookkeeping_matches_a_plain_model(steps in prop::collection::vec(step(), 0..300)) {
        let mut rig = Rig::new(SMALL, 0);
        for step in steps {
            match step {
                Step::Open(index, interest) => rig.open(index, interest).unwrap(),
                Step::Close(index) => rig.close(index),
                Step::Modify(index, interest) => rig.modify(index, interest),
                Step::Send(index) => rig.send(index),
                Step::Select => drop(rig.select(Wait::Never)),
                Step::Settle => rig.settle(),
            }
            rig.check_bookkeeping();
        }
        rig.settle();
    }
}

#[test]
fn every_socket_is_served_around_the_batch_boundaries() {
    rlimit::increase_nofile_limit(10_000).unwrap();
    let mut rig = Rig::new(TUNING, 0);
    for count in (1022..=1025).chain(2046..=2049).chain([5000]) {
        (rig.model.len() as u32..count).for_each(|index| rig.open(index, READ).unwrap());
        rig.select(Wait::Never);
        assert!(rig.active().len() <= 1023);
        assert!(rig.selector.helpers.len() >= (count as usize - 1) / 1023);
        (0..count).step_by(7).for_each(|index| rig.open(index, READ).unwrap());
        (0..count).for_each(|index| rig.send(index));
        rig.settle();
        rig.check_bookkeeping();
    }
    (0..5000).for_each(|index| rig.close(index));
    rig.select(Wait::Never);
    assert_eq!(rig.selector.helpers.len(), 0);
}

#[test]
fn the_loop_ends_up_polling_only_the_busy_sockets() {
    let tuning = Tuning { sockets_per_batch: 16, quiet_after_selects: 40, ..SMALL };
    let mut rig = Rig::new(Tuning { smallest_sweep: 1, ..tuning }, 64);
    let busy = BTreeSet::from([0, 20, 40, 63]);
    for _ in 0..50 {
        busy.iter().for_each(|&index| rig.send(index));
        rig.settle();
    }
    assert_eq!(rig.active(), busy);
}

#[test]
fn short_lived_sockets_leave_the_helpers_alone() {
    let mut rig = Rig::new(Tuning { sockets_per_batch: 16, ..TUNING }, 40);
    rig.select(Wait::Never);
    let before = rig.selector.helper_of.clone();
    for round in 0..100 {
        rig.open(40 + round % 3, READ).unwrap();
        rig.select(Wait::Never);
    }
    assert_eq!(rig.selector.helper_of[..40], before);
    assert_eq!(rig.selector.helper_of[40..], [None; 3]);
}

#[test]
fn constant_wakeups_do_not_hide_any_batch() {
    let mut rig = Rig::new(SMALL, 20);
    rig.select(Wait::Never);
    (0..20).for_each(|index| rig.send(index));
    let (wait, mut reported) = (patiently(), 0);
    while reported < 20 {
        assert!(!wait.is_over(), "only {reported} sockets were reported");
        rig.selector.waker.wake();
        reported += rig.select(Wait::Never).len();
    }
}

#[test]
#[cfg(target_os = "linux")] // where a thread's whole stack is mapped at its start
fn a_helper_that_cannot_start_fails_only_that_registration() {
    let mut rig = Rig::new(Tuning { helper_stack_bytes: usize::MAX / 4 * 3, ..SMALL }, 4);
    assert!(rig.open(4, READ).is_err());
    (0..10).for_each(|_| drop(rig.select(Wait::Never)));
    (0..4).for_each(|index| rig.send(index));
    rig.settle();
    rig.check_bookkeeping();

    rig.selector.tuning = SMALL;
    rig.open(4, READ).unwrap();
    rig.send(4);
    rig.settle();
}
