//! A group's [`Metrics`] for the `prometheus-client` crate.

use crate::channel::CloseReason;
use crate::handler::{GroupHandle, LoopHandle};
use crate::metrics::{Histogram, Metrics};
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;
use std::fmt;

pub use prometheus_client as client;

/// Reads every loop of a group at each scrape, and labels its series with `loop="INDEX"`. The names
/// begin with `loopwright_`; `docs/operations.md` lists them.
///
/// A scrape never waits for a loop. It leaves an empty task with each loop that has none pending,
/// so a loop whose turn count stands still between scrapes is stuck, and not merely idle.
///
/// ```
/// use loopwright::EventLoopGroup;
/// use loopwright::prometheus::Collector;
/// use loopwright::prometheus::client::{encoding::prometheus_text, registry::Registry};
///
/// let group = EventLoopGroup::new(2)?;
/// let mut registry = Registry::default();
/// registry.register_collector(Box::new(Collector::new(group.handle())));
///
/// let mut page = String::new();
/// prometheus_text::encode(&mut page, &registry)?;
/// assert!(page.contains("loopwright_alive{loop=\"1\"} 1\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Collector<S = ()> {
    group: GroupHandle<S>,
}

impl<S> Collector<S> {
    /// A collector for `group`. For several groups on one page, register each with a sub-registry
    /// that has a prefix of its own. A label is not enough, since a page may name a metric only once.
    pub fn new(group: GroupHandle<S>) -> Self {
        Self { group }
    }
}

impl<S: 'static> prometheus_client::collector::Collector for Collector<S> {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let samples = Vec::from_iter(self.group.loops().iter().map(Sample::take));
        for Family { name, help, unit, read } in FAMILIES {
            let name = format!("loopwright_{name}");
            let mut family = encoder.encode_descriptor(&name, help, unit.as_ref(), read.kind())?;
            for sample in &samples {
                read.encode(sample, &mut family)?;
            }
        }
        Ok(())
    }
}

impl<S> fmt::Debug for Collector<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Collector").field(&self.group).finish()
    }
}

struct Sample {
    index: String,
    is_alive: bool,
    metrics: Metrics,
}

/// Exported from zero, since `increase` misses the first event of a series that appears with it.
const FAULTS: [CloseReason; 10] = [
    CloseReason::ConnectTimeout,
    CloseReason::HandshakeTimeout,
    CloseReason::CloseTimeout,
    CloseReason::ProgressTimeout,
    CloseReason::DeadlockTimeout,
    CloseReason::OutputCap,
    CloseReason::InputCap,
    CloseReason::BufferBudget,
    CloseReason::ShutdownDeadline,
    CloseReason::Reset,
];

impl Sample {
    fn take<S: 'static>(handle: &LoopHandle<S>) -> Self {
        let mut metrics = handle.metrics();
        if metrics.pending_tasks == 0 {
            handle.post(|_| {});
        }
        for reason in FAULTS {
            metrics.closes.entry(reason.label()).or_default();
        }
        Self { index: handle.index().to_string(), is_alive: handle.is_alive(), metrics }
    }
}

struct Family {
    name: &'static str,
    help: &'static str,
    unit: Option<Unit>,
    read: Read,
}

enum Read {
    Counter(fn(&Metrics) -> u64),
    Gauge(fn(&Metrics) -> u64),
    Times(fn(&Metrics) -> &Histogram),
    Counts(fn(&Metrics) -> &Histogram),
    Closes,
    Alive,
}

impl Read {
    fn kind(&self) -> MetricType {
        match self {
            Self::Counter(_) | Self::Closes => MetricType::Counter,
            Self::Gauge(_) | Self::Alive => MetricType::Gauge,
            Self::Times(_) | Self::Counts(_) => MetricType::Histogram,
        }
    }

    fn encode(&self, sample: &Sample, family: &mut MetricEncoder<'_>) -> fmt::Result {
        let (metrics, labels) = (&sample.metrics, [("loop", sample.index.as_str())]);
        match self {
            Self::Counter(read) => encode_counter(family.encode_family(&labels)?, read(metrics)),
            Self::Gauge(read) => family.encode_family(&labels)?.encode_gauge(&read(metrics)),
            Self::Alive => family.encode_family(&labels)?.encode_gauge(&u64::from(sample.is_alive)),
            Self::Times(read) => {
                let bits = (10..=34).step_by(2);
                encode_histogram(family.encode_family(&labels)?, read(metrics), bits, 1e9)
            }
            Self::Counts(read) => {
                encode_histogram(family.encode_family(&labels)?, read(metrics), 0..=14, 1.0)
            }
            Self::Closes => metrics.closes.iter().try_for_each(|(&reason, &count)| {
                encode_counter(family.encode_family(&[labels[0], ("reason", reason)])?, count)
            }),
        }
    }
}

fn encode_counter(mut series: MetricEncoder<'_>, count: u64) -> fmt::Result {
    series.encode_counter::<NoLabelSet, _, u64>(&count, None)
}

/// Each bound is the largest value of so many `bits`. One of the loop's own buckets ends exactly
/// there, so no count is estimated.
fn encode_histogram(
    mut series: MetricEncoder<'_>,
    histogram: &Histogram,
    bits: impl Iterator<Item = u32>,
    steps_per_unit: f64,
) -> fmt::Result {
    let bounds = bits.map(|bits| ((1_u64 << bits) - 1) as f64).chain([f64::INFINITY]);
    let mut recorded = histogram.buckets().iter().peekable();
    let buckets = Vec::from_iter(bounds.map(|bound| {
        let within = std::iter::from_fn(|| recorded.next_if(|it| it.0 as f64 <= bound));
        (bound / steps_per_unit, within.map(|&(_, count)| count).sum())
    }));
    let sum = histogram.sum() as f64 / steps_per_unit;
    series.encode_histogram::<NoLabelSet>(sum, histogram.count(), &buckets, None)
}

const fn plain(name: &'static str, read: Read, help: &'static str) -> Family {
    Family { name, help, unit: None, read }
}

const fn bytes(name: &'static str, read: Read, help: &'static str) -> Family {
    Family { name, help, unit: Some(Unit::Bytes), read }
}

const fn seconds(name: &'static str, read: Read, help: &'static str) -> Family {
    Family { name, help, unit: Some(Unit::Seconds), read }
}

const FAMILIES: &[Family] = {
    use Read::*;
    &[
        plain("alive", Alive, "Whether the loop still takes work."),
        seconds("select", Times(|it| &it.select_time), "Time in each select."),
        seconds("busy", Times(|it| &it.busy_time), "Time from one select to the next."),
        seconds("task_delay", Times(|it| &it.task_delay), "Wait of each batch's oldest task."),
        seconds("timer_lateness", Times(|it| &it.timer_lateness), "How late each timer fired."),
        plain("ready_channels", Counts(|it| &it.ready_channels), "Channels served in a turn."),
        plain("turns", Counter(|it| it.turns), "Turns begun."),
        plain("wakeups_requested", Counter(|it| it.wakeups_requested), "Messages to the loop."),
        plain("wakeups_made", Counter(|it| it.wakeups_made), "Wake calls really made."),
        plain("early_selects", Counter(|it| it.early_selects), "Selects that ended early, empty."),
        plain("rebuilds", Counter(|it| it.rebuilds), "Times the selector was replaced."),
        plain("pending_tasks", Gauge(|it| it.pending_tasks), "Tasks sent and not finished."),
        plain("pending_closes", Gauge(|it| it.pending_closes), "Graceful closes under way."),
        plain("open_channels", Gauge(|it| it.open_channels), "Channels that have a handler."),
        bytes("buffered", Gauge(|it| it.buffered_bytes), "Memory that counts against the budget."),
        bytes("received", Counter(|it| it.received_bytes), "Input, after TLS."),
        bytes("sent", Counter(|it| it.sent_bytes), "Output, before TLS."),
        bytes("discarded", Counter(|it| it.discarded_bytes), "Output that never reached its peer."),
        bytes("discarded_input", Counter(|it| it.discarded_input_bytes), "Input never consumed."),
        plain("handovers", Counter(|it| it.handovers), "Handlers replaced, or migrated away."),
        plain("accept_errors", Counter(|it| it.accept_errors), "Failed accepts."),
        plain("panics", Counter(|it| it.panics), "Panics caught in the application's code."),
        plain("closes", Closes, "Ended channels, by reason."),
    ]
};
