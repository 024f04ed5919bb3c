//! Replacing a stream's handler, and migrating a stream to another loop.

use super::{Context, Handler, LoopContext};
use crate::reactor::Successor;

impl<S> Context<'_, S> {
    /// Gives this channel to another handler, as for a protocol upgrade.
    ///
    /// Input stops now. Once no reply is owed, this handler gets `on_close(Replaced)` and its timers
    /// end; the new one gets `on_open`, then the input that was not consumed. The id stays. If the
    /// channel closes first or is in a relay, `handler` is dropped without a callback.
    pub fn replace_handler(&mut self, handler: impl Handler<S>) {
        self.hand_over(Successor::Here(Box::new(handler)));
    }

    /// Moves this channel to loop `to` of the group, with its unconsumed input, queued output and
    /// TLS session. `make` runs there, and builds its new handler.
    ///
    /// It goes as in [`replace_handler`](Self::replace_handler), except that the reason is
    /// `Migrated`, and that the id and any [`ChannelHandle`](crate::ChannelHandle) end too. If that
    /// loop has ended, the channel closes with an error.
    ///
    /// # Panics
    /// If the group has no loop `to`.
    pub fn migrate<H: Handler<S>>(
        &mut self,
        to: usize,
        make: impl FnOnce(&mut LoopContext<'_, S>) -> H + Send + 'static,
    ) {
        let count = self.group().loops().len();
        assert!(to < count, "cannot migrate to loop {to} in a group of {count}");
        self.hand_over(Successor::OnLoop(to, Box::new(|cx| Box::new(make(cx)))));
    }

    fn hand_over(&mut self, successor: Successor<S>) {
        let token = self.token;
        if self.channels.stream(token).is_some_and(|mut stream| stream.begin_handover()) {
            self.successors.insert(token, successor);
        }
    }
}
