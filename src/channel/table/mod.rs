//! The table of a loop's channels. It knows where each is and what it costs, but no protocol state.

mod deadlines;
mod ledger;
mod registration;
mod slots;
mod worklists;

pub(super) use deadlines::Deadlines;
pub(super) use ledger::{Ledger, Progress};
pub(super) use slots::{Entry, Kind, Slot};
pub(crate) use worklists::Lane;

use self::slots::Slots;
use self::worklists::Worklists;
use super::stream::{Corks, FLUSH_BUDGET_BYTES, Gather, Pressure, READ_BUDGET_BYTES, Spares};
use super::{Permit, Settings};
use crate::buffer::Input;
use crate::metrics::Recorder;
use crate::selector::{Interest, Selector, Token};
use crate::sys::zero_copy::Pipe;
use crate::timer::{Clock, Nanos};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

pub(crate) struct Channels {
    // It is declared first, since the selector must be dropped before the slots' descriptors close.
    pub(super) common: Common,
    pub(super) slots: Slots,
    /// The loop's own settings, which every channel starts from.
    pub(super) defaults: Permit,
    /// The loop's one read buffer.
    pub(super) scratch: Input,
    /// The loop's one pipe for relays. It is empty between calls.
    pub(super) pipe: Option<Pipe>,
    pub(super) gather: Gather,
    /// Connects that a simulation answers in place of the network, with their targets.
    pub intercepted: Option<VecDeque<(Token, String)>>,
}

/// What every channel uses. It is apart from the slots so that both can be borrowed at once.
pub(super) struct Common {
    pub selector: Selector,
    pub clock: Clock,
    pub deadlines: Deadlines,
    pub lists: Worklists,
    pub ledger: Ledger,
    pub pressure: Pressure,
    pub spares: Spares,
    pub corks: Corks,
    /// The loop's one buffer for reading files. It is empty until a file is sent.
    pub file_block: Vec<u8>,
    pub metrics: Arc<Recorder>,
    pub is_shutting_down: bool,
    /// When a shutdown stops serving peers that are still sending, so that their answers can finish.
    pub serves_until: Nanos,
    /// When the last select returned. It grows in every turn, even while a simulated clock stands.
    pub moment: Nanos,
    /// It changes with every callback and task, and so tells whose writes belong together.
    pub callback: u64,
    pub received_bytes: u64,
    /// What one flush may send.
    pub flush_budget: usize,
}

impl Channels {
    pub fn new(
        selector: Selector,
        settings: Settings,
        budget: usize,
        metrics: Arc<Recorder>,
    ) -> Self {
        let common = Common {
            selector,
            clock: Clock::real(),
            deadlines: Deadlines::new(),
            lists: Worklists::default(),
            ledger: Ledger::new(budget, Arc::clone(&metrics)),
            pressure: Pressure::default(),
            spares: Spares::new(budget),
            corks: Corks::default(),
            file_block: Vec::new(),
            metrics,
            is_shutting_down: false,
            serves_until: Nanos::MAX,
            moment: 0,
            callback: 1,
            received_bytes: 0,
            flush_budget: FLUSH_BUDGET_BYTES,
        };
        Self {
            slots: Slots::default(),
            common,
            defaults: Permit::unlimited(settings),
            scratch: Input::aligned(READ_BUDGET_BYTES),
            pipe: None,
            gather: Gather::default(),
            intercepted: None,
        }
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.common.clock
    }

    pub fn clock_mut(&mut self) -> &mut Clock {
        &mut self.common.clock
    }

    #[inline]
    pub fn metrics(&self) -> &Recorder {
        &self.common.metrics
    }

    pub fn selector(&mut self) -> &mut Selector {
        &mut self.common.selector
    }

    pub fn default_settings(&self) -> &Settings {
        self.defaults.settings()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.len() == 0
    }

    pub fn is_shutting_down(&self) -> bool {
        self.common.is_shutting_down
    }

    /// Counts the bytes that the channels have moved. Sixteen that are sent count as one, since no
    /// handler has to look at them.
    #[inline]
    pub fn traffic(&self) -> u64 {
        self.common.received_bytes.wrapping_add(self.common.metrics.bytes_out.get() / 16)
    }

    /// When the last select returned.
    #[inline]
    pub fn moment(&self) -> Nanos {
        self.common.moment
    }

    /// Notes that a select returned at `now`.
    pub fn note_select(&mut self, now: Nanos) {
        self.common.moment = now.max(self.common.moment.saturating_add(1));
        self.note_callback();
    }

    /// Notes that other user code runs from here on.
    #[inline]
    pub fn note_callback(&mut self) {
        self.common.callback += 1;
    }

    #[inline]
    pub fn is_live(&self, token: Token) -> bool {
        self.slots.get(token).is_some()
    }

    pub fn tokens(&self) -> Vec<Token> {
        self.slots.iter().map(|(token, _)| token).collect()
    }

    /// Adds a channel that has no descriptor yet, or whose descriptor `register` will add.
    pub(super) fn insert(&mut self, kind: Kind, interest: Interest) -> Token {
        let token = self.slots.insert(kind, interest);
        self.common.metrics.open_channels.set(self.slots.with_handlers() as u64);
        token
    }

    /// Adds and registers a channel, or does neither.
    pub(super) fn insert_registered(
        &mut self,
        kind: Kind,
        interest: Interest,
    ) -> io::Result<Token> {
        let token = self.insert(kind, interest);
        self.register(token).inspect_err(|_| drop(self.forget(token)))?;
        Ok(token)
    }

    /// Takes a channel out, deregistered but with its descriptor still open.
    pub(super) fn extract(&mut self, token: Token) -> Kind {
        let kind = self.forget(token);
        if let Some(fd) = kind.fd() {
            self.common.selector.deregister(fd, token);
        }
        kind
    }

    fn forget(&mut self, token: Token) -> Kind {
        let Slot { mut entry, kind } = self.slots.remove(token);
        self.common.deadlines.cancel(token, &mut entry);
        self.common.metrics.open_channels.set(self.slots.with_handlers() as u64);
        kind
    }
}

impl Common {
    /// The time, for telling which of two things happened first. Unlike the clock's own, it moves on
    /// between the turns of a simulation.
    pub fn stamp(&self) -> Nanos {
        self.clock.now().max(self.moment)
    }

    #[inline]
    pub fn count_received(&mut self, count: usize) {
        self.received_bytes += count as u64;
        self.metrics.bytes_in.set(self.received_bytes);
    }
}
