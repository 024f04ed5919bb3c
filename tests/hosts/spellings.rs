//! What users type works, or gets an error that shows the right spelling.

use crate::rig::*;
use crate::support::*;
use loopwright::{Listen, Target};
use std::io::ErrorKind;
use std::net::{ToSocketAddrs, UdpSocket};

fn shown(addresses: impl ToSocketAddrs) -> Vec<String> {
    addresses.to_socket_addrs().unwrap().map(|address| address.to_string()).collect()
}

#[test]
fn each_spelling_means_its_address() {
    for (text, meant) in [
        ("127.0.0.1:80", "127.0.0.1:80"),
        ("127.0.0.1:080", "127.0.0.1:80"),
        ("[::1]:80", "[::1]:80"),
        ("::1:80", "[::1]:80"),
        (":::80", "[::]:80"),
        ("[FE80::1%7]:80", "[fe80::1%7]:80"),
        #[cfg(target_os = "linux")]
        ("[fe80::1%lo]:80", "[fe80::1%1]:80"),
        #[cfg(target_os = "linux")]
        ("fe80::1%lo:80", "[fe80::1%1]:80"),
    ] {
        assert_eq!(shown(Listen::from(text)), [meant]);
        assert_eq!(shown(Target::from(text)), [meant]);
    }
    for text in [":80", "*:80"] {
        assert_eq!(shown(Listen::from(text)), ["[::]:80", "0.0.0.0:80"]);
    }
    let socket = UdpSocket::bind(Listen::from("localhost:0")).unwrap();
    assert!(socket.local_addr().unwrap().ip().is_loopback());
}

#[test]
fn each_mistake_is_shown_its_spelling_by_listen_and_connect() {
    let rig = Rig::new();
    for (text, advice) in [
        ("8080", "write localhost:8080 for this machine alone, or :8080"),
        ("", "as in localhost:8080"),
        ("localhost", "the port is missing; write it as in localhost:8080"),
        ("127.0.0.1", "the port is missing; write it as in 127.0.0.1:8080"),
        ("::1", "the port is missing; write it as in [::1]:8080"),
        ("[::1]", "the port is missing; write it as in [::1]:8080"),
        ("localhost:", "number up to 65535, as in localhost:8080"),
        ("localhost:http", "number up to 65535, as in localhost:8080"),
        ("[::1]:65536", "number up to 65535, as in [::1]:8080"),
        ("localhost: 81", "write localhost:81"),
        ("localhost :81", "as in localhost:81"),
        ("localhost 81", "write localhost:81"),
        ("127.0.0.1.81", "write 127.0.0.1:81"),
        ("localhost::81", "as in localhost:81"),
        ("[127.0.0.1]:81", "write 127.0.0.1:81"),
        ("127.0.0.010:81", "write 127.0.0.10:81"),
        ("127.0.0.256:81", "four numbers up to 255"),
        ("[fe80::1%nowhere]:81", "no interface is named \"nowhere\""),
        ("http://localhost:81/path?query", "as in localhost:81"),
        ("tcp://user@[::1]:81", "as in [::1]:81"),
        (" 127.0.0.1:81\r\n", "as in 127.0.0.1:81"),
        ("\u{feff}\"localhost:81\"", "as in localhost:81"),
        ("/run/app.sock", "given as a `Path`"),
        ("unix:app", "given as a `Path`"),
    ] {
        let error = rig.server.group.listen(text, |_| Echo).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert_mentions(&error.to_string(), &[&text.escape_debug().to_string(), advice]);
        rig.connect(text, |events| Mourner(events.clone()));
        assert_mentions(&rig.events.next(), &["cannot connect", advice]);
    }
    for text in [":81", "*:81"] {
        rig.connect(text, |events| Mourner(events.clone()));
        assert_mentions(&rig.events.next(), &[text, "as in localhost:81"]);
    }
}
