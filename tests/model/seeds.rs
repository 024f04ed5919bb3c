//! Runs a scenario with one seed after another.

use std::collections::BTreeSet;
use std::env;
use std::panic::{self, AssertUnwindSafe};

const DEFAULT_STEPS: u64 = 60_000;

fn number_from(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

/// Calls `run` with as many seeds as the steps allow, if each call costs `steps_per_run`.
///
/// `run` gives labels for the situations that it reached. A model that never reaches a situation
/// checks nothing about it, so a test of full length must reach every word of `wanted`.
pub fn explore(steps_per_run: u64, wanted: &str, run: impl Fn(u64) -> Vec<&'static str>) {
    let steps = number_from("LOOPWRIGHT_MODEL_STEPS").unwrap_or(DEFAULT_STEPS);
    let only_seed = number_from("LOOPWRIGHT_MODEL_SEED");
    let mut reached = BTreeSet::new();
    for seed in only_seed.map_or(0..steps.div_ceil(steps_per_run), |seed| seed..seed + 1) {
        let labels = panic::catch_unwind(AssertUnwindSafe(|| run(seed)));
        reached
            .extend(labels.unwrap_or_else(|_| panic!("repeat with LOOPWRIGHT_MODEL_SEED={seed}")));
    }
    if only_seed.is_none() && steps >= DEFAULT_STEPS {
        let missed = Vec::from_iter(wanted.split(' ').filter(|label| !reached.contains(label)));
        assert!(missed.is_empty(), "no run reached {missed:?}");
    }
}
