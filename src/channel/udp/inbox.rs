//! Datagrams that other threads push to a UDP socket. They gather here, and one task fetches them all.

use super::queue::{LARGEST_COST, Queue, Run};
use crate::channel::{ActiveSource, Channels, Medium};
use crate::selector::Token;
use crate::sys::datagram::Transmit;
use crate::task::{Refusal, drop_contained};
use futures_channel::oneshot;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, mem};

pub(crate) struct DatagramInbox {
    contents: Mutex<Contents>,
    /// The socket's own address, unless that is a wildcard.
    bound: Option<IpAddr>,
    /// What all of the loop's inboxes hold, which the ledger shares with them.
    total: Arc<AtomicU64>,
    /// What the ledger held when the loop last looked at any of its inboxes.
    used: Arc<AtomicU64>,
    budget: u64,
}

#[derive(Default)]
struct Contents {
    /// Its footprint is this inbox's part of `total`.
    queue: Queue,
    /// The cost of the socket's own queue when the loop last looked, and the limit on both together.
    backlog: usize,
    limit_bytes: usize,
    /// The cost of the largest send that was refused since one was last taken.
    refused_cost: usize,
    /// Senders that wait for room. Dropping an entry wakes its sender.
    waiters: Vec<oneshot::Sender<()>>,
    is_closed: bool,
}

impl DatagramInbox {
    /// It calls `announce` if the loop does not yet know of any datagram here.
    pub fn send(
        &self,
        bytes: &[u8],
        transmit: Transmit,
        announce: impl FnOnce(),
    ) -> io::Result<()> {
        let run = Run::new(bytes.len(), transmit, self.bound, || None)?;
        let mut contents = self.contents();
        if contents.is_closed {
            return Err(Refusal::Closed.into());
        }
        if !self.has_room(&contents, run.cost()) {
            contents.refused_cost = contents.refused_cost.max(run.cost());
            return Err(Refusal::Full.into());
        }
        let (is_first, before) = (contents.queue.is_empty(), contents.queue.footprint());
        contents.queue.push(bytes, run);
        contents.refused_cost = 0;
        if contents.queue.footprint() > before {
            self.total.fetch_add((contents.queue.footprint() - before) as u64, Relaxed);
        }
        drop(contents);
        if is_first {
            announce();
        }
        Ok(())
    }

    fn has_room(&self, contents: &Contents, cost: usize) -> bool {
        let backlog = contents.backlog + contents.queue.cost();
        // A queue may double as it grows, so there must be room for what it has once more.
        let growth = (contents.queue.footprint() + cost) as u64;
        let used = self.total.load(Relaxed) + self.used.load(Relaxed) + growth;
        // The last quarter of the budget is kept for channels that are not backed up.
        let is_backed_up = backlog > LARGEST_COST;
        let level = if is_backed_up { self.budget - self.budget / 4 } else { self.budget };
        backlog == 0 || (backlog + cost <= contents.limit_bytes && used <= level)
    }

    fn has_room_for_any(&self, contents: &Contents) -> bool {
        self.has_room(contents, contents.refused_cost.max(LARGEST_COST))
    }

    pub fn is_writable(&self) -> bool {
        let contents = self.contents();
        !contents.is_closed && self.has_room_for_any(&contents)
    }

    pub async fn writable(&self) -> Result<(), Refusal> {
        while let Some(change) = self.watch()? {
            let _ = change.await;
        }
        Ok(())
    }

    /// What to wait on, unless there is room now.
    fn watch(&self) -> Result<Option<oneshot::Receiver<()>>, Refusal> {
        let mut contents = self.contents();
        if contents.is_closed {
            return Err(Refusal::Closed);
        }
        if self.has_room_for_any(&contents) {
            return Ok(None);
        }
        let (sender, receiver) = oneshot::channel();
        contents.waiters.retain(|waiter| !waiter.is_canceled());
        contents.waiters.push(sender);
        Ok(Some(receiver))
    }

    /// Makes a change, and then wakes the senders that no longer have to wait.
    fn change(&self, change: impl FnOnce(&mut Contents)) {
        let mut contents = self.contents();
        change(&mut contents);
        if contents.is_closed || self.has_room_for_any(&contents) {
            let waiters = mem::take(&mut contents.waiters);
            // A waker is the user's code, which may use a handle or panic.
            drop(contents);
            waiters.into_iter().for_each(drop_contained);
        }
    }

    /// Refuses further datagrams. What it holds is still fetched.
    pub fn close(&self) {
        self.change(|contents| contents.is_closed = true);
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Channels {
    /// The socket's inbox, or a closed one if it is closing.
    pub fn datagram_inbox(&mut self, token: Token) -> Option<Arc<DatagramInbox>> {
        let active = self.source(token)?;
        let is_closed = active.source.is_closing();
        let Medium::Datagrams(datagrams) = &mut active.source.medium else { return None };
        let (ledger, bound) = (&active.common.ledger, datagrams.bound);
        let inbox = Arc::clone(datagrams.inbox.get_or_insert_with(|| {
            Arc::new(DatagramInbox {
                contents: Mutex::new(Contents { is_closed, ..Contents::default() }),
                bound,
                total: Arc::clone(ledger.inboxes()),
                used: Arc::clone(ledger.published()),
                budget: ledger.budget(),
            })
        }));
        active.publish_backlog();
        Some(inbox)
    }
}

impl ActiveSource<'_> {
    pub(super) fn publish_backlog(&self) {
        let Medium::Datagrams(datagrams) = &self.source.medium else { return };
        let Some(inbox) = &datagrams.inbox else { return };
        inbox.used.store(self.common.ledger.used(), Relaxed);
        inbox.change(|contents| {
            contents.backlog = datagrams.queue.cost();
            contents.limit_bytes = datagrams.limit_bytes;
        });
    }

    /// Moves what the inbox has accepted to the send queue.
    pub fn take_inbox(&mut self) {
        let Medium::Datagrams(datagrams) = &mut self.source.medium else { return };
        let Some(inbox) = &datagrams.inbox else { return };
        let mut contents = inbox.contents();
        if contents.queue.is_empty() {
            return;
        }
        // The bytes leave one count before they enter the other, so that no reader sees them twice.
        inbox.total.fetch_sub(contents.queue.footprint() as u64, Relaxed);
        datagrams.queue.append(mem::take(&mut contents.queue));
        contents.backlog = datagrams.queue.cost();
        self.common.ledger.recharge(&mut datagrams.queue_charge, datagrams.queue.footprint());
        inbox.used.store(self.common.ledger.used(), Relaxed);
        drop(contents);
        self.mark_dirty();
    }

    /// Queues what the inbox has accepted, and lets it accept no more.
    pub(in crate::channel) fn close_inbox(&mut self) {
        if let Some(inbox) = self.datagrams().and_then(|datagrams| datagrams.inbox.as_ref()) {
            inbox.close();
            self.take_inbox();
        }
    }
}
