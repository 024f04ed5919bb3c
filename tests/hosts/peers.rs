//! What an access log needs: the peer's address to the end, and ids that tell channels apart.

use crate::rig::*;
use crate::support::*;
use loopwright::{Address, CloseReason, Context, EventLoopGroup, Handler};
use std::collections::HashSet;
use std::io::{self, Write};
use std::net::TcpListener;

/// Reports the peer from `on_closing` and from `on_close`. Any input makes it abort.
struct AccessLog(Events);

impl AccessLog {
    fn new(events: &Events) -> Self {
        Self(events.clone())
    }

    fn report(&self, cx: &Context<'_>) {
        self.0.push(cx.peer_address().map_or("unknown".into(), |peer| peer.to_string()));
    }
}

impl Handler for AccessLog {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        cx.abort();
        Ok(input.len())
    }

    fn on_closing(&mut self, cx: &mut Context<'_>, _: &CloseReason) {
        self.report(cx);
    }

    fn on_close(&mut self, cx: &mut Context<'_>, _: CloseReason) {
        self.report(cx);
    }
}

#[test]
fn the_peer_is_known_after_every_ending() {
    let rig = Rig::new();
    for host in [LOOPBACK, "[::1]:0"].into_iter().filter(|it| TcpListener::bind(it).is_ok()) {
        let address = rig.listen(host, AccessLog::new);
        for end in [drop, reset, |mut client: std::net::TcpStream| client.write_all(b"!").unwrap()]
        {
            let client = connect(&address);
            let peer = client.local_addr().unwrap().to_string();
            wait_until("it is open", || rig.server.handle.metrics().open_channels == 1);
            end(client);
            rig.events.expect(&[&peer, &peer]);
            wait_until("it is gone", || rig.server.handle.metrics().open_channels == 0);
        }
    }
}

#[test]
fn an_outbound_channel_knows_its_peer_after_a_reset_or_a_refusal() {
    let (rig, (listener, address), closed) = (Rig::new(), listener(), DeadEnd::refusing());
    rig.connect(vec![closed.address, address], AccessLog::new);
    let served = accept(&listener);
    rig.wait_until_idle();
    reset(served);
    rig.events.expect(&[&*address.to_string(); 2]);
    rig.connect(closed.address, AccessLog::new);
    rig.events.expect(&[&*closed.address.to_string(); 2]);
    rig.connect("no port", AccessLog::new);
    rig.events.expect(&["unknown"; 2]);
}

#[test]
fn a_failed_handshake_has_a_peer() {
    let rig = Rig::new();
    let mut client = connect(rig.listen(rig.tls_listener(), AccessLog::new));
    client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    rig.events.expect(&[&*client.local_addr().unwrap().to_string(); 2]);
}

#[cfg(unix)]
#[test]
fn a_unix_server_that_has_left_is_still_named() {
    let rig = Rig::new();
    let path = rig.directory.path().join("s");
    let listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    rig.connect(&path, AccessLog::new);
    drop(listener.accept().unwrap());
    rig.events.expect(&[&*Address::Unix(path).to_string(); 2]);
}

#[test]
fn ids_of_different_loops_print_differently_and_as_in_the_log() {
    in_child_process(|| {
        let (log, groups) = (Log::capture(), [(); 2].map(|()| EventLoopGroup::new(2).unwrap()));
        let (silent, events) = (listener(), Events::new());
        let address = Address::from(silent.1);
        let open = |handle: &loopwright::LoopHandle| {
            let (address, seen) = (address.clone(), events.clone());
            let id = handle
                .submit(move |cx| cx.connect(address, Probe::new(&seen).on("shutdown", |_| ())));
            events.expect(&["open"]);
            id.unwrap().wait().unwrap().to_string()
        };
        let printed =
            HashSet::<String>::from_iter(groups.iter().flat_map(|it| it.loops()).map(open));
        assert_eq!(printed.len(), 4);
        for group in groups {
            group.shutdown(millis(0));
            group.join().unwrap();
        }
        assert!(printed.iter().all(|id| log.count(&format!("channel {id} (peer {address})")) == 1));
    });
}

/// Otherwise it could meet a later reply with its number, after 2^32 others.
#[test]
fn a_reply_that_outlives_its_callback_never_reaches_the_loop() {
    let (rig, (sender, replies)) = (Rig::new(), std::sync::mpsc::channel());
    let _client = rig.serve(Over::Tcp, move |events| {
        let sender = sender.clone();
        Probe::new(events).on("open", move |cx| {
            sender.send(cx.reply(|_: &mut Probe, _, _: Result<(), _>| Ok(()))).unwrap();
            let give_up = |_: &mut Probe, cx: &mut Context<'_>, _| {
                cx.abort();
                Ok(())
            };
            sender.send(cx.reply_within(millis(1), give_up)).unwrap();
        })
    });
    rig.events.expect(&["open", "close aborted"]);
    rig.wait_until_idle();
    let before = rig.server.handle.metrics().wakeups_requested;
    assert_eq!(replies.try_iter().map(|reply| reply.send(())).count(), 2);
    assert_eq!(rig.server.handle.metrics().wakeups_requested, before);
}
