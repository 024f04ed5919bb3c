//! The wheel against a plain list.

use super::{Nanos, TimerKey, Wheel};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
enum Step {
    Insert(Nanos),
    Reset(Index, Nanos),
    Remove(Index),
    Pass(Nanos),
    SleepUntilNextDeadline,
    /// Fires at most this many, as a turn with a budget does.
    Fire(usize),
}

/// Spans of every magnitude, and small ones often enough for deadlines to coincide.
fn span() -> impl Strategy<Value = Nanos> {
    prop_oneof![0..4u64, (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => span().prop_map(Step::Insert),
        1 => Just(Step::Insert(Nanos::MAX)),
        2 => (any::<Index>(), span()).prop_map(|(which, delay)| Step::Reset(which, delay)),
        2 => any::<Index>().prop_map(Step::Remove),
        2 => span().prop_map(|time| Step::Pass(time >> 6)),
        2 => Just(Step::SleepUntilNextDeadline),
        4 => (0..6usize).prop_map(Step::Fire),
    ]
}

fn check(steps: Vec<Step>) {
    let mut wheel = Wheel::new();
    let mut now: Nanos = 0;
    // Every key ever made, by its payload; the live timers as they were set; and the snapshot.
    let mut keys = Vec::<TimerKey>::new();
    let mut live = Vec::<(Nanos, TimerKey)>::new();
    let mut due = Vec::new();
    let mut is_snapshot_finished = true;
    let forget =
        |list: &mut Vec<(Nanos, TimerKey)>, key| list.extract_if(.., |it| it.1 == key).count() > 0;
    for step in steps {
        match step {
            Step::Insert(delay) => {
                let key = wheel.insert(now.saturating_add(delay), keys.len());
                keys.push(key);
                live.push((now.saturating_add(delay), key));
            }
            Step::Reset(..) | Step::Remove(_) if keys.is_empty() => {}
            Step::Reset(which, delay) => {
                let (key, deadline) = (*which.get(&keys), now.saturating_add(delay));
                let was_live = forget(&mut live, key);
                forget(&mut due, key);
                live.extend(was_live.then_some((deadline, key)));
                assert_eq!(wheel.reset(key, deadline), was_live);
            }
            Step::Remove(which) => {
                let (payload, key) = (which.index(keys.len()), *which.get(&keys));
                forget(&mut due, key);
                assert_eq!(wheel.remove(key), forget(&mut live, key).then_some(payload));
            }
            Step::Pass(time) => now = now.saturating_add(time),
            Step::SleepUntilNextDeadline => {
                now = now.max(wheel.next_deadline().filter(|&it| it < Nanos::MAX).unwrap_or(0));
            }
            Step::Fire(budget) => {
                wheel.collect_due_in(usize::MAX, now);
                if is_snapshot_finished {
                    due = Vec::from_iter(live.iter().copied().filter(|it| it.0 <= now));
                    due.sort_by_key(|it| it.0);
                }
                for _ in 0..budget.min(due.len()) {
                    let (deadline, key) = due.remove(0);
                    assert_eq!(wheel.pop_due(), Some((deadline, key)));
                    assert!(wheel.remove(key).is_some() && forget(&mut live, key));
                }
                if due.is_empty() {
                    assert_eq!(wheel.pop_due(), None);
                }
                if due.is_empty() && is_snapshot_finished {
                    assert!(wheel.next_deadline().is_none_or(|next| next > now), "it would spin");
                }
                is_snapshot_finished = due.is_empty();
            }
        }
        assert_eq!(wheel.is_empty(), live.is_empty());
        if let Some(first) = live.iter().map(|it| it.0).min() {
            assert!(wheel.next_deadline().unwrap() <= first, "it would oversleep");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn timers_fire_as_they_would_from_a_sorted_list(steps in prop::collection::vec(step(), 0..300)) {
        check(steps);
    }
}
