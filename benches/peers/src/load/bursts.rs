//! The load that sends bursts of datagrams with segmentation offload.

use std::net::UdpSocket;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};

use super::{PATIENCE, Server, cpu_per_operation, noise};
use crate::contestant::ANY_PORT;
use crate::job::{Job, Sample, Work};

/// What a server keeps of a burst: a hash of each datagram's length and ends, in order.
pub struct Tally {
    depth: usize,
    count: usize,
    hash: u64,
}

impl Tally {
    pub fn new(job: &Job) -> Self {
        Self { depth: job.work.depth, count: 0, hash: 0 }
    }

    /// Gives the receipt to send back after a burst's last datagram.
    #[inline]
    pub fn add(&mut self, datagram: &[u8]) -> Option<[u8; 8]> {
        let ends = [datagram.first(), datagram.last()].map(|it| it.copied().unwrap_or(0));
        let word = (datagram.len() as u64) << 16 | u64::from(u16::from_le_bytes(ends));
        self.hash = self.hash.wrapping_mul(31).wrapping_add(word);
        self.count += 1;
        (self.count == self.depth).then(|| {
            self.count = 0;
            std::mem::take(&mut self.hash).to_le_bytes()
        })
    }
}

/// Keeps `clients` bursts of `depth` datagrams in flight, and checks the receipt for each. That is
/// little enough for the server's socket buffer, so a loss is a failure.
pub fn per_datagram(job: &Job, server: &Server) -> Result<Sample> {
    let Work { clients, size, depth, .. } = job.work;
    let socket = UdpSocket::bind(ANY_PORT)?;
    socket.connect(server.ip_address()?)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    setsockopt(&socket, UdpGsoSegment, &size.try_into()?)?;
    let (burst, mut tally) = (noise(size * depth), Tally::new(job));
    let wanted = burst.chunks(size).find_map(|it| tally.add(it)).context("an empty burst")?;
    cpu_per_operation(job, server.process, |deadline| {
        let (mut sent, mut confirmed, mut receipt) = (0, 0, [0; 9]);
        loop {
            while sent - confirmed < clients && (sent == 0 || Instant::now() < deadline) {
                socket.send(&burst)?;
                sent += 1;
            }
            if confirmed == sent {
                return Ok(confirmed * depth);
            }
            let length = socket.recv(&mut receipt).context("a datagram was lost")?;
            ensure!(receipt[..length] == wanted, "a wrong receipt");
            confirmed += 1;
        }
    })
}
