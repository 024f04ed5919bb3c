//! Carrying out a handover: a stream gets a new handler, on this loop or on another.

use super::{Occupant, Reactor};
use crate::channel::{CloseReason, Parcel};
use crate::handler::{Handler, LoopContext};
use crate::selector::Token;

type MakeHandler<S> = Box<dyn FnOnce(&mut LoopContext<'_, S>) -> Box<dyn Handler<S>> + Send>;

/// The handler that takes a stream over once the present one owes no more replies.
pub(crate) enum Successor<S: 'static> {
    Here(Box<dyn Handler<S>>),
    /// The stream moves to the loop with this index. Its handler is built there, because handlers
    /// need not be `Send`.
    OnLoop(usize, MakeHandler<S>),
}

impl<S> Reactor<S> {
    /// Closes the stream's present handler, and gives the stream to its successor.
    pub fn hand_over(&mut self, token: Token) {
        match self.io.successors.remove(&token) {
            Some(Successor::Here(handler)) => {
                self.dismiss_for_successor(token, CloseReason::Replaced);
                self.io.seat(token, Occupant::Stream(handler));
                if let Some(mut stream) = self.io.channels.stream(token) {
                    stream.change_handler();
                }
            }
            Some(Successor::OnLoop(to, make)) => self.migrate(token, to, make),
            None => unreachable!("a handover begins with its successor"),
        }
    }

    fn dismiss_for_successor(&mut self, token: Token, reason: CloseReason) {
        if let Some(mut stream) = self.io.channels.stream(token) {
            stream.dismiss();
        }
        self.dismiss(token, reason);
    }

    fn migrate(&mut self, token: Token, to: usize, make: MakeHandler<S>) {
        let target = self.io.group().loops()[to].clone();
        if !target.is_alive() {
            self.io.channels.close(token, CloseReason::MigrationFailed);
            return self.discard(make);
        }
        self.dismiss_for_successor(token, CloseReason::Migrated);
        if let Some(parcel) = self.io.channels.pack(token) {
            let refused = target.send_connection((parcel, make), Self::receive_migrated);
            self.discard(refused);
        }
    }

    /// Builds the handler for a stream that has arrived from another loop, and adds both to this
    /// one.
    fn receive_migrated(&mut self, (parcel, make): (Parcel, MakeHandler<S>)) {
        if let Some(handler) = self.guard("a migration's factory", make)
            && let Some(token) = self.io.channels.unpack(parcel)
        {
            self.io.seat(token, Occupant::Stream(handler));
        }
    }
}
