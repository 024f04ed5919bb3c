//! A Netty-style reactor: one thread, one selector, one [`Handler`] for each channel.
//!
//! ```no_run
//! use loopwright::{Context, EventLoop, Handler};
//! use std::io;
//!
//! struct Echo;
//!
//! impl Handler for Echo {
//!     fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
//!         cx.write(input);
//!         Ok(input.len())
//!     }
//! }
//!
//! fn main() -> io::Result<()> {
//!     let mut event_loop = EventLoop::new()?;
//!     event_loop.listen("127.0.0.1:7000", |_peer| Echo)?;
//!     event_loop.run()
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Write a protocol | [`Handler`], [`DatagramHandler`] or [`ReadyHandler`] |
//! | Split a stream into messages | [`codec`] |
//! | Act from a callback | [`Context`], which derefs to [`LoopContext`] and then to [`Io`] |
//! | Run it | [`EventLoop`], or [`EventLoopGroup`] for one on each core; [`Builder`] has the options |
//! | Reach it from other threads | [`LoopHandle`], [`Reply`] and [`ChannelHandle`] |
//! | Change a limit | [`Settings`] |
//! | Test it without sockets | [`testing`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `signals` (default) | `GroupHandle::shutdown_on_signals` |
//! | `tls` | `Listen::tls`, `Target::tls`, `Context::tls` and `Context::start_tls`, on rustls 0.23 |
//! | `prometheus` | The `prometheus` module |
//! | `io-uring` | `Builder::io_uring`: on Linux, a turn's small sends in one system call |

#![warn(missing_debug_implementations, unnameable_types)]

// From the lowest floor up. A module never imports from a floor above its own.
mod buffer;
mod metrics;
mod sys;
mod task;
mod timer;

mod selector;
mod transport;

mod channel;

mod handler;
mod reactor;

pub mod codec;
mod event_loop;

mod group;
#[cfg(feature = "prometheus")]
pub mod prometheus;
pub mod testing;

pub use bytes::Bytes;
#[cfg(feature = "tls")]
pub use rustls;
pub use socket2;

pub use self::buffer::Appender;
pub use self::channel::{CloseReason, Idle, Listen, Settings, Target};
pub use self::event_loop::{Builder, EventLoop};
pub use self::group::EventLoopGroup;
pub use self::handler::{
    Channel, ChannelHandle, ChannelId, Context, DatagramContext, DatagramHandle, DatagramHandler,
    Dropped, GroupHandle, Handler, Io, Load, LoopContext, LoopHandle, Pending, Placement,
    Readiness, ReadyContext, ReadyHandler, Reply, Stall, TimerId, kind,
};
pub use self::metrics::{Histogram, Metrics};
pub use self::selector::SelectorKind;
pub use self::sys::credentials::Credentials;
pub use self::sys::datagram::{Arrival, Ecn, Transmit};
pub use self::sys::descriptor::Descriptor;
pub use self::task::{Refusal, Refused};
pub use self::transport::Address;

#[cfg(all(doctest, feature = "prometheus", feature = "signals"))]
#[doc = include_str!("../docs/operations.md")]
struct OperationsManual;

#[cfg(all(doctest, feature = "tls"))]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../docs/udp.md")]
struct UdpManual;
