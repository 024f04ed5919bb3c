//! The live counters of one loop.

use super::histogram::LiveHistogram;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Only the loop's thread writes it, so an update needs no locked instruction.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub fn subtract(&self, amount: u64) {
        self.add(amount.wrapping_neg());
    }
}

/// See [`Metrics`](super::Metrics) for what each field means. The loop only writes these.
#[derive(Default)]
pub(crate) struct Recorder {
    pub select_time: LiveHistogram,
    pub busy_time: LiveHistogram,
    pub task_delay: LiveHistogram,
    pub timer_lateness: LiveHistogram,
    pub ready_channels: LiveHistogram,
    pub turns: Counter,
    pub early_selects: Counter,
    pub rebuilds: Counter,
    pub pending_closes: Counter,
    pub open_channels: Counter,
    pub buffered_bytes: Counter,
    /// The ledger's count of what waits in handles, which is part of the buffered bytes.
    pub inbox_bytes: Arc<AtomicU64>,
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    pub discarded_bytes: Counter,
    pub discarded_input_bytes: Counter,
    pub handovers: Counter,
    pub accept_errors: Counter,
    pub panics: Counter,
    closes: Mutex<BTreeMap<&'static str, u64>>,
}

impl Recorder {
    pub fn count_close(&self, label: &'static str) {
        *self.closes().entry(label).or_default() += 1;
    }

    pub(super) fn closes(&self) -> MutexGuard<'_, BTreeMap<&'static str, u64>> {
        self.closes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
