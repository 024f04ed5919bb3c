//! The I/O half of every channel on a loop: sockets, buffers, back-pressure and closing.
//!
//! Nothing here calls a handler. An operation changes a channel's state and marks it dirty; the
//! loop then asks `advance` and `next_input` what the handler should be told.
//!
//! | Module | Holds |
//! |---|---|
//! | `config` | What users set: `Settings`, `Listen` and `Target`; and `CloseReason` |
//! | `table` | The slots, work lists, registrations, deadlines and memory ledger |
//! | `stream`, `listener`, `source` | The kinds of channel. A source is a UDP socket or a raw descriptor |
//! | `udp` | What is particular to a UDP socket: its batches, queue, inbox and replies |
//! | `kinds` | The operations that every kind has |

mod config;
mod kinds;
mod listener;
mod simulated;
mod source;
mod stream;
mod table;
mod udp;

pub use config::{CloseReason, Idle, Listen, Settings, Target};
pub(crate) use config::{Permit, bind_all};
pub(crate) use kinds::Notice;
pub(crate) use listener::{Accepted, Acceptor};
pub(crate) use source::{ActiveSource, Medium};
pub(crate) use stream::{Active, Inbox, OwedReply, Parcel, Reading, Step, View};
pub(crate) use table::{Channels, Lane};
pub(crate) use udp::{DatagramBatch, DatagramInbox, Datagrams};
