//! Real hosts: addresses as people type them, terminals, limits, and errors that name their cause.

#[path = "../support/tls.rs"]
mod pki;
#[allow(dead_code, reason = "these tests use a part")]
#[path = "../transports/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod names;
mod peers;
mod sockets;
mod spellings;
#[cfg(unix)]
mod standard_streams;
mod tls_endings;
