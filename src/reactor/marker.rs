//! Back-pressure from other loops: a channel waits until they reach the work that it has sent.

use super::{Reactor, sender};
use crate::channel::Medium;
use crate::handler::{Io, LoopHandle};
use crate::selector::Token;
use crate::task::{Mailbox, Task};
use std::sync::Arc;

/// It follows a channel's work through each loop's queue, and repays the debt when the last copy is
/// dropped. That happens whether the loop runs its tasks or fails.
struct Marker<S: 'static> {
    home: LoopHandle<S>,
    token: Token,
}

impl<S> Drop for Marker<S> {
    fn drop(&mut self) {
        let token = self.token;
        self.home.post(move |reactor| reactor.io.channels.repay(token));
    }
}

impl<S> Reactor<S> {
    /// Runs `work`, which follows from a channel's input outside that channel's turn, at its expense.
    #[inline]
    pub fn work_for(&mut self, token: Token, work: impl FnOnce(&mut Self)) {
        self.io.cause = Some(token);
        sender::set_serving(true);
        work(self);
        sender::set_serving(false);
        self.io.cause = None;
        self.io.charge_for_sent_work(token);
    }
}

impl<S> Io<S> {
    /// Charges the channel if this thread has just sent work to a loop that is behind.
    #[inline]
    pub(crate) fn charge_for_sent_work(&mut self, token: Token) {
        if let Some(behind) = sender::take_behind() {
            self.charge_until_reached(token, &behind);
        }
    }

    /// Gives the channel a debt until each of `loops` has run what has been sent to it so far.
    #[cold]
    fn charge_until_reached(&mut self, token: Token, loops: &[Arc<Mailbox>]) {
        // Pausing a UDP socket for one stuck loop would silence all its peers.
        let is_udp = matches!(self.channels.medium(token), Some(Medium::Datagrams(_)));
        if is_udp || !self.channels.charge(token) {
            return;
        }
        let marker = Arc::new(Marker { home: self.handle().clone(), token });
        for mailbox in loops {
            let marker = Arc::clone(&marker);
            mailbox.post(Task::new(|_| drop(marker)));
        }
    }
}
