//! A file that changes or fails while it is being sent never looks like a whole download.

use crate::common::*;
use crate::rig::*;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

/// A client to which the first `len` bytes of `file` are sent, and then a clean end.
fn download(rig: &Rig, over: Over, file: &Arc<File>, len: usize, is_lent: bool) -> Box<dyn Client> {
    let file = Arc::clone(file);
    rig.serve(over, move |events| {
        let file = Arc::clone(&file);
        Probe::new(events).on("open", move |cx| {
            let (file, range) = (Arc::clone(&file), 0..len as u64);
            assert!(if is_lent { cx.lend_file(file, range) } else { cx.write_file(file, range) });
            cx.close();
        })
    })
}

#[test]
fn what_was_read_of_a_file_cannot_change_before_the_client_has_it() {
    const LEN: usize = 40_000;
    let changes: [fn(&File); 2] = [
        |file| file.set_len(100).unwrap(),
        |mut file| file.rewind().and_then(|()| file.write_all(&zeros(LEN))).unwrap(),
    ];
    for change in changes {
        let (rig, file) = (Rig::new(), file_of(&pattern(LEN)));
        let mut client = download(&rig, Over::Tcp, &file, LEN, false);
        wait_until("the kernel has it all", || {
            rig.server.handle.metrics().sent_bytes == LEN as u64
        });
        change(&file);
        assert_same(&read_all(&mut client), &pattern(LEN));
    }
}

/// A download of a mebibyte of `file` that has stalled after its first part.
fn stalled(file: &Arc<File>) -> Simulated {
    let (mut it, file) = (Simulated::new(Probe::new), Arc::clone(file));
    it.take(100 * KIB);
    it.act(move |cx| (cx.write_file(file, 0..MIB as u64), cx.close()));
    it
}

#[test]
fn a_file_that_shrinks_resets_its_download() {
    for len in [0, 500_000, MIB as u64 - 1] {
        let file = file_of(&pattern(MIB));
        let mut it = stalled(&file);
        file.set_len(len).unwrap();
        let received = read_steadily(&mut it.simulation, &it.peer, MIB, seconds(1));
        assert!(pattern(MIB).starts_with(&received));
        assert!(it.peer.saw_reset() && !it.peer.saw_eof());
        assert_eq!(it.settled(), ["close io"]);
        assert_eq!(it.metrics().sent_bytes + it.metrics().discarded_bytes, MIB as u64);
    }
}

#[test]
fn appending_to_a_file_does_not_disturb_its_download() {
    let file = file_of(&pattern(MIB));
    let mut it = stalled(&file);
    (&*file).seek(SeekFrom::End(0)).and_then(|_| (&*file).write_all(b"more")).unwrap();
    assert_same(&read_steadily(&mut it.simulation, &it.peer, MIB, seconds(1)), &pattern(MIB));
    assert!(it.peer.saw_eof());
}

#[test]
fn a_lent_file_arrives_whole_on_every_stream() {
    for &over in EVERY_STREAM {
        for len in [0, 100, 2 * MIB] {
            let rig = Rig::new();
            let mut client = download(&rig, over, &file_of(&pattern(2 * MIB)), len, true);
            assert_same(&read_all(&mut client), &pattern(len));
        }
    }
}

#[test]
fn a_lent_file_keeps_its_place_among_other_writes() {
    let mut it = Simulated::new(Probe::new);
    let reply = it.act(|cx| {
        let reply = ask(cx, true);
        cx.lend_file(file_of(&pattern(100_000)), 10..90_000);
        cx.write(b"after");
        reply
    });
    reply.send("before".into());
    it.simulation.settle();
    let wanted = [b"before", &pattern(100_000)[10..90_000], b"after"].concat();
    assert_same(&it.peer.take_output(), &wanted);
}

#[test]
fn a_file_that_ends_before_its_range_resets_the_download() {
    for is_lent in [false, true] {
        let rig = Rig::new();
        let mut client = download(&rig, Over::Tcp, &file_of(&pattern(50_000)), MIB, is_lent);
        assert!(client.read_to_end(&mut Vec::new()).is_err() || !system_reports_resets());
        rig.expect_closes(&["open", "close io"]);
    }
}

/// Mounts a file of `len` zeros over `path`. Its FUSE daemon ends at the first read past `limit`,
/// and from then on reads fail with the errors of a broken connection. `None` if FUSE is forbidden.
#[cfg(target_os = "linux")]
fn mount_failing_file(path: &std::path::Path, len: u64, limit: u64) -> Option<()> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    const GETATTR: u32 = 3;
    const OPEN: u32 = 14;
    const READ: u32 = 15;
    const INIT: u32 = 26;

    let mut device = File::options().read(true).write(true).open("/dev/fuse").ok()?;
    let options = format!("fd={},rootmode=100000,user_id=0,group_id=0", device.as_raw_fd());
    let [path, options] = [path.to_str().unwrap(), &options].map(|it| CString::new(it).unwrap());
    let kind = c"fuse".as_ptr();
    // SAFETY: All four pointers lead to C strings that outlive the call.
    if unsafe { libc::mount(kind, path.as_ptr(), kind, 0, options.as_ptr().cast()) } != 0 {
        return None;
    }
    std::thread::spawn(move || {
        // The offsets are those of the structures in Linux's `fuse.h`.
        let mut request = vec![0; MIB];
        while device.read(&mut request).is_ok() {
            let word = |at: usize| u32::from_ne_bytes(*request[at..].first_chunk().unwrap());
            let long = |at: usize| u64::from_ne_bytes(*request[at..].first_chunk().unwrap());
            let (error, body) = match word(4) {
                INIT => (0, [7, 22, 0, 0, 0, 4096].map(u32::to_ne_bytes).concat()),
                GETATTR => {
                    let longs = [3600, 0, 1, len, 0, 0, 0, 0].map(u64::to_ne_bytes).concat();
                    let words = [0, 0, 0, 0o100_444, 1, 0, 0, 0, 0, 0].map(u32::to_ne_bytes);
                    (0, [longs, words.concat()].concat())
                }
                OPEN => (0, vec![0; 16]),
                READ if long(48) >= limit => return,
                READ => (0, vec![0; word(56) as usize]),
                _ => (-libc::ENOSYS, Vec::new()),
            };
            let total = (16 + body.len() as u32).to_ne_bytes();
            _ = device.write(&[&total, &error.to_ne_bytes(), &request[8..16], &body].concat());
        }
    });
    Some(())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs unshare and FUSE"]
fn the_error_of_a_dead_file_system_is_not_taken_for_the_peers_reset() {
    // The mounts belong to a namespace that ends with the child.
    let wrapper = ["unshare", "--map-root-user", "--mount"];
    let trial = std::process::Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").status();
    if !trial.unwrap().success() {
        return eprintln!("skipped: this system allows no mount namespace");
    }
    let scratch = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("failing-file");
    in_child_process_under(&wrapper, || {
        for is_lent in [false, true] {
            let path = scratch.with_extension(is_lent.to_string());
            File::create(&path).unwrap();
            if mount_failing_file(&path, 8 * MIB as u64, 2 * MIB as u64).is_none() {
                return eprintln!("skipped: this system allows no FUSE mount");
            }
            let (rig, file) = (Rig::new(), File::open(&path).unwrap().into());
            let mut client = download(&rig, Over::Tcp, &file, 8 * MIB, is_lent);
            assert!(read_until_reset(&mut client).len() <= 2 * MIB);
            rig.expect_closes(&["open", "close io"]);
        }
    });
}
