//! The thread that notices when a loop is stuck in user code.

use crate::handler::{ChannelId, Stall};
use crate::sys::affinity;
use crate::task::catch;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

const CHECKS_PER_THRESHOLD: u32 = 4;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) type OnStall = Arc<dyn Fn(&Stall) + Send + Sync>;

/// The call that one loop is in. The loop only numbers its calls and the watchdog times them, which
/// saves the loop a clock reading for each call.
#[derive(Default)]
pub(crate) struct Activity(Mutex<Current>);

#[derive(Clone, Copy, Default)]
struct Current {
    number: u64,
    running: Option<(&'static str, Option<ChannelId>)>,
}

/// A guard that marks the call as finished when it is dropped.
pub(crate) struct Running<'a>(&'a Activity);

impl Activity {
    pub fn enter(&self, culprit: &'static str, channel: Option<ChannelId>) -> Running<'_> {
        let mut current = self.current();
        *current = Current { number: current.number + 1, running: Some((culprit, channel)) };
        Running(self)
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.current().running = None;
    }
}

/// Keeps the watchdog's thread running. The thread ends when this is dropped.
pub(crate) struct Watchdog {
    _alive: mpsc::Sender<()>,
}

impl Watchdog {
    pub fn start(
        name: &str,
        loops: Vec<Arc<Activity>>,
        threshold: Duration,
        on_stall: OnStall,
    ) -> io::Result<Self> {
        let (alive, ended) = mpsc::channel();
        let interval = SHORTEST_INTERVAL.max(threshold / CHECKS_PER_THRESHOLD);
        let watch = move || {
            // For each loop, this holds the number of the call last seen and when it was first seen.
            // The time is cleared by a report, so that each stall is reported once.
            let mut seen = vec![(0, None); loops.len()];
            while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                for (loop_index, (number, since)) in seen.iter_mut().enumerate() {
                    let current = *loops[loop_index].current();
                    let Some((culprit, channel)) = current.running else { continue };
                    if current.number != *number {
                        (*number, *since) = (current.number, Some(Instant::now()));
                    } else if let Some(since) = since.take_if(|since| since.elapsed() >= threshold)
                    {
                        let stall =
                            Stall { loop_index, culprit, channel, elapsed: since.elapsed() };
                        if let Err(panic) = catch(|| on_stall(&stall)) {
                            log::error!("the watchdog's callback panicked: {panic:?}");
                        }
                    }
                }
            }
        };
        thread::Builder::new().name(format!("{name}-watchdog")).spawn(affinity::unpinned(watch))?;
        Ok(Self { _alive: alive })
    }
}
