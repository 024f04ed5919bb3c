//! An HTTP/1.1 server with keep-alive and pipelining. `/` says hello, and `/file` is a file.
//! Usage: `http [ADDR] [--file PATH [--immutable]] [--cert PEM --key PEM]`.
//!
//! `--immutable` promises that the file is never changed in place, so that its pages can be lent to
//! the kernel and need not be copied.

#[path = "../common/mod.rs"]
mod common;
mod request;
mod site;

use lexopt::prelude::*;
use loopwright::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use loopwright::rustls::{ServerConfig, crypto::ring};
use loopwright::{Builder, Listen};
use std::path::{Path, PathBuf};
use std::{process::ExitCode, sync::Arc};

const USAGE: &str = "usage: http [ADDR] [--file PATH [--immutable]] [--cert PEM --key PEM]";

fn main() -> ExitCode {
    common::main(|mut arguments| {
        let (mut address, mut file, mut cert, mut key) = (None, None, None, None);
        let mut is_immutable = false;
        while let Some(argument) = arguments.next()? {
            match argument {
                Value(value) if address.is_none() => address = Some(value.string()?),
                Long("file") => file = Some(PathBuf::from(arguments.value()?)),
                Long("immutable") => is_immutable = true,
                Long("cert") => cert = Some(PathBuf::from(arguments.value()?)),
                Long("key") => key = Some(PathBuf::from(arguments.value()?)),
                _ => return Err(format!("{}; {USAGE}", argument.unexpected()).into()),
            }
        }
        if let Some(path) = file.as_ref().filter(|path| !path.is_file()) {
            return Err(format!("--file {path:?} is not a file").into());
        }
        let listen = Listen::from(address.as_deref().unwrap_or("127.0.0.1:8080"));
        let listen = match (cert, key) {
            (None, None) => listen,
            (Some(cert), Some(key)) => listen.tls(tls_config(&cert, &key)?),
            _ => return Err("--cert and --key go together".into()),
        };
        let mut event_loop =
            Builder::new().settings(site::settings()).build(site::Site { file })?;
        let connection = if is_immutable { site::lending_connection } else { site::connection };
        println!("listening on {}", event_loop.listen(listen, move |_peer| connection())?);
        Ok(event_loop.run()?)
    })
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly everywhere")]
fn tls_config(cert: &Path, key: &Path) -> common::Result<Arc<ServerConfig>> {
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
    Ok(Arc::new(config.map_err(|error| format!("cannot use --cert with --key: {error}"))?))
}
