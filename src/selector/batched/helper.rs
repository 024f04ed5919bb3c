//! A thread that watches one batch of quiet sockets.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::batch::{Batch, Socket};
use super::exchange::{Bell, Change, Exchange, Report, Watchlist};
use crate::selector::{Token, Waker};
use crate::sys::affinity;

/// The loop's side of a helper. Dropping it joins the thread.
pub(super) struct Helper {
    exchange: Arc<Exchange<Waker>>,
    thread: Option<JoinHandle<Batch>>,
    /// Sockets given to it that have been neither removed nor collected.
    load: usize,
    needs_resume: bool,
}

impl Helper {
    pub(super) fn start(loop_waker: Waker, stack_bytes: usize) -> io::Result<Self> {
        let waker = Waker::new()?;
        let exchange = Arc::new(Exchange::new(waker.clone(), loop_waker));
        let shared = Arc::clone(&exchange);
        let thread = thread::Builder::new()
            .name("loopwright-poll".into())
            .stack_size(stack_bytes)
            .spawn(affinity::unpinned(move || {
                let mut batch = Batch::new(waker);
                shared.serve(&mut batch);
                batch
            }))?;
        Ok(Self { exchange, thread: Some(thread), load: 0, needs_resume: false })
    }

    pub(super) fn load(&self) -> usize {
        self.load
    }

    pub(super) fn insert(&mut self, socket: Socket) {
        self.exchange.insert(socket);
        self.load += 1;
        self.needs_resume = true;
    }

    pub(super) fn remove(&mut self, token: Token) {
        self.exchange.remove(token);
        self.load -= 1;
        self.needs_resume = true;
    }

    /// Puts this turn's changes into effect. A helper without any is left asleep.
    pub(super) fn resume(&mut self) {
        if std::mem::take(&mut self.needs_resume) {
            self.exchange.resume();
        }
    }

    pub(super) fn collect(&mut self, mut receive: impl FnMut(Report)) -> io::Result<()> {
        let result = self.exchange.collect(|report| {
            self.load -= 1;
            receive(report);
        });
        self.needs_resume |= result.is_err();
        result
    }

    /// Ends the thread, and gives back its sockets, including those that it found ready.
    pub(super) fn recall(mut self) -> Vec<Socket> {
        let mut sockets = self.join().map_or_else(Vec::new, |batch| batch.sockets().to_vec());
        // An error that it met will come again, on the thread that polls them next.
        let _ = self.collect(|report| sockets.push(report.socket));
        sockets
    }

    fn join(&mut self) -> Option<Batch> {
        self.exchange.retire();
        let joined = self.thread.take()?.join();
        joined.map_err(|_| log::error!("a selector's helper thread panicked")).ok()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.join();
    }
}

impl Bell for Waker {
    fn ring(&self) {
        self.wake();
    }
}

impl Watchlist for Batch {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Insert(socket) => self.insert(socket),
            Change::Remove(token) => drop(self.remove(token)),
        }
    }

    fn wait(&mut self, ready: &mut Vec<Report>) -> io::Result<()> {
        match self.poll(None) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        self.take_wakeup();
        self.retain_ready(|socket, readiness| {
            ready.push(Report { socket: *socket, event: socket.event(readiness) });
            false
        });
        Ok(())
    }
}
