//! Received bytes, consumed from the front.

const CACHE_LINE_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct Input {
    bytes: Vec<u8>,
    start: usize,
    /// The length of the padding that aligns the input. It is never consumed.
    front: usize,
}

impl Input {
    pub fn copy_of(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), start: 0, front: 0 }
    }

    /// Room for `len` bytes that begin at a cache line. A large allocation starts 16 bytes into a
    /// page, and on AMD's Zen 3 the kernel copies from the start of a page to there six times slower.
    pub fn aligned(len: usize) -> Self {
        let mut bytes = Vec::<u8>::with_capacity(len + CACHE_LINE_BYTES);
        let front = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
        bytes.resize(front, 0);
        Self { bytes, start: front, front }
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The heap that it holds.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
    }

    /// Gives back all the memory that the unread bytes do not need.
    pub fn compact(&mut self) {
        self.bytes.drain(..self.start);
        self.bytes.shrink_to_fit();
        (self.start, self.front) = (0, 0);
    }

    /// Grows by at least `wanted` bytes unless half as many are free, and returns the free room.
    /// Growing by a quarter at least keeps the copying linear.
    pub fn make_room(&mut self, wanted: usize) -> usize {
        let step = wanted.max(self.len() / 4);
        let bytes = self.back();
        if bytes.capacity() - bytes.len() < wanted / 2 {
            bytes.reserve_exact(step);
        }
        bytes.capacity() - bytes.len()
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.is_empty() {
            self.clear();
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.truncate(self.front);
        self.start = self.front;
    }

    /// The vector to append to.
    #[inline]
    pub fn back(&mut self) -> &mut Vec<u8> {
        // Moving no more than was consumed keeps the total work linear.
        if self.start > self.front && self.start >= self.len() {
            self.bytes.drain(self.front..self.start);
            self.start = self.front;
        }
        &mut self.bytes
    }
}
