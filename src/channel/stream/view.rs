//! Questions about a stream that change nothing.

use super::Stream;
use crate::channel::Channels;
use crate::channel::table::Kind;
use crate::selector::Token;
use crate::transport::Link;

#[derive(Clone, Copy)]
pub(crate) struct View<'a>(&'a Stream);

impl Channels {
    #[inline]
    pub fn view(&self, token: Token) -> Option<View<'_>> {
        let Kind::Stream(stream) = &self.slots.get(token)?.kind else { return None };
        Some(View(stream))
    }
}

impl<'a> View<'a> {
    #[inline]
    pub fn is_reading(self) -> bool {
        self.0.state.is_reading() && !self.0.state.is_relayed()
    }

    #[inline]
    pub fn is_writable(self) -> bool {
        self.0.state.takes_output() && !self.0.state.is_unwritable()
    }

    /// Whether the connection has failed or ended, so that nothing more can reach the peer.
    pub fn is_lost(self) -> bool {
        self.0.state.is_broken() || self.0.state.is_dead()
    }

    pub fn queued_bytes(self) -> u64 {
        self.0.queued_bytes()
    }

    pub fn discarded_bytes(self) -> u64 {
        self.0.extra.as_ref().map_or(0, |extra| extra.discarded_bytes)
    }

    pub fn link(self) -> &'a Link {
        &self.0.link
    }
}
