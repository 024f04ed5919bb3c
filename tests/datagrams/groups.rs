//! One port on every loop of a group.

use crate::common::*;
use crate::loops::*;
use crate::support::*;
use loopwright::EventLoopGroup;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::UdpSocket;

#[test]
fn every_loop_serves_the_port_and_a_peer_keeps_its_loop() {
    let group = EventLoopGroup::new(3).unwrap();
    let address = group.bind_udp(LOOPBACK, |cx| {
        let index = cx.index() as u8;
        Script::new(move |cx, _, from| cx.send_to(&[index], from))
    });
    let address = address.unwrap();
    let loops = BTreeSet::from_iter((0..100).map(|_| {
        let client = UdpSocket::bind(LOOPBACK).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        let [first, second] = [(); 2].map(|()| {
            let mut index = [0];
            client.send_to(b"", address).unwrap();
            assert_eq!(client.recv_from(&mut index).unwrap(), (1, address));
            index[0]
        });
        assert_eq!(first, second);
        first
    }));
    assert_eq!(loops.len(), if cfg!(target_os = "linux") { 3 } else { 1 });

    let other = EventLoopGroup::new(2).unwrap();
    let error = other.bind_udp(address, |_| Script::echo()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&address.to_string()), "{error}");
    stop(group);
}

#[cfg(target_os = "linux")]
#[test]
fn a_factory_that_panics_leaves_no_socket_behind() {
    let group = EventLoopGroup::new(3).unwrap();
    let bound = group.bind_udp(LOOPBACK, |cx| {
        assert!(cx.index() < 2, "on purpose");
        Script::echo()
    });
    assert!(bound.is_err());
    wait_until("the sockets have closed", || total(&group, |it| it.open_channels) == 0);
}

#[test]
fn a_name_is_served_on_each_of_its_addresses_and_a_bare_port_gets_advice() {
    let group = EventLoopGroup::new(2).unwrap();
    let port = group.bind_udp("localhost:0", |_| Script::echo()).unwrap().port();
    for address in std::net::ToSocketAddrs::to_socket_addrs(&("localhost", port)).unwrap() {
        // A host may know an address for the name that it does not have.
        let Ok(client) = UdpSocket::bind((address.ip(), 0)) else { continue };
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.send_to(b"x", address).unwrap();
        assert_eq!(client.recv_from(&mut [0; 8]).unwrap(), (1, address));
    }
    let error = group.bind_udp("8080", |_| Script::echo()).unwrap_err();
    assert!(error.to_string().contains(":8080"), "{error}");
    stop(group);
}
