//! The clients. They run in the harness's process, on the load's core, and check what comes back.

pub mod bursts;
pub mod crowds;
pub mod datagrams;
mod flow;
pub mod latency;
pub mod quic;
pub mod streams;
pub mod tools;
mod wire;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use socket2::SockAddr;

use crate::contestant::Service;
use crate::job::{Job, Sample};
use crate::system::Stopwatch;

/// A server that makes no progress for this long has failed.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub type Load = fn(&Job, &Server) -> Result<Sample>;

/// A contestant that is listening.
pub struct Server {
    pub process: Pid,
    pub service: Service,
    pub address: SockAddr,
}

impl Server {
    fn ip_address(&self) -> Result<SocketAddr> {
        self.address.as_socket().context("this load needs an IP address")
    }
}

/// Writes the files that a service reads.
pub fn prepare(service: Service, job: &Job) -> Result<()> {
    match service {
        // With P-384 a handshake measures little else than the signature.
        Service::TlsEcho | Service::QuicEcho => {
            job.write_certificate(&rcgen::PKCS_ECDSA_P256_SHA256)
        }
        Service::Handshakes => job.write_certificate(&rcgen::PKCS_ECDSA_P384_SHA384),
        Service::Http => Ok(std::fs::write(job.file(), noise(job.work.size))?),
        _ => Ok(()),
    }
}

/// The CPU time of `process` per operation, after a warm-up. `work` is repeated until the deadline
/// that it is given, leaves nothing in flight, and says how many operations it finished.
pub fn cpu_per_operation(
    job: &Job,
    process: Pid,
    mut work: impl FnMut(Instant) -> Result<usize>,
) -> Result<Sample> {
    let mut repeat = |length| -> Result<usize> {
        let deadline = Instant::now() + length;
        let mut operations = work(deadline)?;
        while Instant::now() < deadline {
            operations += work(deadline)?;
        }
        Ok(operations)
    };
    repeat(job.warm_up())?;
    let stopwatch = Stopwatch::start(process)?;
    stopwatch.per(repeat(job.window)? as f64)
}

/// Turns a cost per operation of `bytes` into one per MiB.
fn per_mebibyte_of(bytes: usize, sample: Sample) -> Sample {
    Sample { value: sample.value * f64::from(1 << 20) / bytes as f64, ..sample }
}

/// Printable bytes without a pattern, the same on every call.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte = b'0' + *byte % 64);
    bytes
}
