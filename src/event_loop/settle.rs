//! The settle phase: flush the channels that changed, and give their handlers what is due.

use super::EventLoop;
use crate::channel::Notice;
use crate::reactor::with_any_handler;
use crate::selector::Token;

/// Callbacks that one channel gets in one pass. A producer's `on_writable` could go on for ever.
const NOTICES_PER_PASS: usize = 4;

impl<S> EventLoop<S> {
    /// Settles the channels that have changed, and returns whether there were any.
    pub(super) fn settle(&mut self) -> bool {
        let count = self.reactor.io.channels.dirty_count();
        self.reactor.io.channels.send_gathered();
        for _ in 0..count {
            if let Some(token) = self.reactor.io.channels.pop_dirty() {
                self.settle_channel(token);
            }
        }
        // Those callbacks may have written to other channels, and a turn never ends holding output.
        self.reactor.io.channels.flush_dirty();
        self.reactor.io.channels.manage_memory();
        self.reactor.io.channels.check_ledger();
        count > 0
    }

    #[inline]
    pub(super) fn settle_channel(&mut self, token: Token) {
        for _ in 0..NOTICES_PER_PASS {
            if self.has_failed() && !self.has_ended {
                break;
            }
            match self.reactor.io.channels.advance(token) {
                Some(notice) => self.notify(token, notice),
                None => return,
            }
        }
        self.reactor.io.channels.settle_later(token);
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
