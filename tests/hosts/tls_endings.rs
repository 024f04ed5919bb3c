//! A TLS connection that ends for a cause of its own says which.

use crate::pki::{localhost, provider};
use crate::rig::*;
use crate::support::*;
use loopwright::Target;
use loopwright::rustls::crypto::{CipherSuiteCommon, CryptoProvider};
use loopwright::rustls::{
    CipherSuite, ClientConfig, ServerConnection, StreamOwned, SupportedCipherSuite,
    Tls12CipherSuite, version,
};
use std::io::Read;
use std::sync::{Arc, OnceLock};

#[cfg(unix)]
#[test]
fn an_alert_is_the_reason_although_a_write_met_the_reset_first() {
    use loopwright::rustls::{ServerConfig, server::WebPkiClientVerifier};
    let acts: [fn(&mut loopwright::Channel<'_>); 3] =
        [|_| (), |it| it.close(), |it| it.pause_reading()];
    for act in acts {
        let (rig, (listener, address)) = (Rig::new(), listener());
        let verifier = WebPkiClientVerifier::builder_with_provider(rig.pki.roots(), provider());
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&version::TLS13])
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(rig.pki.chain(), rig.pki.key());
        let target = Target::from(address).tls(rig.pki.client(), localhost());
        let id = rig.connect(target, |events| Mourner(events.clone()));
        let (mut socket, mut session) =
            (accept(&listener), ServerConnection::new(config.unwrap().into()).unwrap());
        let error = loop {
            session.read_tls(&mut socket).unwrap();
            if let Err(error) = session.process_new_packets() {
                break error;
            }
            while session.wants_write() {
                session.write_tls(&mut socket).unwrap();
            }
        };
        assert_mentions(&error.to_string(), &["no certificates"]);
        rig.wait_until_idle();
        // The alert and the reset arrive inside this task, so the write comes before any read.
        rig.on_loop(move |cx, _| {
            session.write_tls(&mut socket).unwrap();
            reset(socket);
            let mut channel = cx.channel(id).unwrap();
            wait_until("the reset has come", || channel.socket().unwrap().peer_addr().is_err());
            channel.write(b"request");
            act(&mut channel);
        });
        assert_mentions(&rig.events.next(), &["TLS failed", "CertificateRequired"]);
    }
}

/// AES-GCM for TLS 1.2, with a limit of 20 records in place of 2^24.
fn provider_with_low_limit() -> Arc<CryptoProvider> {
    let wanted = CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256;
    let mut provider = CryptoProvider::clone(&provider());
    let Some(SupportedCipherSuite::Tls12(suite)) =
        provider.cipher_suites.iter().find(|it| it.suite() == wanted)
    else {
        panic!("the provider lacks {wanted:?}");
    };
    let common = CipherSuiteCommon { confidentiality_limit: 20, ..suite.common };
    static LIMITED: OnceLock<Tls12CipherSuite> = OnceLock::new();
    let limited = LIMITED.get_or_init(|| Tls12CipherSuite { common, ..**suite });
    provider.cipher_suites = vec![SupportedCipherSuite::Tls12(limited)];
    provider.into()
}

#[test]
fn the_record_limit_of_tls_12_is_named_and_is_no_clean_end() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let config = ClientConfig::builder_with_provider(provider_with_low_limit())
        .with_protocol_versions(&[&version::TLS12])
        .unwrap()
        .with_root_certificates(rig.pki.roots())
        .with_no_client_auth();
    let target = Target::from(address).tls(config.into(), localhost());
    rig.on_loop(|cx, events| {
        let id = cx.connect(target, Mourner(events.clone()));
        cx.channel(id).unwrap().write(&pattern(MIB));
    });
    let session = ServerConnection::new(rig.pki.server()).unwrap();
    assert!(StreamOwned::new(session, accept(&listener)).read_to_end(&mut Vec::new()).is_err());
    assert_mentions(&rig.events.next(), &["TLS failed", "limit on the records", "use TLS 1.3"]);
}
