//! Channels that are not streams: UDP sockets, and descriptors whose handler does its own I/O.
//!
//! This file has the life that they share. What is particular to UDP is in `udp`.

use super::stream::debts::DEBTS_THAT_PAUSE;
use super::table::{Common, Entry, Kind, Slot};
use super::udp::Datagrams;
use super::{Channels, CloseReason, Notice};
use crate::selector::{Event, Interest, Token};
use crate::sys::descriptor::Watched;
use crate::timer::Nanos;
use rustix::fd::{AsFd, BorrowedFd};
use std::net::UdpSocket;
use std::{io, mem};

pub(crate) enum Medium {
    Raw(Watched),
    Datagrams(Box<Datagrams>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    /// The handler has not had `on_open`.
    New,
    Open,
    /// It takes and gives nothing new, waits for the replies that it owes, and sends what is queued.
    Closing,
    /// Only `on_close` is left.
    Dead,
}

pub(super) struct Source {
    pub medium: Medium,
    phase: Phase,
    reason: Option<CloseReason>,
    /// A read may yield something.
    is_readable: bool,
    /// A write would block, or a raw descriptor's handler has asked to hear when it would not.
    pub is_blocked: bool,
    /// An event has reported an error or a hang-up.
    pub is_exceptional: bool,
    is_paused: bool,
    /// How many of its turns have added work to a backlog that is not done yet.
    debts: u8,
    /// `on_writable` is due.
    pub owes_writable: bool,
    has_heard_of_shutdown: bool,
    /// A close came before `on_open`, and begins after it.
    closes_once_open: bool,
}

/// Such a channel, with everything that an operation on it needs.
pub(crate) struct ActiveSource<'a> {
    pub(super) source: &'a mut Source,
    pub(super) entry: &'a mut Entry,
    pub(super) common: &'a mut Common,
    pub(super) token: Token,
    /// How long a closing UDP socket may wait without sending anything.
    close_timeout: Nanos,
}

impl Medium {
    pub fn udp(socket: UdpSocket) -> io::Result<Self> {
        Ok(Self::Datagrams(Box::new(Datagrams::new(socket)?)))
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Datagrams(datagrams) => datagrams.socket.as_fd(),
            Self::Raw(fd) => fd.as_fd(),
        }
    }
}

impl Source {
    pub fn is_dead(&self) -> bool {
        self.phase == Phase::Dead
    }

    pub fn is_closing(&self) -> bool {
        self.phase >= Phase::Closing || self.closes_once_open
    }

    #[inline]
    pub fn takes_output(&self) -> bool {
        !self.is_closing() || (!self.is_dead() && self.is_udp_and(Datagrams::is_answering))
    }

    pub fn charged(&self) -> usize {
        if let Medium::Datagrams(datagrams) = &self.medium { datagrams.charged() } else { 0 }
    }

    #[inline]
    pub fn wants_input(&self) -> bool {
        self.phase == Phase::Open
            && !self.is_paused
            && self.debts < DEBTS_THAT_PAUSE
            && !self.is_udp_and(Datagrams::owes_too_many)
    }

    #[inline]
    fn is_udp_and(&self, test: impl FnOnce(&Datagrams) -> bool) -> bool {
        matches!(&self.medium, Medium::Datagrams(datagrams) if test(datagrams))
    }
}

impl Channels {
    pub fn add_source(&mut self, medium: Medium) -> io::Result<Token> {
        let source = Box::new(Source {
            medium,
            phase: Phase::New,
            reason: None,
            is_readable: false,
            is_blocked: false,
            is_exceptional: false,
            is_paused: false,
            debts: 0,
            owes_writable: false,
            has_heard_of_shutdown: false,
            closes_once_open: false,
        });
        let token = self.insert_registered(Kind::Source(source), Interest::READ)?;
        self.settle_later(token);
        Ok(token)
    }

    #[inline]
    pub fn source(&mut self, token: Token) -> Option<ActiveSource<'_>> {
        let Slot { kind: Kind::Source(source), entry } = self.slots.get_mut(token)? else {
            return None;
        };
        let close_timeout = self.defaults.settings().linger_timeout();
        Some(ActiveSource { source, entry, common: &mut self.common, token, close_timeout })
    }

    pub fn medium(&self, token: Token) -> Option<&Medium> {
        Some(&self.source_state(token)?.medium)
    }

    pub(super) fn source_state(&self, token: Token) -> Option<&Source> {
        let Kind::Source(source) = &self.slots.get(token)?.kind else { return None };
        Some(source)
    }
}

impl ActiveSource<'_> {
    pub(super) fn note(&mut self, event: Event) {
        self.source.is_readable |= event.readable;
        self.source.is_exceptional |= event.exceptional;
        self.common.lists.mark_ready(self.token, self.entry);
        let is_unblocked = event.writable && mem::take(&mut self.source.is_blocked);
        if is_unblocked && matches!(self.source.medium, Medium::Raw(_)) {
            self.source.owes_writable = true;
            // The interest is dropped now, so that asking again is a change. An edge-triggered
            // selector reports a descriptor that is already writable only after a change.
            self.apply_interest();
        }
    }

    pub(super) fn mark_dirty(&mut self) {
        self.common.lists.mark_dirty(self.token, self.entry);
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.source.is_paused = is_paused;
        self.mark_dirty();
    }

    /// Adds a debt, and returns whether that could be counted.
    pub(super) fn charge(&mut self) -> bool {
        self.mark_dirty();
        self.source.debts.checked_add(1).map(|more| self.source.debts = more).is_some()
    }

    pub(super) fn repay(&mut self) {
        self.source.debts -= 1;
        self.mark_dirty();
    }

    pub fn want_write(&mut self) {
        self.source.is_blocked = true;
        self.mark_dirty();
    }

    pub fn set_drained(&mut self) {
        self.source.is_readable = false;
    }

    pub fn should_read(&self) -> bool {
        let source = &*self.source;
        (source.is_readable || source.is_udp_and(Datagrams::has_held)) && source.wants_input()
    }

    pub fn close(&mut self) {
        let is_shutting_down = self.common.is_shutting_down;
        self.close_with(if is_shutting_down { CloseReason::Shutdown } else { CloseReason::Closed });
    }

    pub(super) fn close_with(&mut self, reason: CloseReason) {
        reason.latch_in(&mut self.source.reason);
        match self.source.phase {
            Phase::New => self.source.closes_once_open = true,
            Phase::Open => self.source.phase = Phase::Closing,
            Phase::Closing | Phase::Dead => {}
        }
        self.close_inbox();
        self.mark_dirty();
    }

    pub(super) fn abort(&mut self, reason: CloseReason) {
        reason.latch_in(&mut self.source.reason);
        self.source.phase = Phase::Dead;
        self.close_inbox();
        self.mark_dirty();
    }

    /// Gives up a closing socket that has stayed blocked or is still owed replies, unless one more try sends something.
    pub(super) fn expire(&mut self) {
        self.source.is_blocked = false;
        self.mark_dirty();
        let owes_replies = self.source.is_udp_and(Datagrams::owes_replies);
        if !self.flush() && (self.source.is_blocked || owes_replies) {
            self.abort(CloseReason::CloseTimeout);
        }
    }

    pub(super) fn advance(&mut self) -> Option<Notice> {
        self.flush();
        let notice = self.next_notice();
        if notice.is_none() {
            self.rest();
        }
        notice
    }

    fn next_notice(&mut self) -> Option<Notice> {
        let source = &mut *self.source;
        if source.phase == Phase::New {
            source.phase = if source.closes_once_open { Phase::Closing } else { Phase::Open };
            return Some(Notice::Open);
        }
        if let Some(error) = self.take_send_error().filter(|_| !self.source.is_dead()) {
            return Some(Notice::SendFailed(error));
        }
        let (has_queue, source) = (self.has_queue(), &mut *self.source);
        // Datagrams that the loop has already read are served before `on_shutdown`, which may close.
        // A service that begins with held datagrams reads no others, so a flood cannot put it off.
        let is_serving = source.is_udp_and(Datagrams::has_held) && source.wants_input();
        match source.phase {
            Phase::Closing if has_queue || source.is_udp_and(Datagrams::owes_replies) => None,
            Phase::Closing | Phase::Dead => {
                source.phase = Phase::Dead;
                let reason = source.reason.take().unwrap_or(CloseReason::Closed);
                self.discard();
                Some(Notice::Closed(reason))
            }
            _ if self.common.is_shutting_down && !source.has_heard_of_shutdown && !is_serving => {
                source.has_heard_of_shutdown = true;
                Some(Notice::Shutdown)
            }
            _ => mem::take(&mut source.owes_writable).then_some(Notice::Writable),
        }
    }

    /// Tells the selector, the timers and the work lists what the channel now waits for.
    fn rest(&mut self) {
        self.entry.mark_clean();
        self.apply_interest();
        if self.has_queue() && !self.source.is_blocked {
            self.mark_dirty();
        } else if self.source.phase == Phase::Closing {
            // A deadline that is already set stays, so only a send puts the timeout off.
            let end = self.common.clock.now().saturating_add(self.close_timeout);
            self.common.deadlines.set(self.token, self.entry, end);
        }
        if self.should_read() {
            self.common.lists.mark_ready(self.token, self.entry);
        }
    }

    fn apply_interest(&mut self) {
        let wanted = Interest::new(self.source.wants_input(), self.source.is_blocked);
        let (selector, fd) = (&mut self.common.selector, self.source.medium.fd());
        if let Err(error) = self.entry.set_interest(selector, fd, self.token, wanted) {
            self.abort(CloseReason::Io(error));
        }
    }
}
