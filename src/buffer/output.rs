//! A queue of output: copied bytes that coalesce, shared bytes, and file ranges.
//!
//! ```text
//!  chunks                                   tail
//! [ copied ][ shared ][ file ][ copied ]   [ copied, still growing ]
//!  ^^^^ `sent` bytes of the first piece have left
//! ```

use super::Appender;
use crate::sys::{self, socket::MAX_SEND_BYTES};
use crate::task::drop_contained;
use bytes::Bytes;
use std::collections::VecDeque;
use std::fs::File;
use std::io::IoSlice;
use std::mem;
use std::sync::Arc;

/// Copies are kept in blocks of about this size, so that a long queue frees memory as it drains.
const BLOCK_BYTES: usize = 256 * 1024;
/// Below this, a copy is cheaper than a reference count and a slice of its own in the send.
pub(crate) const SHARE_FROM_BYTES: usize = 512;
/// A shorter range is read at once, so the watermarks also limit the files that a queue holds open.
const HOLD_FILE_FROM_BYTES: usize = 16 * 1024;
/// A buffer is not worth compacting for less than this.
const LEAST_SAVING_BYTES: usize = 1024;

pub(crate) struct FileRange {
    pub file: Arc<File>,
    pub offset: u64,
    pub len: u64,
    /// The file's size when the range was queued. It is `None` if the file's own pages may be sent.
    pub file_size: Option<u64>,
}

enum Chunk {
    Copied(Vec<u8>),
    Shared(Bytes),
    File(FileRange),
}

#[derive(Default)]
pub(crate) struct Output {
    chunks: VecDeque<Chunk>,
    /// It follows the chunks. Small messages only ever touch this.
    tail: Vec<u8>,
    /// How much of the first chunk, or else of the tail, has been sent.
    sent: u64,
    /// The chunks' lengths, added up.
    chunk_bytes: u64,
    /// The capacities of the copied chunks and of the list, added up.
    chunk_footprint: usize,
}

impl Output {
    #[inline]
    pub fn len(&self) -> u64 {
        self.chunk_bytes + self.tail.len() as u64 - self.sent
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.chunks.is_empty()
    }

    /// The heap that it holds, apart from shared bytes.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.tail.capacity() + self.chunk_footprint
    }

    #[inline]
    pub fn tail_capacity(&self) -> usize {
        self.tail.capacity()
    }

    pub fn shared(&self) -> impl Iterator<Item = &Bytes> {
        self.chunks.iter().filter_map(|chunk| match chunk {
            Chunk::Shared(bytes) => Some(bytes),
            _ => None,
        })
    }

    /// Lets `fill` add to the tail, and returns how much it added. If the tail's capacity has
    /// changed, the caller should `seal_full_tail`.
    #[inline]
    pub fn append_with(&mut self, fill: impl FnOnce(&mut Appender<'_>)) -> u64 {
        let mut appender = Appender::new(&mut self.tail);
        fill(&mut appender);
        appender.commit() as u64
    }

    #[inline]
    pub fn seal_full_tail(&mut self) {
        if self.tail.len() > BLOCK_BYTES {
            self.seal_tail();
        }
    }

    /// Like every `push_`, it returns the length that it added.
    pub fn push_copy(&mut self, bytes: &[u8]) -> u64 {
        for block in bytes.chunks(BLOCK_BYTES) {
            if self.tail.len() + block.len() > BLOCK_BYTES {
                self.seal_tail();
            }
            self.append_with(|tail| tail.put(block));
        }
        bytes.len() as u64
    }

    pub fn push_shared(&mut self, bytes: &Bytes) -> u64 {
        self.push_chunk(Chunk::Shared(bytes.clone()))
    }

    pub fn push_file(&mut self, range: FileRange) -> u64 {
        if range.len == 0 {
            return 0;
        }
        if range.len < HOLD_FILE_FROM_BYTES as u64 {
            let content = &mut [0; HOLD_FILE_FROM_BYTES][..range.len as usize];
            // A range that cannot be read is queued, so that it fails at its place in the stream.
            if sys::file::read_at(&range.file, content, range.offset).ok() == Some(content.len()) {
                return self.push_copy(content);
            }
        }
        self.push_chunk(Chunk::File(range))
    }

    /// Moves all of `other`, of which nothing has been sent, to the end of this queue.
    pub fn append(&mut self, other: &mut Self) -> u64 {
        let len = other.len();
        if other.chunk_footprint > 0 {
            mem::take(&mut other.chunks).into_iter().for_each(|chunk| _ = self.push_chunk(chunk));
            (other.chunk_bytes, other.chunk_footprint) = (0, 0);
        }
        self.push_copy(&other.tail);
        other.tail.clear();
        len
    }

    /// The whole queue, if it is one run of copied bytes that one send can be offered.
    #[inline]
    pub fn as_one_slice(&self) -> Option<&[u8]> {
        let is_one = self.chunks.is_empty() && self.tail.len() <= MAX_SEND_BYTES;
        is_one.then(|| &self.tail[self.sent as usize..])
    }

    /// The range at the front, if it is a file's, and how much of it has been sent.
    pub fn first_file(&self) -> Option<(&FileRange, u64)> {
        match self.chunks.front() {
            Some(Chunk::File(range)) => Some((range, self.sent)),
            _ => None,
        }
    }

    /// Fills `slices` with the front of the queue, up to the first file, `budget` bytes or the limit of
    /// one send, and returns how many it used.
    pub fn gather<'a>(&'a self, slices: &mut [IoSlice<'a>], budget: usize) -> usize {
        let chunks = self.chunks.iter().map(|chunk| match chunk {
            Chunk::Copied(bytes) => Some(&bytes[..]),
            Chunk::Shared(bytes) => Some(&bytes[..]),
            Chunk::File(_) => None,
        });
        let tail = Some(&self.tail[..]).filter(|tail| !tail.is_empty());
        let (mut room, mut sent) = (MAX_SEND_BYTES.min(budget), self.sent as usize);
        let front = chunks.chain([tail]).map_while(|bytes| {
            let bytes = &bytes.filter(|_| room > 0)?[mem::take(&mut sent)..];
            let fitting = &bytes[..bytes.len().min(room)];
            room -= fitting.len();
            Some(fitting)
        });
        slices.iter_mut().zip(front).map(|(slice, bytes)| *slice = IoSlice::new(bytes)).count()
    }

    /// Removes `count` bytes from the front, and shows `release` the shared bytes that it drops.
    #[inline]
    pub fn advance(&mut self, count: usize, release: impl FnMut(&Bytes)) {
        self.sent += count as u64;
        if !self.chunks.is_empty() {
            self.drop_sent_chunks(release);
        }
        if self.chunks.is_empty() && self.sent == self.tail.len() as u64 {
            self.tail.clear();
            self.sent = 0;
        }
    }

    /// Gives back unused memory at either end, where under `eighths` eighths of a buffer is in use.
    pub fn compact(&mut self, eighths: usize) {
        let compact = |bytes: &mut Vec<u8>, sent: &mut u64| {
            let (used, capacity) = (bytes.len() - *sent as usize, bytes.capacity());
            if used < capacity / 8 * eighths && capacity - used >= LEAST_SAVING_BYTES {
                bytes.drain(..mem::take(sent) as usize);
                bytes.shrink_to_fit();
            }
        };
        if let Some(Chunk::Copied(first)) = self.chunks.front_mut() {
            let (len, capacity) = (first.len(), first.capacity());
            compact(first, &mut self.sent);
            self.chunk_bytes -= (len - first.len()) as u64;
            self.chunk_footprint -= capacity - first.capacity();
        }
        let sent = if self.chunks.is_empty() { &mut self.sent } else { &mut 0 };
        compact(&mut self.tail, sent);
        if self.chunks.len() < self.chunks.capacity() / 8 {
            self.resize_list(|chunks| chunks.shrink_to(chunks.len() * 2));
        }
    }

    fn drop_sent_chunks(&mut self, mut release: impl FnMut(&Bytes)) {
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= self.sent) {
            self.sent -= chunk.len();
            self.chunk_bytes -= chunk.len();
            self.chunk_footprint -= chunk.footprint();
            if let Chunk::Shared(bytes) = &chunk {
                release(bytes);
            }
        }
    }

    /// Makes a chunk of the tail. A tail that is mostly empty is copied, and kept for reuse.
    fn seal_tail(&mut self) {
        if self.tail.is_empty() {
            return;
        }
        let mut block = match self.tail.len() < self.tail.capacity() / 2 {
            true => self.tail.clone(),
            false => mem::take(&mut self.tail),
        };
        block.shrink_to_fit();
        self.tail.clear();
        self.add_chunk(Chunk::Copied(block));
    }

    fn push_chunk(&mut self, chunk: Chunk) -> u64 {
        self.seal_tail();
        let len = chunk.len();
        self.add_chunk(chunk);
        len
    }

    fn add_chunk(&mut self, chunk: Chunk) {
        self.chunk_bytes += chunk.len();
        self.chunk_footprint += chunk.footprint();
        self.resize_list(|chunks| chunks.push_back(chunk));
    }

    fn resize_list(&mut self, change: impl FnOnce(&mut VecDeque<Chunk>)) {
        self.chunk_footprint -= self.chunks.capacity() * size_of::<Chunk>();
        change(&mut self.chunks);
        self.chunk_footprint += self.chunks.capacity() * size_of::<Chunk>();
    }
}

impl Chunk {
    fn len(&self) -> u64 {
        match self {
            Self::Copied(bytes) => bytes.len() as u64,
            Self::Shared(bytes) => bytes.len() as u64,
            Self::File(range) => range.len,
        }
    }

    fn footprint(&self) -> usize {
        if let Self::Copied(bytes) = self { bytes.capacity() } else { 0 }
    }
}

impl Drop for Chunk {
    /// Contains a panic, since shared bytes may have an owner whose destructor is the user's.
    #[inline]
    fn drop(&mut self) {
        if let Self::Shared(bytes) = self {
            drop_contained(mem::take(bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_send_is_never_offered_more_than_the_system_takes() {
        let (mut output, bytes) =
            (Output::default(), Bytes::from(vec![0; MAX_SEND_BYTES / 64 - 1]));
        (0..200).for_each(|_| _ = output.push_shared(&bytes));
        let mut slices = [IoSlice::new(&[]); 256];
        assert_eq!(output.gather(&mut slices, usize::MAX), 65);
        assert_eq!(slices.iter().map(|slice| slice.len()).sum::<usize>(), MAX_SEND_BYTES);
    }
}
