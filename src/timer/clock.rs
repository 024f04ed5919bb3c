//! A loop's monotonic clock, real or stepped by hand.

use crate::sys::clock::Stopwatch;
use std::time::{Duration, Instant};

/// A span, or a time since the clock started. `Nanos::MAX` (584 years) stands for "never".
pub(crate) type Nanos = u64;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

#[inline]
pub(crate) fn earliest(one: Option<Nanos>, other: Option<Nanos>) -> Option<Nanos> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

pub(crate) struct Clock {
    real: Stopwatch,
    /// The stopwatch runs ahead of `Instant` by at most this, since the two are not started at once.
    lead: Nanos,
    manual: Option<Nanos>,
}

impl Clock {
    pub fn real() -> Self {
        let real = Stopwatch::start();
        let measure_lead = || {
            let by_instant = nanos(real.origin.elapsed());
            real.elapsed_nanos().saturating_sub(by_instant)
        };
        // A preemption between the two readings overstates the lead.
        let lead = measure_lead().min(measure_lead()).min(measure_lead());
        Self { real, lead, manual: None }
    }

    /// Stops following real time, and reads `now` from here on.
    pub fn set(&mut self, now: Nanos) {
        self.manual = Some(now);
    }

    pub fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.manual.unwrap_or_else(|| self.real.elapsed_nanos())
    }

    #[inline]
    pub fn after(&self, delay: Duration) -> Nanos {
        self.now().saturating_add(nanos(delay))
    }

    /// The time at which `instant` has come, or now if it already has.
    #[inline]
    pub fn at(&self, instant: Instant) -> Nanos {
        let time = nanos(instant.saturating_duration_since(self.real.origin));
        let lead = if self.manual.is_some() { 0 } else { self.lead };
        time.saturating_add(lead).max(self.now())
    }

    /// What is left of a `delay` that another thread asked for at `start`. A clock that is stepped
    /// by hand takes no note of real time.
    pub fn rest_of(&self, delay: Duration, start: Instant) -> Duration {
        if self.manual.is_some() { delay } else { delay.saturating_sub(start.elapsed()) }
    }

    /// `None` if the platform cannot represent a time that far away.
    pub fn instant(&self, time: Nanos) -> Option<Instant> {
        self.real.origin.checked_add(Duration::from_nanos(time))
    }
}
