//! The dispatch phase: each ready channel reads within its budget.

use super::EventLoop;
use super::floods::Share;
use crate::channel::{Medium, Reading, Step};
use crate::handler::{Context, Readiness};
use crate::reactor::Occupant;
use crate::selector::Token;

impl<S> EventLoop<S> {
    pub(super) fn dispatch(&mut self) {
        let channels = &self.reactor.io.channels;
        let (greedy, ready) = (channels.greedy_count(), channels.ready_count());
        let received_before = channels.received_bytes();
        for _ in greedy..ready {
            self.serve_next(false, usize::MAX);
        }
        if greedy > 0 {
            let received = self.reactor.io.channels.received_bytes() - received_before;
            let share = self.floods.share(self.now(), received, ready - greedy);
            self.serve_greedy(greedy, share);
        }
        let has_greedy = self.reactor.io.channels.greedy_count() > 0;
        self.floods.waiting_since = has_greedy.then(|| self.now());
    }

    fn serve_greedy(&mut self, count: usize, share: Share) {
        for _ in 0..count {
            self.serve_next(true, share.bytes_each);
            if self.now() > share.end {
                break;
            }
        }
    }

    #[inline]
    fn serve_next(&mut self, is_greedy: bool, budget_bytes: usize) {
        if self.has_failed() {
            return;
        }
        let channels = &mut self.reactor.io.channels;
        let Some(token) = channels.pop_ready(is_greedy) else { return };
        match channels.begin_reading(token, budget_bytes) {
            Some(reading) => self.read_stream(token, reading),
            None => match channels.medium(token) {
                Some(Medium::Datagrams(_)) => self.read_datagrams(token),
                Some(Medium::Raw(_)) => self.read_raw(token),
                None => self.reactor.accept(token),
            },
        }
        if self.reactor.io.channels.joins_gathered(token) {
            self.reactor.io.channels.settle_later(token);
        } else {
            // At once, while the socket and the reply are still in the cache.
            self.settle_channel(token);
        }
    }

    #[inline]
    fn read_stream(&mut self, token: Token, mut reading: Reading) {
        let reactor = &mut self.reactor;
        while reactor.io.failure.is_none()
            && let Some(step) = reactor.io.channels.next_input(token, &mut reading)
        {
            let input = reading.unread();
            let consumed = reactor.call_stream(token, |handler, cx| match step {
                // The rest is dropped, unless this call starts a relay or a handover.
                Step::Eof => handler.on_eof(cx, input).map(|()| 0),
                Step::Data => handler.on_read(cx, input).inspect(|&count| {
                    assert!(
                        count <= input.len(),
                        "on_read consumed {count} of {} bytes",
                        input.len()
                    );
                }),
            });
            reactor.io.channels.consume(token, &mut reading, consumed.unwrap_or(0));
        }
        reactor.io.channels.end_reading(token, reading);
    }

    fn read_raw(&mut self, token: Token) {
        if !self.reactor.io.channels.source(token).is_some_and(|source| source.should_read()) {
            return;
        }
        let readiness = self.reactor.call(token, |occupant, cx| match occupant {
            Occupant::Ready(handler) => handler.on_readable(&mut Context::new(cx, token)),
            _ => unreachable!("a raw descriptor has a ready handler"),
        });
        if let Some(mut source) = self.reactor.io.channels.source(token)
            && readiness == Some(Readiness::Drained)
        {
            source.set_drained();
        }
    }
}
