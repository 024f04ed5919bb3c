//! Time: a clock in nanoseconds, and a wheel of deadlines on it.

mod clock;
mod entries;
mod survivors;
#[cfg(test)]
mod tests;
mod wheel;

pub(crate) use clock::{Clock, Nanos, earliest, nanos};
pub(crate) use entries::TimerKey;
pub(crate) use wheel::Wheel;
