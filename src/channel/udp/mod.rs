//! A UDP socket: what it has received, what it has yet to send, and the replies that it owes.

mod inbox;
mod queue;
mod receiving;
mod replies;
mod sending;

pub(crate) use inbox::DatagramInbox;
pub(crate) use receiving::DatagramBatch;

use self::queue::Queue;
use self::replies::Owed;
use super::{ActiveSource, Medium};
use crate::sys;
use crate::sys::datagram::Arrival;
use std::cell::Cell;
use std::io;
use std::net::{IpAddr, UdpSocket};
use std::sync::Arc;

const DEFAULT_QUEUE_LIMIT_BYTES: usize = 4 * 1024 * 1024;

pub(crate) struct Datagrams {
    pub socket: UdpSocket,
    /// The socket's own address, unless that is a wildcard.
    bound: Option<IpAddr>,
    /// The datagram that the running callback is about.
    pub arrival: Option<Arrival>,
    /// What the handler had not been given when it paused or its time ran out.
    held: DatagramBatch,
    /// What the ledger has been charged for `held`.
    held_charge: usize,
    /// The last read found one message and no more.
    is_quiet: bool,
    owed: Owed,
    inbox: Option<Arc<DatagramInbox>>,
    queue: Queue,
    /// What the ledger has been charged for `queue`.
    queue_charge: usize,
    /// The room that the empty queue takes among the loop's spare buffers.
    retained: usize,
    limit_bytes: usize,
    /// Since the queue was last empty, a sender has been refused or told that there is no room.
    has_refused: Cell<bool>,
    /// A large buffer has skipped the queue since the last datagram was received.
    has_bypassed: bool,
    /// An error that the handler has yet to hear of. Nothing is sent until it has.
    send_error: Option<io::Error>,
    /// Runs of smaller datagrams than this go in one call. It falls when the path refuses one.
    segment_below: usize,
}

impl Datagrams {
    pub fn new(socket: UdpSocket) -> io::Result<Self> {
        sys::socket::prepare(&socket2::SockRef::from(&socket))?;
        // Windows gives no address for a socket that is not bound yet.
        let bound = socket.local_addr().ok().map(|it| it.ip());
        let bound = bound.filter(|ip| !ip.to_canonical().is_unspecified());
        sys::datagram::make_room(&socket);
        sys::datagram::ask_for_details(&socket, bound.is_none());
        Ok(Self {
            segment_below: if sys::datagram::can_segment(&socket) { usize::MAX } else { 0 },
            socket,
            bound,
            arrival: None,
            held: DatagramBatch::default(),
            held_charge: 0,
            is_quiet: false,
            owed: Owed::default(),
            inbox: None,
            queue: Queue::default(),
            queue_charge: 0,
            retained: 0,
            limit_bytes: DEFAULT_QUEUE_LIMIT_BYTES,
            has_refused: Cell::new(false),
            has_bypassed: false,
            send_error: None,
        })
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn charged(&self) -> usize {
        self.queue_charge + self.held_charge
    }
}

impl ActiveSource<'_> {
    fn datagrams(&mut self) -> Option<&mut Datagrams> {
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return None };
        Some(datagrams)
    }

    /// Counts all that the socket still holds as lost, and gives its memory back.
    pub(super) fn discard(&mut self) {
        let held = self.take_held().map_or(0, |held| held.len());
        self.common.metrics.discarded_input_bytes.add(held as u64);
        self.hold(DatagramBatch::default());
        self.discard_queue();
    }
}
