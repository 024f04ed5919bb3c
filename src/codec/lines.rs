//! Lines of text.

use super::error::{cut_short, too_long, unfit};
use super::{Decoded, Decoder, Encoder};
use crate::buffer::Appender;
use crate::sys::search::find_near;
use std::io;

/// Lines that end in LF or CRLF, given without their ending.
///
/// Input that ends inside a line is an error of kind `UnexpectedEof`, because the sender may have
/// died while writing it: `DEL user:12` could be the start of `DEL user:123`. Where a cut line does
/// no harm, [`allow_unterminated`](Self::allow_unterminated) delivers it.
///
/// As an [`Encoder`] it ends each line with LF, and refuses one that contains an LF. A line
/// whose own last byte is CR gets CRLF, so that it decodes as it was.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lines {
    max_len: usize,
    /// How much of the input is known to hold no LF.
    searched: usize,
    allows_unterminated: bool,
}

impl Lines {
    /// Lines of up to 1 MiB.
    pub const fn new() -> Self {
        Self { max_len: 1024 * 1024, searched: 0, allows_unterminated: false }
    }

    /// Limits a decoded line to this many bytes, without its ending. A longer one is an error.
    pub const fn max_len(self, max_len: usize) -> Self {
        Self { max_len, ..self }
    }

    /// Delivers a last line that has no ending, if an EOF follows it. Before a reset it is still
    /// dropped.
    ///
    /// A sender that is killed also causes an EOF, so use this only where acting on the first part
    /// of a line is harmless.
    pub const fn allow_unterminated(self) -> Self {
        Self { allows_unterminated: true, ..self }
    }

    #[inline]
    fn checked<'a>(&self, line: &'a [u8]) -> io::Result<&'a [u8]> {
        let line = &line[..line.len() - usize::from(line.last() == Some(&b'\r'))];
        if line.len() > self.max_len { Err(too_long("line", self.max_len)) } else { Ok(line) }
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder for Lines {
    type Frame<'a> = &'a [u8];

    #[inline(always)]
    fn decode<'a>(&'a mut self, input: &'a [u8]) -> Decoded<&'a [u8]> {
        let searched = std::mem::take(&mut self.searched).min(input.len());
        let Some(at) = find_near(b'\n', &input[searched..]) else {
            self.checked(input)?;
            self.searched = input.len();
            return Ok(None);
        };
        Ok(Some((self.checked(&input[..searched + at])?, searched + at + 1)))
    }

    fn decode_last<'a>(&'a mut self, rest: &'a [u8]) -> io::Result<Option<&'a [u8]>> {
        self.searched = 0;
        if !self.allows_unterminated {
            return Err(cut_short("line", rest.len()));
        }
        self.checked(rest).map(Some)
    }

    fn max_input(&self) -> usize {
        self.max_len.saturating_add(2)
    }
}

impl<T: AsRef<[u8]>> Encoder<T> for Lines {
    #[inline]
    fn encode(&self, line: T, output: &mut Appender<'_>) -> io::Result<()> {
        if memchr::memchr(b'\n', line.as_ref()).is_some() {
            return Err(unfit(format_args!("a line cannot contain an LF")));
        }
        output.put(line.as_ref());
        output.put(if line.as_ref().ends_with(b"\r") { b"\r\n" } else { b"\n" });
        Ok(())
    }
}
