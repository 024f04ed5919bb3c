//! Pausing the input of a stream that causes work faster than a loop gets it done.

use crate::channel::Channels;
use crate::selector::Token;

/// Input pauses at this many debts. With fewer, the stream can be read while its last work is done.
pub(in crate::channel) const DEBTS_THAT_PAUSE: u8 = 2;

impl Channels {
    /// Notes that the channel's turn has added work to a backlog, and returns whether it can be paused.
    /// The caller then sees to it that `repay` follows.
    pub fn charge(&mut self, token: Token) -> bool {
        let Some(mut active) = self.stream(token) else {
            return self.source(token).is_some_and(|mut source| source.charge());
        };
        let debts = &mut active.stream.extra().debts;
        let Some(more) = debts.checked_add(1) else { return false };
        *debts = more;
        if more >= DEBTS_THAT_PAUSE {
            active.stream.state.throttle();
            active.mark_dirty();
        }
        true
    }

    pub fn repay(&mut self, token: Token) {
        let Some(mut active) = self.stream(token) else {
            return self.source(token).iter_mut().for_each(|source| source.repay());
        };
        let debts = &mut active.stream.extra().debts;
        *debts -= 1;
        if *debts < DEBTS_THAT_PAUSE && active.stream.state.take_throttled() {
            active.stream.state.offer();
            // Its peer's time starts now, since it could not move while it waited.
            if let Some(held) = &mut active.stream.held {
                held.progress.at = active.common.stamp();
            }
        }
        active.mark_dirty();
    }
}
