//! What the loop promises for plain streams holds for the other kinds of channel too.

use crate::pki::{Pki, localhost};
use crate::rig::*;
use crate::support::*;
use loopwright::testing::Simulation;
use loopwright::{
    CloseReason, DatagramContext, DatagramHandler, Descriptor, EventLoop, Readiness, ReadyContext,
    ReadyHandler, Target,
};
use rustix::fd::AsFd;
use std::io;
use std::net::{SocketAddr, UdpSocket};

/// Keeps its channel ready for ever, or panics.
struct Restless {
    socket: UdpSocket,
    panics: bool,
    events: Events,
}

impl DatagramHandler for Restless {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        _: SocketAddr,
    ) -> io::Result<()> {
        assert!(!self.panics, "on purpose");
        // Past the loop's queue, so that the socket is never drained.
        cx.udp_socket().send(datagram).map(drop)
    }

    fn on_close(&mut self, _: &mut DatagramContext<'_>, reason: CloseReason) {
        self.events.push(format!("close {}", reason.label()));
    }
}

impl ReadyHandler for Restless {
    fn descriptor(&self) -> Descriptor<'_> {
        self.socket.as_fd()
    }

    fn on_readable(&mut self, _: &mut ReadyContext<'_>) -> io::Result<Readiness> {
        assert!(!self.panics, "on purpose");
        Ok(Readiness::Again)
    }

    fn on_close(&mut self, _: &mut ReadyContext<'_>, reason: CloseReason) {
        self.events.push(format!("close {}", reason.label()));
    }
}

/// Adds a datagram channel and a raw one, each with a datagram from itself waiting.
fn add_restless(rig: &Rig, panics: bool) {
    rig.on_loop(move |cx, events| {
        let [datagram, raw] = [(); 2].map(|()| {
            let socket = UdpSocket::bind(LOOPBACK).unwrap();
            socket.connect(socket.local_addr().unwrap()).unwrap();
            socket.send(b"again").unwrap();
            Restless { socket, panics, events: events.clone() }
        });
        cx.add_udp(datagram.socket.try_clone().unwrap(), datagram).unwrap();
        cx.watch(raw).unwrap();
    });
}

#[test]
fn datagram_and_raw_channels_that_are_always_ready_starve_nothing() {
    let rig = Rig::new();
    add_restless(&rig, false);
    wait_until("they are busy", || rig.server.handle.metrics().received_bytes > 1000);
    ping(&mut rig.server.connect());
    rig.on_loop(|cx, events| {
        let events = events.clone();
        cx.schedule(millis(1), move |_| events.push("timer"))
    });
    rig.events.expect(&["timer"]);
    rig.server.group.shutdown(HOUR);
    wait_until("the loop has ended", || !rig.server.handle.is_alive());
    assert_eq!(rig.events.take(), ["close shutdown"; 2]);
}

#[test]
fn a_panic_in_a_datagram_or_raw_handler_closes_that_channel_once() {
    let rig = Rig::new();
    let mut bystander = rig.server.connect();
    add_restless(&rig, true);
    rig.events.expect(&["close panicked"; 2]);
    ping(&mut bystander);
    rig.wait_until_idle();
    assert_eq!((rig.server.handle.metrics().panics, rig.events.take()), (2, vec![]));
}

#[test]
fn a_loop_that_has_ended_takes_no_socket_that_it_would_never_serve() {
    let endings: [fn(&mut loopwright::Io); 2] =
        [|io| io.handle().shutdown(HOUR), |io| io.fail_loop(io::Error::other("on purpose"))];
    for end in endings {
        let mut event_loop = EventLoop::new().unwrap();
        end(&mut event_loop.context());
        let _ = event_loop.run();
        let udp = || UdpSocket::bind(LOOPBACK).unwrap();
        let restless = || Restless { socket: udp(), panics: false, events: Events::new() };
        let (mut cx, (_listener, address)) = (event_loop.context(), listener());
        let errors = [
            cx.listen(LOOPBACK, |_| Echo).err(),
            cx.adopt(connect(address), Echo).err(),
            cx.add_udp(udp(), restless()).err(),
            cx.watch(restless()).err(),
        ];
        let errors = errors.map(|error| error.map(|it| it.to_string()).unwrap_or_default());
        assert_eq!(errors, ["the loop has ended"; 4]);
    }
}

#[test]
fn records_that_wait_inside_tls_count_as_queued_output() {
    let rig = Rig::new();
    let (opened, ids) = std::sync::mpsc::channel();
    let mut client = rig.serve_tls(move |events| {
        let opened = opened.clone();
        Probe::new(events).on("open", move |cx| {
            cx.write(&pattern(16 * MIB));
            opened.send(cx.id()).unwrap();
        })
    });
    let id = ids.recv_timeout(PATIENCE).unwrap();
    rig.wait_until_idle();
    let queued = rig.on_loop(move |cx, _| cx.channel(id).unwrap().queued_bytes()) as usize;
    // All that is not counted must arrive with no help from the loop.
    let _held = hold(&rig.server.handle);
    assert_same(&read_exactly(&mut client, 16 * MIB - queued), &pattern(16 * MIB - queued));
}

#[test]
fn the_log_names_the_timeout_that_ended_a_connect_or_a_handshake() {
    for (is_accepted, setting) in [(false, "connect_timeout"), (true, "handshake_timeout")] {
        let (log, mut simulation) = (Log::capture(), Simulation::new().unwrap());
        simulation
            .context()
            .connect(Target::from(LOOPBACK).tls(Pki::new().client(), localhost()), Echo);
        let _peer = is_accepted.then(|| simulation.next_connect().unwrap().accept(&mut simulation));
        simulation.advance(HOUR);
        let lines = log.take_own();
        assert!(matches!(&lines[..], [line] if line.contains(setting)), "{lines:?}");
    }
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;
    use std::io::Write;
    use std::process::Command;
    use std::time::Instant;

    #[test]
    fn a_silent_first_address_costs_no_more_than_its_head_start() {
        let (rig, silent) = (Rig::new(), DeadEnd::silent());
        // A busy machine may spoil some attempts, and a longer head start would spoil all.
        wait_until("an attempt takes under 400 ms", || {
            let start = Instant::now();
            rig.connect(vec![silent.address, rig.server.address.inet().unwrap()], Probe::new);
            rig.events.expect(&["open"]);
            start.elapsed() < millis(400)
        });
    }

    #[test]
    fn a_child_inherits_no_descriptor_and_the_process_keeps_its_settings() {
        // A program that the loop's thread starts shows what both pass on.
        fn look() -> [String; 3] {
            let script = "ls /proc/self/fd; cat /proc/self/limits; umask; pwd; env";
            let inherited = text_from(Command::new("sh").args(["-c", script]));
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            let is_setting =
                |line: &&str| ["SigBlk", "SigIgn", "SigCgt"].contains(&&line[..6.min(line.len())]);
            [inherited, status.lines().filter(is_setting).collect(), log::max_level().to_string()]
        }
        in_child_process(|| {
            allow_descriptors(2400);
            // SAFETY: the default action is no handler, and this process runs only this test.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            let before = std::thread::spawn(look).join().unwrap();
            let rig = Rig::new();
            let _relays = Vec::from_iter(EVERY_STREAM.iter().map(|&over| {
                let (mut client, mut upstream) = rig.relay(over);
                for _ in 0..2 {
                    let held = hold(&rig.server.handle);
                    upstream.write_all(&pattern(48 * KIB)).unwrap();
                    drop(held);
                    read_exactly(&mut client, 48 * KIB);
                }
                (client, upstream)
            }));
            let mut download = rig.serve(Over::Tcp, |events| {
                Probe::new(events)
                    .on("open", |cx| _ = cx.lend_file(file_of(&[0; MIB]), 0..MIB as u64))
            });
            read_exactly(&mut download, MIB);
            // Enough for the batched selector to start a helper.
            let mut clients = Vec::from_iter((0..1100).map(|_| rig.server.connect()));
            clients.iter_mut().for_each(ping);
            add_restless(&rig, false);
            assert_eq!(rig.on_loop(|_, _| look()), before);
        });
    }
}
