//! UDP calls that behave alike everywhere, and move many datagrams at once where they can.

#[cfg(target_os = "linux")]
mod control;
mod envelope;
mod options;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "plain.rs")]
mod system;

pub use envelope::{Arrival, Ecn, Transmit};
pub(crate) use envelope::{Message, Route};
pub(crate) use options::{make_room, set_dont_fragment};
pub(crate) use system::{
    BATCH_BYTES, CHOOSES_SOURCE, ask_for_details, can_segment, discard_queued_errors, receive, send,
};

use std::io;
use std::net::{SocketAddr, UdpSocket};

/// More than any datagram, or any run of them that the kernel joins, so that none is cut short.
const MESSAGE_BYTES: usize = 64 * 1024;

fn send_plain(socket: &UdpSocket, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<usize> {
    match to {
        Some(to) => socket.send_to(bytes, to),
        None => socket.send(bytes),
    }
}
