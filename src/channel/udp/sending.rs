//! Taking datagrams into the bounded send queue, and sending them.

use super::Datagrams;
use super::queue::{LARGEST_COST, MAX_IPV4_BYTES, Queue, Run};
use crate::channel::table::Ledger;
use crate::channel::{ActiveSource, Channels, Medium};
use crate::selector::Token;
use crate::sys::datagram::{self, Transmit};
use crate::task::Refusal;
use std::io;
use std::io::ErrorKind::{
    AddrNotAvailable, Interrupted, InvalidInput, NetworkUnreachable, WouldBlock,
};
use std::net::SocketAddr;

/// System calls that one socket may make in one flush.
const SENDS_PER_FLUSH: usize = 256;
/// This much is sent before the next read, while it is in the cache and the peer is waiting.
pub(super) const EARLY_FLUSH_BYTES: usize = 16 * 1024;
/// An empty queue keeps up to this much memory for reuse, as part of the loop's spare buffers.
const RETAINED_BYTES: usize = 128 * 1024;

impl Datagrams {
    /// How to answer from the address that was asked, if the running callback is about a datagram from
    /// `peer`. A socket that is bound to one address needs no help with that.
    #[inline]
    fn answer_to(&self, peer: SocketAddr) -> Option<Transmit> {
        let name = |address: SocketAddr| (address.port(), address.ip().to_canonical());
        let arrival = self.arrival.as_ref().filter(|_| self.bound.is_none())?;
        let mut answer = (name(arrival.peer()) == name(peer)).then(|| arrival.answer())?;
        answer.route.to = Some(peer);
        Some(answer)
    }

    #[inline]
    fn has_room(&self, cost: usize, is_blocked: bool, ledger: &Ledger) -> bool {
        let after = self.queue.cost() + cost;
        // A socket is not known to be blocked before its first flush, so a long queue counts too.
        let is_over_budget = || (is_blocked || after > MAX_IPV4_BYTES) && ledger.is_full();
        self.queue.is_empty() || (after <= self.limit_bytes && !is_over_budget())
    }

    /// Sends the first datagram or run, and returns the bytes sent. After an error, the first
    /// datagram is still queued.
    #[inline]
    fn send_front(&mut self) -> io::Result<usize> {
        let Some((run, _)) = self.queue.front() else { return Ok(0) };
        let (size, count) = (run.size, run.count_for_one_call(self.segment_below));
        match self.send_some(count) {
            Err(error) if !matches!(error.kind(), WouldBlock | Interrupted) => {
                self.try_simpler(error, size, count)
            }
            result => result,
        }
    }

    /// Tries what may still work after a send of `count` datagrams of `size` bytes has failed.
    #[cold]
    fn try_simpler(&mut self, error: io::Error, size: usize, count: usize) -> io::Result<usize> {
        let error = match count {
            1 => error,
            // One datagram is tried alone. If that works, the path cannot take segments of this size.
            _ => match self.send_some(1) {
                Ok(sent) => {
                    self.segment_below = size;
                    return Ok(sent);
                }
                Err(error) => error,
            },
        };
        // The address that was asked may be one that the host has lost, or a subnet's broadcast
        // address. The system then picks the source.
        if matches!(error.kind(), NetworkUnreachable | InvalidInput | AddrNotAvailable)
            && let Some((run, _)) = self.queue.front()
            && run.route.source.take_if(|source| !source.is_required).is_some()
        {
            return self.send_front();
        }
        Err(error)
    }

    /// Sends `count` datagrams of the first run in one call.
    #[inline]
    fn send_some(&mut self, count: usize) -> io::Result<usize> {
        let Some((run, bytes)) = self.queue.front() else { return Ok(0) };
        let send =
            || datagram::send(&self.socket, &bytes[..run.len_of(count)], run.size, &run.route);
        past_earlier(&mut self.send_error, send).inspect(|_| self.queue.pop(count))
    }
}

impl Channels {
    /// Whether a UDP socket would take any datagram now. If not, `on_writable` follows.
    pub fn takes_datagrams(&self, token: Token) -> bool {
        let Some(source) = self.source_state(token).filter(|it| it.takes_output()) else {
            return false;
        };
        let Medium::Datagrams(datagrams) = &source.medium else { return false };
        let has_room = datagrams.has_room(LARGEST_COST, source.is_blocked, &self.common.ledger);
        datagrams.has_refused.update(|has_refused| has_refused || !has_room);
        has_room
    }
}

impl ActiveSource<'_> {
    pub fn set_queue_limit(&mut self, bytes: usize) {
        if let Some(datagrams) = self.datagrams() {
            datagrams.limit_bytes = bytes;
        }
        self.publish_backlog();
    }

    pub(in crate::channel) fn has_queue(&mut self) -> bool {
        self.datagrams().is_some_and(|datagrams| !datagrams.queue.is_empty())
    }

    pub(in crate::channel) fn take_send_error(&mut self) -> Option<io::Error> {
        self.datagrams()?.send_error.take()
    }

    pub fn send_to(&mut self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        match self.datagrams().and_then(|datagrams| datagrams.answer_to(to)) {
            Some(answer) => self.send(bytes, answer),
            None => self.send_inline(bytes, Transmit::to(to)),
        }
    }

    #[inline(never)]
    pub fn send(&mut self, bytes: &[u8], transmit: Transmit) -> io::Result<()> {
        self.send_inline(bytes, transmit)
    }

    /// `send_to` gets a copy of its own, in which the checks of unused options fall away.
    #[inline(always)]
    fn send_inline(&mut self, bytes: &[u8], transmit: Transmit) -> io::Result<()> {
        self.mark_dirty();
        let is_closing = self.source.is_closing();
        let (takes_output, is_blocked) = (self.source.takes_output(), self.source.is_blocked);
        let (Medium::Datagrams(datagrams), true) = (&mut self.source.medium, takes_output) else {
            return Err(Refusal::Closed.into());
        };
        let peer = || datagrams.socket.peer_addr().ok();
        let run = Run::new(bytes.len(), transmit, datagrams.bound, peer)?;
        // Bypass the queue at most once for each datagram received. Otherwise a sender that goes on
        // until it is refused would never stop. Only a flush puts off the timeout of a closing socket.
        if bytes.len() >= EARLY_FLUSH_BYTES
            && datagrams.queue.is_empty()
            && !is_closing
            && !(datagrams.has_bypassed || is_blocked || datagrams.send_error.is_some())
            && run.count_for_one_call(datagrams.segment_below) == run.count
        {
            datagrams.has_bypassed = true;
            let send = || datagram::send(&datagrams.socket, bytes, run.size, &run.route);
            // After an error the datagram is queued, and the flush meets and reports the error.
            if let Ok(count) = past_earlier(&mut datagrams.send_error, send) {
                self.common.metrics.bytes_out.add(count as u64);
                return Ok(());
            }
        }
        if !datagrams.has_room(run.cost(), is_blocked, &self.common.ledger) {
            datagrams.has_refused.set(true);
            return Err(Refusal::Full.into());
        }
        datagrams.queue.push(bytes, run);
        self.common.ledger.recharge(&mut datagrams.queue_charge, datagrams.queue.footprint());
        Ok(())
    }

    /// Sends until the queue is empty, the socket is full, or there is an error to report. Returns
    /// whether anything left the queue.
    pub(in crate::channel) fn flush(&mut self) -> bool {
        let (is_dead, source) = (self.source.is_dead(), &mut *self.source);
        let Medium::Datagrams(datagrams) = &mut source.medium else { return false };
        if datagrams.queue.is_empty() {
            return false;
        }
        let (metrics, cost_before) = (&self.common.metrics, datagrams.queue.cost());
        for _ in 0..SENDS_PER_FLUSH {
            let is_stopped = is_dead || source.is_blocked || datagrams.send_error.is_some();
            if is_stopped || datagrams.queue.is_empty() {
                break;
            }
            match datagrams.send_front() {
                Ok(count) => metrics.bytes_out.add(count as u64),
                Err(error) if error.kind() == WouldBlock => source.is_blocked = true,
                Err(error) if error.kind() == Interrupted => {}
                Err(error) => {
                    let before = datagrams.queue.len();
                    datagrams.queue.pop(1);
                    metrics.discarded_bytes.add((before - datagrams.queue.len()) as u64);
                    datagrams.send_error = Some(error);
                }
            }
        }
        let has_moved = datagrams.queue.cost() < cost_before;
        if has_moved {
            // The close timeout of a closing socket starts again.
            self.common.deadlines.cancel(self.token, self.entry);
        }
        if datagrams.queue.is_empty() {
            source.owes_writable |= datagrams.has_refused.take();
            self.discard_queue();
        }
        self.publish_backlog();
        has_moved
    }

    /// Counts what is still queued as lost, and gives the queue's memory back.
    pub(super) fn discard_queue(&mut self) {
        let is_dead = self.source.is_dead();
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return };
        self.common.metrics.discarded_bytes.add(datagrams.queue.len() as u64);
        self.common.ledger.recharge(&mut datagrams.queue_charge, 0);
        datagrams.queue.clear();
        let wanted =
            Some(datagrams.queue.footprint()).filter(|&it| it <= RETAINED_BYTES && !is_dead);
        if !self.common.spares.reserve(&mut datagrams.retained, wanted) {
            datagrams.queue = Queue::default();
        }
    }
}

/// An earlier datagram's ICMP error stops one send, with any of the codes that the send could earn
/// by itself. Only a second try tells them apart. An error that does not recur goes to `earlier`.
fn past_earlier(
    earlier: &mut Option<io::Error>,
    mut send: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    let first = match send() {
        Err(error) if !matches!(error.kind(), WouldBlock | Interrupted) => error,
        result => return result,
    };
    let second = send();
    if !second.as_ref().is_err_and(|error| error.raw_os_error() == first.raw_os_error()) {
        *earlier = Some(first);
    }
    second
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::io::Errno;

    /// Loopback gives no ICMP error but a refusal.
    #[test]
    fn an_error_belongs_to_the_datagram_only_if_it_recurs() {
        let code = |error: io::Error| Errno::from_io_error(&error).unwrap();
        for (tries, wanted) in [
            ([Err(Errno::HOSTUNREACH), Ok(1)], Some(Errno::HOSTUNREACH)),
            ([Err(Errno::MSGSIZE), Err(Errno::WOULDBLOCK)], Some(Errno::MSGSIZE)),
            ([Err(Errno::MSGSIZE), Err(Errno::MSGSIZE)], None),
        ] {
            let (mut earlier, mut script) = (None, tries.into_iter());
            let result = past_earlier(&mut earlier, || Ok(script.next().unwrap()?));
            assert_eq!((result.map_err(code), earlier.map(code)), (tries[1], wanted));
        }
    }
}
