//! Dispatch to a UDP socket: one batch of its datagrams, within its share of the turn.

use super::EventLoop;
use crate::selector::Token;
use std::time::Duration;

/// After this many datagrams, a service reads no more from the socket.
const DATAGRAMS_PER_SERVICE: usize = 64;
/// After this long, a service leaves even the datagrams that it has read for the next turn.
const SERVICE_TIME: Duration = Duration::from_micros(250);

impl<S> EventLoop<S> {
    pub(super) fn read_datagrams(&mut self, token: Token) {
        let reactor = &mut self.reactor;
        let mut held = reactor.io.channels.source(token).and_then(|mut it| it.take_held());
        let is_fresh = held.is_none();
        let batch = held.as_mut().unwrap_or(&mut self.datagram_batch);
        let end = reactor.io.channels.clock().after(SERVICE_TIME);
        let (mut count, mut has_delivered) = (0, false);
        while reactor.io.failure.is_none()
            && let Some(mut source) = reactor.io.channels.source(token)
            && let Some(received) = source.receive(batch, is_fresh && count < DATAGRAMS_PER_SERVICE)
        {
            count += 1;
            has_delivered |= received.is_ok();
            reactor.call_datagram(token, |handler, cx| {
                received
                    .and_then(|(datagram, from)| handler.on_datagram(cx, datagram, from))
                    .or_else(|error| handler.on_error(cx, error))
            });
            if reactor.io.channels.clock().now() >= end {
                break;
            }
        }
        let rest = held.unwrap_or_else(|| self.datagram_batch.take_rest());
        if let Some(mut source) = reactor.io.channels.source(token) {
            source.hold(rest);
        }
        if has_delivered && reactor.io.failure.is_none() && reactor.io.channels.is_open(token) {
            reactor.call_datagram(token, |handler, cx| {
                handler.on_batch_end(cx).or_else(|error| handler.on_error(cx, error))
            });
        }
    }
}
