//! A peer that finishes and then leaves or falls silent. Under TLS the finish is a record, which
//! must pass neither for input nor for a failure.

use crate::pki::localhost;
use crate::rig::*;
use crate::support::*;
use loopwright::rustls::{ServerConnection, StreamOwned};
use loopwright::{Address, Context, Idle, Target};
use std::io::Write;
use std::net::{Shutdown, TcpStream};

/// Answers a request with more than the kernel takes, after `prepare`. The client reads one byte.
fn start_download(rig: &Rig, over: Over, prepare: fn(&mut Context<'_>)) -> Box<dyn Client> {
    let mut client = rig.serve(over, move |events| {
        Probe::new(events).read(move |cx, input| {
            prepare(cx);
            cx.write(&vec![0; 32 * MIB]);
            Ok(input.len())
        })
    });
    client.write_all(b"?").unwrap();
    read_exactly(&mut client, 1);
    rig.events.expect(&["open"]);
    client
}

/// A relay whose client has finished an upload of which the loop still holds a part, and its length.
fn finish_upload(rig: &Rig, over: Over) -> (Box<dyn Client>, TcpStream, usize) {
    let ((mut client, mut upstream), mut sent) = (rig.relay(over), 0);
    upstream.write_all(b"hi").unwrap();
    assert_eq!(read_exactly(&mut client, 2), b"hi");
    let metrics = || rig.on_loop(|cx, _| cx.handle().metrics());
    while metrics().buffered_bytes == 0 {
        client.write_all(&[0; 32 * KIB]).unwrap();
        sent += 32 * KIB;
        // The two bytes of the greeting came in too.
        wait_until("the loop has it", || metrics().received_bytes == sent as u64 + 2);
    }
    client.finish();
    rig.wait_until_idle();
    (client, upstream, sent)
}

#[test]
fn a_peer_that_finishes_and_closes_at_once_is_an_eof() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let mut client = rig.serve(over, Probe::echo);
        ping(&mut client);
        let held = hold(&rig.server.handle);
        client.finish();
        drop((client, held));
        rig.events.expect(&["open", "eof", "close eof"]);
    }
}

#[test]
fn a_relay_delivers_the_whole_upload_of_a_client_that_finished_and_closed() {
    for over in [Over::Tcp, Over::Tls] {
        let rig = Rig::new();
        let (client, mut upstream, sent) = finish_upload(&rig, over);
        drop(client);
        upstream.shutdown(Shutdown::Write).unwrap();
        rig.wait_until_idle();
        assert_eq!(read_all(&mut upstream).len(), sent);
        rig.expect_closes(&["close eof", "close eof"]);
    }
}

#[test]
fn a_relay_delivers_the_whole_upload_of_a_client_that_finished_and_reset() {
    for over in [Over::Tcp, Over::Tls] {
        let rig = Rig::new();
        let (client, mut upstream, sent) = finish_upload(&rig, over);
        client.socket().set_linger(Some(seconds(0))).unwrap();
        drop(client);
        upstream.shutdown(Shutdown::Write).unwrap();
        rig.expect_closes(&["close reset"]);
        assert_eq!(read_all(&mut upstream).len(), sent);
        rig.expect_closes(&["close relay_failed"]);
    }
}

#[test]
fn a_paused_download_whose_client_has_finished_is_no_deadlock() {
    for over in [Over::Tcp, Over::Tls] {
        let rig = Rig::new();
        let mut client = start_download(&rig, over, |cx| {
            cx.configure(|it| it.deadlock_timeout(millis(20)));
        });
        client.finish();
        // No turn is left only once the timeout has come and gone.
        rig.wait_until_idle();
        assert_eq!(read_all(&mut client).len(), 32 * MIB - 1);
    }
}

#[test]
fn a_paused_sender_hears_at_once_that_a_client_with_no_input_left_has_gone() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let mut client = start_download(&rig, over, |cx| {
            cx.configure(|it| it.close_timeout(HOUR));
            cx.pause_reading();
        });
        client.finish();
        rig.wait_until_idle();
        drop(client);
        rig.events.expect(&["close reset"]);
    }
}

#[test]
fn a_peer_that_sends_on_and_never_reads_is_a_deadlock() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let mut client = start_download(&rig, over, |cx| {
            cx.configure(|it| it.deadlock_timeout(millis(20)));
        });
        client.write_all(b"more").unwrap();
        rig.events.expect(&["close deadlock_timeout"]);
    }
}

#[test]
fn an_eof_that_waits_behind_our_pause_is_not_idleness() {
    for &over in EVERY_STREAM {
        let rig = Rig::new();
        let mut client = rig.serve(over, |events| {
            let probe = Probe::new(events).read(|cx, input| {
                cx.pause_reading();
                cx.configure(|it| it.idle_timeout(Idle::Read, millis(5)));
                cx.set_timer(millis(50));
                Ok(input.len())
            });
            probe.on("timer", |cx| cx.resume_reading())
        });
        rig.events.expect(&["open"]);
        let held = hold(&rig.server.handle);
        client.write_all(b"?").unwrap();
        client.finish();
        drop(held);
        rig.events.expect(&["timer", "eof", "close eof"]);
    }
}

/// Sends one message and its close_notify and closes, so that the server's tickets draw a reset.
fn send_and_leave(rig: &Rig, address: &Address) {
    let mut client = rig.pki.secure(dial(address));
    client.sock.write_all(&take_records(&mut client.conn)).unwrap();
    while client.conn.is_handshaking() {
        assert_ne!(client.conn.read_tls(&mut client.sock).unwrap(), 0);
        client.conn.process_new_packets().unwrap();
    }
    let held = hold(&rig.server.handle);
    client.write_all(b"message").unwrap();
    client.finish();
    drop((client, held));
}

#[test]
fn a_close_notify_is_an_eof_although_our_session_tickets_draw_a_reset() {
    let rig = Rig::new();
    send_and_leave(&rig, &rig.listen(rig.tls_listener(), reporter));
    rig.events.expect(&["open", "message", "eof", "close reset"]);
}

#[test]
fn a_relay_passes_a_close_notify_on_although_our_session_tickets_draw_a_reset() {
    for backlog in [0, 32 * MIB] {
        let (rig, (listener, upstream)) = (Rig::new(), listener());
        let address = rig.listen(rig.tls_listener(), move |events| {
            Probe::new(events).on("open", move |cx| {
                let (own, other) = (cx.id(), cx.connect(upstream, Echo));
                cx.channel(other).unwrap().write(&vec![0; backlog]);
                cx.relay(own, other).unwrap();
            })
        });
        send_and_leave(&rig, &address);
        rig.wait_until_idle();
        assert_eq!(&read_all(&mut accept(&listener))[backlog..], b"message");
    }
}

#[test]
fn a_half_closed_source_that_resets_behind_a_full_sink_ends_the_relay() {
    let settings = loopwright::Settings::default().close_timeout(millis(500));
    let rig = Rig { server: Server::with_settings(settings, || Echo), ..Rig::new() };
    let (mut client, upstream) = rig.relay(Over::Tls);
    upstream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&mut client), b"");
    client.socket().set_write_timeout(Some(millis(200))).unwrap();
    while client.write_all(&[0; 16 * KIB]).is_ok() {}
    client.socket().set_linger(Some(seconds(0))).unwrap();
    drop(client);
    rig.expect_closes(&["close reset", "close relay_failed"]);
}

#[test]
fn unread_session_tickets_do_not_keep_a_paused_channel_after_a_reset() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let target = Target::from(address).configure(|it| it.close_timeout(HOUR));
    rig.connect(target.tls(rig.pki.client(), localhost()), |events| {
        Probe::new(events).on("open", |cx| {
            cx.pause_reading();
            cx.write(&vec![0; 32 * MIB]);
        })
    });
    let session = ServerConnection::new(rig.pki.server()).unwrap();
    let mut server = StreamOwned::new(session, accept(&listener));
    read_exactly(&mut server, 1);
    server.flush().unwrap();
    rig.wait_until_idle();
    reset(server.sock);
    rig.events.expect(&["open", "close reset"]);
}
