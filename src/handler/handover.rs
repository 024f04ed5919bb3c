//! Replacing a stream's handler, and migrating a stream to another loop.

use super::{Context, Handler, LoopContext};
use crate::reactor::Successor;
use std::io;

impl<S> Context<'_, S> {
    /// Gives this channel to another handler, as for a protocol upgrade.
    ///
    /// Input stops now. Once no reply is owed, this handler gets `on_close(Replaced)` and its timers
    /// end; the new one gets `on_open`, then the input that was not consumed. The id stays. If the
    /// channel closes first or another successor is named, `handler` is dropped without a callback.
    ///
    /// A channel that is closing or in a relay keeps its handler, and a warning in the log says so.
    /// [`try_replace_handler`](Self::try_replace_handler) returns that as an error.
    pub fn replace_handler(&mut self, handler: impl Handler<S>) {
        let result = self.try_replace_handler(handler);
        self.warn_of_refusal(result);
    }

    /// Like [`replace_handler`](Self::replace_handler).
    ///
    /// # Errors
    /// Of kind `InvalidInput`, naming the cause, if the channel is closing or in a relay.
    pub fn try_replace_handler(&mut self, handler: impl Handler<S>) -> io::Result<()> {
        self.hand_over(Successor::Here(Box::new(handler)))
    }

    /// Moves this channel to loop `to` of the group, with its unconsumed input, queued output and
    /// TLS session. `make` runs there, and builds its new handler.
    ///
    /// It goes as in [`replace_handler`](Self::replace_handler), except that the reason is
    /// `Migrated`, and that the id and any [`ChannelHandle`](crate::ChannelHandle) end too. If that
    /// loop has ended, the channel closes with [`MigrationFailed`](crate::CloseReason::MigrationFailed).
    ///
    /// # Panics
    /// If the group has no loop `to`.
    pub fn migrate<H: Handler<S>>(
        &mut self,
        to: usize,
        make: impl FnOnce(&mut LoopContext<'_, S>) -> H + Send + 'static,
    ) {
        let result = self.try_migrate(to, make);
        self.warn_of_refusal(result);
    }

    /// Like [`migrate`](Self::migrate).
    ///
    /// # Errors
    /// Of kind `InvalidInput`, naming the cause, if the channel is closing or in a relay.
    ///
    /// # Panics
    /// If the group has no loop `to`.
    pub fn try_migrate<H: Handler<S>>(
        &mut self,
        to: usize,
        make: impl FnOnce(&mut LoopContext<'_, S>) -> H + Send + 'static,
    ) -> io::Result<()> {
        let count = self.group().loops().len();
        assert!(to < count, "cannot migrate to loop {to} in a group of {count}");
        self.hand_over(Successor::OnLoop(to, Box::new(|cx| Box::new(make(cx)))))
    }

    fn hand_over(&mut self, successor: Successor<S>) -> io::Result<()> {
        let token = self.token;
        self.channels.stream(token).ok_or(io::ErrorKind::NotConnected)?.begin_handover()?;
        self.successors.insert(token, successor);
        Ok(())
    }

    fn warn_of_refusal(&self, result: io::Result<()>) {
        if let Err(error) = result {
            log::warn!("channel {}: {error}", self.id());
        }
    }
}
