//! Accepting connections, and closing a loop's listeners or moving them to another loop.

use super::{Placer, Reactor};
use crate::channel::Acceptor;
use crate::handler::{Handler, LoopContext};
use crate::selector::Token;
use crate::transport::Address;

/// A listener tries to accept at most this often in one turn, so that other channels get served.
const ACCEPT_BUDGET: usize = 64;

type LocalFactory<S> =
    Box<dyn FnMut(&mut LoopContext<'_, S>, &Address) -> Option<Box<dyn Handler<S>>>>;

/// The reactor's half of a listener. Its socket is in the channel table.
pub(crate) struct Listening<S: 'static> {
    pub address: Address,
    /// This is `None` during `accept`, which takes it out so that the factory can borrow the loop.
    pub admission: Option<Admission<S>>,
}

/// How a listener's connections get their handlers.
pub(crate) enum Admission<S: 'static> {
    /// The listener belongs to one loop, which serves all its connections.
    Local(LocalFactory<S>),
    /// The listener belongs to the group, and spreads its connections over the loops.
    Placed(Placer<S>),
}

impl<S> Reactor<S> {
    /// Accepts the listener's waiting connections, up to the budget for one turn.
    pub fn accept(&mut self, token: Token) {
        let listening = self.io.listeners.get_mut(&token);
        let Some(mut admission) = listening.and_then(|it| it.admission.take()) else { return };
        for tries in 0..=ACCEPT_BUDGET {
            if let Admission::Placed(placer) = &mut admission
                && !placer.deliver(self, false)
            {
                self.io.channels.listener(token).iter_mut().for_each(|it| it.back_off());
            }
            if tries == ACCEPT_BUDGET
                || self.io.failure.is_some()
                || !self.io.channels.listener(token).is_some_and(|it| it.can_accept())
            {
                break;
            }
            let handle = self.io.handle().clone();
            let resume = move || {
                handle.post(move |reactor| {
                    reactor.io.channels.listener(token).iter_mut().for_each(|it| it.resume())
                })
            };
            let listener = self.io.channels.listener(token);
            let Some(accepted) = listener.and_then(|mut it| it.accept(|| Box::new(resume))) else {
                continue;
            };
            match &mut admission {
                Admission::Local(factory) => self.admit(accepted, factory),
                Admission::Placed(placer) => placer.place(self, accepted),
            }
        }
        self.io.channels.listener(token).iter_mut().for_each(|it| it.end_turn());
        match self.io.listeners.get_mut(&token) {
            Some(listening) => listening.admission = Some(admission),
            None => self.drop_admission(Some(admission)),
        }
    }

    /// Closes every listener. If the group lives on, its listeners move to another loop.
    pub fn release_listeners(&mut self) {
        for (token, listening) in std::mem::take(&mut self.io.listeners) {
            match (self.io.channels.take_listener(token), listening.admission) {
                (Some(acceptor), Some(Admission::Placed(placer)))
                    if !self.io.channels.is_shutting_down() =>
                {
                    self.move_to_live_loop((acceptor, placer));
                }
                (acceptor, admission) => {
                    self.discard(acceptor);
                    self.drop_admission(admission);
                }
            }
        }
    }

    /// Sends a group's listener from this failed loop to the next live one.
    fn move_to_live_loop(&mut self, mut listener: (Acceptor, Placer<S>)) {
        listener.1.deliver(self, true);
        let take_over = |reactor: &mut Self, (acceptor, placer)| {
            if let Err(error) = reactor.io.add_placed(acceptor, placer) {
                log::error!("cannot take over a failed loop's listener: {error}");
            }
        };
        // If no loop is left, this drops the listener and the user's factory, whose destructor may
        // panic. That is why the call is guarded.
        self.guard("a destructor", |cx| cx.group().deliver(cx.index(), listener, take_over));
    }

    /// Drops a closed listener's factory. A connection that it had accepted but not yet handed off
    /// is sent to its loop first, so that it is not lost.
    pub fn drop_admission(&mut self, mut admission: Option<Admission<S>>) {
        if let Some(Admission::Placed(placer)) = &mut admission {
            placer.deliver(self, true);
        }
        self.discard(admission);
    }
}
