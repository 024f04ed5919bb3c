//! What one contestant is asked to do for one sample.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

/// The name on the TLS races' certificate.
pub const TLS_HOST: &str = "localhost";

/// The dimensions of a race.
#[derive(Clone, Copy)]
pub struct Work {
    /// Busy connections, or sending threads.
    pub clients: usize,
    /// Bytes in one message, line, datagram, value or file.
    pub size: usize,
    /// Messages or tasks that one client has in flight, or live timers.
    pub depth: usize,
    /// Further connections that stay silent.
    pub idle: usize,
}

/// One measurement.
#[derive(Clone, Copy)]
pub struct Sample {
    /// In the race's unit. Lower is better.
    pub value: f64,
    /// The contestant's CPU time over the wall time.
    pub busy: f64,
}

/// A race's work and surroundings, the same in the harness and in the contestant's process.
pub struct Job {
    pub race: &'static str,
    pub work: Work,
    /// How long to measure for.
    pub window: Duration,
    /// The core for the load, and for threads that send tasks.
    pub load_core: usize,
    /// Where a relay connects to.
    pub upstream: SocketAddr,
    /// A directory that lasts for the run.
    pub scratch: PathBuf,
}

impl Job {
    pub fn warm_up(&self) -> Duration {
        self.window / 4
    }

    /// The file that HTTP servers offer as `/file`.
    pub fn file(&self) -> PathBuf {
        self.scratch.join("file")
    }

    /// A path for a Unix listener, unique to the calling process.
    pub fn socket_path(&self) -> PathBuf {
        self.scratch.join(format!("{}.sock", std::process::id()))
    }

    /// Makes the certificate and key that the two configurations below read, and their PEM files.
    pub fn write_certificate(&self, algorithm: &'static rcgen::SignatureAlgorithm) -> Result<()> {
        let key = rcgen::KeyPair::generate_for(algorithm)?;
        let certificate = rcgen::CertificateParams::new([TLS_HOST.into()])?.self_signed(&key)?;
        std::fs::write(self.scratch.join("cert.pem"), certificate.pem())?;
        std::fs::write(self.scratch.join("key.pem"), key.serialize_pem())?;
        std::fs::write(self.scratch.join("cert"), certificate.der())?;
        Ok(std::fs::write(self.scratch.join("key"), key.serialize_der())?)
    }

    /// The flags that give an example the certificate and key.
    pub fn pem_flags(&self) -> Vec<String> {
        let flag = |name| format!("--{name}={}.pem", self.scratch.join(name).display());
        vec![flag("cert"), flag("key")]
    }

    pub fn tls_server(&self) -> Result<Arc<rustls::ServerConfig>> {
        let key = PrivatePkcs8KeyDer::from(std::fs::read(self.scratch.join("key"))?);
        let builder = rustls::ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        Ok(Arc::new(builder.with_single_cert(vec![self.certificate()?], key.into())?))
    }

    /// A client that never resumes a session, so that every handshake is a full one.
    pub fn tls_client(&self) -> Result<Arc<rustls::ClientConfig>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.certificate()?)?;
        let mut config = rustls::ClientConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config))
    }

    fn certificate(&self) -> Result<CertificateDer<'static>> {
        Ok(std::fs::read(self.scratch.join("cert"))?.into())
    }
}

/// With the cheapest key exchange, so that the framework's share of a handshake shows.
#[allow(deprecated, reason = "ring lacks post-quantum algorithms, which no contestant uses")]
fn ring() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    CryptoProvider { kx_groups: vec![kx_group::X25519], ..default_provider() }.into()
}

/// The value that `fraction` of `values` lie below, interpolated between neighbours.
pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
