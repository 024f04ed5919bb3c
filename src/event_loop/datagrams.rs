//! Dispatch to a UDP socket: its datagrams, within its budget.

use super::EventLoop;
use crate::selector::Token;

const DATAGRAMS_PER_TURN: usize = 64;
/// More than any datagram, so that none is cut short.
const DATAGRAM_BUFFER_BYTES: usize = 64 * 1024;

impl<S> EventLoop<S> {
    pub(super) fn read_datagrams(&mut self, token: Token) {
        let (reactor, buffer) = (&mut self.reactor, &mut self.datagram_buffer);
        buffer.resize(DATAGRAM_BUFFER_BYTES, 0);
        for _ in 0..DATAGRAMS_PER_TURN {
            if reactor.io.failure.is_some() {
                return;
            }
            let received = reactor.io.channels.source(token).and_then(|mut it| it.receive(buffer));
            let Some(received) = received else { return };
            reactor.call_datagram(token, |handler, cx| {
                received
                    .and_then(|(len, from)| handler.on_datagram(cx, &buffer[..len], from))
                    .or_else(|error| handler.on_error(cx, error))
            });
        }
    }
}
