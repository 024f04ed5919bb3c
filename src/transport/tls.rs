//! A rustls session between a wire and a channel's buffers.
//!
//! Every complete record is decrypted as soon as it is read, so no plaintext ever waits inside the
//! session, where no readiness event would announce it.

use super::records::Records;
use super::wire::Wire;
use super::{End, Received, RecordLimit};
use std::cell::RefCell;
use std::io::{self, BufRead, IoSlice, Read, Write};

thread_local! {
    /// rustls would read 4 KiB a system call. This is one large read, shared by the loop's channels.
    static CIPHERTEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Tls {
    pub wire: Wire,
    pub session: rustls::Connection,
    /// Plaintext whose records have not all reached the wire.
    pub unflushed: u64,
    /// Output that was queued before an upgrade, and precedes the handshake.
    cleartext_left: u64,
    records: Records,
}

impl Tls {
    pub fn new(wire: Wire, mut session: rustls::Connection, cleartext_left: u64) -> Self {
        // Early data is declined, since it can be replayed and a handler could not tell.
        if let rustls::Connection::Server(server) = &mut session
            && server.is_handshaking()
        {
            server.reject_early_data();
        }
        Self { wire, session, unflushed: 0, cleartext_left, records: Records::default() }
    }

    pub fn footprint(&self) -> usize {
        self.records.footprint() + self.unflushed as usize
    }

    pub fn receive(&mut self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<Received> {
        CIPHERTEXT.with_borrow_mut(|ciphertext| {
            ciphertext.clear();
            let wire_bytes = self.wire.receive(ciphertext, limit)?;
            let end = match wire_bytes {
                0 => Some(End::Truncated),
                _ => self.decrypt(ciphertext, buffer),
            };
            Ok(Received { wire_bytes, end })
        })
    }

    pub fn decrypt(&mut self, mut rest: &[u8], buffer: &mut Vec<u8>) -> Option<End> {
        while !rest.is_empty() {
            let (given, len, was_handshaking) = (rest, buffer.len(), self.session.is_handshaking());
            let state = self.session.read_tls(&mut rest).and_then(|_| self.process());
            let mut reader = self.session.reader();
            while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
                buffer.extend_from_slice(plaintext);
                let count = plaintext.len();
                reader.consume(count);
            }
            let has_result = buffer.len() > len || was_handshaking != self.session.is_handshaking();
            self.records.note(&given[..given.len() - rest.len()], has_result);
            match state {
                Ok(state) if state.peer_has_closed() => return Some(End::Clean),
                Ok(_) => {}
                Err(error) => {
                    // The alert is a courtesy: the channel fails whether or not it goes out.
                    let _ = self.flush();
                    return Some(End::TlsFailed(error));
                }
            }
        }
        if self.records.take_oversized() {
            // rustls shrinks its empty buffer when it prepares for a read, even one that fails.
            let _ = self.session.read_tls(&mut NothingYet);
        }
        None
    }

    /// The session calls the user's certificate resolver and verifier, which may panic.
    fn process(&mut self) -> io::Result<rustls::IoState> {
        match crate::task::catch(|| self.session.process_new_packets()) {
            Ok(state) => state.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error)),
            Err(panic) => Err(io::Error::other(format!("the TLS configuration panicked: {panic}"))),
        }
    }

    pub fn send(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.cleartext_left > 0 {
            let first = &slices[0];
            let len = self.cleartext_left.min(first.len() as u64) as usize;
            let count = self.wire.send(&[IoSlice::new(&first[..len])])?;
            self.cleartext_left -= count as u64;
            return Ok(count);
        }
        self.flush()?;
        if self.session.is_handshaking() {
            return Ok(0);
        }
        // The session takes 64 KiB at most. The caller's next `send` or `flush` sends it on.
        let count = self.session.writer().write_vectored(slices).map_err(name_record_limit)?;
        self.unflushed = count as u64;
        Ok(count)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.cleartext_left == 0 {
            while self.session.wants_write() {
                self.session.write_tls(&mut WireWriter(&self.wire))?;
            }
            self.unflushed = 0;
        }
        Ok(())
    }

    pub fn finish(&mut self, is_whole: bool) -> io::Result<()> {
        if is_whole {
            self.session.send_close_notify();
        }
        self.flush()?;
        // A peer may close without waiting for our close_notify, which then draws a reset.
        let shutdown = self.wire.shutdown_write();
        shutdown.or_else(|it| if crate::sys::socket::is_reset(&it) { Ok(()) } else { Err(it) })
    }
}

/// rustls says only "cannot encrypt message" when a TLS 1.2 key is used up.
#[cold]
fn name_record_limit(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::EncryptError) => io::Error::new(error.kind(), RecordLimit),
        _ => error,
    }
}

struct NothingYet;

impl Read for NothingYet {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }
}

struct WireWriter<'a>(&'a Wire);

impl Write for WireWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.send(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
