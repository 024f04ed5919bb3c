//! Sockets that are not what was expected, and options that change on a live one.

use crate::rig::*;
use crate::support::*;
use loopwright::Context;
use loopwright::socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind};
use std::time::Duration;

#[test]
fn adopt_refuses_what_is_no_connection_and_says_where_it_goes() {
    let rig = Rig::new();
    let unconnected = |kind| Socket::new(Domain::IPV4, kind, None).unwrap();
    for (socket, advice) in [
        (listener().0.into(), "`listen`"),
        (unconnected(Type::STREAM), "not connected"),
        (unconnected(Type::DGRAM), "`add_udp`"),
        #[cfg(unix)]
        (
            std::os::unix::net::UnixListener::bind(rig.directory.path().join("s")).unwrap().into(),
            "`listen`",
        ),
    ] {
        let error = rig.on_loop(|cx, _| cx.adopt(socket, Echo)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(&error.to_string(), &[advice]);
    }
    assert_eq!(rig.server.handle.metrics().open_channels, 0);
    let error = rig.server.group.listen(Socket::from(rig.server.connect()), |_| Echo).unwrap_err();
    assert_mentions(&error.to_string(), &["`adopt`"]);
}

fn options(cx: &Context<'_>) -> String {
    let socket = cx.socket().unwrap();
    let is_small = socket.send_buffer_size().unwrap() <= 10_000;
    format!("{} {} {is_small}", socket.tcp_nodelay().unwrap(), socket.keepalive().unwrap())
}

#[test]
fn configure_sets_the_options_that_it_changes_and_no_others() {
    let rig = Rig::new();
    let _client = rig.serve(Over::Tcp, |events| {
        let seen = events.clone();
        Probe::new(events).on("open", move |cx| {
            cx.configure(|it| it.nodelay(false).keepalive(Duration::MAX).send_buffer(5_000));
            seen.push(options(cx));
            cx.socket().unwrap().set_tcp_nodelay(true).unwrap();
            cx.configure(|it| it.keepalive(seconds(5)));
            seen.push(options(cx));
            let hooked = seen.clone();
            let hook = move |_: &Socket| {
                hooked.push("hook");
                Ok(())
            };
            cx.configure(|it| it.socket_hook(hook));
            cx.configure(|it| it.output_cap(MIB));
            cx.configure(|it| it.socket_hook(|_| Err(io::Error::other("no"))));
        })
    });
    rig.events.expect(&["open", "false false true", "true true true", "hook", "close io"]);
}

#[cfg(target_os = "linux")]
#[test]
fn configure_reaches_a_connect_that_is_under_way() {
    let (rig, (_listener, address)) = (Rig::new(), listener());
    rig.on_loop(move |cx, events| {
        let seen = events.clone();
        let id =
            cx.connect(address, Probe::new(events).on("open", move |cx| seen.push(options(cx))));
        // This runs in the pass that starts the connect, and before the select that would notice it.
        let change =
            move |cx: &mut Context<'_>| cx.channel(id).unwrap().configure(|it| it.nodelay(false));
        let (_, served) = std::os::unix::net::UnixStream::pair().unwrap();
        cx.adopt(served, Probe::new(&Events::new()).on("open", change)).unwrap();
    });
    rig.events.expect(&["open", "false true false"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_connection_to_itself_is_refused_and_leaves_the_port_free() {
    let (rig, address) = (Rig::new(), listener().1);
    let from_that_port =
        move |it: loopwright::Settings| it.socket_hook(move |it| it.bind(&address.into()));
    let target = loopwright::Target::from(address).configure(from_that_port);
    rig.connect(target, |events| Mourner(events.clone()));
    assert_mentions(&rig.events.next(), &["ConnectionRefused"]);
    ping(&mut connect(rig.listen(address, |_| Echo)));
}

#[cfg(unix)]
#[test]
fn the_input_of_a_connection_that_was_reset_before_adopt_is_served() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let (mut client, served) = (connect(address), accept(&listener));
    io::Write::write_all(&mut client, b"last words").unwrap();
    reset(client);
    wait_until("the reset has come", || served.peer_addr().is_err());
    rig.on_loop(move |cx, events| {
        let id = cx.adopt(served, reporter(events)).unwrap();
        cx.channel(id).unwrap().configure(|it| it.nodelay(false));
    });
    rig.events.expect(&["open", "last words", "close reset"]);
}

#[cfg(unix)]
#[test]
fn a_second_instance_neither_removes_nor_disturbs_a_live_unix_server() {
    use loopwright::socket2::SockAddr;
    let rig = Rig::new();
    let path = rig.directory.path().join("s");
    let (address, open) = (SockAddr::unix(&path).unwrap(), || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
        socket.set_nonblocking(true).map(|()| socket).unwrap()
    });
    let is_in_use = || {
        let outcome = rig.server.group.listen(&path, |_| Echo);
        outcome.is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    let first = open();
    first.bind(&address).unwrap();
    assert!(is_in_use(), "a server that is about to listen");
    first.listen(1).unwrap();
    assert!(is_in_use() && first.accept().is_err(), "an idle server");
    let clients = (0..100).map(|_| open()).take_while(|it| it.connect(&address).is_ok());
    let waiting = Vec::from_iter(clients);
    assert!(is_in_use(), "a server whose backlog is full");
    drop((first, waiting));
    // A child process that another test is starting may hold the socket for a moment.
    wait_until("the dead socket is replaced", || !is_in_use());
    ping(&mut dial(&loopwright::Address::Unix(path)));
}
