//! The rule that a thread which is running a loop never blocks to wait for a loop.

use std::cell::Cell;
use std::io;

thread_local! {
    static IS_IN_TURN: Cell<bool> = const { Cell::new(false) };
}

/// A guard that marks this thread as running a loop until it is dropped.
pub(crate) struct InTurn {
    was_in_turn: bool,
}

impl InTurn {
    pub fn enter() -> Self {
        Self { was_in_turn: IS_IN_TURN.replace(true) }
    }

    /// Fails if a loop is running on this thread. Blocking would stop that loop, and the awaited
    /// result may depend on it.
    pub fn forbid_waiting() -> io::Result<()> {
        if IS_IN_TURN.get() { Err(would_deadlock()) } else { Ok(()) }
    }
}

impl Drop for InTurn {
    fn drop(&mut self) {
        IS_IN_TURN.set(self.was_in_turn);
    }
}

pub(crate) fn would_deadlock() -> io::Error {
    io::Error::new(io::ErrorKind::Deadlock, "a loop's thread must not wait: use a `Reply`")
}
