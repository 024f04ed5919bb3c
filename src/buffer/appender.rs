//! Direct access to the end of a channel's output.

use std::io;

/// A new buffer has room for most small messages.
const FIRST_CAPACITY: usize = 256;
/// A buffer doubles up to this size, and then grows by a quarter so as to waste little.
const DOUBLES_UP_TO: usize = 16 * 1024;

/// The end of a channel's output, for encoding in place. Writing to it cannot fail.
///
/// See [`Context::write_with`](crate::Context::write_with).
#[derive(Debug)]
pub struct Appender<'a> {
    tail: &'a mut Vec<u8>,
    /// Where the message begins. Unless it is committed, as after a panic, it is taken back.
    start: usize,
}

impl<'a> Appender<'a> {
    #[inline]
    pub(super) fn new(tail: &'a mut Vec<u8>) -> Self {
        Self { start: tail.len(), tail }
    }

    /// Keeps what was appended, and returns its length.
    #[inline]
    pub(super) fn commit(self) -> usize {
        let len = self.tail.len() - self.start;
        std::mem::forget(self);
        len
    }

    pub(crate) fn take_back(&mut self) {
        self.tail.truncate(self.start);
    }

    /// Appends `bytes`.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        if self.tail.capacity() - self.tail.len() < bytes.len() {
            return grow_and_put(self.tail, bytes);
        }
        self.tail.extend_from_slice(bytes);
    }
}

#[cold]
fn grow_and_put(tail: &mut Vec<u8>, bytes: &[u8]) {
    let step = if tail.len() < DOUBLES_UP_TO { tail.len() } else { tail.len() / 4 };
    tail.reserve_exact(bytes.len().max(step).max(FIRST_CAPACITY));
    tail.extend_from_slice(bytes);
}

impl Drop for Appender<'_> {
    fn drop(&mut self) {
        self.take_back();
    }
}

impl io::Write for Appender<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
