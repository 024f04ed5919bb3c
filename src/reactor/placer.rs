//! Handing each connection that a group's listener accepts to the loop that will serve it.

use super::{Occupant, Reactor};
use crate::channel::Accepted;
use crate::handler::{GroupHandle, Handler, Load, LoopContext, Placement};
use crate::transport::Address;
use std::net::IpAddr;
use std::sync::Arc;

type Factory<S> =
    Arc<dyn Fn(&mut LoopContext<'_, S>, &Address) -> Option<Box<dyn Handler<S>>> + Send + Sync>;

/// The part of a group's listener that hands connections to loops.
pub(crate) struct Placer<S: 'static> {
    /// `None` keeps each connection on the loop that accepted it.
    placement: Option<Placement>,
    factory: Factory<S>,
    next: usize,
    /// A connection that has not been handed off yet, and the index of its loop. It stays here
    /// while that loop's hand-off queue is full.
    waiting: Option<(usize, Accepted)>,
}

impl<S> Placer<S> {
    pub fn new<H: Handler<S>>(
        placement: Option<Placement>,
        admit: Arc<impl Fn(&mut LoopContext<'_, S>, &Address) -> Option<H> + Send + Sync + 'static>,
    ) -> Self {
        let factory: Factory<S> = Arc::new(move |cx, peer| Some(Box::new(admit(cx, peer)?)));
        Self { placement, factory, next: 0, waiting: None }
    }

    /// Chooses the connection's loop, and keeps the connection for `deliver`. If the user's
    /// placement function panics, the connection is closed.
    pub(super) fn place(&mut self, reactor: &mut Reactor<S>, accepted: Accepted) {
        let here = reactor.io.index();
        let choose = |cx: &mut LoopContext<'_, S>| self.choose(cx.group(), here, &accepted.peer);
        self.waiting = reactor.guard("a placement function", choose).map(|to| (to, accepted));
    }

    /// Hands the waiting connection, if any, to its loop or to the next live one. Returns `false`
    /// if that loop's hand-off queue is full, in which case the connection goes on waiting.
    pub(super) fn deliver(&mut self, reactor: &mut Reactor<S>, ignores_limit: bool) -> bool {
        let Some((first, accepted)) = self.waiting.take() else { return true };
        let group = reactor.io.group();
        let Some(target) = group.starting_at(first).find(|it| it.is_alive()) else { return true };
        if target.index() == reactor.io.index() {
            reactor.admit(accepted, &*self.factory);
        } else if ignores_limit || target.arriving() < group.handoff_queue_limit() {
            let payload = (accepted, Arc::clone(&self.factory));
            group.deliver(target.index(), payload, |reactor, (accepted, factory)| {
                reactor.admit(accepted, &*factory);
            });
        } else {
            self.waiting = Some((first, accepted));
        }
        self.waiting.is_none()
    }

    fn choose(&mut self, group: &GroupHandle<S>, here: usize, peer: &Address) -> usize {
        let hash = |ip: IpAddr, port: &[u8]| match ip {
            IpAddr::V4(ip) => group.route([&ip.octets()[..], port].concat()).index(),
            IpAddr::V6(ip) => group.route([&ip.octets()[..], port].concat()).index(),
        };
        match (&self.placement, peer.ip().zip(peer.inet())) {
            (None, _) => here,
            (Some(Placement::Custom(choose)), _) => choose(peer, &loads(group)),
            (Some(Placement::RoundRobin), _) | (_, None) => {
                let next = (self.next + 1) % group.loops().len();
                std::mem::replace(&mut self.next, next)
            }
            (Some(Placement::PeerIp), Some((ip, _))) => hash(ip, &[]),
            (_, Some((ip, address))) => hash(ip, &address.port().to_be_bytes()),
        }
    }
}

fn loads<S: 'static>(group: &GroupHandle<S>) -> Vec<Load> {
    Vec::from_iter(group.loops().iter().map(|handle| Load {
        channels: handle.member.metrics.open_channels.get() as usize + handle.arriving(),
        pending_tasks: handle.member.mailbox.counts().pending,
        is_alive: handle.is_alive(),
    }))
}

impl<S> Reactor<S> {
    /// Asks `factory` for the connection's handler, and opens the channel. If the factory declines
    /// or panics, the connection is closed.
    pub(super) fn admit(
        &mut self,
        accepted: Accepted,
        factory: impl FnOnce(&mut LoopContext<'_, S>, &Address) -> Option<Box<dyn Handler<S>>>,
    ) {
        if let Some(Some(handler)) =
            self.guard("a listener's factory", |cx| factory(cx, &accepted.peer))
        {
            let token = self.io.channels.open_accepted(accepted);
            self.io.seat(token, Occupant::Stream(handler));
        }
    }
}
