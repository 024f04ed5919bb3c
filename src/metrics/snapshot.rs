//! A copy of one loop's metrics.

use super::{Histogram, Recorder};
use crate::task::Mailbox;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

/// One loop's metrics at one moment, from [`LoopHandle::metrics`](crate::LoopHandle::metrics).
///
/// Counters and histograms run from the loop's start. The fields are read one after another while
/// the loop runs, so they need not agree to the last unit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// Nanoseconds in each select.
    pub select_time: Histogram,
    /// Nanoseconds from one select to the next.
    pub busy_time: Histogram,
    /// Nanoseconds from sending a task to the loop's taking it, for the oldest task of each batch.
    /// While tasks stream in, it samples about one batch in 16.
    pub task_delay: Histogram,
    /// Nanoseconds from a timer's deadline to its callback.
    pub timer_lateness: Histogram,
    /// Channels served after each select.
    pub ready_channels: Histogram,
    /// Turns begun. It stands still while the loop is idle or stuck.
    pub turns: u64,
    /// Tasks, replies and other messages sent to the loop, each of which asks it to be awake.
    pub wakeups_requested: u64,
    /// Wake calls really made: at most one for each sleep.
    pub wakeups_made: u64,
    /// Selects that returned early with nothing to do.
    pub early_selects: u64,
    /// Times the selector was replaced for returning early.
    pub rebuilds: u64,
    /// Tasks sent to the loop that it has not finished with.
    pub pending_tasks: u64,
    /// Channels that are closing gracefully and have not finished.
    pub pending_closes: u64,
    /// Channels that have a handler, including those connecting or closing. Listeners do not count.
    pub open_channels: u64,
    /// Memory that counts against the buffer budget: buffers by their allocated size, and shared bytes
    /// by their length.
    pub buffered_bytes: u64,
    /// Bytes received, after TLS. Each is consumed by a handler, relayed, or counted as discarded.
    pub received_bytes: u64,
    /// Bytes sent, before TLS.
    pub sent_bytes: u64,
    /// Output that never reached its peer. What the kernel held at a reset also counts as sent.
    pub discarded_bytes: u64,
    /// Input that no handler consumed, because its channel was closing or had ended.
    pub discarded_input_bytes: u64,
    /// Times that a channel got a new handler, here or by migrating to another loop.
    pub handovers: u64,
    /// Failed attempts to accept or set up a connection.
    pub accept_errors: u64,
    /// Panics caught in handlers, factories, tasks and timers.
    pub panics: u64,
    /// Ended channels, by [`CloseReason::label`](crate::CloseReason::label). A handover ends none.
    pub closes: BTreeMap<&'static str, u64>,
}

impl Metrics {
    pub(crate) fn read(recorder: &Recorder, mailbox: &Mailbox) -> Self {
        let tasks = mailbox.counts();
        Self {
            select_time: recorder.select_time.snapshot(),
            busy_time: recorder.busy_time.snapshot(),
            task_delay: recorder.task_delay.snapshot(),
            timer_lateness: recorder.timer_lateness.snapshot(),
            ready_channels: recorder.ready_channels.snapshot(),
            turns: recorder.turns.get(),
            wakeups_requested: tasks.sent,
            wakeups_made: tasks.wakes,
            early_selects: recorder.early_selects.get(),
            rebuilds: recorder.rebuilds.get(),
            pending_tasks: tasks.pending as u64,
            pending_closes: recorder.pending_closes.get(),
            open_channels: recorder.open_channels.get(),
            buffered_bytes: recorder.buffered_bytes.get() + recorder.inbox_bytes.load(Relaxed),
            received_bytes: recorder.bytes_in.get(),
            sent_bytes: recorder.bytes_out.get(),
            discarded_bytes: recorder.discarded_bytes.get(),
            discarded_input_bytes: recorder.discarded_input_bytes.get(),
            handovers: recorder.handovers.get(),
            accept_errors: recorder.accept_errors.get(),
            panics: recorder.panics.get(),
            closes: recorder.closes().clone(),
        }
    }
}
