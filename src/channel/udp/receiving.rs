//! Receiving datagrams in batches, and giving them out one at a time.

use super::Datagrams;
use super::sending::EARLY_FLUSH_BYTES;
use crate::channel::{ActiveSource, Medium};
use crate::sys::datagram::{self, Message};
use std::collections::VecDeque;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::SocketAddr;
use std::{io, mem};

/// Received datagrams that their handler has not been given. The loop has one batch to receive into,
/// and a socket has one of its own only while it holds what its handler left.
#[derive(Default)]
pub(crate) struct DatagramBatch {
    bytes: Vec<u8>,
    messages: VecDeque<Message>,
}

impl DatagramBatch {
    /// Moves what is left into a batch of just that size.
    #[inline]
    pub fn take_rest(&mut self) -> Self {
        if self.messages.is_empty() {
            return Self::default();
        }
        let mut bytes = Vec::with_capacity(self.len());
        let messages = VecDeque::from_iter(self.messages.drain(..).map(|message| {
            let start = bytes.len();
            bytes.extend_from_slice(&self.bytes[message.range]);
            Message { range: start..bytes.len(), ..message }
        }));
        Self { bytes, messages }
    }

    /// The bytes of the datagrams that are left.
    pub(super) fn len(&self) -> usize {
        self.messages.iter().map(|message| message.range.len()).sum()
    }

    fn footprint(&self) -> usize {
        self.bytes.capacity() + self.messages.capacity() * size_of::<Message>()
    }
}

impl Datagrams {
    pub(in crate::channel) fn has_held(&self) -> bool {
        !self.held.messages.is_empty()
    }
}

impl ActiveSource<'_> {
    /// Lends out the datagrams that the socket holds, if any. `hold` takes back what is left of them.
    pub fn take_held(&mut self) -> Option<DatagramBatch> {
        self.datagrams().filter(|it| it.has_held()).map(|it| mem::take(&mut it.held))
    }

    /// Ends a service, and keeps the datagrams that the handler has not been given for the next.
    pub fn hold(&mut self, rest: DatagramBatch) {
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return };
        datagrams.arrival = None;
        datagrams.held = if rest.messages.is_empty() { DatagramBatch::default() } else { rest };
        self.common.ledger.recharge(&mut datagrams.held_charge, datagrams.held.footprint());
    }

    /// The next datagram and its sender, or an error to report. `None` if there is none now. With
    /// `may_refill`, an empty `batch` is filled from the socket.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        batch: &'a mut DatagramBatch,
        may_refill: bool,
    ) -> Option<io::Result<(&'a [u8], SocketAddr)>> {
        if self.datagrams()?.queue.len() >= EARLY_FLUSH_BYTES {
            self.flush();
        }
        self.datagrams()?.has_bypassed = false;
        if !self.source.wants_input() {
            return None;
        }
        if batch.messages.is_empty()
            && may_refill
            && let Err(error) = self.refill(batch)
        {
            self.datagrams()?.arrival = None;
            return Some(Err(error));
        }
        let Message { range, segment_size, arrival } = batch.messages.front_mut()?;
        let datagram = &batch.bytes[range.start..range.end.min(range.start + *segment_size)];
        let peer = self.datagrams()?.arrival.insert(*arrival).peer();
        range.start += datagram.len();
        if range.start == range.end {
            batch.messages.pop_front();
        }
        Some(Ok((datagram, peer)))
    }

    fn refill(&mut self, batch: &mut DatagramBatch) -> io::Result<()> {
        let should_read = self.should_read();
        let (Medium::Datagrams(datagrams), true) = (&mut self.source.medium, should_read) else {
            return Ok(());
        };
        if batch.bytes.is_empty() {
            batch.bytes = vec![0; datagram::BATCH_BYTES];
        }
        let most = match datagrams.is_quiet {
            // The socket may have to hold what it reads, so it reads little while memory is short.
            _ if self.common.ledger.is_full() => 1,
            // Each place in a batch takes time to prepare. A second one shows whether more is waiting.
            true => 2,
            false => usize::MAX,
        };
        let (socket, bound) = (&datagrams.socket, datagrams.bound);
        match datagram::receive(socket, bound, &mut batch.bytes, most, &mut batch.messages) {
            Ok(is_drained) => {
                datagrams.is_quiet = is_drained && batch.messages.len() == 1;
                self.common.count_received(batch.len());
                // After an event for an error, only a read that would block shows that none is left.
                if is_drained && !self.source.is_exceptional {
                    self.set_drained();
                }
            }
            Err(error) if error.kind() == WouldBlock => {
                if mem::take(&mut self.source.is_exceptional) {
                    datagram::discard_queued_errors(socket);
                }
                self.set_drained();
            }
            Err(error) if error.kind() == Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
