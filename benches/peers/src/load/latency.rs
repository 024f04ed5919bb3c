//! Loads that time round trips.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::flow::{CHUNK, Flow, Tape};
use super::wire::Dialer;
use super::{PATIENCE, Server};
use crate::job::{Job, Sample, Work, quantile};
use crate::system::Stopwatch;

const PING_INTERVAL: Duration = Duration::from_micros(250);
const PING_SIZE: usize = 32;

/// The median, for one client that blocks for each reply.
pub fn round_trip(job: &Job, server: &Server) -> Result<Sample> {
    let tape = Tape::new(server.service, job.work);
    let mut flow = Flow::new(Dialer::new(job, server)?.dial()?);
    let mut buffer = vec![0; CHUNK];
    percentile(job, server, 0.5, job.window, |deadline, trips| {
        while Instant::now() < deadline {
            flow.queue(tape.stretch());
            let sent = Instant::now();
            flow.send_until_blocked()?;
            flow.receive_all(&mut buffer)?;
            trips.push(sent.elapsed());
        }
        Ok(())
    })
}

/// The 99th percentile, while `clients` others send all they can. Pings leave on a schedule,
/// answered or not, so a stall counts once for every ping that it holds up.
pub fn ping_beside_floods(job: &Job, server: &Server) -> Result<Sample> {
    let flood_tape = Tape::new(server.service, job.work);
    let ping_tape = Tape::new(server.service, Work { depth: 1, ..job.work });
    let dialer = Dialer::new(job, server)?;
    let open = || -> Result<Flow<'_>> {
        let wire = dialer.dial()?;
        wire.unblock()?;
        Ok(Flow::new(wire))
    };
    let mut floods = (0..job.work.clients).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let mut pinger = Pinger { flow: open()?, in_flight: VecDeque::new(), last: Instant::now() };
    let mut buffer = vec![0; CHUNK];
    // A tail needs more samples than a median.
    percentile(job, server, 0.99, 2 * job.window, |deadline, trips| {
        while Instant::now() < deadline || !pinger.in_flight.is_empty() {
            ensure!(deadline.elapsed() < PATIENCE, "a ping was never answered");
            for flood in &mut floods {
                if flood.expected.is_empty() {
                    flood.queue(flood_tape.stretch());
                }
                flood.send_some()?;
                pinger.collect(&mut buffer[..job.work.size], trips)?;
                flood.receive_some(&mut buffer)?;
                pinger.collect(&mut buffer[..job.work.size], trips)?;
                if pinger.last.elapsed() >= PING_INTERVAL && Instant::now() < deadline {
                    pinger.ping(ping_tape.stretch())?;
                }
            }
        }
        Ok(())
    })
}

/// The 99th percentile of pings on the same schedule, beside another load. Each call of `step` does
/// a little of that load, is told whether it may order more work, and says whether the server has
/// served it yet. A server that answers only the pings fails.
pub(super) fn ping_beside(
    job: &Job,
    server: &Server,
    mut step: impl FnMut(bool) -> Result<bool>,
) -> Result<Sample> {
    let tape = Tape::new(server.service, Work { size: PING_SIZE, depth: 1, ..job.work });
    let flow = Flow::new(Dialer::new(job, server)?.dial()?);
    flow.wire.unblock()?;
    let mut pinger = Pinger { flow, in_flight: VecDeque::new(), last: Instant::now() };
    let mut is_served = false;
    percentile(job, server, 0.99, 2 * job.window, |deadline, trips| {
        while Instant::now() < deadline || !pinger.in_flight.is_empty() || !is_served {
            ensure!(deadline.elapsed() < PATIENCE, "a ping or the load beside it was never served");
            is_served = step(Instant::now() < deadline || !is_served)?;
            pinger.collect(&mut [0; PING_SIZE], trips)?;
            if pinger.last.elapsed() >= PING_INTERVAL && Instant::now() < deadline {
                pinger.ping(tape.stretch())?;
            }
        }
        Ok(())
    })
}

struct Pinger<'tape> {
    flow: Flow<'tape>,
    /// When each unanswered ping left, and what of it has yet to come back.
    in_flight: VecDeque<(Instant, &'tape [u8])>,
    last: Instant,
}

impl<'tape> Pinger<'tape> {
    fn ping(&mut self, line: &'tape [u8]) -> Result<()> {
        self.last = Instant::now();
        self.in_flight.push_back((self.last, line));
        self.flow.unsent = line;
        self.flow.send_until_blocked()?;
        ensure!(self.flow.unsent.is_empty(), "the server stopped reading pings");
        Ok(())
    }

    fn collect(&mut self, buffer: &mut [u8], trips: &mut Vec<Duration>) -> Result<()> {
        while let Some((sent, rest)) = self.in_flight.front_mut() {
            self.flow.expected = rest;
            if !self.flow.receive_some(&mut buffer[..rest.len()])? {
                break;
            }
            *rest = self.flow.expected;
            if rest.is_empty() {
                trips.push(sent.elapsed());
                self.in_flight.pop_front();
            }
        }
        Ok(())
    }
}

/// Runs `record` to warm up, then for `length`.
fn percentile(
    job: &Job,
    server: &Server,
    fraction: f64,
    length: Duration,
    mut record: impl FnMut(Instant, &mut Vec<Duration>) -> Result<()>,
) -> Result<Sample> {
    record(Instant::now() + job.warm_up(), &mut Vec::new())?;
    let (stopwatch, mut trips) = (Stopwatch::start(server.process)?, Vec::new());
    record(Instant::now() + length, &mut trips)?;
    ensure!(!trips.is_empty(), "no round trip finished");
    stopwatch.beside(quantile(trips.iter().map(|trip| trip.as_nanos() as f64), fraction))
}
