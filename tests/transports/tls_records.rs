//! TLS after the handshake: buffering, key updates, endings and migration.

use crate::pki::{Pki, localhost};
use crate::rig::*;
use crate::support::*;
use loopwright::rustls::ClientConnection;
use loopwright::{Context, EventLoopGroup, Handler, Listen};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

#[test]
fn a_burst_and_its_close_notify_outlast_pauses_without_more_traffic() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(|events| {
        let (wanted, seen, mut at) = (pattern(MIB), events.clone(), 0);
        let probe = Probe::new(events).read(move |cx, input| {
            let count = input.len().min(40_000);
            assert_same(&input[..count], &wanted[at..at + count]);
            at += count;
            if at == MIB {
                seen.push("all");
            }
            cx.pause_reading();
            cx.set_timer(millis(1));
            Ok(count)
        });
        probe.on("timer", |cx| cx.resume_reading())
    });
    client.write_all(&pattern(MIB)).unwrap();
    client.finish();
    rig.events.until("all");
    rig.events.expect(&["timer", "eof", "close eof"]);
    assert_eq!(read_all(&mut client), b"");
}

#[test]
fn records_may_arrive_a_byte_at_a_time() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(reporter);
    client.conn.writer().write_all(b"slow").unwrap();
    client.conn.send_close_notify();
    for byte in take_records(&mut client.conn) {
        client.sock.write_all(&[byte]).unwrap();
        rig.on_loop(|_, _| ());
    }
    rig.events.expect(&["open", "slow", "eof", "close eof"]);
}

#[test]
fn an_end_without_close_notify_is_truncation_and_earlier_input_is_still_answered() {
    for bytes_of_next_record in [0, 9] {
        let rig = Rig::new();
        let mut client = rig.serve_tls(Probe::echo);
        client.write_all(b"whole").unwrap();
        client.conn.writer().write_all(b"cut").unwrap();
        let next = take_records(&mut client.conn);
        client.sock.write_all(&next[..bytes_of_next_record]).unwrap();
        client.sock.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_all(&mut client), b"whole");
        rig.events.expect(&["open", "close truncated"]);
    }
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine turns a reset into an EOF")]
fn an_abort_is_no_clean_end_for_the_peer() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(|events| Probe::new(events).on("open", |cx| cx.abort()));
    assert_eq!(read_until_reset(&mut client), b"");
}

/// Sends "good" and a damaged record in one write, after whatever else `client` has to send.
fn send_good_and_bad(client: &mut TlsClient) {
    client.conn.writer().write_all(b"good").unwrap();
    client.conn.writer().write_all(b"bad").unwrap();
    let mut records = take_records(&mut client.conn);
    *records.last_mut().unwrap() ^= 1;
    client.sock.write_all(&records).unwrap();
}

#[test]
fn a_bad_record_gets_an_alert_after_the_good_ones_are_delivered() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(reporter);
    rig.events.expect(&["open"]);
    send_good_and_bad(&mut client);
    rig.events.expect(&["good", "close tls"]);
    assert_mentions(&client.read(&mut [0]).unwrap_err().to_string(), &["BadRecordMac"]);
}

#[test]
fn good_records_that_come_with_the_handshake_are_delivered_before_a_bad_one() {
    let rig = Rig::new();
    let mut client = rig.pki.secure(dial(&rig.listen(rig.tls_listener(), reporter)));
    client.sock.write_all(&take_records(&mut client.conn)).unwrap();
    while client.conn.is_handshaking() {
        assert_ne!(client.conn.read_tls(&mut client.sock).unwrap(), 0);
        client.conn.process_new_packets().unwrap();
    }
    send_good_and_bad(&mut client);
    rig.events.expect(&["open", "good", "close tls"]);
}

#[test]
fn traffic_goes_on_across_key_updates() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(|_| Echo);
    for _ in 0..5 {
        client.conn.refresh_traffic_keys().unwrap();
        ping(&mut client);
    }
}

#[test]
fn a_close_straight_after_a_key_update_is_clean() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(Probe::new);
    client.conn.refresh_traffic_keys().unwrap();
    client.finish();
    assert_eq!(read_all(&mut client), b"");
    rig.events.expect(&["open", "eof", "close eof"]);
}

#[test]
fn a_key_update_after_our_close_notify_does_not_stop_the_input() {
    let rig = Rig::new();
    let mut client = rig.serve_tls(|events| reporter(events).on("open", |cx| cx.shutdown_write()));
    assert_eq!(read_all(&mut client), b"");
    client.conn.refresh_traffic_keys().unwrap();
    client.write_all(b"more").unwrap();
    client.finish();
    rig.events.expect(&["open", "more", "eof", "close eof"]);
}

#[test]
fn a_session_migrates_with_its_half_read_records_and_queued_output() {
    /// Echoes a little, and moves on to the other loop.
    struct Nomad;
    impl Handler for Nomad {
        fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
            let count = input.len().min(10_000);
            cx.write(&input[..count]);
            cx.migrate(1 - cx.index(), |_| Nomad);
            Ok(count)
        }
    }
    let (pki, group) = (Pki::new(), EventLoopGroup::new(2).unwrap());
    let settings = loopwright::Settings::default().pause_when_unwritable(false);
    let listen = Listen::from(LOOPBACK).tls(pki.server()).configure(move |_| settings.clone());
    let mut client = pki.secure(dial(&group.listen(listen, |_| Nomad).unwrap()));
    client.write_all(&pattern(8 * MIB)).unwrap();
    client.finish();
    assert_same(&read_all(&mut client), &pattern(8 * MIB));
    assert!(group.loops().iter().all(|it| it.metrics().handovers >= 400));
}

#[test]
fn early_data_is_declined_so_that_the_client_sends_it_again() {
    let rig = Rig::new();
    let (mut server, mut client) = ((*rig.pki.server()).clone(), (*rig.pki.client()).clone());
    (server.max_early_data_size, client.enable_early_data) = (1024, true);
    let (address, client) =
        (rig.listen(Listen::from(LOOPBACK).tls(server.into()), |_| Echo), Arc::new(client));
    let visit = || {
        TlsClient::new(ClientConnection::new(client.clone(), localhost()).unwrap(), dial(&address))
    };
    ping(&mut visit());
    let mut resumed = visit();
    resumed.conn.early_data().unwrap().write_all(b"early").unwrap();
    resumed.conn.complete_io(&mut resumed.sock).unwrap();
    assert!(!resumed.conn.is_early_data_accepted());
    ping(&mut resumed);
}
