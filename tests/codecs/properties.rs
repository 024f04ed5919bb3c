//! Random input for each format, from a fixed seed.

use crate::fixtures::{encode, mirror, open};
use loopwright::codec::{Decoder, Delimited, Encoder, FixedLength, LengthField, Lines, Packet};
use loopwright::testing::check_decoder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ops::Range;

/// So few letters that endings, and near misses of them, are common.
fn letters(len: Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(b"aaab\r\n".to_vec()), len)
}

/// A codec and the length of its header.
fn length_field() -> impl Strategy<Value = (LengthField, usize)> {
    let field = prop_oneof![
        (1..=8usize).prop_map(LengthField::big_endian),
        (1..=8usize).prop_map(LengthField::little_endian),
        Just(LengthField::varint()),
    ];
    (field, 0..3usize, -9..3i64)
        .prop_map(|(field, offset, by)| (field.offset(offset).adjustment(by), offset))
}

/// The frames that the encoder takes must be the ones decoded.
fn round_trip<D>(codec: D, frames: &[Vec<u8>])
where
    D: Clone + for<'a> Decoder<Frame<'a> = &'a [u8]> + for<'a> Encoder<&'a [u8]>,
{
    let (wire, results) = encode(&codec, frames.iter().map(Vec::as_slice));
    let taken = frames.iter().zip(results).filter(|it| it.1.is_ok()).map(|it| it.0.clone());
    let decoding = check_decoder(|| codec.clone(), wire, |frame| frame.to_vec());
    assert_eq!(decoding.frames, Vec::from_iter(taken));
    assert!(decoding.error.is_none());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lines_agree_with_the_standard_library(sample in letters(0..40), max_len in 0..12usize) {
        let sample = String::from_utf8(sample).unwrap() + "a";
        let wanted = Vec::from_iter(sample.lines().take_while(|line| line.len() <= max_len));
        let keep = |line: &[u8]| String::from_utf8(line.to_vec()).unwrap();
        let decoding = check_decoder(|| Lines::new().allow_unterminated().max_len(max_len), &sample, keep);
        prop_assert_eq!(decoding.error.is_some(), wanted.len() < sample.lines().count());
        prop_assert_eq!(decoding.frames, wanted);
    }

    #[test]
    fn delimited_frames_agree_with_the_standard_library(
        sample in "[ab]{0,40}", delimiter in "[ab]{1,4}", max_len in 0..20usize,
    ) {
        let mut wanted = Vec::from_iter(sample.split(&delimiter).map(str::as_bytes));
        let is_cut_off = !wanted.pop().unwrap().is_empty();
        let fitting = wanted.iter().take_while(|frame| frame.len() <= max_len).count();
        let codec = Delimited::new(&delimiter).max_len(max_len);
        let decoding = check_decoder(|| codec.clone(), &sample, |frame| frame.to_vec());
        prop_assert_eq!(decoding.frames, &wanted[..fitting]);
        prop_assert_eq!(decoding.error.is_some(), is_cut_off || fitting < wanted.len());
    }

    #[test]
    fn a_length_field_gives_the_same_result_for_any_split_of_any_bytes(
        (codec, _) in length_field(),
        sample in vec(prop_oneof![4 => Just(0), 2 => 0..12u8, 1 => any::<u8>()], 0..60),
    ) {
        let make = || codec.clone().max_len(8);
        let decoding = check_decoder(make, sample, |packet| packet.body.to_vec());
        prop_assert!(decoding.frames.iter().all(|body| body.len() <= 8));
    }

    #[test]
    fn what_is_encoded_decodes_as_it_was(frames in vec(letters(0..5), 0..12), end in letters(1..4)) {
        round_trip(Lines::new(), &frames);
        round_trip(FixedLength::new(end.len()), &frames);
        round_trip(Delimited::new(end), &frames);
    }

    #[test]
    fn packets_pass_through_a_channel_unchanged_in_pieces_of_any_size(
        (codec, offset) in length_field(),
        bodies in vec(vec(any::<u8>(), 2..240), 1..5),
        piece in 1..100usize,
    ) {
        let packets = bodies.iter().map(|body| Packet { header: &body[..offset], body });
        let (wire, results) = encode(&codec, packets);
        prop_assert!(results.iter().all(Result::is_ok));
        let decoding = check_decoder(|| codec.clone(), &wire, |packet| packet.body.len());
        prop_assert_eq!(decoding.frames, Vec::from_iter(bodies.iter().map(Vec::len)));

        let (mut simulation, peer) = open(mirror(codec));
        for piece in wire.chunks(piece) {
            peer.send(piece);
            simulation.settle();
        }
        prop_assert_eq!(peer.take_output(), wire);
    }
}
