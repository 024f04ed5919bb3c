//! Opening and closing a loop's listeners.

use super::{Handler, Io, LoopContext};
use crate::channel::{Acceptor, Listen};
use crate::reactor::{Admission, Listening, Placer};
use crate::selector::Token;
use crate::task::drop_contained;
use crate::transport::Address;
use std::cell::RefCell;
use std::io;
use std::rc::Rc;

impl<S> Io<S> {
    /// Listens on this loop, and serves each connection with the handler that `factory` makes for
    /// its peer. Returns the bound address, which has the port when 0 was asked for.
    pub fn listen<H: Handler<S>>(
        &mut self,
        on: impl Into<Listen>,
        mut factory: impl FnMut(&Address) -> H + 'static,
    ) -> io::Result<Address> {
        self.listen_with(on, move |_, peer| Some(factory(peer)))
    }

    /// Like [`listen`](Self::listen), with a factory that sees the loop and its state, and may turn
    /// a connection away by returning `None`.
    pub fn listen_with<H: Handler<S>>(
        &mut self,
        on: impl Into<Listen>,
        admit: impl FnMut(&mut LoopContext<'_, S>, &Address) -> Option<H> + 'static,
    ) -> io::Result<Address> {
        self.refuse_if_ended()?;
        let acceptors = on.into().bind(self.channels.default_settings(), 1)?.remove(0);
        // A name's addresses have a socket each, and share the factory. Its calls never nest.
        let admit = Rc::new(RefCell::new(admit));
        self.add_listeners(acceptors, || {
            let admit = Rc::clone(&admit);
            Admission::Local(Box::new(move |cx, peer| {
                Some(Box::new(admit.borrow_mut()(cx, peer)?))
            }))
        })
    }

    /// Closes this loop's listener on `address`, and says whether there was one. The connections
    /// that it accepted stay open.
    pub fn close_listener(&mut self, address: &Address) -> bool {
        let is_it = |_: &Token, listening: &mut Listening<S>| listening.address == *address;
        let closed = Vec::from_iter(self.listeners.extract_if(is_it));
        let was_there = !closed.is_empty();
        for (token, listening) in closed {
            drop_contained(self.channels.take_listener(token));
            self.deferred
                .push_back(Box::new(|reactor| reactor.drop_admission(listening.admission)));
        }
        was_there
    }

    pub(crate) fn add_placed(
        &mut self,
        acceptor: Acceptor,
        placer: Placer<S>,
    ) -> io::Result<Address> {
        self.add_listener(acceptor, Admission::Placed(placer))
    }

    /// Adds all the sockets of one `listen`, or none.
    pub(crate) fn add_listeners(
        &mut self,
        acceptors: Vec<Acceptor>,
        admission: impl Fn() -> Admission<S>,
    ) -> io::Result<Address> {
        let address = acceptors[0].address().clone();
        for (added, acceptor) in acceptors.into_iter().enumerate() {
            if let Err(error) = self.add_listener(acceptor, admission()) {
                if added > 0 {
                    self.close_listener(&address);
                }
                return Err(error);
            }
        }
        Ok(address)
    }

    fn add_listener(&mut self, acceptor: Acceptor, admission: Admission<S>) -> io::Result<Address> {
        let address = acceptor.address().clone();
        let token = self.channels.add_listener(acceptor)?;
        self.listeners
            .insert(token, Listening { address: address.clone(), admission: Some(admission) });
        Ok(address)
    }
}
