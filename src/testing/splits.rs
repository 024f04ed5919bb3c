//! Checking that a decoder's result does not depend on how its input arrives.

use crate::codec::{Decoder, assert_frame_len};
use std::fmt::Debug;
use std::io;

/// What a decoder made of a sample.
#[derive(Debug)]
#[must_use = "a decoder may fail in the same way however the sample is cut"]
pub struct Decoding<T> {
    /// The frames before the end of the sample or the error.
    pub frames: T,
    /// The error that stopped it, which may be that the sample ends inside a frame.
    pub error: Option<io::Error>,
}

/// Decodes `sample` and an EOF with a new decoder for each way of cutting it: whole, in two at every
/// offset, and byte by byte. Returns what they all gave.
///
/// Frames may borrow, so `keep` turns each into a value to compare. The time is quadratic in the
/// sample's length.
///
/// ```
/// use loopwright::{codec::Lines, testing::check_decoder};
///
/// let decoding = check_decoder(Lines::new, "one\r\ntwo\n", |line| line.to_vec());
/// assert_eq!(decoding.frames, [b"one", b"two"]);
/// assert!(decoding.error.is_none());
/// ```
///
/// # Panics
/// If two ways give different frames or kinds of error, if a frame takes no input or more than there
/// is, or if the decoder waits for more than the [`max_input`](Decoder::max_input) that it states.
#[track_caller]
pub fn check_decoder<D: Decoder, T: PartialEq + Debug>(
    make: impl Fn() -> D,
    sample: impl AsRef<[u8]>,
    keep: impl Fn(D::Frame<'_>) -> T,
) -> Decoding<Vec<T>> {
    check_streaming_decoder(make, sample, |frames: &mut Vec<T>, frame| frames.push(keep(frame)))
}

/// Like [`check_decoder`], for a decoder that gives out a body in whatever pieces it arrives.
/// `gather` adds each frame to one value, and those values are compared.
#[track_caller]
pub fn check_streaming_decoder<D: Decoder, T: Default + PartialEq + Debug>(
    make: impl Fn() -> D,
    sample: impl AsRef<[u8]>,
    gather: impl Fn(&mut T, D::Frame<'_>),
) -> Decoding<T> {
    let (sample, len) = (sample.as_ref(), sample.as_ref().len());
    let run = |ends: &[usize]| {
        let mut frames = T::default();
        let error = feed(make(), sample, ends, |frame| gather(&mut frames, frame)).err();
        Decoding { frames, error }
    };
    let whole = run(&[len]);
    let halves = (1..len).map(|at| (format!("cut after {at} bytes"), vec![at, len]));
    for (way, ends) in halves.chain([("byte by byte".into(), Vec::from_iter(1..=len))]) {
        let cut = run(&ends);
        let kind = |decoding: &Decoding<T>| decoding.error.as_ref().map(io::Error::kind);
        assert!(
            cut.frames == whole.frames && kind(&cut) == kind(&whole),
            "the sample decodes differently {way}\nwhole: {whole:?}\n  cut: {cut:?}"
        );
    }
    whole
}

/// Offers the sample as a channel would, if its reads ended at `ends`.
fn feed<D: Decoder>(
    mut decoder: D,
    sample: &[u8],
    ends: &[usize],
    mut take: impl FnMut(D::Frame<'_>),
) -> io::Result<()> {
    let mut start = 0;
    for &end in ends {
        while start < end {
            let Some((frame, len)) = decoder.decode(&sample[start..end])? else { break };
            assert_frame_len(len, end - start);
            take(frame);
            start += len;
        }
        let (held, most) = (end - start, decoder.max_input());
        assert!(most == 0 || held <= most, "the decoder holds {held} bytes, over its `max_input`");
    }
    if start < sample.len()
        && let Some(frame) = decoder.decode_last(&sample[start..])?
    {
        take(frame);
    }
    Ok(())
}
