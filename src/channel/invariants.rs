//! What must be true of every channel between steps. Debug builds check it.

use super::Channels;
use super::flags::Flags;
use super::slots::Kind;

impl Channels {
    /// Panics if a stream's flags contradict each other, or if the count of buffered bytes is off.
    pub fn check_invariants(&self) {
        // A large table is checked less often, so that a turn stays cheap.
        let period = self.slots.len() as u64 / 64 + 1;
        if !cfg!(debug_assertions) || !self.common.metrics.turns.get().is_multiple_of(period) {
            return;
        }
        let mut buffered = 0;
        for (_, slot) in self.slots.iter() {
            let Kind::Stream(stream) = &slot.kind else { continue };
            let implies = |one, other| !slot.flags.has(one) || slot.flags.has(other);
            assert!(implies(Flags::BACKED_UP, Flags::UNWRITABLE), "{:?}", slot.flags);
            assert!(
                implies(Flags::FIN_SENT | Flags::CLOSING, Flags::FINISHING),
                "{:?}",
                slot.flags
            );
            assert!(implies(Flags::EOF_DELIVERED, Flags::INPUT_ENDED), "{:?}", slot.flags);
            buffered += stream.buffered_bytes();
        }
        assert_eq!(buffered, self.common.metrics.buffered_bytes.get());
    }
}
