//! A group's options, and the part of each loop that the whole group shares.

use super::watchdog::{Activity, OnStall};
use crate::metrics::Recorder;
use crate::task::{Mailbox, Shutdown};
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Duration;

/// The builder's options that apply to a group as a whole.
#[derive(Clone)]
pub(crate) struct GroupOptions {
    pub name: String,
    pub task_queue_limit: usize,
    pub handoff_queue_limit: usize,
    pub blocking_threads: usize,
    pub watchdog: Option<(Duration, OnStall)>,
}

/// The part of one loop that other threads can reach through its `LoopHandle`.
pub(crate) struct Member {
    pub index: usize,
    /// No other loop in the process has this number. Ids carry it, so that one loop never mistakes
    /// another's id for its own.
    pub serial: u32,
    pub mailbox: Arc<Mailbox>,
    pub metrics: Arc<Recorder>,
    pub shutdown: Arc<Shutdown>,
    pub thread: OnceLock<ThreadId>,
    /// This is set once the loop has ended and has passed its listeners to another loop.
    pub ended: OnceLock<()>,
    pub activity: Option<Arc<Activity>>,
}
