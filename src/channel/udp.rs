//! A UDP socket and its bounded send queue.

use super::{ActiveSource, Medium};
use crate::buffer::Input;
use crate::sys;
use crate::task::Refusal;
use std::collections::VecDeque;
use std::io;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::{SocketAddr, UdpSocket};

const DEFAULT_QUEUE_LIMIT_BYTES: usize = 4 * 1024 * 1024;
/// What a datagram costs the queue beyond its bytes, so that empty ones are bounded too.
const OVERHEAD_BYTES: usize = 64;
/// The most that the length fields of IPv4 and of UDP over IPv6 allow.
const MAX_IPV4_BYTES: usize = 65_507;
const MAX_IPV6_BYTES: usize = 65_527;
/// System calls that one socket may make in one flush.
const SENDS_PER_FLUSH: usize = 256;
/// This much is sent before the next read, while it is in the cache and the peer is waiting.
const EARLY_FLUSH_BYTES: usize = 16 * 1024;
/// An empty queue keeps up to this much memory for reuse, and is not charged for it.
const RETAINED_BYTES: usize = 128 * 1024;
/// Linux's limits on one segmented send.
const MAX_SEGMENTS: usize = 64;
const MAX_RUN_BYTES: usize = MAX_IPV4_BYTES;

/// Consecutive datagrams of one size to one peer.
struct Run {
    to: Option<SocketAddr>,
    size: usize,
    count: usize,
}

pub(crate) struct Datagrams {
    pub socket: UdpSocket,
    limit_bytes: usize,
    runs: VecDeque<Run>,
    bytes: Input,
    /// What the queue counts against `limit_bytes`.
    counted_bytes: usize,
    /// What the ledger has been charged for it.
    pub(super) charged: usize,
    /// A datagram has been refused since the queue was last empty.
    has_refused: bool,
    /// A large datagram has skipped the queue since the last one was received.
    has_bypassed: bool,
    /// An error that the handler has yet to hear of. Nothing is sent until it has.
    send_error: Option<io::Error>,
    /// Runs of smaller datagrams than this go in one call. It falls when the path refuses one.
    segment_below: usize,
}

impl Datagrams {
    pub fn new(socket: UdpSocket) -> io::Result<Self> {
        sys::socket::prepare(&socket2::SockRef::from(&socket))?;
        Ok(Self {
            segment_below: if sys::datagram::can_segment(&socket) { usize::MAX } else { 0 },
            socket,
            limit_bytes: DEFAULT_QUEUE_LIMIT_BYTES,
            runs: VecDeque::new(),
            bytes: Input::default(),
            counted_bytes: 0,
            charged: 0,
            has_refused: false,
            has_bypassed: false,
            send_error: None,
        })
    }

    fn footprint(&self) -> usize {
        self.bytes.footprint() + self.runs.capacity() * size_of::<Run>()
    }

    fn check_size(&self, size: usize, to: Option<SocketAddr>) -> io::Result<()> {
        if size <= MAX_IPV4_BYTES {
            return Ok(());
        }
        let peer = to.map_or_else(|| self.socket.peer_addr(), Ok)?;
        let most = if peer.ip().to_canonical().is_ipv4() { MAX_IPV4_BYTES } else { MAX_IPV6_BYTES };
        if size <= most {
            return Ok(());
        }
        let cause = format!("a datagram of {size} bytes is over UDP's {most}");
        Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
    }

    fn push(&mut self, bytes: &[u8], to: Option<SocketAddr>) {
        let size = bytes.len();
        match self.runs.back_mut().filter(|run| run.to == to && run.size == size) {
            Some(run) => run.count += 1,
            None => self.runs.push_back(Run { to, size, count: 1 }),
        }
        self.bytes.back().extend_from_slice(bytes);
        self.counted_bytes += size + OVERHEAD_BYTES;
    }

    /// Sends the first datagram or run, and returns the bytes sent. After an error other than
    /// `WouldBlock` or `Interrupted`, the first datagram has been dropped.
    fn send_front(&mut self) -> io::Result<usize> {
        let Some(&Run { to, size, count }) = self.runs.front() else { return Ok(0) };
        let count = match (1..self.segment_below).contains(&size) {
            true => count.min(MAX_SEGMENTS).min(MAX_RUN_BYTES / size).max(1),
            false => 1,
        };
        let bytes = &self.bytes.unread()[..size * count];
        let send = || sys::datagram::send(&self.socket, bytes, size, to);
        let result = past_earlier(&mut self.send_error, send);
        match &result {
            Ok(_) => self.pop(count),
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
            // One datagram is tried alone. If that works, the path cannot take segments of this size.
            Err(_) if count > 1 => {
                let before = std::mem::replace(&mut self.segment_below, size);
                return self.send_front().inspect_err(|_| self.segment_below = before);
            }
            Err(_) => self.pop(1),
        }
        result
    }

    fn pop(&mut self, count: usize) {
        let Some(run) = self.runs.front_mut() else { return };
        self.bytes.consume(run.size * count);
        self.counted_bytes -= (run.size + OVERHEAD_BYTES) * count;
        run.count -= count;
        self.runs.pop_front_if(|run| run.count == 0);
    }
}

impl ActiveSource<'_> {
    fn datagrams(&mut self) -> Option<&mut Datagrams> {
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return None };
        Some(datagrams)
    }

    pub fn set_queue_limit(&mut self, bytes: usize) {
        if let Some(datagrams) = self.datagrams() {
            datagrams.limit_bytes = bytes;
        }
    }

    pub(super) fn has_queue(&mut self) -> bool {
        self.datagrams().is_some_and(|datagrams| !datagrams.runs.is_empty())
    }

    pub(super) fn take_send_error(&mut self) -> Option<io::Error> {
        self.datagrams()?.send_error.take()
    }

    /// The next datagram's length and sender, or an error to report. `None` if there is none now.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Option<io::Result<(usize, SocketAddr)>> {
        if self.datagrams()?.bytes.len() >= EARLY_FLUSH_BYTES {
            self.flush();
        }
        self.datagrams()?.has_bypassed = false;
        let Medium::Datagrams(datagrams) = &self.source.medium else { return None };
        match self.should_read().then(|| sys::datagram::receive(&datagrams.socket, buffer))? {
            Err(error) if error.kind() == WouldBlock => {
                if std::mem::take(&mut self.source.is_exceptional) {
                    sys::datagram::discard_queued_errors(&datagrams.socket);
                }
                self.set_drained();
            }
            Err(error) if error.kind() == Interrupted => {}
            result => {
                self.common.count_received(result.as_ref().map_or(0, |it| it.0));
                return Some(result);
            }
        }
        None
    }

    pub fn send(&mut self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        self.mark_dirty();
        let (takes_output, is_blocked) = (self.source.takes_output(), self.source.is_blocked);
        let (Medium::Datagrams(datagrams), true) = (&mut self.source.medium, takes_output) else {
            return Err(Refusal::Closed.into());
        };
        datagrams.check_size(bytes.len(), to)?;
        let is_empty = datagrams.runs.is_empty();
        // Bypass the queue at most once for each datagram received. Otherwise a sender that goes on
        // until it is refused would never stop.
        let may_bypass = !datagrams.has_bypassed && !is_blocked && datagrams.send_error.is_none();
        if bytes.len() >= EARLY_FLUSH_BYTES && is_empty && may_bypass {
            datagrams.has_bypassed = true;
            let send = || sys::datagram::send(&datagrams.socket, bytes, bytes.len(), to);
            // After an error the datagram is queued, and the flush meets and reports the error.
            if let Ok(count) = past_earlier(&mut datagrams.send_error, send) {
                self.common.metrics.bytes_out.add(count as u64);
                return Ok(());
            }
        }
        let counted = datagrams.counted_bytes + bytes.len() + OVERHEAD_BYTES;
        // A socket is not known to be blocked before its first flush, so a long queue counts too.
        let is_over_budget =
            (is_blocked || counted > MAX_RUN_BYTES) && self.common.ledger.is_full();
        if !is_empty && (counted > datagrams.limit_bytes || is_over_budget) {
            datagrams.has_refused = true;
            return Err(Refusal::Full.into());
        }
        datagrams.push(bytes, to);
        let footprint = datagrams.footprint();
        self.common.ledger.recharge(&mut datagrams.charged, footprint);
        Ok(())
    }

    /// Sends until the queue is empty, the socket is full, or there is an error to report. Returns
    /// whether anything left the queue.
    pub(super) fn flush(&mut self) -> bool {
        let (is_dead, source) = (self.source.is_dead(), &mut *self.source);
        let Medium::Datagrams(datagrams) = &mut source.medium else { return false };
        let (metrics, counted_before) = (&self.common.metrics, datagrams.counted_bytes);
        for _ in 0..SENDS_PER_FLUSH {
            let is_stopped = is_dead || source.is_blocked || datagrams.send_error.is_some();
            let Some(&Run { size, .. }) = datagrams.runs.front().filter(|_| !is_stopped) else {
                break;
            };
            match datagrams.send_front() {
                Ok(count) => metrics.bytes_out.add(count as u64),
                Err(error) if error.kind() == WouldBlock => source.is_blocked = true,
                Err(error) if error.kind() == Interrupted => {}
                Err(error) => {
                    metrics.discarded_bytes.add(size as u64);
                    datagrams.send_error = Some(error);
                }
            }
        }
        let has_moved = datagrams.counted_bytes < counted_before;
        if has_moved {
            // The close timeout of a closing socket starts again.
            self.common.deadlines.cancel(self.token, self.entry);
        }
        if datagrams.runs.is_empty() {
            source.owes_writable |= std::mem::take(&mut datagrams.has_refused);
            self.discard_queue();
        }
        has_moved
    }

    /// Counts what is still queued as lost, and gives the queue's memory back.
    pub(super) fn discard_queue(&mut self) {
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return };
        self.common.metrics.discarded_bytes.add(datagrams.bytes.len() as u64);
        self.common.ledger.recharge(&mut datagrams.charged, 0);
        datagrams.runs.clear();
        datagrams.bytes.clear();
        datagrams.counted_bytes = 0;
        if datagrams.footprint() > RETAINED_BYTES {
            (datagrams.runs, datagrams.bytes) = Default::default();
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
