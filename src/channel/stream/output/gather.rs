//! Giving a turn's small sends to the kernel together, where the loop has an io_uring.

use crate::channel::Channels;
use crate::channel::table::{Kind, Slot};
use crate::selector::Token;
use crate::sys::ring::Ring;
use socket2::Socket;
use std::io;
use std::sync::Once;

/// A larger reply gains more from being sent while it is still in the cache.
const LARGEST_SEND_BYTES: usize = 8 * 1024;

#[derive(Default)]
pub(in crate::channel) struct Gather {
    ring: Option<Ring>,
    results: Vec<(u32, io::Result<usize>)>,
}

impl Channels {
    /// If there is no ring to be had, the loop works as it does without.
    pub fn use_ring(&mut self) {
        self.gather.ring = Ring::new().inspect_err(report_no_ring).ok();
    }

    /// Whether the channel's output should wait for `send_gathered`.
    #[inline]
    pub fn joins_gathered(&self, token: Token) -> bool {
        self.gather.ring.is_some() && self.slots.get(token).and_then(small_send).is_some()
    }

    /// Sends the small output of the dirty channels. A flush deals with whatever is left.
    #[inline]
    pub fn send_gathered(&mut self) {
        let Some(ring) = self.gather.ring.take_if(|_| self.common.lists.dirty().len() > 1) else {
            return;
        };
        let sends = self.common.lists.dirty().iter().zip(0..).filter_map(|(&token, position)| {
            small_send(self.slots.get(token)?).map(|(socket, bytes)| (position, socket, bytes))
        });
        let mut results = std::mem::take(&mut self.gather.results);
        self.gather.ring = ring.send_all(sends, &mut results).inspect_err(report_no_ring).ok();
        for (position, result) in results.drain(..) {
            if let Some(mut active) = self.stream(self.common.lists.dirty()[position as usize]) {
                active.note_front_sent(result);
            }
        }
        self.gather.results = results;
    }
}

#[inline]
fn small_send(slot: &Slot) -> Option<(&Socket, &[u8])> {
    let Kind::Stream(stream) = &slot.kind else { return None };
    let bytes = stream.queue.as_ref().filter(|queue| !queue.is_corked())?.front.as_one_slice()?;
    let is_small = (1..=LARGEST_SEND_BYTES).contains(&bytes.len());
    stream.link.plain_socket().zip(Some(bytes)).filter(|_| is_small && !stream.state.cannot_send())
}

fn report_no_ring(error: &io::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| log::warn!("io_uring cannot be used, so sends are made one by one: {error}"));
}
