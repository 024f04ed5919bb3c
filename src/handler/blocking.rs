//! Work that would block a loop, and so runs on other threads: the user's jobs, and name lookups.

use super::{Context, Io};
use crate::selector::Token;
use crate::task::{Lane, Refused};
use crate::transport::{Address, Endpoint};
use std::io;
use std::net::SocketAddr;

impl<S> Io<S> {
    /// Runs blocking work on the group's [pool](crate::Builder::blocking_threads). Give the work a
    /// [`Reply`](crate::Reply) to answer through. It is refused when 65,536 jobs are waiting.
    ///
    /// These jobs share one queue for the loop. A handler calls [`Context::spawn_blocking`], which
    /// gives its channel a queue of its own.
    pub fn spawn_blocking<F: FnOnce() + Send + 'static>(&self, work: F) -> Result<(), Refused<F>> {
        self.group().blocking().spawn(self.lane(None), work)
    }

    pub(super) fn look_up(&mut self, token: Token, name: String) {
        let (handle, text) = (self.handle().clone(), name.clone());
        let named =
            move |error: io::Error| io::Error::new(error.kind(), format!("{text}: {error}"));
        let (host, port) = match Endpoint::parse(&name) {
            Ok(Endpoint::Name(host, port)) => (host, port),
            // Anything else needs no name server.
            parsed => {
                let found = parsed.and_then(|it| it.remote_addresses()).map_err(named);
                return self.channels.resolved(token, found.map(to_addresses));
            }
        };
        self.group().resolver().resolve(self.lane(Some(token)), host, port, move |found| {
            let found = found.map(to_addresses).map_err(named);
            handle.post(move |reactor| reactor.io.channels.resolved(token, found));
        });
    }

    /// Drops the lookup of a channel that has ended, and puts its jobs behind all others.
    pub(crate) fn abandon_blocking_work(&self, token: Token) {
        let lane = self.lane(Some(token));
        self.group().blocking().abandon(lane);
        self.group().resolver().forget(lane);
    }

    fn lane(&self, channel: Option<Token>) -> Lane {
        Lane { loop_serial: self.serial, channel: channel.map(|it| (it.index, it.generation)) }
    }
}

impl<S, K> Context<'_, S, K> {
    /// Runs blocking work on the group's [pool](crate::Builder::blocking_threads). Give the work a
    /// [`Reply`](crate::Reply) to answer through.
    ///
    /// The jobs that a channel orders on one loop start in order, and the channels take turns. Those of a
    /// channel that has failed or closed still run, but mostly after the others, and never on all of several threads.
    ///
    /// A channel with 64 jobs waiting is refused once 65,536 wait for open channels, or 131,072 in
    /// all. One with fewer is refused from 196,608 in all, and one with none from 262,144.
    pub fn spawn_blocking<F: FnOnce() + Send + 'static>(&self, work: F) -> Result<(), Refused<F>> {
        self.group().blocking().spawn(self.lane(Some(self.token)), work)
    }
}

fn to_addresses(found: Vec<SocketAddr>) -> Vec<Address> {
    found.into_iter().map(Address::Inet).collect()
}
