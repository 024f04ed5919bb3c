//! How a turn's time is shared.
//!
//! Small requests are all served in every turn. Every other queue gets a slice: as long as those
//! requests took, so that they cannot starve it, and otherwise short, so that they do not wait.

use crate::timer::Nanos;

/// The shortest slice while no requests come. Beside it, a turn's own cost is negligible.
const CALM_SLICE: Nanos = 200_000;
/// The shortest slice while requests come.
const ALERT_SLICE: Nanos = 20_000;
/// The shortest slice for tasks and timers under a host, whose turns may be rare.
const HOSTED_SLICE: Nanos = 1_000_000;
/// A slice lasts at least this many selects, since polling thousands of sockets is slow.
const SELECTS_PER_SLICE: Nanos = 2;
/// For this long after a request, another is expected.
const ALERTNESS: Nanos = 10_000_000;
/// A service that takes longer is no small request, however few bytes it moves.
pub(super) const SLOW_SERVICE: Nanos = 100_000;
/// If services take this long on average, a slow one may hide among them.
pub(super) const SUSPECT_AVERAGE: Nanos = 20_000;

#[derive(Default)]
pub(super) struct Shares {
    /// How long the last turn's requests took.
    requests_time: Nanos,
    /// How long the last select took, if it did not sleep.
    select_time: Nanos,
    /// How long a host kept the thread before this turn.
    host_time: Nanos,
    alert_until: Nanos,
    is_alert: bool,
    /// Whether each request is timed. That costs a clock reading, so it is done only on suspicion.
    pub times_requests: bool,
}

impl Shares {
    /// Notes that the turn's requests took `time`, and whether any proved to be small.
    #[inline]
    pub fn note_requests(&mut self, now: Nanos, time: Nanos, has_small: bool) {
        if has_small {
            self.alert_until = now.saturating_add(ALERTNESS);
        }
        (self.requests_time, self.is_alert) = (time, now < self.alert_until);
    }

    #[inline]
    pub fn note_select_time(&mut self, time: Nanos) {
        self.select_time = time;
    }

    pub fn note_host_time(&mut self, time: Nanos) {
        self.host_time = time;
    }

    /// The slice of a queue of tasks or timers. A slow select lengthens it only up to a host's.
    #[inline]
    pub fn queue_slice(&self, is_hosted: bool) -> Nanos {
        let most = self.requests_time.max(HOSTED_SLICE);
        if is_hosted { most } else { self.slice().min(most) }
    }

    #[inline]
    fn slice(&self) -> Nanos {
        self.earned().max(if self.is_alert { ALERT_SLICE } else { CALM_SLICE })
    }

    #[inline]
    fn earned(&self) -> Nanos {
        self.requests_time.max(self.select_time * SELECTS_PER_SLICE)
    }

    /// How long a settle pass goes on before it stops for the small requests.
    pub fn settle_slice(&self) -> Nanos {
        CALM_SLICE.max(self.select_time * SELECTS_PER_SLICE)
    }

    /// The slice of a lane of channels. It also matches a host's time, or a host that turns the loop
    /// rarely would get very little I/O done.
    pub fn lane_slice(&self) -> Nanos {
        self.slice().max(self.host_time)
    }

    /// Each turn in the bulk lane is long enough by itself, so while requests come its slice has no minimum.
    pub fn bulk_slice(&self) -> Nanos {
        if self.is_alert { self.earned().max(self.host_time) } else { self.lane_slice() }
    }

    /// What a channel in the bulk lane may read at once. Large reads are the cheapest, but while
    /// requests come, one is kept to what a handler might get through in their time: a byte a nanosecond.
    pub fn bulk_bytes(&self) -> usize {
        let bytes = if self.is_alert { self.requests_time } else { Nanos::MAX };
        bytes.try_into().unwrap_or(usize::MAX)
    }

    #[inline]
    pub fn is_alert(&self) -> bool {
        self.is_alert
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_and_reads_are_short_only_while_small_requests_come() {
        let mut shares = Shares::default();
        shares.note_requests(400, 300, false);
        assert_eq!((shares.slice(), shares.bulk_bytes()), (CALM_SLICE, usize::MAX));
        shares.note_requests(400, 300, true);
        assert_eq!((shares.slice(), shares.bulk_bytes()), (ALERT_SLICE, 300));
        shares.note_requests(399 + ALERTNESS, 900_000, false);
        assert_eq!((shares.slice(), shares.bulk_bytes()), (900_000, 900_000));
        shares.note_requests(400 + ALERTNESS, 0, false);
        assert_eq!((shares.slice(), shares.bulk_bytes()), (CALM_SLICE, usize::MAX));
    }
}
