//! Any decoder, set up in any way, gives the same frames however its input is cut, within its limit.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use loopwright::codec::{Delimited, FixedLength, LengthField, Lines};
use loopwright::testing::check_decoder;

#[derive(Arbitrary, Debug)]
enum Format {
    Lines,
    UnterminatedLines,
    Delimited(Vec<u8>),
    FixedLength(u8),
    LengthField { kind: u8, offset: u8, adjustment: i64 },
}

libfuzzer_sys::fuzz_target!(|case: (Format, Option<u8>, &[u8])| {
    let (format, limit, sample) = case;
    let limit = limit.map_or(usize::MAX, usize::from);
    let frames = match format {
        Format::Lines => {
            let decoding = check_decoder(|| Lines::new().max_len(limit), sample, <[u8]>::to_vec);
            assert!(decoding.frames.len() <= sample.iter().filter(|&&byte| byte == b'\n').count());
            assert!(decoding.error.is_some() || sample.last().is_none_or(|&byte| byte == b'\n'));
            decoding.frames
        }
        Format::UnterminatedLines => {
            let decoder = Lines::new().allow_unterminated().max_len(limit);
            check_decoder(|| decoder.clone(), sample, <[u8]>::to_vec).frames
        }
        Format::Delimited(delimiter) if !delimiter.is_empty() => {
            let decoder = Delimited::new(&delimiter).max_len(limit);
            let frames = check_decoder(|| decoder.clone(), sample, <[u8]>::to_vec).frames;
            let rejoined =
                Vec::from_iter(frames.iter().flat_map(|it| it.iter().chain(&delimiter).copied()));
            assert!(sample.starts_with(&rejoined));
            frames
        }
        Format::FixedLength(len @ 1..) => {
            let frames =
                check_decoder(|| FixedLength::new(len.into()), sample, <[u8]>::to_vec).frames;
            return assert!(frames.iter().eq(sample.chunks_exact(len.into())));
        }
        Format::LengthField { kind, offset, adjustment } => {
            let decoder = match usize::from(kind % 17) {
                0 => LengthField::varint(),
                width @ 1..=8 => LengthField::big_endian(width),
                width => LengthField::little_endian(width - 8),
            };
            let decoder = decoder.offset(offset.into()).adjustment(adjustment).max_len(limit);
            check_decoder(|| decoder.clone(), sample, |packet| packet.body.to_vec()).frames
        }
        _ => return,
    };
    assert!(frames.iter().all(|frame| frame.len() <= limit));
});
