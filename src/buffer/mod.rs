//! Bytes waiting to be consumed or sent.

mod appender;
mod gaps;
mod input;
mod output;

pub use appender::Appender;
pub(crate) use gaps::Gaps;
pub(crate) use input::Input;
pub(crate) use output::{FileRange, Output, SHARE_FROM_BYTES};
