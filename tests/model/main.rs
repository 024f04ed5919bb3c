//! Seeded model tests of the whole loop: random peers, handlers and faults, with the guarantees
//! checked after every step.
//!
//! `run` and `relays` check what each callback and each peer sees. `memory`, `liveness` and
//! `honesty` judge the loop from outside: by the allocator, by the clock, and by what peers received.
//!
//! `LOOPWRIGHT_MODEL_STEPS` sets how long each test runs, and `LOOPWRIGHT_MODEL_SEED` repeats one run.

mod actor;
mod far;
mod honesty;
mod liveness;
mod memory;
#[path = "../support/tls.rs"]
mod pki;
mod relays;
mod run;
mod seeds;
mod world;
