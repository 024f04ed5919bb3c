//! The `quic` example, with quinn and aioquic as its clients.

#[path = "../support/example.rs"]
mod example;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tls.rs"]
mod tls;

use example::{Example, expect_refusal};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, ConnectionError, Endpoint, ReadError, ReadToEndError};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use support::*;
use tls::{PemFiles, Pki};
use tokio::task::JoinSet;
use tokio::time::timeout;

struct Quic {
    example: Example,
    pki: Pki,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only aioquic reads them"))]
    files: PemFiles,
    _directory: tempfile::TempDir,
}

impl Quic {
    fn start(address: &str) -> Self {
        let (pki, directory) = (Pki::new(), tempfile::tempdir().unwrap());
        let files = pki.write_pem_files(directory.path());
        let mut command = example::command("quic");
        command.arg(address).arg("--cert").arg(&files.certificate).arg("--key").arg(&files.key);
        Self { example: Example::spawn(&mut command), pki, files, _directory: directory }
    }

    async fn dial(&self, to: SocketAddr, alpn: &str) -> Result<Connection, ConnectionError> {
        let mut tls = (*self.pki.client()).clone();
        tls.alpn_protocols = vec![alpn.into()];
        let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let endpoint = Endpoint::client(LOOPBACK.parse().unwrap()).unwrap();
        endpoint.connect_with(config, to, "localhost").unwrap().await
    }

    async fn connect(&self) -> Connection {
        self.dial(self.example.address, "echo").await.unwrap()
    }
}

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { timeout(PATIENCE, test).await.unwrap() });
}

async fn assert_echoes(connection: Connection, len: usize) {
    let (mut output, mut input) = connection.open_bi().await.unwrap();
    // Dropping the stream finishes it.
    tokio::spawn(async move { output.write_all(&pattern(len)).await.unwrap() });
    assert!(input.read_to_end(len).await.unwrap() == pattern(len));
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine lacks socket options that quinn needs")]
fn streams_of_any_length_and_number_are_echoed() {
    let quic = Quic::start(LOOPBACK);
    run(async {
        assert!(quic.dial(quic.example.address, "h3").await.is_err());
        let (one, other) = (quic.connect().await, quic.connect().await);
        let mut streams = JoinSet::new();
        for len in [0, 1, 16 * KIB, 5 * MIB] {
            streams.spawn(assert_echoes(one.clone(), len));
        }
        for len in 0..250 {
            streams.spawn(assert_echoes(other.clone(), len * 50));
        }
        streams.join_all().await;
    });
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine lacks socket options that quinn needs")]
fn streams_that_are_reset_or_stopped_give_their_places_back() {
    let quic = Quic::start(LOOPBACK);
    run(async {
        let connection = quic.connect().await;
        for number in 0..240 {
            let (mut output, mut input) = connection.open_bi().await.unwrap();
            output.write_all(b"x").await.unwrap();
            input.read_exact(&mut [0]).await.unwrap();
            if number % 2 == 0 {
                output.reset(7u32.into()).unwrap();
                let reset = ReadToEndError::Read(ReadError::Reset(7u32.into()));
                assert_eq!(input.read_to_end(1).await, Err(reset));
            } else {
                input.stop(8u32.into()).unwrap();
                assert_eq!(output.stopped().await, Ok(Some(8u32.into())));
            }
        }
    });
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine lacks socket options that quinn needs")]
fn a_peer_that_does_not_read_is_stopped_and_later_gets_everything() {
    let quic = Quic::start(LOOPBACK);
    run(async {
        let stalled = quic.connect().await;
        let (mut output, mut input) = stalled.open_bi().await.unwrap();
        let (bytes, mut sent) = (pattern(4 * MIB), 0);
        while let Ok(count) = timeout(millis(500), output.write(&bytes[sent..])).await {
            sent += count.unwrap();
            assert!(sent < bytes.len(), "the server takes input without a bound");
        }
        assert_echoes(quic.connect().await, 100 * KIB).await;
        assert_echoes(stalled, 100 * KIB).await;
        output.finish().unwrap();
        assert!(input.read_to_end(sent).await.unwrap() == bytes[..sent]);
    });
}

#[test]
#[cfg_attr(under_wine, ignore = "Wine lacks socket options that quinn needs")]
fn garbage_harms_no_connection_and_is_never_amplified() {
    let quic = Quic::start(LOOPBACK);
    let (stranger, mut random) = (UdpSocket::bind(LOOPBACK).unwrap(), fastrand::Rng::with_seed(1));
    stranger.set_nonblocking(true).unwrap();
    run(async {
        let (connection, mut sent, mut answered) = (quic.connect().await, 0, 0);
        for _ in 0..50 {
            for len in [0, 1, 20, 100, 1200, 1201, 1452, 9000] {
                let mut garbage = Vec::from_iter((0..len).map(|_| random.u8(..)));
                if len == 1200 {
                    // The header of a version 1 Initial packet, which then fails to decrypt.
                    garbage[..6].copy_from_slice(&[0xc0, 0, 0, 0, 1, 8]);
                    garbage[14..18].copy_from_slice(&[0, 0, 0x44, 0x9e]);
                }
                sent += stranger.send_to(&garbage, quic.example.address).unwrap();
            }
            assert_echoes(connection.clone(), 10 * KIB).await;
            answered += std::iter::from_fn(|| stranger.recv(&mut [0; 9000]).ok()).sum::<usize>();
        }
        assert!(answered < sent / 4, "{answered} bytes answered {sent}");
        assert_echoes(quic.connect().await, KIB).await;
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_crowd_that_has_to_answer_retries_is_served() {
    let quic = Quic::start(LOOPBACK);
    run(async {
        let mut crowd = Vec::new();
        for _ in 0..270 {
            crowd.push(quic.connect().await);
        }
        assert_echoes(crowd.pop().unwrap(), KIB).await;
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_wildcard_server_answers_from_the_address_that_was_asked() {
    let has_ipv6 = UdpSocket::bind("[::]:0").is_ok();
    for address in ["0.0.0.0:0"].into_iter().chain(has_ipv6.then_some("[::]:0")) {
        let quic = Quic::start(address);
        let asked = SocketAddr::from(([127, 0, 0, 2], quic.example.address.port()));
        // quinn's client ignores packets from any other address.
        run(async { assert_echoes(quic.dial(asked, "echo").await.unwrap(), MIB).await });
    }
}

#[test]
#[cfg(unix)]
fn a_signal_lets_open_streams_finish_and_refuses_new_connections() {
    use rustix::process::{Pid, Signal, kill_process};
    let mut quic = Quic::start(LOOPBACK);
    run(async {
        let (idle, busy) = (quic.connect().await, quic.connect().await);
        assert_echoes(idle.clone(), 1).await;
        let (mut output, mut input) = busy.open_bi().await.unwrap();
        output.write_all(b"x").await.unwrap();
        input.read_exact(&mut [0]).await.unwrap();
        kill_process(Pid::from_child(&quic.example.process.child), Signal::TERM).unwrap();
        assert!(matches!(idle.closed().await, ConnectionError::ApplicationClosed(_)));
        assert!(quic.dial(quic.example.address, "echo").await.is_err());
        output.write_all(b"last").await.unwrap();
        output.finish().unwrap();
        assert_eq!(input.read_to_end(4).await.unwrap(), b"last");
        assert!(matches!(busy.closed().await, ConnectionError::ApplicationClosed(_)));
    });
    assert!(quic.example.process.child.wait().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs python3 with aioquic"]
fn aioquic_is_echoed_also_by_a_wildcard_server() {
    for (address, asked) in [(LOOPBACK, "127.0.0.1"), ("0.0.0.0:0", "127.0.0.2")] {
        let quic = Quic::start(address);
        let mut client = std::process::Command::new("python3");
        client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/quic/aioquic_client.py"));
        client.args([asked, &quic.example.address.port().to_string()]).arg(&quic.files.authority);
        assert_eq!(text_from(&mut client).trim(), "1 5000 1500000");
    }
}

#[test]
fn a_mistake_on_the_command_line_is_one_clear_line() {
    let taken = UdpSocket::bind(LOOPBACK).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (arguments, cause) in [
        (&["nonsense"][..], "nonsense"),
        (&["--verbose"], "--verbose"),
        (&[LOOPBACK, LOOPBACK], "argument"),
        (&[&address], &format!("cannot listen on {address}")),
        (&[LOOPBACK, "--cert", "missing"], "--cert and --key are needed"),
        (&[LOOPBACK, "--cert", "missing", "--key", "missing"], "missing"),
    ] {
        expect_refusal("quic", arguments, cause);
    }
}
