//! One datagram a call and no control messages, for systems other than Linux.

use super::{Arrival, MESSAGE_BYTES, Message, Route, send_plain};
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, UdpSocket};

pub(crate) const BATCH_BYTES: usize = MESSAGE_BYTES;
pub(crate) const CHOOSES_SOURCE: bool = false;

pub(crate) fn ask_for_details(_: &UdpSocket, _is_wildcard: bool) {}

pub(crate) fn can_segment(_: &UdpSocket) -> bool {
    false
}

pub(crate) fn discard_queued_errors(_: &UdpSocket) {}

/// Receives one datagram, and so never learns that the socket is drained.
pub(crate) fn receive(
    socket: &UdpSocket,
    bound: Option<IpAddr>,
    buffer: &mut [u8],
    _most: usize,
    messages: &mut VecDeque<Message>,
) -> io::Result<bool> {
    // Windows reports a peer's closed port as a reset, and even to a socket that has many peers.
    let (len, peer) = socket.recv_from(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::ConnectionReset if cfg!(windows) => match socket.peer_addr() {
            Ok(_) => io::ErrorKind::ConnectionRefused.into(),
            Err(_) => io::ErrorKind::Interrupted.into(),
        },
        _ => error,
    })?;
    let arrival = Arrival::new(peer, bound);
    messages.push_back(Message { range: 0..len, segment_size: len, arrival });
    Ok(false)
}

pub(crate) fn send(
    socket: &UdpSocket,
    bytes: &[u8],
    _segment_size: usize,
    route: &Route,
) -> io::Result<usize> {
    send_plain(socket, bytes, route.to)
}
