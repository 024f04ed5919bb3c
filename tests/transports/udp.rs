//! Datagrams.

use crate::rig::*;
use crate::support::*;
use loopwright::socket2::SockRef;
use loopwright::{Channel, ChannelId, CloseReason, DatagramContext, DatagramHandler, kind};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};

/// Echoes, fails on `fail`, and reports all else.
struct Mirror(Events);

impl DatagramHandler for Mirror {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        match datagram {
            b"fail" => Err(ErrorKind::InvalidData.into()),
            _ if cx.udp_socket().peer_addr().is_ok() => cx.send(datagram),
            _ => cx.send_to(datagram, from),
        }
    }

    fn on_error(&mut self, _: &mut DatagramContext<'_>, error: io::Error) -> io::Result<()> {
        self.0.push(format!("error {:?}", error.kind()));
        Ok(())
    }

    fn on_writable(&mut self, _: &mut DatagramContext<'_>) -> io::Result<()> {
        self.0.push("writable");
        Ok(())
    }

    fn on_close(&mut self, _: &mut DatagramContext<'_>, reason: CloseReason) {
        self.0.push(format!("close {}", reason.label()));
    }
}

struct Udp {
    rig: Rig,
    id: ChannelId,
    address: SocketAddr,
}

impl Udp {
    fn serve(socket: UdpSocket) -> Self {
        let (rig, address) = (Rig::new(), socket.local_addr().unwrap());
        let id = rig.on_loop(|cx, events| cx.add_udp(socket, Mirror(events.clone())).unwrap());
        Self { rig, id, address }
    }

    fn act<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Channel<'_, kind::Datagram>) -> T + Send + 'static,
    ) -> T {
        let id = self.id;
        self.rig.on_loop(move |cx, _| act(&mut cx.datagram_channel(id).unwrap()))
    }

    #[track_caller]
    fn assert_echoes(&self, client: &UdpSocket, datagram: &[u8]) {
        client.send_to(datagram, self.address).unwrap();
        assert_same(&receive(client), datagram);
    }
}

fn bind(address: &str) -> io::Result<(UdpSocket, SocketAddr)> {
    let socket = UdpSocket::bind(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    SockRef::from(&socket).set_recv_buffer_size(MIB)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

fn socket() -> (UdpSocket, SocketAddr) {
    bind(LOOPBACK).unwrap()
}

/// A socket that is connected to itself keeps its port, and refuses everyone else.
fn closed_port() -> (UdpSocket, SocketAddr) {
    let (socket, address) = socket();
    socket.connect(address).unwrap();
    (socket, address)
}

#[track_caller]
fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; 64 * KIB];
    let len = socket.recv(&mut buffer).unwrap();
    buffer[..len].to_vec()
}

#[test]
fn datagrams_of_every_size_arrive_whole() {
    for (address, largest) in [(LOOPBACK, 65_507), ("[::1]:0", 65_527)] {
        let Ok((client, _)) = bind(address) else {
            assert_ne!(address, LOOPBACK, "only IPv6 may be missing");
            continue;
        };
        let udp = Udp::serve(bind(address).unwrap().0);
        let largest = if cfg!(target_os = "linux") { largest } else { 9_001 };
        for len in [0, 1, 2_048, 2_049, 9_000, largest, 0] {
            udp.assert_echoes(&client, &pattern(len));
        }
        assert!(udp.rig.events.take().is_empty());
    }
}

#[test]
fn a_connected_socket_hears_only_its_peer() {
    let ((ours, _), (peer, peer_address), (stranger, _)) = (socket(), socket(), socket());
    ours.connect(peer_address).unwrap();
    let udp = Udp::serve(ours);
    stranger.send_to(b"stranger", udp.address).unwrap();
    udp.assert_echoes(&peer, b"peer");
}

/// Sends the runs of (peer, size, count) in one callback and closes, and checks what arrives.
fn assert_burst_arrives(udp: &Udp, runs: &[(usize, usize, u8)]) {
    let peers = [socket(), socket()];
    let burst =
        Vec::from_iter(runs.iter().flat_map(|&(peer, size, count)| {
            (0..count).map(move |number| (peer, vec![number; size]))
        }));
    let (sent, addresses) = (burst.clone(), peers.each_ref().map(|peer| peer.1));
    udp.act(move |channel| {
        for (peer, datagram) in sent {
            channel.send_to(&datagram, addresses[peer]).unwrap();
        }
        channel.close();
        assert_eq!(channel.send_to(b"", addresses[0]).unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
    for (peer, datagram) in burst {
        assert_same(&receive(&peers[peer].0), &datagram);
    }
    udp.rig.events.expect(&["close closed"]);
}

#[test]
fn a_burst_keeps_its_order_boundaries_and_peers() {
    let runs =
        [(0, 100, 130), (1, 100, 3), (0, 100, 1), (0, 99, 2), (0, 0, 3), (0, 1, 5), (1, 9_000, 9)];
    assert_burst_arrives(&Udp::serve(socket().0), &runs);
}

#[cfg(target_os = "linux")]
#[test]
fn a_burst_goes_singly_where_the_kernel_will_not_split_it() {
    use std::os::fd::AsRawFd;
    let (ours, on) = (socket().0, 1i32.to_ne_bytes());
    let (fd, value) = (ours.as_raw_fd(), on.as_ptr().cast());
    // SAFETY: the pointer and the length describe `on`.
    assert_eq!(unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_NO_CHECK, value, 4) }, 0);
    assert_burst_arrives(&Udp::serve(ours), &[(0, 500, 10), (1, 20, 10), (0, 900, 10)]);
}

#[test]
fn a_full_queue_refuses_and_says_when_it_is_empty_again() {
    let (udp, (client, to)) = (Udp::serve(socket().0), socket());
    for (size, fitting) in [(36, 10), (0, 15), (2_000, 1)] {
        let (taken, refusal) = udp.act(move |channel| {
            channel.set_send_queue_limit(1_000);
            let mut send = |count| Some((count, channel.send_to(&vec![count; size], to).err()?));
            (0..100).find_map(&mut send).unwrap()
        });
        assert_eq!((taken, refusal.kind()), (fitting, ErrorKind::WouldBlock));
        udp.rig.events.expect(&["writable"]);
        (0..taken).for_each(|count| assert_eq!(receive(&client), vec![count; size]));
    }
    udp.assert_echoes(&client, b"nothing refused was sent");
}

#[test]
fn the_queue_holds_four_mebibytes_by_default_and_drains_unprompted() {
    let (udp, (_client, to)) = (Udp::serve(socket().0), socket());
    let taken = udp.act(move |channel| {
        (0..10_000).take_while(|_| channel.send_to(&[0; KIB - 64], to).is_ok()).count()
    });
    assert_eq!(taken, 4 * KIB);
    udp.rig.events.until("writable");
}

#[test]
fn a_datagram_that_fails_is_reported_and_costs_no_other() {
    let (udp, (client, to)) = (Udp::serve(socket().0), socket());
    udp.act(move |channel| {
        assert_eq!(channel.send_to(&[0; 65_528], to).unwrap_err().kind(), ErrorKind::InvalidInput);
        channel.send_to(b"before", to).unwrap();
        channel.send_to(&[0; 65_520], to).unwrap();
        (0..2).for_each(|_| channel.send(b"to nobody").unwrap());
        channel.send_to(b"after", to).unwrap();
    });
    assert_eq!([receive(&client), receive(&client)], [&b"before"[..], b"after"]);
    (0..3).for_each(|_| assert_mentions(&udp.rig.events.next(), &["error"]));
    client.send_to(b"fail", udp.address).unwrap();
    udp.assert_echoes(&client, b"alive");
    assert_eq!(udp.rig.events.take(), ["error InvalidData"]);
}

#[test]
fn a_closed_port_does_not_harm_a_server() {
    let (udp, (_closed, to)) = (Udp::serve(socket().0), closed_port());
    udp.act(move |channel| channel.send_to(b"anyone?", to).unwrap());
    udp.assert_echoes(&socket().0, b"alive");
    udp.rig.wait_until_idle();
    assert!(!udp.rig.events.take().iter().any(|event| event.starts_with("error")));
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine reports no UDP refusal")]
fn a_connected_socket_reports_a_refusal_and_does_not_spin() {
    let ((ours, _), (peer, peer_address)) = (socket(), closed_port());
    ours.connect(peer_address).unwrap();
    let udp = Udp::serve(ours);
    udp.act(|channel| channel.send(b"anyone?").unwrap());
    udp.rig.events.expect(&["error ConnectionRefused"]);
    udp.rig.wait_until_idle();

    // Paused, only the next send can meet the refusal. That datagram must still go out.
    udp.act(|channel| channel.pause_reading());
    for len in [10, if cfg!(target_os = "linux") { 20 * KIB } else { 9_000 }] {
        peer.connect(peer_address).unwrap();
        udp.act(|channel| channel.send(b"anyone?").unwrap());
        udp.rig.wait_until_idle();
        peer.connect(udp.address).unwrap();
        udp.act(move |channel| channel.send(&pattern(len)).unwrap());
        assert_same(&receive(&peer), &pattern(len));
        // Windows tells only a reader.
        if cfg!(unix) {
            udp.rig.events.expect(&["error ConnectionRefused"]);
        }
    }
}

#[test]
fn what_arrived_during_a_pause_is_delivered_without_more_traffic() {
    let (udp, (client, _)) = (Udp::serve(socket().0), socket());
    udp.act(|channel| channel.pause_reading());
    (0..150).for_each(|number| _ = client.send_to(&[number], udp.address).unwrap());
    udp.rig.wait_until_idle();
    assert_eq!(udp.rig.server.handle.metrics().received_bytes, 0);
    udp.act(|channel| channel.resume_reading());
    (0..150).for_each(|number| assert_eq!(receive(&client), [number]));
}

/// Windows cannot bind to a group's address.
#[cfg(unix)]
#[test]
fn a_multicast_burst_reaches_a_member_on_the_loopback_interface() {
    use std::net::Ipv4Addr;
    let (member, group) = bind("239.255.77.1:0").unwrap();
    member.join_multicast_v4(&Ipv4Addr::new(239, 255, 77, 1), &Ipv4Addr::LOCALHOST).unwrap();
    Udp::serve(socket().0).act(move |channel| {
        SockRef::from(channel.udp_socket()).set_multicast_if_v4(&Ipv4Addr::LOCALHOST).unwrap();
        channel.udp_socket().set_multicast_ttl_v4(0).unwrap();
        (0..5).for_each(|number| channel.send_to(&[number; 10], group).unwrap());
    });
    (0..5).for_each(|number| assert_eq!(receive(&member), [number; 10]));
}

#[test]
fn a_large_datagram_goes_at_once_only_if_it_overtakes_nothing() {
    let (udp, (client, to)) = (Udp::serve(socket().0), socket());
    let large = if cfg!(target_vendor = "apple") { 9_000 } else { 16 * KIB };
    for lens in [[large, large + 1, 1], [1, large, large + 1]] {
        udp.act(move |channel| lens.map(|len| channel.send_to(&pattern(len), to).unwrap()));
        assert_eq!(lens.map(|_| receive(&client).len()), lens);
    }
    // It is the one way past the queue's limit, and so it is open once.
    let taken = udp.act(move |channel| {
        channel.set_send_queue_limit(0);
        (0..100).take_while(|_| channel.send_to(&pattern(large), to).is_ok()).count()
    });
    assert!(taken <= 2, "{taken}");
    udp.rig.events.expect(&["writable"]);
}

#[test]
fn a_close_sends_all_that_is_queued_and_a_failure_counts_it() {
    const COUNT: usize = 3_000;
    for (fails, reason) in [(false, "close closed"), (true, "close loop_ended")] {
        let (Udp { rig, id, .. }, (_client, to)) = (Udp::serve(socket().0), socket());
        rig.on_loop(move |cx, _| {
            let mut channel = cx.datagram_channel(id).unwrap();
            // Unequal neighbours, so that each takes a call of its own.
            (0..COUNT).for_each(|at| channel.send_to(&pattern(1 + at % 2 * 2), to).unwrap());
            if fails { cx.fail_loop(ErrorKind::Other.into()) } else { channel.close() }
        });
        rig.events.expect(&[reason]);
        let metrics = rig.server.handle.metrics();
        assert_eq!(metrics.sent_bytes + metrics.discarded_bytes, 2 * COUNT as u64);
        assert_eq!(metrics.discarded_bytes > 0, fails);
    }
}

#[test]
fn a_socket_that_is_closing_receives_and_takes_nothing_more() {
    struct Once(Events);
    impl DatagramHandler for Once {
        fn on_datagram(
            &mut self,
            cx: &mut DatagramContext<'_>,
            _: &[u8],
            _: SocketAddr,
        ) -> io::Result<()> {
            self.0.push("datagram");
            cx.close();
            Ok(())
        }

        fn on_close(&mut self, cx: &mut DatagramContext<'_>, _: CloseReason) {
            self.0.push(format!("taken: {}", cx.send(b"late").is_ok()));
        }
    }
    let (rig, (socket, _)) = (Rig::new(), closed_port());
    (0..3).for_each(|_| _ = socket.send(b"to itself").unwrap());
    rig.on_loop(|cx, events| cx.add_udp(socket, Once(events.clone())).unwrap());
    rig.events.expect(&["datagram", "taken: false"]);
}

/// Loopback never makes a send wait.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn a_send_that_would_block_or_is_interrupted_is_made_again_and_no_one_hears_of_it() {
    let child_test = || {
        let (udp, (client, to)) = (Udp::serve(socket().0), socket());
        udp.act(|channel| channel.pause_reading());
        // The fault hits each thread's first send.
        (0..2).for_each(|_| _ = client.send_to(b"held", udp.address));
        udp.act(move |channel| [1, 2].map(|len| channel.send_to(&pattern(len), to).unwrap()));
        assert_eq!([receive(&client), receive(&client)], [1, 2].map(pattern));
        udp.rig.wait_until_idle();
        assert_eq!(udp.rig.server.handle.metrics().received_bytes, 0);
        assert!(udp.rig.events.take().is_empty());
    };
    for error in ["EAGAIN", "EINTR"] {
        let fault = format!("inject=sendto:error={error}:when=1");
        in_child_process_under(&["strace", "-f", "-e", "trace=sendto", "-e", &fault], child_test);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn errors_that_the_kernel_was_asked_to_queue_do_not_spin_the_loop() {
    use std::os::fd::AsRawFd;
    let ((socket, _), (_closed, refusing)) = (socket(), closed_port());
    let (fd, on) = (socket.as_raw_fd(), &1 as *const libc::c_int);
    // SAFETY: the option is an `int`, and `on` points to one.
    assert_eq!(unsafe { libc::setsockopt(fd, libc::SOL_IP, libc::IP_RECVERR, on.cast(), 4) }, 0);
    let udp = Udp::serve(socket);
    udp.act(move |it| it.send_to(b"x", refusing).unwrap());
    udp.rig.events.expect(&["error ConnectionRefused"]);
    udp.rig.wait_until_idle();
}
