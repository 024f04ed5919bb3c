//! Loads that time a small request beside a crowd of clients that order heavy work.

use std::io::Read;
use std::mem::MaybeUninit;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::libc::MSG_TRUNC;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rustls::ClientConnection;
use socket2::{Socket, Type};

use super::Server;
use super::flow::{CHUNK, Flow, unless_blocked};
use super::latency::ping_beside;
use super::wire::Dialer;
use crate::contestant::ORDER;
use crate::job::{Job, Sample, TLS_HOST};

/// The first byte of a TLS record that belongs to a handshake.
const HANDSHAKE_RECORD: u8 = 22;

/// `clients` download without end. The kernel discards what they get without copying it, so the
/// server is the slower side.
pub fn downloads(job: &Job, server: &Server) -> Result<Sample> {
    let dialer = Dialer::new(job, server)?;
    let mut wires = Vec::new();
    for _ in 0..job.work.clients {
        wires.push(dialer.dial()?);
    }
    for wire in &wires {
        wire.socket().send(&[ORDER])?;
        wire.unblock()?;
    }
    let mut buffer = vec![MaybeUninit::uninit(); 4 * CHUNK];
    let mut has_moved = vec![false; wires.len()];
    let mut turns = (0..wires.len()).cycle();
    ping_beside(job, server, |_| {
        let index = turns.next().unwrap_or(0);
        let count = unless_blocked(wires[index].socket().recv_with_flags(&mut buffer, MSG_TRUNC))?;
        ensure!(count != Some(0), "the server closed a download");
        has_moved[index] |= count.is_some();
        Ok(!has_moved.contains(&false))
    })
}

/// `clients` connect, and then all send a ClientHello. Each resets when it is answered, and the next
/// wave follows the last of them. None checks the signature, which would cost more than making it.
pub fn handshakes(job: &Job, server: &Server) -> Result<Sample> {
    let mut hello = Vec::new();
    ClientConnection::new(job.tls_client()?, TLS_HOST.try_into()?)?.write_tls(&mut hello)?;
    let answers = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    let mut wave: Vec<Option<Socket>> = Vec::new();
    let (mut greeted, mut answered) = (0, 0);
    ping_beside(job, server, |_| {
        if wave.len() < job.work.clients {
            let socket = Socket::new(server.address.domain(), Type::STREAM, None)?;
            socket.set_linger(Some(Duration::ZERO))?;
            socket.connect(&server.address)?;
            answers.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, wave.len() as u64))?;
            wave.push(Some(socket));
        } else if let Some(Some(socket)) = wave.get(greeted) {
            ensure!(socket.send(&hello)? == hello.len(), "a ClientHello did not fit");
            greeted += 1;
        } else if let mut events = [EpollEvent::empty()]
            && answers.wait(&mut events, EpollTimeout::ZERO)? > 0
            && let Some(mut socket) = wave[events[0].data() as usize].take()
        {
            let mut first = [0];
            socket.read_exact(&mut first)?;
            ensure!(first == [HANDSHAKE_RECORD], "the server refused a handshake");
            answered += 1;
            if answered % job.work.clients == 0 {
                (wave, greeted) = (Vec::new(), 0);
            }
        }
        Ok(answered >= job.work.clients)
    })
}

/// `clients` each order `depth` timers at once, and again as soon as those have fired.
pub fn timers(job: &Job, server: &Server) -> Result<Sample> {
    let (dialer, orders) = (Dialer::new(job, server)?, vec![ORDER; job.work.depth]);
    let mut flows = Vec::new();
    for _ in 0..job.work.clients {
        let wire = dialer.dial()?;
        wire.unblock()?;
        flows.push(Flow::new(wire));
    }
    let mut buffer = vec![0; CHUNK];
    let mut has_finished = vec![false; flows.len()];
    let mut turns = (0..flows.len()).cycle();
    ping_beside(job, server, |may_order| {
        let index = turns.next().unwrap_or(0);
        let flow = &mut flows[index];
        if flow.expected.is_empty() && may_order {
            flow.queue(&orders);
        }
        flow.send_some()?;
        has_finished[index] |= flow.receive_some(&mut buffer)? && flow.expected.is_empty();
        Ok(!has_finished.contains(&false))
    })
}
