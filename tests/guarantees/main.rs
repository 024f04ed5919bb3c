//! What the loop promises where its features meet: bounded memory, fair pressure, an end to every
//! wait, honest endings and clean handovers.

#[allow(dead_code, unused_imports, reason = "this binary uses a part")]
#[path = "../streams/fixtures.rs"]
mod fixtures;
#[path = "../support/loops.rs"]
mod loops;
#[path = "../support/tls.rs"]
mod pki;
#[allow(dead_code, reason = "this binary uses a part")]
#[path = "../transports/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod common;
mod states;

mod endings;
mod files;
mod handovers;
mod last_words;
mod memory;
mod pressure;
mod replies;
mod waits;
mod writers;
