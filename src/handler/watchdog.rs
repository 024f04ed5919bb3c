//! What the watchdog reports about a loop that is stuck in user code.

use super::ChannelId;
use std::fmt;
use std::time::Duration;

/// A loop that is still inside one callback or task. See
/// [`Builder::watchdog`](crate::Builder::watchdog).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stall {
    /// The loop's position in its group.
    pub loop_index: usize,
    /// The handler's or the task's type, or what kind of code it is.
    pub culprit: &'static str,
    /// The channel, if it is a handler.
    pub channel: Option<ChannelId>,
    /// It has been running for at least this long.
    pub elapsed: Duration,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "loop {} has been in {} for {:.0?}",
            self.loop_index, self.culprit, self.elapsed
        )?;
        self.channel.map_or(Ok(()), |channel| write!(f, ", on channel {channel}"))
    }
}
