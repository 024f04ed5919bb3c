//! Known bytes for each format, at every split.

use crate::fixtures::{encode, text};
use loopwright::codec::{Decoder, Delimited, FixedLength, LengthField, Lines, Packet};
use loopwright::testing::{Decoding, check_decoder};
use std::io::ErrorKind::{self, InvalidData, InvalidInput, UnexpectedEof};

/// A sample, its frames joined by `|`, and the error that ends it.
type Case<'a> = (&'a [u8], &'a str, Option<ErrorKind>);

#[track_caller]
fn expect(Decoding { frames, error }: Decoding<Vec<String>>, (sample, wanted, kind): Case<'_>) {
    let found = (frames.join("|"), error.map(|error| error.kind()));
    assert_eq!(found, (wanted.into(), kind), "for {}", sample.escape_ascii());
}

#[test]
fn input_that_ends_inside_a_line_is_an_error() {
    let cases: [Case<'_>; _] = [
        (b"a\nb\r\n", "a|b", None),
        (b"a\nlast", "a", Some(UnexpectedEof)),
        (b"a\nb\r", "a", Some(UnexpectedEof)),
        (b"five!", "", Some(InvalidData)),
    ];
    for case in cases {
        expect(check_decoder(|| Lines::new().max_len(4), case.0, |line| text(line)), case);
    }
    let error = check_decoder(Lines::new, "DEL user:12", |line| text(line)).error.unwrap();
    assert_eq!(error.to_string(), "the input ended 11 bytes into a line");
}

#[test]
fn lines_end_in_lf_crlf_or_if_allowed_the_end_of_input() {
    const LINES: Lines = Lines::new().allow_unterminated().max_len(4);
    let cases: [Case<'_>; _] = [
        (b"a\nb\r\n\n\r\nlast", "a|b|||last", None),
        (b"a\rb\n\r\r\n", "a\rb|\r", None),
        (b"four\nfour\r\nfour\r", "four|four|four", None),
        (b"a\nfive!\nb\n", "a", Some(InvalidData)),
        (b"four\r\r\n", "", Some(InvalidData)),
        (b"five!", "", Some(InvalidData)),
    ];
    for case in cases {
        expect(check_decoder(|| LINES, case.0, |line| text(line)), case);
    }
}

#[test]
fn a_delimiter_is_found_across_reads_and_after_a_false_start() {
    let cases: [Case<'_>; _] = [
        (b"x--=--=y---=four--=", "x||y-|four", None),
        (b"x--=five!--=", "x", Some(InvalidData)),
        (b"no end at all", "", Some(InvalidData)),
        (b"x--=y--", "x", Some(UnexpectedEof)),
    ];
    let codec = Delimited::new("--=").max_len(4);
    for case in cases {
        expect(check_decoder(|| codec.clone(), case.0, |frame| text(frame)), case);
    }
}

#[test]
fn a_fixed_length_frame_that_is_cut_off_is_an_error() {
    for case in [(&b"abcdef"[..], "abc|def", None), (b"abcd", "abc", Some(UnexpectedEof))] {
        expect(check_decoder(|| FixedLength::new(3), case.0, |frame| text(frame)), case);
    }
}

#[test]
fn length_fields_of_every_shape_are_read_and_checked() {
    let (big, little, varint) =
        (LengthField::big_endian, LengthField::little_endian, LengthField::varint);
    let cases: [(LengthField, Case<'_>); _] = [
        (big(1), (b"\x02hi\0\x01!", ":hi|:|:!", None)),
        (big(3), (b"\0\0\x02hi", ":hi", None)),
        (little(8), (b"\x02\0\0\0\0\0\0\0hi", ":hi", None)),
        (varint(), (b"\x02hi\x82\0hi", ":hi|:hi", None)),
        (big(2).offset(1).adjustment(-3), (b"Q\0\x05hiR\0\x03", "Q:hi|R:", None)),
        (big(1).adjustment(2), (b"\x01hi!", ":hi!", None)),
        (big(1).adjustment(-1), (b"\x01\0", ":", Some(InvalidData))),
        (big(1).max_len(2), (b"\x02hi\x03", ":hi", Some(InvalidData))),
        (big(4), (b"\0\x80\0\0", "", Some(UnexpectedEof))),
        (big(4), (b"\0\x80\0\x01", "", Some(InvalidData))),
        (big(4), (b"\0\0", "", Some(UnexpectedEof))),
        (big(8).adjustment(1).max_len(usize::MAX), (&[0xff; 8], "", Some(InvalidData))),
        (varint(), (&[0x80; 10], "", Some(InvalidData))),
        (varint(), (b"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02", "", Some(InvalidData))),
    ];
    for (codec, case) in cases {
        let show = |packet: Packet<'_>| format!("{}:{}", text(packet.header), text(packet.body));
        expect(check_decoder(|| codec.clone(), case.0, show), case);
    }
}

#[test]
fn lines_and_delimited_frames_are_limited_to_a_mebibyte_by_default() {
    let input = vec![b'x'; 1024 * 1024 + 1];
    assert_eq!(Lines::new().decode(&input[1..]).unwrap(), None);
    assert_eq!(Delimited::new(";").decode(&input[1..]).unwrap(), None);
    let errors = [Lines::new().decode(&input).err(), Delimited::new(";").decode(&input).err()];
    assert!(errors.into_iter().all(|error| error.unwrap().to_string().contains("1048576 bytes")));
}

#[test]
fn length_fields_are_written_in_their_byte_order() {
    let body = [7; 300];
    for (codec, field) in [
        (LengthField::big_endian(3), &[0, 1, 44][..]),
        (LengthField::little_endian(2).adjustment(-2), &[46, 1]),
        (LengthField::varint(), &[0xac, 0x02]),
    ] {
        assert_eq!(encode(&codec, [body]).0, [field, &body].concat());
    }
}

#[test]
fn an_item_that_does_not_fit_is_refused_and_leaves_no_bytes_behind() {
    let packet = |header, body| Packet { header, body };
    let headed = [packet(b"A", b""), packet(b"B", &[0; 256]), packet(b"C", b"")];
    for ((output, results), wanted) in [
        (encode(&Lines::new(), ["a", "b\nc", "d\r"]), "a\nd\r\r\n"),
        (encode(&Delimited::new("=="), ["a", "b==c", "=d"]), "a===d=="),
        (encode(&Delimited::new("=="), ["a", "b=", "c"]), "a==c=="),
        (encode(&FixedLength::new(1), ["a", "bc", "d"]), "ad"),
        (encode(&LengthField::big_endian(1).adjustment(1), ["a", "", "b"]), "\0a\0b"),
        (encode(&LengthField::big_endian(1).offset(1), headed), "A\0C\0"),
        (encode(&LengthField::varint(), [b"", &b"A"[..], b""].map(|it| packet(it, b""))), "\0\0"),
    ] {
        let results =
            Vec::from_iter(results.into_iter().map(|it| it.map_err(|error| error.kind())));
        assert_eq!(
            (text(output), results),
            (wanted.into(), vec![Ok(true), Err(InvalidInput), Ok(true)])
        );
    }
}
