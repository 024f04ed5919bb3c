//! Datagrams that wait to be sent, kept in runs that one system call can take.

use crate::buffer::Input;
use crate::sys::datagram::{CHOOSES_SOURCE, Route, Transmit};
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};

/// The most that the length fields of IPv4 and of UDP over IPv6 allow.
pub(super) const MAX_IPV4_BYTES: usize = 65_507;
const MAX_IPV6_BYTES: usize = 65_527;
/// Linux's limit on the datagrams of one segmented send.
const MAX_SEGMENTS: usize = 64;
/// What a datagram costs the queue beyond its bytes, so that empty ones are bounded too.
const OVERHEAD_BYTES: usize = 64;
/// A queue is writable while it has room for this, the most that one system call can send.
pub(super) const LARGEST_COST: usize = MAX_IPV6_BYTES + MAX_SEGMENTS * OVERHEAD_BYTES;

/// Consecutive datagrams with one route and one size. The last may be shorter.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub route: Route,
    pub size: usize,
    pub count: usize,
    /// The bytes of all of them.
    pub len: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    runs: VecDeque<Run>,
    bytes: Input,
    /// What it counts against its limit.
    cost: usize,
}

impl Run {
    /// The datagrams that `transmit` makes of `len` bytes on a socket that is `bound` to an address,
    /// or why they cannot be sent. `peer` gives a connected socket's peer, where that is known.
    #[inline(always)]
    pub fn new(
        len: usize,
        transmit: Transmit,
        bound: Option<IpAddr>,
        peer: impl FnOnce() -> Option<SocketAddr>,
    ) -> io::Result<Self> {
        let Transmit { mut route, segment_size } = transmit;
        let (size, count) = match segment_size {
            Some(0) => return Err(invalid("a segment size must be at least 1".into())),
            Some(size) if size < len => (size, len.div_ceil(size)),
            _ => (len, 1),
        };
        route.source.take_if(|source| Some(source.ip) == bound);
        let required = route.source.filter(|it| it.is_required).map(|it| it.ip);
        if size > MAX_IPV6_BYTES || required.is_some() {
            check(size, required, route.to.or_else(peer).map(|it| it.ip()))?;
        }
        Ok(Self { route, size, count, len })
    }

    pub fn cost(&self) -> usize {
        self.len + self.count * OVERHEAD_BYTES
    }

    /// How many of its datagrams one system call takes, if the path takes segments `below` a size.
    #[inline]
    pub fn count_for_one_call(&self, below: usize) -> usize {
        match self.count > 1 && (1..below).contains(&self.size) {
            true => self.count.min(MAX_SEGMENTS).min(MAX_IPV4_BYTES / self.size).max(1),
            false => 1,
        }
    }

    /// The bytes of its first `count` datagrams.
    pub fn len_of(&self, count: usize) -> usize {
        self.len.min(self.size * count)
    }
}

/// Whether datagrams of `size` bytes can go from a required `source` to `peer`, as far as that is known.
fn check(size: usize, source: Option<IpAddr>, peer: Option<IpAddr>) -> io::Result<()> {
    let is_ipv4 = |ip: IpAddr| ip.to_canonical().is_ipv4();
    match (source, peer) {
        _ if size > MAX_IPV6_BYTES => {
            Err(invalid(format!("a datagram of {size} bytes is over UDP's {MAX_IPV6_BYTES}")))
        }
        (Some(source), _) if !CHOOSES_SOURCE => {
            let cause = format!("cannot send from {source}: bind a socket to that address");
            Err(io::Error::new(io::ErrorKind::Unsupported, cause))
        }
        (Some(source), Some(peer)) if is_ipv4(source) != is_ipv4(peer) => {
            Err(invalid(format!("cannot send from {source} to {peer}, of another family")))
        }
        _ => Ok(()),
    }
}

#[cold]
fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    /// The heap that it holds.
    pub fn footprint(&self) -> usize {
        self.bytes.footprint() + self.runs.capacity() * size_of::<Run>()
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], run: Run) {
        let is_continued = |last: &&mut Run| {
            last.size == run.size && last.len == last.size * last.count && last.route == run.route
        };
        match self.runs.back_mut().filter(is_continued) {
            Some(last) => (last.count, last.len) = (last.count + run.count, last.len + run.len),
            None => self.runs.push_back(run),
        }
        self.bytes.back().extend_from_slice(bytes);
        self.cost += run.cost();
    }

    pub fn append(&mut self, mut other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        self.runs.append(&mut other.runs);
        let (bytes, more) = (self.bytes.back(), other.bytes.unread());
        // It grows in small steps, since the handles were given room only for their own bytes.
        if bytes.capacity() - bytes.len() < more.len() {
            bytes.reserve_exact(more.len().max(bytes.len() / 8));
        }
        bytes.extend_from_slice(more);
        self.cost += other.cost;
    }

    /// The first run, and the bytes from its start on.
    #[inline]
    pub fn front(&mut self) -> Option<(&mut Run, &[u8])> {
        Some((self.runs.front_mut()?, self.bytes.unread()))
    }

    /// Removes `count` datagrams of the first run.
    #[inline]
    pub fn pop(&mut self, count: usize) {
        let Some(run) = self.runs.front_mut() else { return };
        let len = run.len_of(count);
        self.bytes.consume(len);
        self.cost -= len + count * OVERHEAD_BYTES;
        (run.count, run.len) = (run.count - count, run.len - len);
        if run.count == 0 {
            self.runs.pop_front();
        }
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.runs.clear();
        self.bytes.clear();
        self.cost = 0;
    }
}
