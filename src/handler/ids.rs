//! Names for channels and timers that can be kept, copied and sent anywhere.

use crate::selector::Token;
use crate::timer::TimerKey;
use std::fmt;

/// Names a channel on one loop. Once the channel has closed or migrated, it reaches nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ChannelId {
    /// Which of all the process's loops.
    pub(crate) owner: u32,
    pub(crate) token: Token,
}

/// Names a timer on one loop. Once the timer has finished or been cancelled, it reaches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    pub(crate) owner: u32,
    pub(crate) key: TimerKey,
}

/// The loop, slot and generation, as in the log's lines. No two channels of a process print alike.
impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.token.on_loop(self.owner).fmt(f)
    }
}

impl fmt::Debug for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ChannelId({self})")
    }
}
