//! The vocabulary that the loop and every selector share.

use std::fmt;
use std::time::Instant;

/// Names one registration. Indexes are dense and belong to one registration at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Token {
    pub index: u32,
    pub generation: u32,
}

impl Token {
    /// How its channel is printed, given the serial number of its loop.
    pub fn on_loop(self, owner: u32) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "{owner}.{}.{}", self.index, self.generation))
    }
}

/// What the owner of a descriptor is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interest {
    pub read: bool,
    pub write: bool,
    /// It matters only without `read`, which includes every way of ending.
    pub end: EndInterest,
}

/// Which ways of ending are to be reported for a connection that is not being read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum EndInterest {
    #[default]
    None,
    Reset,
    ResetOrFin,
}

impl Interest {
    pub const READ: Self = Self::new(true, false);
    pub const WRITE: Self = Self::new(false, true);

    #[inline]
    pub const fn new(read: bool, write: bool) -> Self {
        Self { read, write, end: EndInterest::None }
    }
}

/// A hint to try reading or writing. The result of that call is the truth.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub token: Token,
    pub readable: bool,
    pub writable: bool,
    /// A hang-up, an error or urgent data, after which a short read no longer means "drained".
    pub exceptional: bool,
    /// The peer has sent a FIN or a reset.
    pub hung_up: bool,
}

/// How long a select may sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Never,
    Until(Instant),
    Forever,
}
