//! The settle phase: flush the channels that changed, and give their handlers what is due.

use super::EventLoop;
use crate::channel::Notice;
use crate::reactor::{Slice, sender, with_any_handler};
use crate::selector::Token;
use std::time::Duration;

/// Callbacks that one channel gets in one pass. A producer's `on_writable` could go on for ever.
const NOTICES_PER_PASS: usize = 4;

impl<S> EventLoop<S> {
    /// Settles the channels that have changed, and returns whether there were any.
    pub(super) fn settle(&mut self) -> bool {
        let count = self.reactor.io.channels.dirty_count();
        // Other loops can work on what they were asked while this one sends.
        sender::send_unsent();
        if count > 0 {
            self.reactor.io.channels.send_gathered();
            self.settle_dirty(count);
            sender::send_unsent();
            // Those callbacks may have written to other channels, and that output is sent in this turn.
            self.reactor.io.channels.flush_dirty();
        }
        self.reactor.io.channels.manage_memory();
        self.reactor.io.channels.check_ledger();
        count > 0
    }

    /// The pass is always finished before other work may add to it. But a long one, as after a write
    /// to every channel, stops now and then for the small requests.
    fn settle_dirty(&mut self, count: usize) {
        let may_stop = count > 1 && !self.is_hosted && !self.has_ended;
        let (mut slice, mut done) =
            (may_stop.then(|| Slice::new(self.now(), self.shares.settle_slice())), 0);
        for _ in 0..count {
            let Some(token) = self.reactor.io.channels.pop_dirty() else { continue };
            self.settle_channel(token);
            done += 1;
            if slice.as_ref().is_some_and(|it| it.is_over_at(self.now(), done)) {
                self.interlude();
                (slice, done) = (Some(Slice::new(self.now(), self.shares.settle_slice())), 0);
            }
        }
    }

    #[cold]
    fn interlude(&mut self) {
        self.is_in_interlude = true;
        match self.select(Some(Duration::ZERO), true) {
            Ok(()) => self.serve_requests(),
            Err(error) => self.reactor.io.fail_loop(error),
        }
        sender::send_unsent();
        self.is_in_interlude = false;
    }

    #[inline]
    pub(super) fn settle_channel(&mut self, token: Token) {
        let mut is_producing = false;
        for _ in 0..NOTICES_PER_PASS {
            if self.has_failed() && !self.has_ended {
                return self.reactor.io.channels.settle_later(token);
            }
            let Some(notice) = self.reactor.io.channels.advance(token) else { return };
            is_producing = matches!(notice, Notice::Writable | Notice::WritableWhileClosing);
            self.notify(token, notice);
            if is_producing && self.shares.is_alert() {
                break;
            }
        }
        self.reactor.io.channels.put_off_notices(token, is_producing && !self.has_ended);
    }

    fn notify(&mut self, token: Token, notice: Notice) {
        let reactor = &mut self.reactor;
        match notice {
            Notice::Open => with_any_handler!(reactor, token, |it, cx| it.on_open(cx)),
            Notice::Writable => with_any_handler!(reactor, token, |it, cx| {
                it.on_writable(cx).inspect_err(|_| cx.channels.cut_output(token))
            }),
            Notice::WritableWhileClosing => {
                reactor.call_producer(token, |it, cx| it.on_writable(cx));
                reactor.io.channels.stream(token).map(|mut stream| stream.end_answer())
            }
            Notice::Hangup => reactor.call_stream(token, |it, cx| it.on_hangup(cx)),
            Notice::RepliesLost => {
                reactor.io.replies.close_paths(token);
                None
            }
            Notice::Closing(reason) => {
                reactor.announce_closing(token, reason);
                None
            }
            Notice::Shutdown => with_any_handler!(reactor, token, |it, cx| it.on_shutdown(cx)),
            Notice::Secured => reactor.call_stream(token, |it, cx| it.on_secured(cx)),
            Notice::Idle(idle) => reactor.call_stream(token, |it, cx| it.on_idle(cx, idle)),
            Notice::SendFailed(error) => {
                reactor.call_datagram(token, |it, cx| it.on_error(cx, error))
            }
            Notice::Handover => {
                reactor.hand_over(token);
                None
            }
            Notice::Closed(reason) => {
                reactor.close(token, reason);
                None
            }
        };
    }
}
