//! Replies that a UDP socket owes.

use super::Datagrams;
use crate::channel::ActiveSource;
use crate::sys::datagram::Arrival;

/// It is far above a stream's limit, because all of a socket's peers share it.
const DEFAULT_MAX_OWED_REPLIES: usize = 4096;

pub(super) struct Owed {
    count: usize,
    most: usize,
    /// A reply's callback is running. It may send even though the socket is closing.
    is_answering: bool,
}

impl Default for Owed {
    fn default() -> Self {
        Self { count: 0, most: DEFAULT_MAX_OWED_REPLIES, is_answering: false }
    }
}

impl Datagrams {
    pub(in crate::channel) fn owes_replies(&self) -> bool {
        self.owed.count > 0
    }

    pub(in crate::channel) fn owes_too_many(&self) -> bool {
        self.owed.count >= self.owed.most
    }

    pub(in crate::channel) fn is_answering(&self) -> bool {
        self.owed.is_answering
    }
}

impl ActiveSource<'_> {
    pub fn set_max_owed_replies(&mut self, count: usize) {
        if let Some(datagrams) = self.datagrams() {
            datagrams.owed.most = count.max(1);
        }
        self.mark_dirty();
    }

    /// Counts one more reply, unless the handler is past hearing an answer.
    pub fn owe(&mut self) -> Option<()> {
        let is_dead = self.source.is_dead();
        self.datagrams().filter(|_| !is_dead)?.owed.count += 1;
        self.mark_dirty();
        Some(())
    }

    /// Until `end_answer`, sends are the reply's. `arrival` is the datagram that it answers.
    pub fn begin_answer(&mut self, arrival: Option<Arrival>) {
        if let Some(datagrams) = self.datagrams() {
            datagrams.owed.count -= 1;
            datagrams.owed.is_answering = true;
            datagrams.arrival = arrival;
        }
        self.mark_dirty();
    }

    pub fn end_answer(&mut self) {
        if let Some(datagrams) = self.datagrams() {
            datagrams.owed.is_answering = false;
            datagrams.arrival = None;
        }
    }
}
