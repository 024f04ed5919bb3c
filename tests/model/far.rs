//! A peer, plain or TLS, that sends, stalls, finishes, leaves and resets at random.

use crate::pki;
use crate::world::stream;
use fastrand::Rng;
use loopwright::rustls::client::Resumption;
use loopwright::rustls::{self, ClientConfig, ClientConnection, Connection};
use loopwright::rustls::{ServerConfig, ServerConnection};
use loopwright::testing::{Fault, Peer, Simulation};
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Instant;

pub type Configs = (Arc<ServerConfig>, Arc<ClientConfig>);

pub struct Far {
    pub index: usize,
    pub peer: Peer,
    pub session: Option<Connection>,
    /// What it has yet to put on the wire.
    outbox: Vec<u8>,
    pub sent: usize,
    pub received: usize,
    pub saw_clean_end: bool,
    pub is_finished: bool,
    pub is_shut: bool,
    pub is_truncated: bool,
    pub reset_at: Option<Instant>,
    /// The loop had read its close_notify before its reset.
    pub is_whole: bool,
}

impl Far {
    pub fn new(index: usize, peer: Peer, session: Option<Connection>) -> Self {
        Self {
            index,
            peer,
            session,
            outbox: Vec::new(),
            sent: 0,
            received: 0,
            saw_clean_end: false,
            is_finished: false,
            is_shut: false,
            is_truncated: false,
            reset_at: None,
            is_whole: false,
        }
    }

    pub fn act(&mut self, rng: &mut Rng, now: Instant) {
        let most = [4, 100, 100, 700, 3000, 3000, 3000, 80_000][rng.usize(..8)];
        let len = rng.usize(..most);
        let faults = [Fault::Short(len), Fault::Interrupted, Fault::WouldBlock, Fault::NoBuffers];
        let fault = faults[rng.usize(..faults.len())];
        match rng.u8(..100) {
            _ if self.reset_at.is_some() => {}
            0..25 if !self.is_finished && !self.is_shut => {
                self.write(len);
                self.transmit([0, usize::MAX][rng.usize(..2)]);
            }
            0..50 => self.transmit(usize::MAX),
            50..60 => self.transmit(len),
            60..67 => self.peer.read_at_most(0),
            67..71 => self.peer.read_at_most(len),
            71..77 => self.peer.read_freely(),
            77..83 => self.peer.fault_read(fault),
            83..89 => self.peer.fault_write(fault),
            89..95 => self.finish(),
            95..97 if self.session.is_some() => {
                self.is_truncated = !self.has_sent_its_end();
                self.is_shut = true;
                self.peer.shutdown_write();
            }
            97.. if self.is_finished || rng.bool() => self.reset(now),
            _ => {}
        }
    }

    fn write(&mut self, len: usize) {
        let bytes = stream(self.index, self.sent, len);
        self.sent += len;
        match &mut self.session {
            Some(session) => session.writer().write_all(&bytes).unwrap(),
            None => self.outbox.extend(bytes),
        }
    }

    /// Sends until the loop stops reading, or until it is plain that it will not stop.
    pub fn flood<S>(&mut self, simulation: &mut Simulation<S>) {
        for _ in 0..8 {
            if self.is_finished || self.is_shut || self.peer.unread_bytes() > 0 {
                return;
            }
            self.write(4000);
            self.transmit(usize::MAX);
            simulation.settle();
        }
    }

    pub fn reset(&mut self, now: Instant) {
        let is_read = self.has_sent_its_end() && self.peer.unread_bytes() == 0;
        self.is_whole = is_read && self.session.is_some();
        self.reset_at = Some(now);
        self.peer.reset();
    }

    pub fn unsent_bytes(&self) -> usize {
        self.outbox.len()
    }

    pub fn finish(&mut self) {
        if !self.is_shut && self.session.as_ref().is_none_or(|it| !it.is_handshaking()) {
            self.session.iter_mut().for_each(|it| it.send_close_notify());
            self.is_finished = true;
            self.transmit(0);
        }
    }

    pub fn has_sent_its_end(&self) -> bool {
        self.is_finished && self.outbox.is_empty()
    }

    pub fn transmit(&mut self, most: usize) {
        if self.is_shut || self.reset_at.is_some() {
            return;
        }
        while let Some(session) = self.session.as_mut().filter(|it| it.wants_write()) {
            session.write_tls(&mut self.outbox).unwrap();
        }
        // Even an empty send is an event, which could hide a lost one.
        if let count @ 1.. = most.min(self.outbox.len()) {
            self.peer.send(self.outbox.drain(..count));
        }
        if self.session.is_none() && self.has_sent_its_end() {
            self.is_shut = true;
            self.peer.shutdown_write();
        }
    }

    /// Gives the plaintext that has arrived. `is_closed` says whether the channel has ended.
    pub fn receive(&mut self, is_closed: bool) -> Vec<u8> {
        let output = self.peer.take_output();
        let Some(session) = &mut self.session else {
            // Closing a socket without a reset sends a FIN too.
            let is_dropped = is_closed && !self.peer.saw_reset() && self.reset_at.is_none();
            self.saw_clean_end = self.peer.saw_eof() || is_dropped;
            return output;
        };
        let (mut rest, mut plaintext) = (&output[..], Vec::new());
        while !rest.is_empty() {
            assert_ne!(session.read_tls(&mut rest).unwrap(), 0, "output after a close_notify");
            session.process_new_packets().unwrap();
            self.saw_clean_end = session.reader().read_to_end(&mut plaintext).is_ok();
        }
        plaintext
    }
}

/// Gives the channel's TLS session and the peer's. Half of the connections have none.
pub fn sessions(rng: &mut Rng, configs: &Configs) -> (Option<Connection>, Option<Connection>) {
    let server = || Some(ServerConnection::new(configs.0.clone()).unwrap().into());
    let client =
        || Some(ClientConnection::new(configs.1.clone(), pki::localhost()).unwrap().into());
    let (near, mut far): (_, Option<Connection>) = match rng.u8(..4) {
        0 => (server(), client()),
        1 => (client(), server()),
        _ => (None, None),
    };
    far.iter_mut().for_each(|it| it.set_buffer_limit(None));
    (near, far)
}

/// Unlike `Pki`'s, these handshakes always have the same length, so a seed repeats exactly.
pub fn configs() -> Configs {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
    params.serial_number = Some(1.into());
    let certificate = params.self_signed(&key).unwrap().der().clone();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let server = ServerConfig::builder_with_provider(pki::provider());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let server = server.with_single_cert(vec![certificate], key.into()).unwrap();
    let client = ClientConfig::builder_with_provider(pki::provider());
    let client = client.with_safe_default_protocol_versions().unwrap();
    let mut client = client.with_root_certificates(roots).with_no_client_auth();
    client.resumption = Resumption::disabled();
    (Arc::new(server), Arc::new(client))
}
