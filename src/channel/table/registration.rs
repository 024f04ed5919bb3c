//! Keeping the selector told of each channel's descriptor, and of what it waits for.

use super::{Channels, Entry, Slot};
use crate::selector::{Interest, Selector, Token};
use rustix::fd::BorrowedFd;
use std::io;

impl Channels {
    pub(in crate::channel) fn register(&mut self, token: Token) -> io::Result<()> {
        self.slots.get(token).map_or(Ok(()), |slot| slot.register(&mut self.common.selector, token))
    }

    /// Moves every registration to `selector`. After an error the old selector is still in use.
    pub fn replace_selector(&mut self, mut selector: Selector) -> io::Result<()> {
        for (token, slot) in self.slots.iter() {
            slot.register(&mut selector, token)?;
        }
        self.common.selector = selector;
        Ok(())
    }
}

impl Entry {
    #[inline]
    pub fn interest(&self) -> Interest {
        self.interest
    }

    pub fn set_interest(
        &mut self,
        selector: &mut Selector,
        fd: BorrowedFd<'_>,
        token: Token,
        wanted: Interest,
    ) -> io::Result<()> {
        if wanted != self.interest {
            selector.modify(fd, token, self.interest, wanted)?;
            self.interest = wanted;
        }
        Ok(())
    }
}

impl Slot {
    fn register(&self, selector: &mut Selector, token: Token) -> io::Result<()> {
        let Some(fd) = self.kind.fd() else { return Ok(()) };
        selector.register(fd, token, self.entry.interest)
    }
}
