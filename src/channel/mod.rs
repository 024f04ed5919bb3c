//! The I/O half of every channel on a loop: sockets, buffers, back-pressure and closing.
//!
//! Nothing here calls a handler. An operation changes a channel's flags and marks it dirty; the
//! loop then asks `advance` and `next_input` what the handler should be told.

mod accept;
mod budget;
mod changes;
mod closing;
mod connect;
mod datagram;
mod deadlines;
mod flags;
mod flush;
mod gather;
mod handover;
mod idle;
mod inbox;
mod invariants;
mod listen;
mod peeking;
mod profile;
mod reading;
mod reason;
mod receiving;
mod registration;
mod relay;
mod replies;
mod settings;
mod settle;
mod simulated;
mod slots;
mod source;
mod stream;
mod table;
mod target;
mod view;
mod worklists;
mod writing;

pub(crate) use accept::{Accepted, Acceptor};
pub(crate) use handover::Parcel;
pub(crate) use inbox::Inbox;
pub use listen::Listen;
pub(crate) use profile::Ticket;
pub(crate) use reading::{Reading, Step};
pub use reason::CloseReason;
pub(crate) use replies::Debt;
pub use settings::{Idle, Settings};
pub(crate) use settle::Notice;
pub(crate) use source::{ActiveSource, Medium};
pub(crate) use stream::Active;
pub(crate) use table::Channels;
pub use target::Target;
pub(crate) use view::View;
