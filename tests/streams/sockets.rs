//! Socket options, adopted sockets, IPv6 and descriptors.

use crate::fixtures::*;
use loopwright::socket2::Socket;
use loopwright::{Builder, EventLoop, Target};
use std::io;
use std::net::{TcpListener, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The two ends of a connection.
pub fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    (connect(listener.local_addr().unwrap()), listener.accept().unwrap().0)
}

/// Shows `check` an accepted, an adopted and an outbound socket.
fn check_each_origin(settings: Settings, check: fn(&Socket)) {
    let live = Live::with(Builder::new().settings(settings.clone()), Probe::new);
    let ((_client, accepted), (_other, served)) = (live.connect(), pair());
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let target = Target::from(listener.local_addr().unwrap()).configure(move |_| settings.clone());
    let events = live.events.clone();
    let (adopted, outbound) = live.act(accepted, move |cx| {
        (cx.adopt(served, Probe::new(&events)).unwrap(), cx.connect(target, Probe::new(&events)))
    });
    live.events.expect(&["open", "open"]);
    for id in [accepted, adopted, outbound] {
        live.act(id, move |cx| check(cx.socket().unwrap()));
    }
}

#[test]
fn by_default_nodelay_and_keepalive_are_on() {
    check_each_origin(Settings::default(), |socket| {
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
    });
}

#[test]
fn options_and_the_hook_reach_every_socket() {
    let settings = Settings::default().nodelay(false).keepalive(seconds(77));
    let settings = settings.send_buffer(20_000).receive_buffer(30_000);
    check_each_origin(settings.socket_hook(|socket| socket.set_ttl_v4(33)), |socket| {
        assert!(!socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        assert_eq!(socket.ttl_v4().unwrap(), 33);
        #[cfg(target_os = "linux")]
        {
            assert_eq!(socket.tcp_keepalive_time().unwrap(), seconds(77));
            // Linux doubles what it is given.
            assert_eq!(socket.send_buffer_size().unwrap(), 40_000);
            assert_eq!(socket.recv_buffer_size().unwrap(), 60_000);
        }
    });
}

#[test]
fn a_hook_that_fails_or_panics_drops_that_connection_only() {
    let calls = AtomicUsize::new(0);
    let settings = Settings::default().socket_hook(move |_| match calls.fetch_add(1, Relaxed) {
        0 => Err(io::Error::other("refused")),
        1 => panic!("the hook fails"),
        _ => Ok(()),
    });
    let server = Server::with_settings(settings, || Echo);
    for _ in 0..2 {
        assert_eq!(server.connect().read(&mut [0]).unwrap_or(0), 0);
    }
    ping(&mut server.connect());
    assert_eq!(server.handle.metrics().accept_errors, 2);
}

#[test]
fn an_adopted_stream_is_served_from_its_waiting_input_on() {
    let (server, (mut client, served)) = (Server::start(|| Echo), pair());
    client.write_all(b"early").unwrap();
    server.handle.submit(|cx| cx.adopt(served, Echo)).unwrap().wait().unwrap().unwrap();
    assert_eq!(read_exactly(&mut client, 5), b"early");
    wait_until_idle(&server.handle);
    ping(&mut client);
}

#[test]
fn adopting_a_datagram_socket_is_an_error() {
    let socket = UdpSocket::bind(LOOPBACK).unwrap();
    let error = EventLoop::new().unwrap().context().adopt(socket, Echo).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
}

#[test]
fn ipv6_is_served_and_both_addresses_are_known() {
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this system has no IPv6 loopback");
    }
    let server = Server::start(|| Echo);
    let tell = |cx: &mut Context<'_>| {
        let (peer, local) = (cx.peer_address().unwrap(), cx.local_address().unwrap());
        write!(cx, "{peer} {local}");
        cx.close();
    };
    let factory = move |_: &_| Probe::new(&Events::new()).on("open", tell);
    let mut client = connect(server.group.listen("[::1]:0", factory).unwrap());
    let wanted = format!("{} {}", client.local_addr().unwrap(), client.peer_addr().unwrap());
    assert_eq!(read_all(&mut client), wanted.as_bytes());
}

#[test]
fn a_duplicate_of_a_closed_socket_raises_no_events() {
    let live = Live::new(|events| bytewise(events, |_, _| ()));
    let (mut client, id) = live.connect();
    let duplicate = live.act(id, |cx| {
        let duplicate = cx.socket().unwrap().try_clone().unwrap();
        cx.abort();
        duplicate
    });
    live.events.expect(&["close aborted"]);
    let _successor = live.connect();
    wait_until_idle(&live.server.handle);
    let before = live.server.handle.metrics();
    client.write_all(b"x").unwrap();
    assert_eq!(live.settled(), NOTHING);
    let after = live.server.handle.metrics();
    assert_eq!(after.early_selects, before.early_selects);
    assert_eq!(after.ready_channels.sum(), before.ready_channels.sum());
    drop(duplicate);
}

#[cfg(target_os = "linux")]
#[test]
fn no_descriptor_is_inherited() {
    fn inheritable() -> Vec<i32> {
        let names = std::fs::read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().file_name());
        let all = names.map(|name| name.to_str().unwrap().parse().unwrap());
        // SAFETY: `F_GETFD` only reads a flag, and fails on a number that is not open.
        all.filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0).collect()
    }
    in_child_process(|| {
        let before = inheritable();
        let live = Live::new(Probe::new);
        let ((_client, id), (_other, served)) = (live.connect(), pair());
        loopwright::socket2::SockRef::from(&served).set_cloexec(false).unwrap();
        assert_ne!(inheritable(), before);
        let (address, events) = (live.server.address.clone(), live.events.clone());
        live.act(id, move |cx| {
            cx.adopt(served, Echo).unwrap();
            cx.connect(address, Probe::new(&events));
        });
        live.events.expect(&["open", "open"]);
        assert_eq!(inheritable(), before);
    });
}
