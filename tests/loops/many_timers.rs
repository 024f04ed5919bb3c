//! Masses of timers, whose work is spread over many turns.

use crate::support::*;
use loopwright::testing::Simulation;
use loopwright::{Context, EventLoop, Handler, TimerId};
use std::io;
use std::time::Duration;

#[derive(Default)]
struct Record {
    set: Vec<TimerId>,
    fired: Vec<u64>,
}

/// Sets a timer for each of its keys, which is also the delay in microseconds.
struct Setter(std::ops::Range<u64>);

impl Handler<Record> for Setter {
    fn on_open(&mut self, cx: &mut Context<'_, Record>) -> io::Result<()> {
        for key in self.0.clone() {
            let timer = cx.set_timer_at(cx.now() + Duration::from_micros(key), key);
            cx.state().set.push(timer);
        }
        Ok(())
    }

    fn on_read(&mut self, cx: &mut Context<'_, Record>, input: &[u8]) -> io::Result<usize> {
        cx.replace_handler(Setter(500..700));
        Ok(input.len())
    }

    fn on_timer(&mut self, cx: &mut Context<'_, Record>, timer: TimerId) -> io::Result<()> {
        let key = cx.timer_key(timer).unwrap();
        cx.state().fired.push(key);
        Ok(())
    }
}

#[test]
fn a_million_timers_in_one_bucket_fire_by_deadline_and_then_in_the_order_set() {
    let mut sim = Simulation::with_state(Vec::new()).unwrap();
    for number in 0..1_000_000 {
        let delay = HOUR + Duration::from_nanos(number % 3);
        sim.context().schedule(delay, move |cx| cx.state().push((delay, number)));
    }
    sim.advance(HOUR * 2);
    assert!(sim.state().len() == 1_000_000 && sim.state().is_sorted());
}

#[test]
fn a_simulated_turn_fires_4096_timers_whatever_their_deadlines() {
    for spacing in [0, 1, 1_000] {
        let mut event_loop = EventLoop::with_state(0).unwrap();
        for number in 0..4096 {
            let delay = Duration::from_nanos(number * 7919 % 4096 * spacing);
            event_loop.context().schedule(delay, |cx| *cx.state() += 1);
        }
        std::thread::sleep(millis(5));
        let mut sim = Simulation::of(event_loop);
        sim.turn();
        assert_eq!(*sim.state(), 4096);
    }
}

#[test]
fn a_loop_does_not_sleep_while_it_sorts_out_a_mass_of_timers() {
    let mut event_loop = EventLoop::with_state(Vec::new()).unwrap();
    for number in 0..100_000 {
        event_loop.context().schedule(millis(1), move |cx| cx.state().push(number));
    }
    while event_loop.state().len() < 100_000 {
        event_loop.turn(None).unwrap();
    }
    assert!(event_loop.state().is_sorted());
}

#[test]
fn a_mass_of_timers_ends_with_its_handler_and_spares_the_successors() {
    let mut sim = Simulation::with_state(Record::default()).unwrap();
    let peer = sim.open(Setter(1..600_000));
    let old = std::mem::take(&mut sim.state().set);
    sim.context().with_handler(peer.id(), |it: &mut Setter, cx| it.on_read(cx, &[]).map(drop));
    while sim.state().set.is_empty() {
        sim.turn();
    }
    let mut cx = sim.context();
    for timer in old {
        assert!(cx.timer_key(timer).is_none());
        assert!(!cx.reset_timer(timer, Duration::ZERO) && !cx.cancel_timer(timer));
    }
    let new = cx.state().set.clone();
    assert!(cx.cancel_timer(new[0]) && cx.reset_timer(new[1], HOUR));
    sim.advance(HOUR);
    assert_eq!(sim.state().fired, Vec::from_iter((502..700).chain([501])));
}

#[test]
fn a_mass_of_due_timers_stops_firing_when_its_channel_closes() {
    let (mut sim, events) = (Simulation::new().unwrap(), Events::new());
    let probe = Probe::new(&events).on("timer", |cx| cx.abort());
    sim.open(probe.on("open", |cx| (0..600_000).for_each(|_| _ = cx.set_interval(millis(1)))));
    sim.advance(millis(1));
    sim.open(Probe::new(&events).on("open", |cx| _ = cx.set_timer(HOUR)));
    sim.advance(HOUR * 2);
    assert_eq!(events.take(), ["open", "timer", "close aborted", "open", "timer"]);
    assert!(sim.handle().metrics().timer_lateness.count() < 10_000);
}
