//! File ranges as output.

use crate::rig::*;
use crate::support::*;
use loopwright::Bytes;
use loopwright::testing::Simulation;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

#[test]
fn ranges_keep_their_place_among_other_writes() {
    const BACKWARDS: Range<usize> = Range { start: 9, end: 3 };
    const RANGES: [Range<usize>; 6] =
        [0..1, 7..7, 4_095..70_001, 1..5 * MIB, BACKWARDS, 5 * MIB - 1..5 * MIB];
    let content = pattern(5 * MIB);
    let (file, shared) = (file_of(&content), Bytes::from(vec![b's'; KIB]));
    let parts = RANGES.map(|range| [b"<", content.get(range).unwrap_or(b""), &shared].concat());
    for (&over, is_lent) in EVERY_STREAM.iter().flat_map(|over| [(over, false), (over, true)]) {
        let (rig, file, shared) = (Rig::new(), file.clone(), shared.clone());
        let mut client = rig.serve(over, move |events| {
            let (file, shared) = (file.clone(), shared.clone());
            Probe::new(events).on("open", move |cx| {
                for range in RANGES {
                    cx.write(b"<");
                    let (file, range) = (file.clone(), range.start as u64..range.end as u64);
                    assert!(if is_lent {
                        cx.lend_file(file, range)
                    } else {
                        cx.write_file(file, range)
                    });
                    cx.write_shared(&shared);
                }
                cx.close();
            })
        });
        rig.events.expect(&["open"]);
        rig.wait_until_idle();
        assert!(rig.server.handle.metrics().buffered_bytes < 128 * KIB as u64);
        assert_same(&read_all(&mut client), &parts.concat());
    }
}

/// Sends the range when the client asks, and closes.
fn download(rig: &Rig, over: Over, file: &Arc<File>, range: Range<u64>) -> Box<dyn Client> {
    let file = file.clone();
    let mut client = rig.serve(over, move |events| {
        let (file, range) = (file.clone(), range.clone());
        Probe::new(events).read(move |cx, input| {
            cx.write_file(file.clone(), range.clone());
            cx.close();
            Ok(input.len())
        })
    });
    client.write_all(b"?").unwrap();
    client
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_file_that_shrinks_under_way_resets_the_channel() {
    for over in [Over::Tcp, Over::Tls] {
        let (rig, file) = (Rig::new(), file_of(b""));
        file.set_len(256 * MIB as u64).unwrap();
        let mut client = download(&rig, over, &file, 0..256 * MIB as u64);
        client.read_exact(&mut [0]).unwrap();
        file.set_len(0).unwrap();
        read_until_reset(&mut client);
        rig.events.expect(&["open", "close io"]);
        assert!(rig.server.handle.metrics().discarded_bytes > 0);
    }
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn a_range_that_cannot_be_read_resets_the_channel() {
    for over in [Over::Tcp, Over::Tls] {
        let (rig, short) = (Rig::new(), file_of(b"short"));
        let write_only = Arc::new(File::create(rig.directory.path().join("file")).unwrap());
        write_only.set_len(1).unwrap();
        let far = u64::MAX - 1..u64::MAX;
        for (file, range) in
            [(&short, 0..6), (&short, 9..u64::MAX), (&short, far), (&write_only, 0..1)]
        {
            let before = read_until_reset(&mut download(&rig, over, file, range));
            assert!(b"short".starts_with(&before));
            rig.events.expect(&["open", "close io"]);
        }
    }
}

#[test]
fn a_pipeline_that_is_not_read_keeps_few_files_open_whatever_their_size() {
    for len in [1, 100, 16 * KIB - 1, 16 * KIB, MIB] {
        let (mut simulation, file) = (Simulation::new().unwrap(), file_of(&pattern(len)));
        let served = file.clone();
        let peer = simulation.open(Probe::new(&Events::new()).read(move |cx, _| {
            cx.write_file(served.clone(), 0..len as u64);
            Ok(1)
        }));
        peer.read_at_most(0);
        peer.send([0; 2_000]);
        simulation.settle();
        let held = Arc::strong_count(&file) - 2;
        assert!(held <= 5, "{held} files of {len} bytes are held");
    }
}
