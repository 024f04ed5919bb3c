//! The application: what a stream of one connection receives, it sends back.
//!
//! A stream is read only after all that was read before has been taken for sending. So a peer that
//! does not read is stopped by QUIC's flow control, and its connection holds about 6 MiB at most.

use loopwright::Bytes;
use quinn_proto::{
    Connection, Dir, Event, ReadError, StreamEvent, StreamId, TransportConfig, VarInt, WriteError,
};
use std::collections::HashMap;
use std::slice;

const MIB: u32 = 1 << 20;
/// The most that is read from a stream at a time.
const PIECE_BYTES: usize = 16 * 1024;

pub fn limits() -> TransportConfig {
    let mut limits = TransportConfig::default();
    limits
        .max_concurrent_bidi_streams(100u32.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(MIB.into())
        .receive_window((2 * MIB).into())
        .send_window((2 * MIB).into());
    limits
}

#[derive(Default)]
pub struct Echo {
    /// What has been read from each stream that cannot send at the moment.
    unsent: HashMap<StreamId, Piece>,
}

#[derive(Default)]
struct Piece {
    bytes: Bytes,
    is_last: bool,
}

impl Echo {
    /// Acts on all that has happened to the connection.
    pub fn serve(&mut self, connection: &mut Connection) {
        let mut served = None;
        while let Some(event) = connection.poll() {
            match event {
                Event::Stream(StreamEvent::Opened { dir: Dir::Bi }) => {
                    while let Some(id) = connection.streams().accept(Dir::Bi) {
                        self.pump(connection, id);
                    }
                }
                // Each packet raises this event, but the first read has taken them all.
                Event::Stream(StreamEvent::Readable { id }) if served == Some(id) => {}
                Event::Stream(StreamEvent::Readable { id } | StreamEvent::Writable { id }) => {
                    served = Some(id);
                    self.pump(connection, id);
                }
                Event::Stream(StreamEvent::Stopped { id, error_code }) => {
                    self.unsent.remove(&id);
                    abandon(connection, id, error_code);
                }
                Event::ConnectionLost { reason } => {
                    log::debug!("{}: {:?}", connection.remote_address(), reason.to_string());
                }
                _ => {}
            }
        }
    }

    /// Moves a stream's input to its output until either has to wait.
    fn pump(&mut self, connection: &mut Connection, id: StreamId) {
        let mut piece = self.unsent.remove(&id).unwrap_or_default();
        loop {
            let mut output = connection.send_stream(id);
            while !piece.bytes.is_empty() {
                match output.write_chunks(slice::from_mut(&mut piece.bytes)) {
                    Ok(_) => {}
                    Err(WriteError::Blocked) => return drop(self.unsent.insert(id, piece)),
                    Err(WriteError::Stopped(code)) => return abandon(connection, id, code),
                    Err(WriteError::ClosedStream) => return,
                }
            }
            if piece.is_last {
                // It fails only if the peer has stopped the stream, which raises an event of its own.
                return drop(output.finish());
            }
            piece = match read(connection, id) {
                Ok(piece) if piece.bytes.is_empty() && !piece.is_last => return,
                Ok(piece) => piece,
                Err(code) => return abandon(connection, id, code),
            };
        }
    }
}

/// What has arrived on a stream, or the code with which the peer has reset it.
fn read(connection: &mut Connection, id: StreamId) -> Result<Piece, VarInt> {
    let mut input = connection.recv_stream(id);
    let Ok(mut chunks) = input.read(true) else { return Ok(Piece::default()) };
    let (mut parts, mut len) = (Vec::new(), 0);
    let is_last = loop {
        match chunks.next(PIECE_BYTES - len) {
            Ok(Some(chunk)) => {
                len += chunk.bytes.len();
                parts.push(chunk.bytes);
            }
            Ok(None) => break true,
            Err(ReadError::Blocked) => break false,
            Err(ReadError::Reset(code)) => return Err(code),
        }
        if len == PIECE_BYTES {
            break false;
        }
    };
    // The bytes are copied, because even a tiny chunk would keep its whole datagram in memory.
    Ok(Piece { bytes: parts.concat().into(), is_last })
}

/// Ends both directions of a stream with the peer's own code. Either may have ended already.
fn abandon(connection: &mut Connection, id: StreamId, code: VarInt) {
    let _ = connection.recv_stream(id).stop(code);
    let _ = connection.send_stream(id).reset(code);
}
