//! What a callback may do: the handler traits, their contexts, and the handles for other threads.

mod ask;
mod channel;
mod channel_handle;
mod context;
mod datagram;
mod group_handle;
mod handover;
mod ids;
mod io;
mod listeners;
mod loop_context;
mod loop_handle;
mod pending;
mod placement;
mod ready;
mod reply;
mod stream;
mod stream_handler;
mod timers;
mod watchdog;

pub use channel::{Channel, kind};
pub use channel_handle::ChannelHandle;
pub use context::Context;
pub use datagram::{DatagramContext, DatagramHandler};
pub use group_handle::GroupHandle;
pub use ids::{ChannelId, TimerId};
pub use io::Io;
pub use loop_context::LoopContext;
pub use loop_handle::LoopHandle;
pub use pending::Pending;
pub use placement::{Load, Placement};
pub use ready::{Readiness, ReadyContext, ReadyHandler};
pub use reply::{Dropped, Reply};
pub use stream_handler::Handler;
pub(crate) use stream_handler::check_rest;
pub use watchdog::Stall;
