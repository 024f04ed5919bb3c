//! The operations that every channel has, each passed on to the channel's kind.

use super::table::Kind;
use super::{Channels, CloseReason, Idle};
use crate::selector::{Event, Token};
use crate::task::{catch, drop_contained};
use crate::timer::Nanos;
use std::io;

/// A callback that is due.
pub(crate) enum Notice {
    Open,
    /// A mid-stream TLS handshake has finished.
    Secured,
    Writable,
    /// A closing stream is writable. The caller runs `on_writable`, then `end_answer`.
    WritableWhileClosing,
    Idle(Idle),
    Hangup,
    Shutdown,
    /// A datagram could not be sent.
    SendFailed(io::Error),
    /// The handler's successor can take over.
    Handover,
    /// The connection failed while a handover waits for replies, whose workers are to learn of it.
    RepliesLost,
    /// The caller runs `on_closing`, then gives the reason back to `end_last_words`.
    Closing(CloseReason),
    /// The caller runs `on_close`, then `remove`.
    Closed(CloseReason),
}

impl Channels {
    /// Whether the channel is live and has not ended. One that has ended gets only its last callbacks.
    #[inline]
    pub fn is_open(&self, token: Token) -> bool {
        self.slots.get(token).is_some_and(|slot| match &slot.kind {
            Kind::Stream(stream) => !stream.is_dead(),
            Kind::Source(source) => !source.is_dead(),
            Kind::Listener(_) | Kind::Attempt(_) => true,
        })
    }

    /// Records an event, and returns whether it was for a live channel.
    #[inline]
    pub fn note(&mut self, event: Event) -> bool {
        match self.stream(event.token) {
            Some(mut stream) => stream.note(event),
            None => return self.note_for_other(event),
        }
        true
    }

    fn note_for_other(&mut self, event: Event) -> bool {
        let token = event.token;
        if !self.is_live(token) {
            return false;
        }
        if let Some(mut source) = self.source(token) {
            source.note(event);
        } else if let Some(mut listener) = self.listener(token) {
            listener.note_readable();
        } else {
            self.check_attempt(token);
        }
        true
    }

    /// Handles the timer of a channel, which was set for `deadline`.
    pub(super) fn expire(&mut self, token: Token, deadline: Nanos, now: Nanos) {
        if let Some(mut source) = self.source(token) {
            source.expire();
        } else if let Some(mut listener) = self.listener(token) {
            listener.resume();
        } else {
            self.expire_stream(token, deadline, now);
        }
    }

    /// Flushes the channel and returns its next notice. With none left, it is no longer dirty.
    #[inline]
    pub fn advance(&mut self, token: Token) -> Option<Notice> {
        match self.stream(token) {
            Some(stream) if stream.involves_others() => self.advance_with_others(token),
            Some(mut stream) => {
                stream.flush();
                stream.advance()
            }
            None => self.advance_other(token),
        }
    }

    fn advance_other(&mut self, token: Token) -> Option<Notice> {
        if let Some(mut source) = self.source(token) {
            return source.advance();
        }
        self.slots.get_mut(token)?.entry.mark_clean();
        None
    }

    /// Puts off the notices of a channel that has had its share of them. A stream whose handler
    /// `is_producing` goes on in the bulk lane, and any other channel in the next pass.
    pub fn put_off_notices(&mut self, token: Token, is_producing: bool) {
        match self.stream(token).filter(|_| is_producing) {
            Some(mut stream) => {
                stream.flush();
                stream.continue_in_bulk();
            }
            None => self.settle_later(token),
        }
    }

    /// Sends what the dirty channels have queued, and leaves them dirty.
    pub fn flush_dirty(&mut self) {
        for position in 0..self.dirty_count() {
            let token = self.common.lists.dirty()[position];
            if let Some(mut stream) = self.stream(token) {
                stream.flush();
            } else if let Some(mut source) = self.source(token) {
                source.flush();
            }
        }
    }

    /// Makes `on_shutdown` due for every channel, and for later ones once they open.
    pub fn begin_shutdown(&mut self) {
        self.common.is_shutting_down = true;
        for token in self.tokens() {
            if let Some(mut stream) = self.stream(token) {
                stream.note_shutdown();
            } else if let Some(mut source) = self.source(token) {
                source.mark_dirty();
            }
        }
    }

    /// Keeps the last quarter of the time until a shutdown's `deadline` for finishing the output.
    pub fn note_shutdown_deadline(&mut self, deadline: Nanos) {
        let reserve = deadline.saturating_sub(self.clock().now()) / 4;
        self.common.serves_until = self.common.serves_until.min(deadline - reserve);
    }

    /// Ends a channel of any kind at once.
    pub fn abort(&mut self, token: Token, reason: CloseReason) {
        if let Some(mut stream) = self.stream(token) {
            stream.abort(reason);
        } else if let Some(mut source) = self.source(token) {
            source.abort(reason);
        }
    }

    /// Ends a channel of any kind once its output is delivered.
    pub fn close(&mut self, token: Token, reason: CloseReason) {
        if let Some(mut stream) = self.stream(token) {
            stream.close_with(reason);
        } else if let Some(mut source) = self.source(token) {
            source.close_with(reason);
        }
    }

    /// Notes that a stream's output is incomplete. Other channels have no end to their output.
    pub fn cut_output(&mut self, token: Token) {
        if let Some(mut stream) = self.stream(token) {
            stream.cut_output();
        }
    }

    /// Counts and logs the end of a handler's service.
    pub fn record_close(&mut self, token: Token, reason: &CloseReason) {
        match reason {
            CloseReason::Replaced | CloseReason::Migrated => self.common.metrics.handovers.add(1),
            _ => self.common.metrics.count_close(reason.label()),
        }
        let level = reason.log_level();
        if log::log_enabled!(level) {
            let peer = self.view(token).and_then(|it| it.link().peer_address().ok());
            let peer = peer.map(|peer| format!(" (peer {peer})")).unwrap_or_default();
            // Printing a handler's error runs the user's code, which may panic.
            let reason = catch(|| reason.to_string()).unwrap_or_else(|_| reason.label().into());
            log::log!(level, "channel {}{peer}: {reason}", self.shown(token));
        }
        self.end_relay(token, reason);
    }

    /// Closes the descriptor of a channel that has had `on_close`.
    pub fn remove(&mut self, token: Token) {
        self.cancel_attempts(token);
        if let Some(mut stream) = self.stream(token) {
            stream.leave_loop();
        } else if let Some(mut source) = self.source(token) {
            source.discard();
        }
        // Its settings and TLS session may be the last holders of the user's hooks.
        drop_contained(self.extract(token));
        if self.slots.with_handlers() == 0 {
            self.common.spares.clear();
            self.common.file_block = Vec::new();
        }
    }

    /// Closes every descriptor that is left.
    pub fn clear(&mut self) {
        for token in self.tokens() {
            if self.is_live(token) {
                self.abort(token, CloseReason::LoopEnded);
                self.remove(token);
            }
        }
    }

    /// In a debug build, panics if the ledger is not the sum over the channels.
    pub fn check_ledger(&self) {
        // A large table is checked less often, so that a turn stays cheap.
        let period = self.slots.len() as u64 / 64 + 1;
        if !cfg!(debug_assertions) || !(self.common.callback / 2).is_multiple_of(period) {
            return;
        }
        let (mut owned, mut shared_chunks) = (0, 0);
        for (_, slot) in self.slots.iter() {
            match &slot.kind {
                Kind::Stream(stream) => {
                    owned += stream.charged();
                    shared_chunks += stream.shared().count();
                }
                Kind::Source(source) => owned += source.charged(),
                Kind::Listener(_) | Kind::Attempt(_) => {}
            }
        }
        let ledger = &self.common.ledger;
        assert_eq!((owned as u64, shared_chunks), (ledger.owned(), ledger.shared_chunks()));
    }
}
