//! Moving a stream's queued output to its socket.

use super::Active;
use crate::buffer::{FileRange, Output};
use crate::channel::{Channels, CloseReason, Idle};
use crate::sys;
use crate::transport::Link;
use std::io::{self, IoSlice};

/// The most that one channel may send in one flush.
pub(in crate::channel) const FLUSH_BUDGET_BYTES: usize = 1024 * 1024;
/// A send counts as at least this much, so that tiny ones cannot fill a turn.
const MIN_SEND_COST_BYTES: usize = FLUSH_BUDGET_BYTES / 64;
const SLICES_PER_SEND: usize = 256;
/// How much of a file is read for one send. TLS takes no more than 64 KiB at a time.
const FILE_BLOCK_BYTES: [usize; 2] = [128 * 1024, 64 * 1024];
/// After a send this large, the peer may need a while to read what its kernel has acknowledged.
const BULK_SEND_BYTES: usize = 4096;

impl Channels {
    /// Sets how much one flush may send from now on, within the limit.
    #[inline]
    pub fn set_flush_budget(&mut self, bytes: usize) {
        self.common.flush_budget = bytes.min(FLUSH_BUDGET_BYTES);
    }
}

impl Active<'_> {
    /// Sends what the socket takes, within the budget, and returns whether it took anything.
    #[inline]
    pub(in crate::channel) fn flush(&mut self) -> bool {
        self.stream.state.begin_flush();
        let has_sent = self.send_queue();
        if self.stream.link.has_tls() || self.state().complicates_flushing() {
            self.finish_flush();
        }
        has_sent
    }

    #[inline(never)]
    fn finish_flush(&mut self) {
        if !self.state().cannot_send()
            && let Err(error) = self.stream.link.flush()
        {
            self.write_failed(error);
        }
        if self.state().is_unwritable() {
            // The last words wait for a producer, so they must not keep it from producing.
            let last_words = self.stream.queue.as_ref().map(|it| it.gaps.bytes_behind_barrier());
            match self.stream.queued_bytes() - last_words.unwrap_or(0)
                <= self.settings().low_watermark
            {
                true => self.stream.state.become_writable(),
                false => self.update_auto_pause(),
            }
        }
        if self.state().ends_output() {
            self.end_output();
        }
    }

    #[inline]
    fn send_queue(&mut self) -> bool {
        let (mut budget, mut has_sent) = (self.common.flush_budget, false);
        while !self.state().cannot_send()
            && let Some(queue) = self.stream.queue.as_ref().filter(|it| !it.front.is_empty())
        {
            if queue.is_corked() && !self.state().complicates_flushing() {
                break;
            }
            if budget == 0 {
                self.stream.state.put_off_flush();
                break;
            }
            let link = &mut self.stream.link;
            let result = match queue.front.as_one_slice() {
                Some(bytes) => link.send(&[IoSlice::new(bytes)]),
                None => {
                    match send_chunks(link, &queue.front, &mut self.common.file_block, budget) {
                        Ok(result) => result,
                        Err(error) => {
                            // The connection is sound, so only a reset tells the peer of the failure.
                            self.abort(CloseReason::Io(error));
                            break;
                        }
                    }
                }
            };
            if matches!(result, Ok(0)) {
                break;
            }
            let count = self.note_front_sent(result);
            has_sent |= count > 0;
            budget = budget.saturating_sub(count.max(MIN_SEND_COST_BYTES));
        }
        has_sent
    }

    /// Like `note_sent`, for a send from the front of the queue.
    #[inline]
    pub(super) fn note_front_sent(&mut self, result: io::Result<usize>) -> usize {
        if let (Ok(count), Some(queue)) = (&result, &mut self.stream.queue) {
            let ledger = &mut self.common.ledger;
            queue.front.advance(*count, |bytes| ledger.release_shared(bytes));
            queue.has_moved = true;
        }
        self.note_sent(result)
    }

    /// Takes note of a send's result, and returns the bytes that it moved.
    #[inline]
    pub(in crate::channel::stream) fn note_sent(&mut self, result: io::Result<usize>) -> usize {
        match result {
            Ok(count) => {
                self.common.metrics.bytes_out.add(count as u64);
                let has_timeouts = self.state().watches_idle() || self.stream.extra.is_some();
                if count >= BULK_SEND_BYTES || has_timeouts {
                    self.note_output_for_timeouts(count);
                }
                count
            }
            Err(error) => {
                self.write_failed(error);
                0
            }
        }
    }

    #[inline(never)]
    fn note_output_for_timeouts(&mut self, count: usize) {
        if count >= BULK_SEND_BYTES {
            self.stream.state.note_busy_peer();
        }
        if let Some(extra) = &mut self.stream.extra {
            extra.link_progress.note(self.common.moment);
        }
        self.stream.state.linger();
        self.note_traffic(Idle::Write);
        self.note_progress();
    }

    pub(in crate::channel::stream) fn write_failed(&mut self, error: io::Error) {
        match error.kind() {
            io::ErrorKind::WouldBlock => self.stream.state.block(),
            io::ErrorKind::Interrupted => self.stream.state.put_off_flush(),
            _ if sys::socket::is_shortage(&error) => self.stream.state.back_off(),
            _ if sys::socket::is_reset(&error) => {
                // A splice or a file may already have taken the first error, which alone tells.
                let has_file = self.stream.queue.as_ref().and_then(|it| it.front.first_file());
                if cfg!(target_os = "linux") && has_file.is_none() && !self.state().is_relayed() {
                    self.vouch_if_after_fin(&error);
                }
                self.fail(CloseReason::Reset);
            }
            _ => self.abort(CloseReason::from_io(error)),
        }
    }
}

/// The outer error is a file's. The inner result is the socket's.
#[inline(never)]
fn send_chunks(
    link: &mut Link,
    output: &Output,
    block: &mut Vec<u8>,
    budget: usize,
) -> io::Result<io::Result<usize>> {
    let Some((range, sent)) = output.first_file() else {
        let mut slices = [IoSlice::new(&[]); SLICES_PER_SEND];
        let count = output.gather(&mut slices, budget);
        return Ok(link.send(&slices[..count]));
    };
    let (offset, left) = (range.offset.saturating_add(sent), range.len - sent);
    let len = left.min(budget as u64) as usize;
    let lend = |socket| sys::zero_copy::send_file(socket, &range.file, offset, len);
    if let Some(result) = link.plain_socket().filter(|_| range.file_size.is_none()).and_then(lend) {
        return Ok(result);
    }
    // The link is flushed first, so as not to read a block that it would refuse.
    if let Err(error) = link.flush() {
        return Ok(Err(error));
    }
    let len = len.min(FILE_BLOCK_BYTES[usize::from(link.has_tls())]);
    block.resize(len.max(block.len()), 0);
    let count = read_block(range, &mut block[..len], offset, left)?;
    Ok(link.send(&[IoSlice::new(&block[..count])]))
}

/// Reads at `offset`, where `left` bytes of the range are still to be sent.
fn read_block(range: &FileRange, block: &mut [u8], offset: u64, left: u64) -> io::Result<usize> {
    let count = loop {
        match sys::file::read_at(&range.file, block, offset) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result?,
        }
    };
    // A file that was rewritten shorter may still cover the range, so its size is checked at the end.
    let has_shrunk = count as u64 == left && Some(range.file.metadata()?.len()) < range.file_size;
    match count {
        0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends before its range")),
        _ if has_shrunk => Err(io::Error::other("the file shrank while it was being sent")),
        _ => Ok(count),
    }
}
