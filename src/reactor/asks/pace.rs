//! How far a batch's work, or its answers, have got in their slice.

use crate::handler::Io;
use crate::reactor::Slice;
use crate::timer::Clock;

pub(super) struct Pace {
    slice: Slice,
    pub done: usize,
    pub is_over: bool,
}

impl Pace {
    pub fn start<S>(io: &Io<S>) -> Self {
        Self { slice: Slice::new(io.channels.clock().now(), io.slice), done: 0, is_over: false }
    }

    #[inline]
    pub fn count_one(&mut self, clock: &Clock) {
        self.done += 1;
        self.is_over |= self.slice.is_over(clock, self.done);
    }
}
