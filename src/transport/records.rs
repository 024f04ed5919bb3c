//! An estimate of the buffer in which rustls gathers incomplete input, whose size it does not show.

const HEADER_BYTES: usize = 5;
/// The buffer's size when it is empty, and the room that rustls adds before each read.
const READ_BYTES: usize = 4096;
/// rustls refuses a handshake message that is longer.
const MOST_BYTES: usize = 64 * 1024;

/// Follows the boundaries of the records that a session is given.
#[derive(Default)]
pub(super) struct Records {
    header: [u8; HEADER_BYTES],
    /// How much of the current record has arrived.
    arrived: usize,
    /// The bytes given since some last had a result. Fragments of one message add up here.
    without_result: usize,
    /// The most that the buffer may have held since it was last empty.
    peak: usize,
}

impl Records {
    /// Notes `bytes` that the session took, and whether they yielded input or ended the handshake.
    pub fn note(&mut self, mut bytes: &[u8], has_result: bool) {
        self.without_result += bytes.len();
        let least = if self.arrived > 0 { READ_BYTES } else { 0 };
        self.peak = self.peak.max(self.without_result).max(least).min(MOST_BYTES - READ_BYTES);
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(self.wanted() - self.arrived));
            if self.arrived < HEADER_BYTES {
                self.header[self.arrived..][..piece.len()].copy_from_slice(piece);
            }
            self.arrived += piece.len();
            self.arrived %= self.wanted();
            bytes = rest;
        }
        if has_result {
            self.without_result = self.arrived;
        }
    }

    /// If the buffer has grown and is now empty, takes it to have been shrunk and returns `true`.
    pub fn take_oversized(&mut self) -> bool {
        let is_empty = self.arrived == 0 && self.without_result < READ_BYTES;
        is_empty && std::mem::take(&mut self.peak) >= READ_BYTES
    }

    /// The buffer's size beyond that of an empty one. It doubles as it grows.
    pub fn footprint(&self) -> usize {
        (self.peak + READ_BYTES).next_power_of_two() - READ_BYTES
    }

    /// The length of the current record, or of its header until that is complete.
    fn wanted(&self) -> usize {
        let [.., high, low] = self.header;
        let body = usize::from(u16::from_be_bytes([high, low]));
        HEADER_BYTES + if self.arrived < HEADER_BYTES { 0 } else { body }
    }
}
