//! Names with several addresses, wildcards and interfaces, on a private host that has only loopback.

use crate::rig::*;
use crate::support::*;
use loopwright::{Address, EventLoopGroup, Listen, Placement};
use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream};

/// Runs `test` in new namespaces. There `both` is 127.0.0.1 and ::1, and `partly` is 127.0.0.1 and
/// an address of no interface.
fn on_private_host(test: impl FnOnce()) {
    let mut hosts = tempfile::NamedTempFile::new().unwrap();
    writeln!(hosts, "::1 both\n127.0.0.1 both partly\n127.0.0.1 both\n2001:db8::1 partly").unwrap();
    let script = "ip link set lo up && ip address add fe80::1/64 dev lo nodad && \
        mount --bind \"$0\" /etc/hosts && RESOLV_MULTI=on exec \"$@\"";
    let path = hosts.path().to_str().unwrap();
    in_child_process_under(&["unshare", "-rmn", "sh", "-c", script, path], test);
}

fn on_both(address: &Address) -> [(&'static str, u16); 2] {
    ["127.0.0.1", "::1"].map(|host| (host, address.inet().unwrap().port()))
}

#[test]
#[ignore = "needs unshare and ip"]
fn every_address_of_a_name_is_served_and_closed_together() {
    on_private_host(|| {
        let (rig, group) = (Rig::new(), EventLoopGroup::new(2).unwrap());
        for placement in [Placement::RoundRobin, Placement::ReusePort] {
            for text in ["both:0", "both:7000", ":7000", "*:0"] {
                let address =
                    group.listen_with(text, placement.clone(), |_, _| Some(Echo)).unwrap();
                (0..8).flat_map(|_| on_both(&address)).for_each(|it| ping(&mut connect(it)));
                assert!(group.close_listener(&address).unwrap());
                assert!(on_both(&address).iter().all(|it| TcpStream::connect(it).is_err()));
            }
        }
        let address = rig.on_loop(|cx, _| cx.listen("both:0", |_| Echo).unwrap());
        on_both(&address).iter().for_each(|it| ping(&mut connect(it)));
        ping(&mut connect(rig.listen("partly:0", |_| Echo)));
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn another_server_on_any_address_of_a_name_is_an_error() {
    on_private_host(|| {
        let group = EventLoopGroup::new(1).unwrap();
        for taken in ["127.0.0.1:7000", "[::1]:7000"] {
            let _other = TcpListener::bind(taken).unwrap();
            let error = group.listen("both:7000", |_| Echo).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::AddrInUse);
            assert_mentions(&error.to_string(), &[taken]);
        }
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn port_zero_finds_the_port_that_is_free_on_every_address() {
    on_private_host(|| {
        std::fs::write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40005").unwrap();
        let group = EventLoopGroup::new(1).unwrap();
        for host in ["127.0.0.1", "::1"] {
            let _others = Vec::from_iter((40_001..40_006).map(|it| TcpListener::bind((host, it))));
            let address = group.listen("both:0", |_| Echo).unwrap();
            assert_eq!(address.inet().unwrap().port(), 40_000);
            group.close_listener(&address).unwrap();
        }
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn the_addresses_of_a_name_share_its_connection_limit() {
    on_private_host(|| {
        let rig = Rig::new();
        let [one, other] =
            on_both(&rig.listen(Listen::from("both:0").max_connections(1), Probe::echo));
        let mut first = connect(one);
        ping(&mut first);
        let mut second = connect(other);
        rig.wait_until_idle();
        assert_eq!(rig.events.take(), ["open"]);
        drop(first);
        ping(&mut second);
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn a_link_local_address_works_with_its_interface_and_asks_for_it_without() {
    on_private_host(|| {
        let rig = Rig::new();
        rig.listen("[fe80::1%lo]:7000", |_| Echo);
        rig.connect("[fe80::1%lo]:7000", Probe::new);
        rig.events.expect(&["open"]);
        let refusal = |text| rig.server.group.listen(text, |_| Echo).unwrap_err().to_string();
        assert_mentions(&refusal("[fe80::1]:7001"), &["as in [fe80::1%eth0]:7001"]);
        assert_mentions(&refusal("[2001:db8::1]:7001"), &["no interface", ":7001 takes them all"]);
        rig.connect("[fe80::1]:7000", |events| Mourner(events.clone()));
        assert_mentions(&rig.events.next(), &["as in [fe80::1%eth0]:7000"]);
    });
}
