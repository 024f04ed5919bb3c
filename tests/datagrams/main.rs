//! What a UDP server needs beyond plain datagrams: addresses, marks, batches, late answers and groups.

#[path = "../support/loops.rs"]
mod loops;
#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod addresses;
mod batches;
mod common;
mod groups;
mod late;
mod sending;
