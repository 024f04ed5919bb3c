//! The slab of channels. Every lookup checks the generation here, so a stale token finds nothing.

use crate::channel::Acceptor;
use crate::channel::source::Source;
use crate::channel::stream::{Attempt, Stream};
use crate::selector::{Interest, Token};
use rustix::fd::BorrowedFd;
use slab::Slab;

#[derive(Default)]
pub(in crate::channel) struct Slots {
    slab: Slab<Slot>,
    last_generation: u32,
    with_handlers: usize,
}

pub(in crate::channel) struct Slot {
    pub entry: Entry,
    pub kind: Kind,
}

/// What the table itself records of a channel.
pub(in crate::channel) struct Entry {
    generation: u32,
    pub(super) marks: Marks,
    /// What the selector has been told to watch for.
    pub(super) interest: Interest,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(super) struct Marks: u8 {
        /// Something has changed, and `advance` has yet to look.
        const DIRTY = 1 << 0;
        /// It is on the list of dirty channels, where a second entry would be a second share.
        const LISTED = 1 << 1;
        /// It is on a list of channels to read from.
        const READY = 1 << 2;
        /// Its lane is that of batches, or else the bulk lane. With neither, it is that of requests.
        const BATCHES = 1 << 3;
        const BULK = 1 << 5;
        /// Its last turn that was timed took long.
        const SLOW = 1 << 6;
        /// It has a deadline in the wheel.
        const TIMED = 1 << 4;
    }
}

pub(in crate::channel) enum Kind {
    Stream(Stream),
    Listener(Box<Acceptor>),
    /// One of the sockets that race to become an outbound stream's.
    Attempt(Attempt),
    Source(Box<Source>),
}

impl Slots {
    pub(super) fn insert(&mut self, kind: Kind, interest: Interest) -> Token {
        self.last_generation = self.last_generation.wrapping_add(1);
        self.with_handlers += usize::from(kind.has_handler());
        let generation = self.last_generation;
        let entry = Entry { generation, marks: Marks::empty(), interest };
        Token { index: self.slab.insert(Slot { entry, kind }) as u32, generation }
    }

    pub(super) fn remove(&mut self, token: Token) -> Slot {
        assert!(self.get(token).is_some(), "a channel is removed once");
        let slot = self.slab.remove(token.index as usize);
        self.with_handlers -= usize::from(slot.kind.has_handler());
        slot
    }

    #[inline]
    pub fn get(&self, token: Token) -> Option<&Slot> {
        self.slab.get(token.index as usize).filter(|it| it.entry.generation == token.generation)
    }

    #[inline]
    pub fn get_mut(&mut self, token: Token) -> Option<&mut Slot> {
        self.slab.get_mut(token.index as usize).filter(|it| it.entry.generation == token.generation)
    }

    /// The channel that has slot `index` now.
    pub(super) fn at(&mut self, index: u32) -> Option<(Token, &mut Slot)> {
        self.slab.get_mut(index as usize).map(|slot| (slot.token(index as usize), slot))
    }

    pub fn len(&self) -> usize {
        self.slab.len()
    }

    /// How many of the channels have a handler.
    pub fn with_handlers(&self) -> usize {
        self.with_handlers
    }

    pub fn iter(&self) -> impl Iterator<Item = (Token, &Slot)> {
        self.slab.iter().map(|(index, slot)| (slot.token(index), slot))
    }
}

impl Slot {
    fn token(&self, index: usize) -> Token {
        Token { index: index as u32, generation: self.entry.generation }
    }
}

impl Kind {
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Stream(stream) => stream.fd(),
            Self::Listener(acceptor) => Some(acceptor.fd()),
            Self::Attempt(attempt) => attempt.fd(),
            Self::Source(source) => Some(source.medium.fd()),
        }
    }

    fn has_handler(&self) -> bool {
        matches!(self, Self::Stream(_) | Self::Source(_))
    }
}
