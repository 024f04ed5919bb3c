//! One dense poll array: a wakeup descriptor in the first slot, then the sockets.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use rustix::fd::{AsRawFd, RawFd};

use crate::selector::{EndInterest, Event, Interest, Token, Waker};
use crate::sys::poll::{PollArray, Readiness};

/// A registration, as it travels between batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Socket {
    pub fd: RawFd,
    pub token: Token,
    pub interest: Interest,
    /// The number of the select that last reported it, or in which its interest was set.
    pub active_at: u64,
}

impl Socket {
    pub(super) fn event(&self, readiness: Readiness) -> Event {
        let exceptional = readiness.is_broken() || readiness.input_ended();
        Event {
            token: self.token,
            readable: exceptional || readiness.has_input(),
            writable: readiness.is_broken() || readiness.has_room(),
            exceptional,
            hung_up: readiness.input_ended(),
        }
    }
}

pub(super) struct Batch {
    /// Slot `n + 1` belongs to `sockets[n]`.
    array: PollArray,
    sockets: Vec<Socket>,
    positions: HashMap<Token, usize>,
    waker: Waker,
}

impl Batch {
    pub(super) fn new(waker: Waker) -> Self {
        let mut array = PollArray::default();
        array.push(waker.fd().as_raw_fd(), true, false, false);
        Self { array, sockets: Vec::new(), positions: HashMap::new(), waker }
    }

    pub(super) fn sockets(&self) -> &[Socket] {
        &self.sockets
    }

    pub(super) fn insert(&mut self, socket: Socket) {
        let previous = self.positions.insert(socket.token, self.sockets.len());
        debug_assert!(previous.is_none(), "{:?} is in the batch twice", socket.token);
        let Interest { read, write, end } = socket.interest;
        self.array.push(socket.fd, read, write, end == EndInterest::ResetOrFin);
        self.sockets.push(socket);
    }

    pub(super) fn remove(&mut self, token: Token) -> Option<Socket> {
        let position = self.positions.remove(&token)?;
        self.array.swap_remove(position + 1);
        let socket = self.sockets.swap_remove(position);
        if let Some(moved) = self.sockets.get(position) {
            self.positions.insert(moved.token, position);
        }
        Some(socket)
    }

    pub(super) fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.array.poll(timeout)
    }

    /// Whether the last poll saw a wakeup, which this consumes.
    pub(super) fn take_wakeup(&self) -> bool {
        let woken = self.array.readiness(0).is_some();
        if woken {
            self.waker.drain();
        }
        woken
    }

    /// Visits each socket that the last poll reported, and removes it unless `keep` says to.
    pub(super) fn retain_ready(&mut self, mut keep: impl FnMut(&mut Socket, Readiness) -> bool) {
        let mut position = 0;
        while let Some(socket) = self.sockets.get_mut(position) {
            match self.array.readiness(position + 1) {
                Some(readiness) if !keep(socket, readiness) => {
                    let token = socket.token;
                    self.remove(token);
                }
                _ => position += 1,
            }
        }
    }
}
