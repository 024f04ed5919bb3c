//! Requests in the Redis protocol: arrays of bulk strings, and inline commands.

use loopwright::codec::{Decoded, Decoder, Lines};
use std::io;
use std::ops::Range;

/// The most bytes in one request, with its framing.
pub const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;
/// The most words in one request, with the command's name.
pub const MAX_WORDS: usize = 1024 * 1024;
/// The longest inline command, without its line ending.
pub const MAX_INLINE_BYTES: usize = 64 * 1024;
/// The characters in `i64::MIN`.
const MAX_NUMBER_BYTES: usize = 20;
/// Between requests a connection keeps room for this many words, or unquoted bytes.
const RETAINED: usize = 256;

/// A command's name and arguments. A blank line or an empty array has none.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    bytes: &'a [u8],
    words: &'a [Range<u32>],
}

impl<'a> Request<'a> {
    pub fn words(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.words.iter().map(|word| &self.bytes[word.start as usize..word.end as usize])
    }
}

/// Keeps its place in an incomplete request, so time is linear however the input is split. Memory
/// grows with the words that have arrived, and never with a length that is only announced.
pub struct Requests {
    words: Vec<Range<u32>>,
    /// In an incomplete array: where the next word's header begins, and how many words are missing.
    resume: Option<(usize, usize)>,
    lines: Lines,
    unquoted: Vec<u8>,
}

impl Default for Requests {
    fn default() -> Self {
        let lines = Lines::new().max_len(MAX_INLINE_BYTES);
        Self { words: Vec::new(), resume: None, lines, unquoted: Vec::new() }
    }
}

impl Decoder for Requests {
    type Frame<'a> = Request<'a>;

    #[inline]
    fn decode<'a>(&'a mut self, input: &'a [u8]) -> Decoded<Request<'a>> {
        if input.starts_with(b"*") {
            let len = self.array(input)?;
            return Ok(len.map(|len| (Request { bytes: input, words: &self.words }, len)));
        }
        let line = self.lines.decode(input).map_err(|_| broken("too big inline request"))?;
        let Some((_, len)) = line else { return Ok(None) };
        Ok(Some((self.inline(&input[..len])?, len)))
    }

    /// An inline command without its line ending is refused too, because `DEL user:12` could be
    /// the start of `DEL user:123`.
    fn decode_last<'a>(&'a mut self, _: &'a [u8]) -> io::Result<Option<Request<'a>>> {
        Err(broken("the input ended inside a request"))
    }

    fn max_input(&self) -> usize {
        // A request is refused only once the header that takes it past the limit is complete.
        MAX_REQUEST_BYTES + MAX_NUMBER_BYTES + 3
    }
}

impl Requests {
    #[inline]
    fn array(&mut self, input: &[u8]) -> io::Result<Option<usize>> {
        let (mut at, mut missing) = match self.resume.take() {
            Some(place) => place,
            None => {
                self.forget_words();
                const INVALID: &str = "invalid multibulk length";
                match header(input, INVALID)? {
                    None => return Ok(None),
                    Some((count, _)) if count > MAX_WORDS as i64 => return Err(broken(INVALID)),
                    Some((count, len)) => (len, count.max(0) as usize),
                }
            }
        };
        while missing > 0 {
            let Some(word) = bulk(input, at)? else {
                self.resume = Some((at, missing));
                return Ok(None);
            };
            self.words.push(word.start as u32..word.end as u32);
            (at, missing) = (word.end + 2, missing - 1);
        }
        Ok(Some(at))
    }

    fn inline(&mut self, line: &[u8]) -> io::Result<Request<'_>> {
        self.forget_words();
        self.unquoted.clear();
        self.unquoted.shrink_to(RETAINED);
        let mut rest = line.trim_ascii_start();
        while !rest.is_empty() {
            let start = self.unquoted.len() as u32;
            let after = unquote(rest, &mut self.unquoted);
            rest = after.ok_or_else(|| broken("unbalanced quotes in request"))?.trim_ascii_start();
            self.words.push(start..self.unquoted.len() as u32);
        }
        Ok(Request { bytes: &self.unquoted, words: &self.words })
    }

    #[inline]
    fn forget_words(&mut self) {
        self.words.clear();
        self.words.shrink_to(RETAINED);
    }
}

/// Where the bytes are of the bulk string that begins at `at`.
#[inline]
fn bulk(input: &[u8], at: usize) -> io::Result<Option<Range<usize>>> {
    const INVALID: &str = "invalid bulk length";
    match input.get(at) {
        None => return Ok(None),
        Some(b'$') => {}
        Some(other) => {
            return Err(broken(&format!("expected '$', got '{}'", other.escape_ascii())));
        }
    }
    let Some((len, header_len)) = header(&input[at..], INVALID)? else { return Ok(None) };
    let start = at + header_len;
    if len < 0 || len > MAX_REQUEST_BYTES as i64 - start as i64 - 2 {
        return Err(broken(INVALID));
    }
    let end = start + len as usize;
    match input.get(end..end + 2) {
        None => Ok(None),
        Some(b"\r\n") => Ok(Some(start..end)),
        Some(_) => Err(broken("expected CRLF after a bulk string")),
    }
}

/// The number between a type byte and CRLF, and the length of the three together.
#[inline]
fn header(input: &[u8], invalid: &str) -> io::Result<Option<(i64, usize)>> {
    // Most lengths have one or two digits.
    match *input {
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some(((ones - b'0').into(), 4))),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok(Some((((tens - b'0') * 10 + (ones - b'0')).into(), 5)))
        }
        _ => long_header(&input[1..], invalid),
    }
}

fn long_header(text: &[u8], invalid: &str) -> io::Result<Option<(i64, usize)>> {
    let is_in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-');
    let len = text.iter().take(MAX_NUMBER_BYTES).take_while(is_in_number).count();
    match (integer(&text[..len]), &text[len..]) {
        (_, [] | [b'\r']) => Ok(None),
        (Some(number), [b'\r', b'\n', ..]) => Ok(Some((number, len + 3))),
        (Some(_), [b'\n', ..]) => Err(broken("expected CRLF after a length, got LF")),
        _ => Err(broken(invalid)),
    }
}

/// An integer as Redis spells it: no plus sign, leading zero or space.
pub fn integer(text: &[u8]) -> Option<i64> {
    let is_plain = matches!(text, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    if !is_plain || text.len() > MAX_NUMBER_BYTES {
        return None;
    }
    str::from_utf8(text).ok()?.parse().ok()
}

/// Appends the first word of `text`, and gives what follows it. `None` if its quotes are wrong.
fn unquote<'a>(mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    let mut quote = None;
    loop {
        let byte;
        (byte, text) = match (quote, text) {
            (None, [] | [b' ' | b'\t' | b'\r' | b'\n', ..]) => return Some(text),
            (None, [opening @ (b'"' | b'\''), rest @ ..]) => {
                (quote, text) = (Some(*opening), rest);
                continue;
            }
            (Some(_), []) => return None,
            (Some(quote), [closing, rest @ ..]) if *closing == quote => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest);
            }
            (Some(b'"'), [b'\\', b'x', high, low, rest @ ..]) => match hex(high).zip(hex(low)) {
                Some((high, low)) => (high << 4 | low, rest),
                None => (b'x', &text[2..]),
            },
            (Some(b'"'), [b'\\', letter, rest @ ..]) => (unescape(*letter), rest),
            (Some(b'\''), [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cold]
fn broken(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("Protocol error: {cause}"))
}
