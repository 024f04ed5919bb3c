//! A throwaway certificate authority, and a blocking TLS client. Include it with `#[path]`.
#![allow(dead_code, reason = "each test binary uses a part")]

use loopwright::rustls::crypto::{CryptoProvider, ring};
use loopwright::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use loopwright::rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly everywhere")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn localhost() -> ServerName<'static> {
    "localhost".try_into().unwrap()
}

/// An authority, and one certificate from it for `localhost` and `127.0.0.1`.
pub struct Pki {
    authority: rcgen::Certificate,
    certificate: rcgen::Certificate,
    key: KeyPair,
}

pub struct PemFiles {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Pki {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        // aioquic insists on this, and on the authority's key usage.
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &issuer).unwrap();
        Self { authority: issuer.as_ref().clone(), certificate, key }
    }

    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        vec![self.certificate.der().clone()]
    }

    pub fn key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.key.serialize_der().into())
    }

    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).unwrap();
        Arc::new(roots)
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.unwrap().with_no_client_auth();
        Arc::new(builder.with_single_cert(self.chain(), self.key()).unwrap())
    }

    pub fn client(&self) -> Arc<ClientConfig> {
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        Arc::new(builder.unwrap().with_root_certificates(self.roots()).with_no_client_auth())
    }

    /// A blocking client over `stream`. Its first read or write shakes hands.
    pub fn secure<T: Read + Write>(&self, stream: T) -> StreamOwned<ClientConnection, T> {
        StreamOwned::new(ClientConnection::new(self.client(), localhost()).unwrap(), stream)
    }

    /// For other programs.
    pub fn write_pem_files(&self, directory: &Path) -> PemFiles {
        let write = |name: &str, pem: String| {
            let path = directory.join(name);
            std::fs::write(&path, pem).unwrap();
            path
        };
        PemFiles {
            authority: write("authority.pem", self.authority.pem()),
            certificate: write("certificate.pem", self.certificate.pem()),
            key: write("key.pem", self.key.serialize_pem()),
        }
    }
}
