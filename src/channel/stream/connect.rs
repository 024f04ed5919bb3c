//! Connecting: attempts race, a little apart, and the first to succeed becomes the stream's socket.

use super::Stream;
use crate::channel::config::Place;
use crate::channel::table::Kind;
use crate::channel::{Channels, CloseReason, Permit, Target};
use crate::selector::{Interest, Token};
use crate::timer::Nanos;
use crate::transport::{Address, Link, SocketOptions};
use rustix::fd::BorrowedFd;
use std::collections::VecDeque;
use std::io;

/// RFC 8305's "Connection Attempt Delay".
const HEAD_START: Nanos = 250_000_000;

pub(super) struct Dial {
    /// `None` until the name is resolved.
    untried: Option<VecDeque<Address>>,
    attempts: Vec<Token>,
    next_attempt: Nanos,
    deadline: Nanos,
    last_error: Option<io::Error>,
}

pub(in crate::channel) struct Attempt {
    link: Link,
    /// Where it connects, and the options that its socket was given.
    origin: Box<(Address, SocketOptions)>,
    owner: Token,
}

impl Attempt {
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.link.fd()
    }
}

impl Dial {
    pub fn next_deadline(&self) -> Nanos {
        let has_untried = self.untried.as_ref().is_some_and(|untried| !untried.is_empty());
        if has_untried { self.deadline.min(self.next_attempt) } else { self.deadline }
    }

    /// Keeps the error, and makes the next attempt due, since it need not wait for one that failed.
    fn note_failure(&mut self, address: &Address, error: io::Error) {
        self.last_error = Some(io::Error::new(error.kind(), format!("{address}: {error}")));
        self.next_attempt = 0;
    }
}

impl Channels {
    /// Adds an outbound stream. If a name comes back with it, `resolved` must follow.
    pub fn connect(&mut self, target: Target) -> (Token, Option<String>) {
        let shown = self.intercepted.is_some().then(|| target.to_string());
        let permit = match target.changes.is_empty() {
            true => self.defaults.duplicate(),
            false => Permit::unlimited(target.changes.apply_to(self.default_settings())),
        };
        let deadline = self.clock().now().saturating_add(permit.settings().connect_timeout);
        let mut stream = Stream::new(Link::ABSENT, permit, false);
        stream.state.start_connecting();
        let dial = Dial {
            untried: None,
            attempts: Vec::new(),
            next_attempt: 0,
            deadline,
            last_error: None,
        };
        stream.extra().dial = Some(Box::new(dial));
        let token = self.install(stream);
        #[cfg(feature = "tls")]
        if let (Some((config, name)), Some(mut active)) = (target.tls, self.stream(token)) {
            active.secure_with(rustls::ClientConnection::new(config, name).map(Into::into));
        }
        match (target.place, self.intercepted.as_mut().zip(shown)) {
            (_, Some((intercepted, shown))) => intercepted.push_back((token, shown)),
            (Place::Name(name), None) => return (token, Some(name)),
            (Place::Addresses(addresses), None) => self.resolved(token, Ok(addresses)),
        }
        (token, None)
    }

    pub fn resolved(&mut self, token: Token, addresses: io::Result<Vec<Address>>) {
        let Some(dial) = self.dial(token) else { return };
        let addresses = addresses.unwrap_or_else(|error| {
            dial.last_error = Some(error);
            Vec::new()
        });
        dial.untried = Some(alternate_families(addresses));
        self.settle_later(token);
    }

    /// Gives an outbound stream its connection.
    pub fn connected(&mut self, token: Token, link: Link) {
        if self.dial(token).is_none() {
            return;
        }
        self.cancel_attempts(token);
        let Some(active) = self.stream(token) else { return };
        active.stream.link.attach(link);
        active.stream.state.connect();
        self.register_stream(token);
    }

    fn dial(&mut self, token: Token) -> Option<&mut Dial> {
        let active = self.stream(token).filter(|active| !active.state().is_dead())?;
        active.stream.extra.as_mut()?.dial.as_deref_mut()
    }

    /// Starts the attempts that are due, and ends the stream if none can succeed.
    pub(super) fn advance_dial(&mut self, token: Token) {
        let now = self.clock().now();
        let Some(timeout) = self.stream(token).map(|it| it.settings().connect_timeout) else {
            return;
        };
        while let Some(dial) = self.dial(token) {
            let has_address = dial.untried.as_ref().is_some_and(|untried| !untried.is_empty());
            let is_untried = has_address && dial.attempts.is_empty() && dial.last_error.is_none();
            if now >= dial.deadline && is_untried {
                // The loop was held up before its first attempt, which is not the peer's doing.
                dial.deadline = now.saturating_add(timeout);
            }
            if now >= dial.deadline {
                // The sockets are asked first. The loop may have been held up, and an old Windows
                // reports no refusal.
                dial.attempts.clone().into_iter().for_each(|attempt| self.check_attempt(attempt));
                if let Some(dial) = self.dial(token) {
                    let error = dial.last_error.take().filter(|_| dial.attempts.is_empty());
                    self.abort(
                        token,
                        error.map_or(CloseReason::ConnectTimeout, CloseReason::ConnectFailed),
                    );
                }
                return;
            }
            let Some(untried) = &mut dial.untried else { return };
            match untried.pop_front_if(|_| now >= dial.next_attempt) {
                Some(address) => self.attempt(token, address, now),
                None if untried.is_empty() && dial.attempts.is_empty() => {
                    let none = || io::Error::new(io::ErrorKind::NotFound, "no address to try");
                    let error = dial.last_error.take().unwrap_or_else(none);
                    return self.abort(token, CloseReason::ConnectFailed(error));
                }
                None => return,
            }
        }
    }

    fn attempt(&mut self, owner: Token, address: Address, now: Nanos) {
        let Some(active) = self.stream(owner) else { return };
        active.stream.link.detach(Some(address.clone()));
        let options = active.settings().socket.clone();
        let started = match Link::connect(&address, &options) {
            Ok((link, true)) => return self.connected(owner, link),
            Ok((link, false)) => {
                let attempt = Attempt { link, origin: Box::new((address.clone(), options)), owner };
                self.insert_registered(Kind::Attempt(attempt), Interest::WRITE)
            }
            Err(error) => Err(error),
        };
        let Some(dial) = self.dial(owner) else { return };
        match started {
            Ok(attempt) => {
                dial.attempts.push(attempt);
                dial.next_attempt = now.saturating_add(HEAD_START);
            }
            Err(error) => dial.note_failure(&address, error),
        }
    }

    pub(in crate::channel) fn check_attempt(&mut self, token: Token) {
        let Some(Kind::Attempt(attempt)) = self.slots.get(token).map(|slot| &slot.kind) else {
            return;
        };
        let outcome = match attempt.link.is_connected() {
            Ok(false) => return,
            outcome => outcome,
        };
        let Kind::Attempt(Attempt { link, origin, owner }) = self.extract(token) else {
            return;
        };
        let (address, options) = *origin;
        // The channel may have been configured since the attempt began.
        let outcome = outcome.and_then(|_| {
            self.stream(owner)
                .map_or(Ok(()), |it| link.change_options(&options, &it.settings().socket))
        });
        let Some(dial) = self.dial(owner) else { return };
        dial.attempts.retain(|&attempt| attempt != token);
        match outcome {
            Ok(()) => self.connected(owner, link),
            // It did connect, and the peer sent something before it reset, which is delivered.
            Err(error) if link.peek().is_ok_and(|count| count > 0) => {
                self.connected(owner, link);
                if let Some(mut active) = self.stream(owner) {
                    active.fail(CloseReason::from_io(error));
                }
            }
            Err(error) => {
                dial.note_failure(&address, error);
                self.settle_later(owner);
            }
        }
    }

    pub(in crate::channel) fn cancel_attempts(&mut self, token: Token) {
        let dial = self.stream(token).and_then(|active| active.stream.extra.as_mut()?.dial.take());
        for attempt in dial.into_iter().flat_map(|dial| dial.attempts) {
            if self.is_live(attempt) {
                self.extract(attempt);
            }
        }
    }
}

/// Keeps the resolver's order within each family, and starts with the family that it put first.
fn alternate_families(addresses: Vec<Address>) -> VecDeque<Address> {
    let family = |address: &Address| address.inet().map(|address| address.is_ipv6());
    let first_family = addresses.first().map(family);
    let mut counts = [0, 0];
    let mut ranked = Vec::from_iter(addresses.into_iter().map(|address| {
        let side = usize::from(Some(family(&address)) != first_family);
        counts[side] += 1;
        ((counts[side], side), address)
    }));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_alternate_from_the_first() {
        let parse = |texts: [&str; 5]| texts.map(|text| Address::Inet(text.parse().unwrap()));
        let given = parse(["[::1]:1", "[::1]:2", "[::1]:3", "127.0.0.1:4", "127.0.0.1:5"]);
        let wanted = parse(["[::1]:1", "127.0.0.1:4", "[::1]:2", "127.0.0.1:5", "[::1]:3"]);
        assert_eq!(alternate_families(given.into()), wanted);
    }
}
