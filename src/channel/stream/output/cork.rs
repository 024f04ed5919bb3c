//! Holding back a little output while other loops answer the rest of the same input.
//!
//! The answers to a pipeline then leave in one send, and not in one for each loop that has a part in it.

use super::{Active, Queue};
use crate::channel::Channels;
use crate::selector::Token;
use crate::timer::Nanos;
use std::mem;

/// This much is worth a send of its own.
const MOST_CORKED_BYTES: u64 = 16 * 1024;
/// No output is held for longer. All corks share one deadline, so that none needs a timer.
const LONGEST_CORK: Nanos = 5_000_000;

#[derive(Default)]
pub(in crate::channel) struct Corks {
    /// The streams that have been corked since the last deadline.
    streams: Vec<Token>,
    deadline: Option<Nanos>,
}

impl Corks {
    #[inline]
    pub fn deadline(&self) -> Option<Nanos> {
        self.deadline
    }
}

impl Queue {
    #[inline]
    pub fn is_corked(&self) -> bool {
        self.cork > 0 && self.front.len() < MOST_CORKED_BYTES
    }
}

impl Active<'_> {
    /// Makes the output wait for one more answer, and returns whether it does. It never waits for the
    /// questions of a later callback, or a steady stream of those would hold it every time.
    #[inline]
    pub(in crate::channel::stream) fn cork(&mut self) -> bool {
        let (is_answering, common) = (self.state().is_answering(), &mut *self.common);
        let Some(queue) = self.stream.queue.as_mut().filter(|_| !is_answering) else {
            return false;
        };
        if queue.cork == 0 {
            queue.corked_in = common.callback;
            common.corks.streams.push(self.token);
            common.corks.deadline.get_or_insert(common.moment.saturating_add(LONGEST_CORK));
        }
        let joins = queue.corked_in == common.callback;
        queue.cork += u32::from(joins);
        joins
    }
}

impl Channels {
    /// Releases all corked output, if its deadline has come.
    pub(in crate::channel) fn pull_corks(&mut self, now: Nanos) {
        if self.common.corks.deadline.take_if(|deadline| *deadline <= now).is_none() {
            return;
        }
        for token in mem::take(&mut self.common.corks.streams) {
            if let Some(mut active) = self.stream(token)
                && active.stream.queue.as_mut().is_some_and(|it| mem::take(&mut it.cork) > 0)
            {
                active.mark_dirty();
            }
        }
    }
}
