//! Local addresses, ECN marks and fragmentation, which only Linux gives in full.

use crate::common::*;
use crate::support::*;
use loopwright::socket2::SockRef;
use loopwright::{Ecn, Transmit};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

fn at(ip: &str, port_of: SocketAddr) -> SocketAddr {
    SocketAddr::new(ip.parse().unwrap(), port_of.port())
}

/// An IPv4 wildcard socket, and a dual-stack one if the host has IPv6.
fn wildcards() -> impl Iterator<Item = UdpSocket> {
    [bind("0.0.0.0:0").unwrap()].into_iter().chain(bind("[::]:0"))
}

#[test]
fn a_wildcard_echo_answers_from_the_address_that_was_asked() {
    for wildcard in wildcards() {
        let (client, address) = (socket(), address_of(&wildcard));
        // The first is already waiting when the loop is given the socket.
        client.send_to(b"early", at("127.0.0.9", address)).unwrap();
        let mut served = Served::on(wildcard, Script::echo());
        assert_eq!(served.answer(&client), (b"early".into(), at("127.0.0.9", address)));
        let asked = ["127.0.0.2", "127.0.0.2", "127.0.0.1", "127.0.0.3"].map(|ip| at(ip, address));
        for len in [0, 100, 20 * KIB] {
            asked.iter().for_each(|to| _ = client.send_to(&pattern(len), to).unwrap());
            asked.iter().for_each(|&to| assert_eq!(served.answer(&client), (pattern(len), to)));
        }
        assert!(served.events.take().is_empty());
    }
}

#[test]
fn a_broadcast_or_multicast_is_answered_from_an_address_of_the_host() {
    let group = Ipv4Addr::new(239, 255, 77, 2);
    for to in ["127.255.255.255", "239.255.77.2"] {
        for wildcard in wildcards() {
            wildcard.join_multicast_v4(&group, &Ipv4Addr::LOCALHOST).unwrap();
            let (client, to) = (socket(), at(to, address_of(&wildcard)));
            client.set_broadcast(true).unwrap();
            client.set_multicast_ttl_v4(0).unwrap();
            SockRef::from(&client).set_multicast_if_v4(&Ipv4Addr::LOCALHOST).unwrap();
            client.send_to(b"early", to).unwrap();
            let script = Script::new(move |cx, datagram, from| {
                let arrival = cx.arrival().unwrap();
                assert_eq!(arrival.destination().unwrap().to_canonical(), to.ip());
                assert!(datagram == b"early" || arrival.local_ip().is_none());
                cx.send_to(datagram, from)
            });
            let mut served = Served::on(wildcard, script);
            client.send_to(b"later", to).unwrap();
            for sent in [b"early", b"later"] {
                assert_eq!(served.answer(&client), (sent.into(), at("127.0.0.1", to)));
            }
            assert!(served.events.take().is_empty());
        }
    }
}

#[test]
fn only_the_asker_is_sent_to_from_the_address_that_it_asked() {
    let (asker, other) = (socket(), socket());
    let to = address_of(&other);
    let script = Script::new(move |cx, datagram, _| cx.send_to(datagram, to));
    let mut served = Served::on(bind("0.0.0.0:0").unwrap(), script);
    asker.send_to(b"pass it on", at("127.0.0.2", served.address)).unwrap();
    assert_eq!(served.answer(&other).1, at("127.0.0.1", served.address));
}

#[test]
fn a_reply_a_timer_and_a_thread_answer_from_the_address_that_was_asked() {
    for wildcard in wildcards() {
        let script = Script::new(|cx, datagram, from| {
            let (answer, id) = (cx.arrival().unwrap().answer(), cx.id());
            match datagram {
                b"reply" => {
                    cx.reply(move |_: &mut Script, cx, _| cx.send_to(b"reply", from)).send(())
                }
                b"timer" => drop(cx.schedule(millis(1), move |cx| {
                    cx.datagram_channel(id).unwrap().send_with(b"timer", answer).unwrap();
                })),
                _ => {
                    let handle = cx.channel_handle();
                    cx.spawn_blocking(move || handle.send_with(b"thread", answer).unwrap())?;
                }
            }
            Ok(())
        });
        let (mut served, client) = (Served::on(wildcard, script), socket());
        let asked = [("reply", "127.0.0.2"), ("thread", "127.0.0.3"), ("timer", "127.0.0.4")]
            .map(|(how, ip)| (Vec::from(how), at(ip, served.address)));
        asked.iter().for_each(|(how, to)| _ = client.send_to(how, to).unwrap());
        let mut answers = [(); 3].map(|()| served.answer(&client));
        answers.sort();
        assert_eq!(answers, asked);
    }
}

#[test]
fn a_named_local_address_is_used_or_the_send_fails() {
    let (mut served, client) = (Served::on(bind("0.0.0.0:0").unwrap(), Script::echo()), socket());
    let from = |ip: &str| Transmit::to(address_of(&client)).local_ip(ip.parse::<IpAddr>().unwrap());
    served.act(|channel| {
        assert_eq!(
            channel.send_with(b"", from("::1")).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        channel.send_with(b"lost", from("127.255.255.255")).unwrap();
        channel.send_with(b"sent", from("127.0.0.5")).unwrap();
    });
    assert_eq!(served.answer(&client), (b"sent".into(), at("127.0.0.5", served.address)));
    assert_eq!((served.next_events().len(), served.metrics().discarded_bytes), (1, 4));
}

/// The traffic class of the next datagram, as the kernel tells a socket of the test's own.
fn class_received(served: &mut Served, client: &UdpSocket) -> u8 {
    served.turn_until(|_| client.peek(&mut [0; 64]).is_ok());
    let mut control = [0u64; 8];
    // SAFETY: the header names only `control`, into which the kernel writes the one message asked for.
    unsafe {
        let mut header: libc::msghdr = std::mem::zeroed();
        (header.msg_control, header.msg_controllen) = (control.as_mut_ptr().cast(), 64);
        assert_eq!(libc::recvmsg(client.as_raw_fd(), &mut header, 0), 0);
        let message = libc::CMSG_FIRSTHDR(&header);
        assert!(!message.is_null());
        match (*message).cmsg_level {
            libc::IPPROTO_IP => *libc::CMSG_DATA(message),
            _ => *libc::CMSG_DATA(message).cast::<i32>() as u8,
        }
    }
}

#[test]
fn ecn_marks_pass_both_ways_and_leave_the_dscp_alone() {
    for (server, peer) in [(LOOPBACK, LOOPBACK), ("[::]:0", LOOPBACK), ("[::]:0", "[::1]:0")] {
        let (Ok(server), Ok(client)) = (bind(server), bind(peer)) else {
            assert_ne!(server, LOOPBACK, "only IPv6 may be missing");
            continue;
        };
        let (level, class, receive_class) = match peer {
            LOOPBACK => (libc::IPPROTO_IP, libc::IP_TOS, libc::IP_RECVTOS),
            _ => (libc::IPPROTO_IPV6, libc::IPV6_TCLASS, libc::IPV6_RECVTCLASS),
        };
        set_option(&client, level, receive_class, 1);
        let to = SocketAddr::new(address_of(&client).ip(), address_of(&server).port());
        let script = Script::new(|cx, datagram, _| {
            let arrival = cx.arrival().unwrap();
            let named = [None, Some(Ecn::Ect1), Some(Ecn::Ect0), Some(Ecn::Ce)];
            assert_eq!(arrival.ecn(), named[usize::from(datagram[0])]);
            cx.send_with(b"abc", arrival.answer().ecn(arrival.ecn()).segment_size(2))
        });
        let mut served = Served::on(server, script);
        for (dscp, bits) in [(0, 2), (0xb8, 0), (0xb8, 1), (0x20, 2), (0x20, 3)] {
            served.act(|channel| set_option(channel.udp_socket(), level, class, dscp.into()));
            set_option(&client, level, class, i32::from(0x48 | bits));
            client.send_to(&[bits], to).unwrap();
            assert_eq!([(); 2].map(|()| class_received(&mut served, &client)), [dscp | bits; 2]);
        }
    }
}

/// Only the largest datagrams of IPv6 are over the loopback interface's MTU.
#[test]
fn datagrams_are_fragmented_unless_that_is_forbidden() {
    let (Ok(server), Ok(client)) = (bind("[::1]:0"), bind("[::1]:0")) else { return };
    let (mut served, to) = (Served::on(server, Script::echo()), address_of(&client));
    for forbids in [None, Some(true), Some(false)] {
        served.act(|channel| {
            forbids.inspect(|&on| channel.set_dont_fragment(on).unwrap());
            [65_527, 1].map(|len| channel.send_to(&pattern(len), to).unwrap())
        });
        if forbids != Some(true) {
            assert_eq!(served.answer(&client).0, pattern(65_527));
        }
        assert_eq!(served.answer(&client).0, pattern(1));
        assert_eq!(served.events.take().len(), usize::from(forbids == Some(true)));
    }
}
