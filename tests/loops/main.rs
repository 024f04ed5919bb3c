//! One loop: its turn, tasks, timers, selectors and what it reports about itself.

#[path = "../support/loops.rs"]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod affinity;
mod batches;
mod blocking;
mod fairness;
mod keyed_timers;
mod lanes;
mod many_timers;
mod metrics;
mod overload;
#[cfg(all(target_os = "linux", feature = "io-uring"))]
mod ring;
#[cfg(all(unix, feature = "signals"))]
mod spinning;
mod tasks;
mod timers;
mod turn;
mod wakeups;
mod watchdog;
