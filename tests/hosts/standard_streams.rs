//! Watching standard input, wherever it comes from.

use crate::rig::*;
use crate::support::*;
use loopwright::{ChannelId, Descriptor, Readiness, ReadyContext, ReadyHandler};
use rustix::fs::{Mode, OFlags, fcntl_getfl};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::stdio::{dup2_stdin, stdin};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;

/// Reports each read from standard input, then `end`, and each `writable`.
struct Reader(Events);

impl ReadyHandler for Reader {
    fn descriptor(&self) -> Descriptor<'_> {
        stdin()
    }

    fn on_readable(&mut self, cx: &mut ReadyContext<'_>) -> io::Result<Readiness> {
        let mut block = [0; 4];
        match rustix::io::read(stdin(), &mut block) {
            Err(rustix::io::Errno::AGAIN) => return Ok(Readiness::Drained),
            Ok(0) => {
                self.0.push("end");
                cx.pause_reading();
                cx.want_write();
            }
            result => self.0.push(String::from_utf8_lossy(&block[..result?])),
        }
        Ok(Readiness::Again)
    }

    fn on_writable(&mut self, _: &mut ReadyContext<'_>) -> io::Result<()> {
        self.0.push("writable");
        Ok(())
    }
}

fn watch(rig: &Rig) -> ChannelId {
    rig.on_loop(|cx, events| cx.watch(Reader(events.clone())).unwrap())
}

fn close(rig: &Rig, id: ChannelId) {
    rig.on_loop(move |cx, _| cx.ready_channel(id).unwrap().close());
    rig.wait_until_idle();
}

fn is_blocking(fd: impl AsFd) -> bool {
    !fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)
}

#[test]
fn a_terminal_stays_blocking_for_everyone_who_shares_it() {
    in_child_process(|| {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let (name, flags) = (ptsname(&master, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY);
        // Standard output and the shell have this same open file.
        let shared = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        dup2_stdin(&shared).unwrap();
        let (rig, mut master) = (Rig::new(), File::from(master));
        let id = watch(&rig);
        assert!(is_blocking(&shared) && !is_blocking(stdin()));
        master.write_all(b"hi\n").unwrap();
        rig.events.expect(&["hi\n"]);
        std::thread::scope(|scope| {
            scope.spawn(|| read_exactly(&mut &master, 400 * KIB));
            (&shared).write_all(&[b'x'; 400 * KIB]).unwrap();
        });
        close(&rig, id);
        assert!(is_blocking(&shared) && is_blocking(stdin()));
        assert!(rustix::io::fcntl_getfd(stdin()).unwrap().is_empty(), "children inherit it");
    });
}

#[test]
fn a_pipe_is_blocking_again_after_its_last_watcher() {
    in_child_process(|| {
        let (rig, (reader, _writer)) = (Rig::new(), io::pipe().unwrap());
        dup2_stdin(&reader).unwrap();
        let [first, _second] = [watch(&rig), watch(&rig)];
        close(&rig, first);
        assert!(!is_blocking(&reader));
        drop(rig);
        assert!(is_blocking(&reader));
    });
}

#[test]
fn a_file_and_the_null_device_are_read_to_their_end() {
    in_child_process(|| {
        let (rig, file) = (Rig::new(), file_of(b"one two"));
        (&*file).rewind().unwrap();
        for (input, reads) in
            [(file, &["one ", "two"][..]), (File::open("/dev/null").unwrap().into(), &[])]
        {
            dup2_stdin(&input).unwrap();
            let id = watch(&rig);
            rig.events.expect(&[reads, &["end", "writable"]].concat());
            rig.wait_until_idle();
            close(&rig, id);
        }
    });
}
