//! The errors of the shipped formats, kept off their hot paths.

use std::{fmt, io};

/// Input that is not a frame.
#[cold]
pub(super) fn malformed(cause: fmt::Arguments<'_>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[cold]
pub(super) fn too_long(what: &str, max_len: usize) -> io::Error {
    malformed(format_args!("a {what} is over the limit of {max_len} bytes"))
}

/// Input that ended `len` bytes into a frame.
#[cold]
pub(super) fn cut_short(what: &str, len: usize) -> io::Error {
    let cause = format!("the input ended {len} bytes into a {what}");
    io::Error::new(io::ErrorKind::UnexpectedEof, cause)
}

/// An item that the format cannot carry.
#[cold]
pub(super) fn unfit(cause: fmt::Arguments<'_>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause.to_string())
}
