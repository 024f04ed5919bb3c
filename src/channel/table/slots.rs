//! The slab of channels. Every lookup checks the generation here, so a stale token finds nothing.
//!
//! Each slot counts its own generations, and is retired when they run out, so no token is ever given
//! out twice. That costs one slot for every 2^32 channels at most.

use crate::channel::source::Source;
use crate::channel::stream::{Attempt, Stream};
use crate::channel::{Acceptor, Channels};
use crate::selector::{Interest, Token};
use rustix::fd::BorrowedFd;
use std::{fmt, mem};

#[derive(Default)]
pub(in crate::channel) struct Slots {
    places: Vec<Place>,
    /// The token for the next channel, if a slot is vacant.
    first_vacant: Option<Token>,
    len: usize,
    with_handlers: usize,
    /// The serial number of the loop.
    owner: u32,
}

enum Place {
    Taken(Slot),
    /// The vacant slots form a list of their next tokens. A retired slot is not on it.
    Vacant {
        next: Option<Token>,
    },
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

impl Channels {
    pub fn set_owner(&mut self, serial: u32) {
        self.slots.owner = serial;
    }

    /// The channel as its `ChannelId` prints.
    pub fn shown(&self, token: Token) -> impl fmt::Display + use<> {
        token.on_loop(self.slots.owner)
    }
}

impl Slots {
    pub(super) fn insert(&mut self, kind: Kind, interest: Interest) -> Token {
        let token = self.first_vacant.unwrap_or_else(|| {
            self.places.push(Place::Vacant { next: None });
            Token { index: self.places.len() as u32 - 1, generation: 1 }
        });
        self.len += 1;
        self.with_handlers += usize::from(kind.has_handler());
        let entry = Entry { generation: token.generation, marks: Marks::empty(), interest };
        let place = &mut self.places[token.index as usize];
        let Place::Vacant { next } = mem::replace(place, Place::Taken(Slot { entry, kind })) else {
            unreachable!("only vacant slots are listed");
        };
        self.first_vacant = next;
        token
    }

    pub(super) fn remove(&mut self, token: Token) -> Slot {
        assert!(self.get(token).is_some(), "a channel is removed once");
        let vacant = Place::Vacant { next: self.first_vacant };
        let Place::Taken(slot) = mem::replace(&mut self.places[token.index as usize], vacant)
        else {
            unreachable!("it was just found");
        };
        if let Some(generation) = token.generation.checked_add(1) {
            self.first_vacant = Some(Token { generation, ..token });
        }
        self.len -= 1;
        self.with_handlers -= usize::from(slot.kind.has_handler());
        slot
    }

    #[inline]
    pub fn get(&self, token: Token) -> Option<&Slot> {
        let Place::Taken(slot) = self.places.get(token.index as usize)? else { return None };
        (slot.entry.generation == token.generation).then_some(slot)
    }

    #[inline]
    pub fn get_mut(&mut self, token: Token) -> Option<&mut Slot> {
        let Place::Taken(slot) = self.places.get_mut(token.index as usize)? else { return None };
        (slot.entry.generation == token.generation).then_some(slot)
    }

    /// The channel that has slot `index` now.
    pub(super) fn at(&mut self, index: u32) -> Option<(Token, &mut Slot)> {
        let Place::Taken(slot) = self.places.get_mut(index as usize)? else { return None };
        Some((slot.token(index as usize), slot))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// How many of the channels have a handler.
    pub fn with_handlers(&self) -> usize {
        self.with_handlers
    }

    pub fn iter(&self) -> impl Iterator<Item = (Token, &Slot)> {
        self.places.iter().enumerate().filter_map(|(index, place)| match place {
            Place::Taken(slot) => Some((slot.token(index), slot)),
            Place::Vacant { .. } => None,
        })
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

#[cfg(all(test, not(loopwright_loom)))]
mod tests {
    use super::*;
    use crate::channel::{Listen, Settings};

    fn add(slots: &mut Slots) -> Token {
        let mut sets = Listen::from("127.0.0.1:0").bind(&Settings::default(), 1).unwrap();
        slots.insert(Kind::Listener(Box::new(sets[0].remove(0))), Interest::READ)
    }

    #[test]
    fn a_slot_is_reused_until_its_generations_run_out_and_no_token_comes_twice() {
        let mut slots = Slots::default();
        let mut stale = vec![add(&mut slots)];
        slots.remove(stale[0]);
        slots.first_vacant.as_mut().unwrap().generation = u32::MAX - 1;
        for index in [0, 0, 1, 1, 1] {
            let token = add(&mut slots);
            assert_eq!((token.index, slots.len(), slots.iter().count()), (index, 1, 1));
            assert!(stale.iter().all(|&old| slots.get(old).is_none()));
            slots.remove(token);
            stale.push(token);
        }
    }

    #[test]
    fn the_list_of_vacant_slots_takes_no_room() {
        assert_eq!(size_of::<Place>(), size_of::<Slot>());
    }
}
