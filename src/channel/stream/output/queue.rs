//! A stream's queued output, which it borrows from the loop only while it has some.

use super::Active;
use crate::buffer::{Gaps, Output};
use crate::channel::table::{Ledger, Progress};
use bytes::Bytes;
use std::{iter, mem};

/// Empty queues are kept for reuse up to this much in all, or a sixteenth of a smaller budget.
const MOST_SPARE_BYTES: usize = 4 * 1024 * 1024;

#[derive(Default)]
pub(in crate::channel::stream) struct Queue {
    /// What can be sent now.
    pub front: Output,
    pub gaps: Gaps,
    /// What the ledger has been charged for it, apart from shared bytes.
    pub charged: usize,
    /// The output cap counts from this length on.
    pub spared_bytes: u64,
    /// The callback that made the stream unwritable, all of whose writes are spared.
    pub spared_callback: u64,
    /// How many answers a small `front` still waits for, and the callback that asked for them.
    pub cork: u32,
    pub corked_in: u64,
    /// It is `None` until the stream first rests with output left.
    pub progress: Option<Progress>,
    /// Some has been sent since `progress` was noted.
    pub has_moved: bool,
}

/// The loop's empty queues. They are not charged, since they are a fixed amount.
pub(in crate::channel) struct Spares {
    #[expect(clippy::vec_box, reason = "a stream borrows the box itself")]
    queues: Vec<Box<Queue>>,
    /// How much more may be kept.
    room: usize,
}

impl Queue {
    #[inline]
    pub fn len(&self) -> u64 {
        self.front.len() + self.gaps.bytes()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front.is_empty() && self.gaps.is_empty()
    }

    pub fn shared(&self) -> impl Iterator<Item = &Bytes> {
        iter::once(&self.front).chain(self.gaps.outputs()).flat_map(Output::shared)
    }

    #[inline]
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.front.footprint() + self.gaps.footprint()
    }

    #[inline]
    pub fn recharge(&mut self, ledger: &mut Ledger) {
        let footprint = self.footprint();
        ledger.recharge(&mut self.charged, footprint);
    }
}

impl Spares {
    pub fn new(budget: usize) -> Self {
        Self { queues: Vec::new(), room: MOST_SPARE_BYTES.min(budget / 16) }
    }

    #[inline]
    pub(in crate::channel::stream) fn lend(&mut self) -> Box<Queue> {
        let Some(mut queue) = self.queues.pop() else { return Box::default() };
        self.room += mem::take(&mut queue.charged);
        queue
    }

    /// While a queue is spare, its `charged` is the room that it takes here.
    #[inline]
    fn keep(&mut self, mut queue: Box<Queue>) {
        queue.charged = queue.footprint();
        if let Some(room) = self.room.checked_sub(queue.charged) {
            (self.room, queue.progress) = (room, None);
            self.queues.push(queue);
        }
    }

    /// Changes the room that a buffer kept elsewhere has `reserved` to `bytes`. If that is `None` or does
    /// not fit, it gets none and this returns `false`.
    #[inline]
    pub fn reserve(&mut self, reserved: &mut usize, bytes: Option<usize>) -> bool {
        let room = self.room + *reserved;
        let granted = bytes.filter(|&bytes| bytes <= room);
        *reserved = granted.unwrap_or(0);
        self.room = room - *reserved;
        granted.is_some()
    }

    pub fn clear(&mut self) {
        self.room += mem::take(&mut self.queues).iter().map(|queue| queue.charged).sum::<usize>();
    }
}

impl Active<'_> {
    /// Gives the queue back if it is empty, so that an idle stream holds none.
    #[inline]
    pub(in crate::channel::stream) fn rest_queue(&mut self) {
        if let Some(queue) = self.stream.queue.take_if(|queue| queue.is_empty()) {
            self.common.ledger.release(queue.charged);
            self.common.spares.keep(queue);
        } else if self.stream.queue.is_some() {
            self.keep_queue(2);
        }
    }

    /// Notes a backlog's progress, and compacts it where under `eighths` eighths of a buffer are used.
    #[inline(never)]
    pub(in crate::channel::stream) fn keep_queue(&mut self, eighths: usize) {
        let Some(queue) = &mut self.stream.queue else { return };
        match (&mut queue.progress, mem::take(&mut queue.has_moved)) {
            (None, _) => queue.progress = Some(Progress::starting(self.common.stamp())),
            (Some(progress), true) => progress.note(self.common.stamp()),
            (Some(_), false) => {}
        }
        if self.stream.state.is_stuck() || (queue.front.is_empty() && !queue.is_corked()) {
            queue.front.compact(eighths);
        }
        queue.recharge(&mut self.common.ledger);
    }
}
