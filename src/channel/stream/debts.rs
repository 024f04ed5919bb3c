//! Pausing the input of a stream that causes work faster than a loop gets it done.

use crate::channel::Channels;
use crate::selector::Token;

/// Input pauses at this many debts. With fewer, the stream can be read while its last work is done.
const DEBTS_THAT_PAUSE: u8 = 2;

impl Channels {
    /// Notes that the stream's turn has added work to a backlog, and returns whether it is a stream.
    /// The caller then sees to it that `repay` follows.
    pub fn charge(&mut self, token: Token) -> bool {
        let Some(mut active) = self.stream(token) else { return false };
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
        let Some(mut active) = self.stream(token) else { return };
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
