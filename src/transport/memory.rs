//! A connection in memory, which behaves like a TCP socket and can be told to misbehave.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What the next call does instead: move at most this many bytes, or fail.
pub(crate) type Scripted = io::Result<usize>;

#[derive(Default)]
pub(crate) struct MemoryState {
    pub to_loop: VecDeque<u8>,
    pub from_loop: Vec<u8>,
    /// How much more the peer will take. `None` is no limit.
    pub room: Option<usize>,
    pub is_finished_by_peer: bool,
    pub is_finished_by_loop: bool,
    pub is_reset_by_peer: bool,
    pub is_reset_by_loop: bool,
    /// Like a socket's, the reset's error is given once, to whichever call meets it first.
    is_reset_reported: bool,
    pub read_script: VecDeque<Scripted>,
    pub write_script: VecDeque<Scripted>,
    /// Whether a selector would report this connection now.
    pub has_event: bool,
}

#[derive(Clone, Default)]
pub(crate) struct MemoryWire(Arc<Mutex<MemoryState>>);

impl MemoryWire {
    pub fn state(&self) -> MutexGuard<'_, MemoryState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn receive(&self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        let mut state = self.state();
        let scripted = state.read_script.pop_front();
        let count = limit.min(state.follow(scripted)?).min(state.readable()?);
        buffer.extend(state.to_loop.drain(..count));
        Ok(count)
    }

    pub(super) fn peek(&self) -> io::Result<usize> {
        Ok(self.state().readable()?.min(1))
    }

    pub(super) fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut state = self.state();
        let scripted = state.write_script.pop_front();
        let limit = state.follow(scripted)?;
        state.writable()?;
        let limit = match state.room {
            Some(0) => return Err(io::ErrorKind::WouldBlock.into()),
            room => limit.min(room.unwrap_or(limit)),
        };
        let mut count = 0;
        for slice in slices {
            let taken = &slice[..slice.len().min(limit - count)];
            state.from_loop.extend_from_slice(taken);
            count += taken.len();
        }
        state.room = state.room.map(|room| room - count);
        Ok(count)
    }

    pub(super) fn shutdown_write(&self) -> io::Result<()> {
        let mut state = self.state();
        state.writable()?;
        state.is_finished_by_loop = true;
        Ok(())
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let mut state = self.state();
        // As on Linux, a reset that follows the peer's FIN has an error of its own.
        state.report_reset().map_err(|error| match state.is_finished_by_peer {
            true => io::ErrorKind::BrokenPipe.into(),
            false => error,
        })
    }
}

impl MemoryState {
    fn follow(&mut self, scripted: Option<Scripted>) -> io::Result<usize> {
        // A socket that said "would block" reports an event once that is no longer so.
        self.has_event |= scripted.is_some();
        match scripted.unwrap_or(Ok(usize::MAX)) {
            // After a reset there is nothing left to wait for.
            Err(it) if it.kind() == io::ErrorKind::WouldBlock && self.is_reset_by_peer => {
                Ok(usize::MAX)
            }
            outcome => outcome,
        }
    }

    fn report_reset(&mut self) -> io::Result<()> {
        if self.is_reset_by_peer && !std::mem::replace(&mut self.is_reset_reported, true) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok(())
    }

    fn readable(&mut self) -> io::Result<usize> {
        if self.to_loop.is_empty() && !self.is_finished_by_peer {
            self.report_reset()?;
            if !self.is_reset_by_peer {
                return Err(io::ErrorKind::WouldBlock.into());
            }
        }
        Ok(self.to_loop.len())
    }

    fn writable(&mut self) -> io::Result<()> {
        self.report_reset()?;
        if self.is_reset_by_peer || self.is_finished_by_loop {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }
}
