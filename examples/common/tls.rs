//! A TLS configuration from the files that `--cert` and `--key` name.

use loopwright::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use loopwright::rustls::{ServerConfig, crypto::ring};
use std::{path::Path, sync::Arc};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly everywhere")]
pub fn server_config(cert: &Path, key: &Path) -> crate::common::Result<ServerConfig> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(cert)
        .and_then(Iterator::collect)
        .map_err(|error| format!("--cert {cert:?}: {error}"))?;
    if chain.is_empty() {
        return Err(format!("--cert {cert:?} holds no PEM certificate").into());
    }
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|error| format!("--key {key:?}: {error}"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(config.map_err(|error| format!("cannot use --cert with --key: {error}"))?)
}
