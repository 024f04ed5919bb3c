//! The blocking pool's fairness between channels.

use crate::support::*;
use loopwright::testing::Simulation;
use loopwright::{Builder, Refusal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, RwLock};

/// A pool whose threads are all held until `release` is dropped.
struct Rig {
    sim: Simulation<()>,
    release: Vec<Sender<()>>,
    ran: Sender<(usize, usize)>,
    order: Receiver<(usize, usize)>,
}

impl Rig {
    fn new(threads: usize) -> Self {
        let mut sim = Simulation::of(Builder::new().blocking_threads(threads).build(()).unwrap());
        let release = Vec::from_iter((0..threads).map(|_| {
            let ((release, released), (started, start)) = (mpsc::channel(), mpsc::channel());
            let hold = move || _ = (started.send(()), released.recv());
            sim.context().spawn_blocking(hold).unwrap();
            start.recv_timeout(PATIENCE).unwrap();
            release
        }));
        let (ran, order) = mpsc::channel();
        Self { sim, release, ran, order }
    }

    /// Opens a channel that orders jobs until it has `count` or is refused, and says how many it got.
    fn client(&mut self, name: usize, count: usize, leaves: bool) -> usize {
        let (ran, (accepted, answer)) = (self.ran.clone(), mpsc::channel());
        self.sim.open(Probe::new(&Events::new()).on("open", move |cx| {
            let spawn = |&number: &usize| {
                let ran = ran.clone();
                let result = cx.spawn_blocking(move || _ = ran.send((name, number)));
                result.map_err(|refused| assert_eq!(refused.reason, Refusal::Full)).is_ok()
            };
            accepted.send((0..count).take_while(spawn).count()).unwrap();
            if leaves {
                cx.abort();
            }
        }));
        answer.try_recv().unwrap()
    }

    fn run(&mut self, count: usize) -> Vec<(usize, usize)> {
        self.release.clear();
        (0..count).map(|_| self.order.recv_timeout(PATIENCE).unwrap()).collect()
    }
}

#[test]
fn channels_take_turns_and_each_keeps_its_order() {
    let mut rig = Rig::new(1);
    [4, 1, 2].into_iter().enumerate().for_each(|(name, count)| _ = rig.client(name, count, false));
    assert_eq!(rig.run(7), [(0, 0), (1, 0), (2, 0), (0, 1), (2, 1), (0, 2), (0, 3)]);
}

#[test]
fn a_new_client_goes_ahead_of_the_jobs_of_those_that_left_and_all_of_those_run() {
    let mut rig = Rig::new(1);
    (1..=1200).for_each(|name| assert_eq!(rig.client(name, 64, true), 64));
    assert_eq!(rig.client(0, 10, false), 10);
    assert!(rig.run(10 + 1200 * 64).is_sorted());
}

#[test]
fn a_busy_channel_does_not_hold_up_leftovers_for_ever() {
    let mut rig = Rig::new(1);
    rig.client(0, 2, true);
    rig.client(1, 100, false);
    let order = rig.run(102);
    assert_eq!([order[15], order[31]], [(0, 0), (0, 1)]);
}

#[test]
fn those_who_fill_the_pool_are_refused_first_and_the_queue_has_an_end() {
    let mut rig = Rig::new(1);
    assert_eq!(rig.client(0, usize::MAX, true), 65_536);
    assert_eq!(rig.client(1, usize::MAX, false), 65_536);
    (0..1024).for_each(|_| assert_eq!(rig.client(2, usize::MAX, true), 64));
    (0..65_536).for_each(|_| assert_eq!(rig.client(3, usize::MAX, true), 1));
    assert_eq!(rig.client(4, 1, false), 0);
    rig.run(4 * 65_536);
    assert_eq!(rig.client(5, 100, false), 100);
}

#[test]
fn slow_leftovers_leave_a_thread_for_a_new_client_and_a_shutdown_waits_for_them() {
    let (mut rig, gate, events) = (Rig::new(4), Arc::new(RwLock::new(())), Events::new());
    let (closed, shared) = (gate.write().unwrap(), (Arc::clone(&gate), events.clone()));
    rig.sim.open(Probe::new(&Events::new()).on("open", move |cx| {
        for (gate, events) in vec![shared.clone(); 20] {
            cx.spawn_blocking(move || _ = (events.push("started"), gate.read().is_ok())).unwrap();
        }
        cx.abort();
    }));
    rig.release.clear();
    events.expect(&["started"; 3]);
    for name in 0..50 {
        rig.client(name, 1, false);
        assert_eq!(rig.run(1), [(name, 0)]);
    }
    assert!(events.take().is_empty());
    rig.sim.handle().shutdown(HOUR * 2);
    assert!(rig.sim.advance(HOUR));
    drop(closed);
    wait_until("the loop ends", || !rig.sim.settle());
    assert_eq!(events.take().len(), 17);
}
