//! What a channel's bytes travel over: TCP, Unix sockets or memory, with or without TLS.

mod address;
mod endpoint;
mod link;
mod listener;
mod memory;
mod options;
#[cfg(feature = "tls")]
mod records;
#[cfg(feature = "tls")]
mod tls;
mod unix;
mod wire;

pub use address::Address;
pub(crate) use address::from_any_address;
pub(crate) use endpoint::Endpoint;
pub(crate) use link::{End, Link, Received, RecordLimit};
pub(crate) use listener::{BindOptions, Listener};
pub(crate) use memory::{MemoryState, MemoryWire, Scripted};
pub(crate) use options::{SocketHook, SocketOptions};
