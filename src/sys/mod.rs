//! System calls that the standard library and socket2 do not offer in the shape needed.

#[cfg_attr(not(target_os = "linux"), path = "no_affinity.rs")]
pub(crate) mod affinity;
#[cfg(target_os = "linux")]
pub(crate) mod alarm;
pub(crate) mod bind;
pub(crate) mod clock;
pub(crate) mod credentials;
pub(crate) mod datagram;
pub(crate) mod descriptor;
pub(crate) mod file;
pub(crate) mod poll;
pub(crate) mod prefetch;
#[cfg_attr(not(all(target_os = "linux", feature = "io-uring")), path = "no_ring.rs")]
pub(crate) mod ring;
pub(crate) mod search;
#[cfg(feature = "signals")]
pub(crate) mod signals;
pub(crate) mod socket;
#[cfg(unix)]
mod stdio;
pub(crate) mod sync;
#[cfg(unix)]
mod unpollable;
pub(crate) mod wakeup;
#[cfg_attr(not(target_os = "linux"), path = "no_zero_copy.rs")]
pub(crate) mod zero_copy;
