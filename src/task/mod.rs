//! Work that crosses threads: each loop's mailbox, the agreement to stop, the blocking pool and
//! name lookups.

mod lanes;
mod mailbox;
#[cfg(all(test, loopwright_loom))]
mod models;
mod panic;
mod pool;
mod refused;
mod resolver;
mod shutdown;

pub(crate) use lanes::Lane;
pub(crate) use mailbox::{Batch, Mailbox, Room, Task};
pub(crate) use panic::{catch, drop_contained};
pub(crate) use pool::Pool;
pub use refused::{Refusal, Refused};
pub(crate) use resolver::Resolver;
pub(crate) use shutdown::{Shutdown, Standing};
