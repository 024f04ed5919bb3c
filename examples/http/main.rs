//! An HTTP/1.1 server with keep-alive and pipelining. `/` says hello, and `/file` is a file.
//! Usage: `http [ADDR] [--file PATH [--immutable]] [--cert PEM --key PEM]`.
//!
//! `--immutable` promises that the file is never changed in place, so that its pages can be lent to
//! the kernel and need not be copied.

#[path = "../common/mod.rs"]
mod common;
mod request;
mod site;
#[path = "../common/tls.rs"]
mod tls;

use lexopt::prelude::*;
use loopwright::{Builder, Listen};
use std::path::PathBuf;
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
            (Some(cert), Some(key)) => listen.tls(Arc::new(tls::server_config(&cert, &key)?)),
            _ => return Err("--cert and --key go together".into()),
        };
        let mut event_loop =
            Builder::new().settings(site::settings()).build(site::Site { file })?;
        let connection = if is_immutable { site::lending_connection } else { site::connection };
        println!("listening on {}", event_loop.listen(listen, move |_peer| connection())?);
        Ok(event_loop.run()?)
    })
}
