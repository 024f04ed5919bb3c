//! Sends stretches of a tape down a wire, and checks that the same bytes come back.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::{Result, ensure};

use super::wire::Wire;
use crate::contestant::Service;
use crate::job::Work;

/// The most that one read or write moves.
pub const CHUNK: usize = 256 << 10;

/// What the clients send. Stretches start in different places, so that a stale or misdirected
/// reply does not pass for the right one.
pub struct Tape {
    bytes: Vec<u8>,
    stride: usize,
    length: usize,
}

impl Tape {
    const STARTS: usize = 61;

    /// Stretches of `work.depth` messages, which are lines if the service takes lines.
    pub fn new(service: Service, work: Work) -> Self {
        let lines = matches!(service, Service::Lines | Service::Broadcast);
        let stride = if lines { work.size } else { 1 };
        let length = work.size * work.depth;
        let mut bytes = super::noise(length + Self::STARTS * stride);
        if lines {
            bytes.chunks_mut(stride).for_each(|line| line[stride - 1] = b'\n');
        }
        Self { bytes, stride, length }
    }

    pub fn stretch(&self) -> &[u8] {
        &self.bytes[fastrand::usize(..Self::STARTS) * self.stride..][..self.length]
    }
}

pub struct Flow<'tape> {
    pub wire: Wire,
    pub unsent: &'tape [u8],
    pub expected: &'tape [u8],
}

impl<'tape> Flow<'tape> {
    pub fn new(wire: Wire) -> Self {
        Self { wire, unsent: &[], expected: &[] }
    }

    /// Sets `bytes` to be sent, and expects them back.
    pub fn queue(&mut self, bytes: &'tape [u8]) {
        (self.unsent, self.expected) = (bytes, bytes);
    }

    /// Writes once. False if there was nothing to write, or no room.
    pub fn send_some(&mut self) -> Result<bool> {
        let mut sent = None;
        if !self.unsent.is_empty() {
            sent = unless_blocked(self.wire.write(&self.unsent[..self.unsent.len().min(CHUNK)]))?;
            self.unsent = &self.unsent[sent.unwrap_or(0)..];
        }
        unless_blocked(self.wire.flush())?;
        Ok(sent.is_some())
    }

    pub fn send_until_blocked(&mut self) -> Result<()> {
        while self.send_some()? {}
        Ok(())
    }

    /// Reads once. False if nothing had arrived.
    pub fn receive_some(&mut self, buffer: &mut [u8]) -> Result<bool> {
        let Some(count) = unless_blocked(self.wire.read(buffer))? else { return Ok(false) };
        ensure!(count > 0, "the server closed a connection");
        ensure!(self.expected.starts_with(&buffer[..count]), "the server sent the wrong bytes");
        self.expected = &self.expected[count..];
        Ok(true)
    }

    /// Waits for the whole reply, on a wire that blocks.
    pub fn receive_all(&mut self, buffer: &mut [u8]) -> Result<()> {
        while !self.expected.is_empty() {
            ensure!(self.receive_some(buffer)?, "the server did not answer");
        }
        Ok(())
    }
}

pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
