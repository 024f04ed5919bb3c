//! A stream channel: TCP or a Unix socket, with or without TLS.
//!
//! | File | Holds |
//! |---|---|
//! | `state` | The flags, and every move between them |
//! | `connect` | How an outbound stream gets its socket |
//! | `input`, `receiving` | A turn at reading; one read from the socket |
//! | `output`, `replies` | Writing and flushing; replies that are owed |
//! | `settle` | Which callback is due next |
//! | `waits`, `idle` | Every wait with its bound; idle timeouts |
//! | `budget` | What happens when the loop's memory is short |
//! | `debts` | What happens when the stream causes work too fast |
//! | `relay`, `handover` | Joining two streams; changing the handler or the loop |
//! | `ending` | Every way to end |

mod budget;
mod connect;
pub(super) mod debts;
mod ending;
mod handover;
mod idle;
mod input;
mod output;
mod receiving;
mod relay;
mod replies;
mod settle;
mod state;
mod view;
mod waits;

pub(super) use budget::Pressure;
pub(super) use connect::Attempt;
pub(crate) use handover::Parcel;
pub(super) use input::READ_BUDGET_BYTES;
pub(crate) use input::{Reading, Step};
pub(crate) use output::Inbox;
pub(super) use output::{Corks, FLUSH_BUDGET_BYTES, Gather, Spares};
pub(crate) use replies::OwedReply;
pub(crate) use view::View;

use self::connect::Dial;
use self::input::Held;
use self::output::Queue;
use self::relay::Partner;
use self::state::State;
use self::waits::Waiting;
use super::table::{Common, Entry, Kind, Progress, Slot};
use super::{Accepted, Channels, CloseReason, Permit, Settings};
use crate::selector::{Interest, Token};
use crate::timer::Nanos;
use crate::transport::Link;
use bytes::Bytes;
use rustix::fd::BorrowedFd;
use socket2::Socket;
use std::io;
use std::sync::Arc;

/// A stream's data. It is kept small: what only some streams need is allocated apart.
pub(super) struct Stream {
    state: State,
    link: Link,
    permit: Permit,
    /// Input that the handler left unconsumed.
    held: Option<Box<Held>>,
    /// A stream borrows this from the loop only while it has output.
    queue: Option<Box<Queue>>,
    extra: Option<Box<Extra>>,
}

/// What an idle stream does without. It is freed when `is_unused`.
#[derive(Default)]
struct Extra {
    reason: Option<CloseReason>,
    discarded_bytes: u64,
    /// `Some` once a reply has been asked for, since a channel that asks once will ask again.
    owed_replies: Option<usize>,
    /// How many of its turns have added to a backlog that has yet to be worked off.
    debts: u8,
    /// While `on_closing` runs, the gap that its writes go behind.
    last_words: Option<usize>,
    waiting: Option<Waiting>,
    back_off_end: Option<Nanos>,
    /// When each further kind of idle timeout began to count. The first is kept in the table.
    idle_since: Option<[Nanos; 2]>,
    /// What the kernel had yet to deliver when an idle timeout last looked.
    idle_backlog: usize,
    /// During a shutdown, how much of the input from before it is still to be consumed.
    unserved: Option<usize>,
    /// The most that the frame being received may take, if that is more than the input cap.
    frame_limit: Option<usize>,
    /// What the ledger has been charged for the link's own buffers, and when those last moved.
    link_charge: usize,
    link_progress: Progress,
    dial: Option<Box<Dial>>,
    inbox: Option<Arc<Inbox>>,
    partner: Option<Partner>,
}

/// A stream, with everything that an operation on it needs.
pub(crate) struct Active<'a> {
    stream: &'a mut Stream,
    entry: &'a mut Entry,
    common: &'a mut Common,
    token: Token,
}

impl Extra {
    fn is_unused(&self) -> bool {
        matches!(
            self,
            Self {
                reason: None,
                discarded_bytes: 0,
                owed_replies: None,
                debts: 0,
                last_words: None,
                waiting: None,
                back_off_end: None,
                idle_since: None,
                idle_backlog: 0,
                unserved: None,
                frame_limit: None,
                link_charge: 0,
                link_progress: _,
                dial: None,
                inbox: None,
                partner: None,
            }
        )
    }
}

impl Stream {
    fn new(link: Link, permit: Permit, is_inbound: bool) -> Self {
        let mut state = State::NEW;
        state.set_auto_pause(permit.settings().pause_when_unwritable.unwrap_or(is_inbound));
        Self { state, link, permit, held: None, queue: None, extra: None }
    }

    #[inline]
    pub fn is_dead(&self) -> bool {
        self.state.is_dead()
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.link.fd()
    }

    /// What the ledger has been charged for it, apart from shared bytes.
    pub fn charged(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.footprint())
            + self.queue.as_ref().map_or(0, |queue| queue.charged)
            + self.extra.as_ref().map_or(0, |extra| extra.link_charge)
    }

    /// The shared bytes in its output.
    pub fn shared(&self) -> impl Iterator<Item = &Bytes> {
        self.queue.iter().flat_map(|queue| queue.shared())
    }

    /// All that was written and has not reached the kernel.
    #[inline]
    fn queued_bytes(&self) -> u64 {
        self.queue.as_ref().map_or(0, |queue| queue.len()) + self.link.unflushed()
    }

    #[inline]
    fn held_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.input.len())
    }

    #[inline]
    fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }
}

impl Channels {
    #[inline]
    pub fn stream(&mut self, token: Token) -> Option<Active<'_>> {
        let Slot { kind: Kind::Stream(stream), entry } = self.slots.get_mut(token)? else {
            return None;
        };
        Some(Active { stream, entry, common: &mut self.common, token })
    }

    /// Adds an accepted connection. Any failure from here on reaches its handler as `on_close`.
    pub fn open_accepted(&mut self, accepted: Accepted) -> Token {
        #[cfg(feature = "tls")]
        let tls = accepted.permit.tls().cloned();
        let token = self.install(Stream::new(accepted.link, accepted.permit, true));
        #[cfg(feature = "tls")]
        if let (Some(config), Some(mut stream)) = (tls, self.stream(token)) {
            stream.secure_with(rustls::ServerConnection::new(config).map(Into::into));
        }
        token
    }

    pub fn adopt(&mut self, socket: Socket) -> io::Result<Token> {
        let link = Link::adopt(socket, &self.default_settings().socket)?;
        Ok(self.open_link(link))
    }

    /// Adds a connection as if it had been accepted, with the loop's settings.
    pub fn open_link(&mut self, link: Link) -> Token {
        self.install(Stream::new(link, self.defaults.duplicate(), true))
    }

    fn install(&mut self, stream: Stream) -> Token {
        let token = self.insert(Kind::Stream(stream), Interest::READ);
        self.register_stream(token);
        token
    }

    fn register_stream(&mut self, token: Token) {
        let registered = self.register(token);
        let Some(mut active) = self.stream(token) else { return };
        active.mark_dirty();
        if active.stream.link.is_handshaking() {
            active.start_idle_timeouts();
        }
        if let Err(error) = registered {
            active.abort(CloseReason::Io(error));
            // Close the socket now. Otherwise `extract` would deregister a descriptor that was never
            // registered.
            let peer = active.stream.link.peer_address().ok();
            active.stream.link.detach(peer);
        }
    }
}

impl Active<'_> {
    #[inline]
    pub fn settings(&self) -> &Settings {
        self.stream.permit.settings()
    }

    #[inline]
    fn state(&self) -> State {
        self.stream.state
    }

    #[inline]
    fn mark_dirty(&mut self) {
        self.common.lists.mark_dirty(self.token, self.entry);
    }

    /// Changes the limits, and the socket options that differ.
    pub fn configure(&mut self, settings: Settings) {
        if let Err(error) =
            self.stream.link.change_options(&self.settings().socket, &settings.socket)
        {
            self.abort(CloseReason::Io(error));
        }
        // A relay has back-pressure of its own.
        if let Some(pause) = settings.pause_when_unwritable.filter(|_| !self.state().is_relayed()) {
            self.stream.state.set_auto_pause(pause);
        }
        let has_new_idle_timeouts = settings.idle_timeouts != self.settings().idle_timeouts;
        self.stream.permit.set_settings(settings);
        if has_new_idle_timeouts && !self.state().is_connecting() {
            self.start_idle_timeouts();
        }
        self.recount_replies();
        self.apply_watermark(0);
        self.update_auto_pause();
        self.mark_dirty();
    }

    /// Takes back everything that the loop counts for this stream, which is leaving it.
    pub(super) fn leave_loop(&mut self) {
        self.common.ledger.release(self.stream.charged());
        self.stream.shared().for_each(|bytes| self.common.ledger.release_shared(bytes));
        self.common.metrics.pending_closes.subtract(u64::from(self.state().is_closing()));
    }

    /// The opposite of `leave_loop`.
    fn enter_loop(&mut self) {
        self.common.ledger.charge(self.stream.charged());
        self.stream.shared().for_each(|bytes| self.common.ledger.charge_shared(bytes));
        self.common.metrics.pending_closes.add(u64::from(self.state().is_closing()));
    }

    /// In a debug build, panics if the flags contradict each other or the stream's data.
    #[inline]
    fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let (state, extra) = (self.state(), self.stream.extra.as_deref());
        log::trace!("channel {}.{}: {state:?}", self.token.index, self.token.generation);
        state.check();
        assert_eq!(state.owes(), extra.and_then(|it| it.owed_replies) > Some(0), "{state:?}");
        assert_eq!(state.is_relayed(), extra.is_some_and(|it| it.partner.is_some()), "{state:?}");
        assert!(state.can_write() || self.stream.queued_bytes() == 0, "{state:?}");
        assert!(!state.drops_input() || self.stream.held.is_none(), "{state:?}");
    }
}

#[cfg(feature = "tls")]
impl Active<'_> {
    /// Starts TLS in mid-stream: after the queued output, and from the unconsumed input on.
    pub fn start_tls(&mut self, session: rustls::Connection) -> io::Result<()> {
        let state = self.state();
        let refusal = if self.stream.link.has_tls() {
            "the channel already uses TLS"
        } else if state.owes() {
            "TLS cannot start while replies are owed"
        } else if !state.can_write() || state.ends_output() || state.has_input_ended() {
            "TLS cannot start on a channel that is closing"
        } else {
            self.take_inbox();
            self.secure_with(Ok(session));
            self.stream.state.start_upgrade();
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, refusal))
    }

    fn secure_with(&mut self, session: Result<rustls::Connection, rustls::Error>) {
        // Output behind an ordered reply that is being written comes after the upgrade.
        let cleartext_bytes = self.stream.queue.as_ref().map_or(0, |queue| queue.front.len());
        match session {
            Ok(session) => self.stream.link.secure(session, cleartext_bytes),
            Err(error) => return self.abort(CloseReason::Tls(io::Error::other(error))),
        }
        self.stream.state.start_handshake();
        if !self.state().is_connecting() {
            self.start_idle_timeouts();
        }
        self.mark_dirty();
    }
}
