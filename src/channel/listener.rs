//! Accepting connections, and waiting when that is not possible.

use super::config::{OnVacancy, Profile};
use super::table::{Common, Entry, Kind, Slot};
use super::{Channels, Permit};
use crate::metrics::Throttle;
use crate::selector::{Interest, Token};
use crate::sys;
use crate::timer::Nanos;
use crate::transport::{Address, Link, Listener};
use rustix::fd::BorrowedFd;
use std::io;
use std::sync::Arc;

const FIRST_BACK_OFF: Nanos = 1_000_000;
const LONGEST_BACK_OFF: Nanos = 500_000_000;

pub(crate) struct Acceptor {
    listener: Listener,
    /// What `listen` returned. All the sockets of one host name have that of the first.
    address: Address,
    profile: Arc<Profile>,
    /// A connection may be waiting.
    is_readable: bool,
    pause: Option<Pause>,
    back_off: Nanos,
    throttle: Throttle,
}

/// Why a listener is not accepting.
#[derive(PartialEq)]
enum Pause {
    AtLimit,
    BackingOff,
}

/// A connection that no loop has taken yet.
pub(crate) struct Accepted {
    pub(super) link: Link,
    pub(super) permit: Permit,
    pub peer: Address,
}

/// A listener, with everything that an operation on it needs.
pub(crate) struct ActiveListener<'a> {
    acceptor: &'a mut Acceptor,
    entry: &'a mut Entry,
    common: &'a mut Common,
    token: Token,
}

impl Acceptor {
    pub(super) fn new(listener: Listener, address: Address, profile: Arc<Profile>) -> Self {
        Self {
            listener,
            address,
            profile,
            is_readable: false,
            pause: None,
            back_off: FIRST_BACK_OFF,
            throttle: Throttle::default(),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.listener.fd()
    }

    fn warn(&mut self, problem: std::fmt::Arguments<'_>) {
        if self.throttle.allows() {
            log::warn!("listener {}: {problem}", self.listener.address());
        }
    }
}

impl Channels {
    pub fn add_listener(&mut self, mut acceptor: Acceptor) -> io::Result<Token> {
        if self.is_shutting_down() {
            return Err(io::Error::other("cannot listen: the loop is shutting down"));
        }
        acceptor.pause = None;
        self.insert_registered(Kind::Listener(Box::new(acceptor)), Interest::READ)
    }

    pub fn take_listener(&mut self, token: Token) -> Option<Acceptor> {
        self.listener(token)?;
        let Kind::Listener(acceptor) = self.extract(token) else { return None };
        Some(*acceptor)
    }

    pub fn listener(&mut self, token: Token) -> Option<ActiveListener<'_>> {
        let Slot { kind: Kind::Listener(acceptor), entry } = self.slots.get_mut(token)? else {
            return None;
        };
        Some(ActiveListener { acceptor, entry, common: &mut self.common, token })
    }
}

impl ActiveListener<'_> {
    pub(super) fn note_readable(&mut self) {
        self.acceptor.is_readable = true;
        self.end_turn();
    }

    pub fn can_accept(&self) -> bool {
        self.acceptor.is_readable && self.acceptor.pause.is_none()
    }

    /// Tries once to accept. At the connection limit, `on_vacancy` must arrange for a `resume`.
    pub fn accept(&mut self, on_vacancy: impl FnOnce() -> OnVacancy) -> Option<Accepted> {
        let acceptor = &mut *self.acceptor;
        let Some(permit) = Permit::take(&acceptor.profile, on_vacancy) else {
            acceptor.is_readable = acceptor.listener.has_waiting_client();
            if acceptor.is_readable {
                acceptor.warn(format_args!("at max_connections; further clients wait"));
                self.set_pause(Some(Pause::AtLimit));
            }
            return None;
        };
        match acceptor.listener.accept(&permit.settings().socket) {
            Ok(Ok((link, peer))) => {
                acceptor.back_off = FIRST_BACK_OFF;
                return Some(Accepted { link, permit, peer });
            }
            Ok(Err(error)) => {
                acceptor.warn(format_args!("dropped a connection: {error}"));
                self.common.metrics.accept_errors.add(1);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => acceptor.is_readable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            // Linux reports a lack of descriptors before it looks for a client.
            Err(_) if !acceptor.listener.has_waiting_client() => acceptor.is_readable = false,
            Err(error) => {
                let advice = sys::socket::advice_on_limit(&error);
                acceptor.warn(format_args!("cannot accept, and will retry: {error}{advice}"));
                self.common.metrics.accept_errors.add(1);
                self.back_off();
            }
        }
        None
    }

    /// Ends the listener's turn. It gets another if connections may still be waiting.
    pub fn end_turn(&mut self) {
        if self.can_accept() {
            self.common.lists.mark_ready(self.token, self.entry);
        }
    }

    /// Stops for a while, longer each time, since no event says when descriptors or room come back.
    pub fn back_off(&mut self) {
        if self.acceptor.pause == Some(Pause::BackingOff) {
            return;
        }
        let end = self.common.clock.now().saturating_add(self.acceptor.back_off);
        self.acceptor.back_off = LONGEST_BACK_OFF.min(self.acceptor.back_off * 2);
        self.common.deadlines.set(self.token, self.entry, end);
        self.set_pause(Some(Pause::BackingOff));
    }

    pub fn resume(&mut self) {
        self.common.deadlines.cancel(self.token, self.entry);
        self.set_pause(None);
        self.note_readable();
    }

    fn set_pause(&mut self, pause: Option<Pause>) {
        let wanted = Interest::new(pause.is_none(), false);
        self.acceptor.pause = pause;
        let (selector, fd) = (&mut self.common.selector, self.acceptor.fd());
        if let Err(error) = self.entry.set_interest(selector, fd, self.token, wanted) {
            self.acceptor.warn(format_args!("cannot watch the socket, and will retry: {error}"));
            self.back_off();
        }
    }
}
