//! Sending a connection or a listener to a loop, or to another if that one fails before taking it.

use super::Reactor;
use crate::handler::GroupHandle;

type Receive<S, T> = fn(&mut Reactor<S>, T);

/// A connection or listener on its way to a loop. A loop that fails drops its queued tasks, so
/// dropping a delivery that has not arrived sends it on to the next live loop.
struct Delivery<S: 'static, T: Send + 'static> {
    payload: Option<T>,
    receive: Receive<S, T>,
    group: GroupHandle<S>,
    first: usize,
}

impl<S: 'static> GroupHandle<S> {
    /// Sends `payload` to the first live loop, counting from `first`, which passes it to `receive`.
    /// If every loop has ended, the payload is dropped.
    pub(super) fn deliver<T: Send + 'static>(
        &self,
        first: usize,
        payload: T,
        receive: Receive<S, T>,
    ) {
        let mut delivery = Delivery { payload: Some(payload), receive, group: self.clone(), first };
        for target in self.starting_at(first) {
            match target.send_connection(delivery, Delivery::arrive) {
                Ok(()) => return,
                Err(refused) => delivery = refused,
            }
        }
        delivery.payload = None;
    }
}

impl<S, T: Send> Delivery<S, T> {
    fn arrive(reactor: &mut Reactor<S>, mut delivery: Self) {
        if let Some(payload) = delivery.payload.take() {
            (delivery.receive)(reactor, payload);
        }
    }
}

impl<S, T: Send> Drop for Delivery<S, T> {
    fn drop(&mut self) {
        if let Some(payload) = self.payload.take() {
            self.group.deliver(self.first, payload, self.receive);
        }
    }
}
