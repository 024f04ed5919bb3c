//! Addresses as people type them. A mistake gets an error that shows the right spelling.

use crate::sys;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, ToSocketAddrs};

/// The port in an error's example, when the text has no usable one.
const SAMPLE_PORT: u16 = 8080;

/// What a `"host:port"` text means.
pub(crate) enum Endpoint<'a> {
    Literal(SocketAddr),
    Name(&'a str, u16),
    /// `:port` or `*:port`.
    EveryInterface(u16),
}

impl<'a> Endpoint<'a> {
    /// Reads `text` without asking a name server.
    pub fn parse(text: &'a str) -> io::Result<Self> {
        let bare = undecorated(text);
        let advice = match Self::parse_bare(bare) {
            Ok(endpoint) if bare == text => return Ok(endpoint),
            _ if is_path(text.trim()) => {
                "a Unix socket is given as a `Path`; text is host:port, as in localhost:8080".into()
            }
            Ok(_) => format!("write only the host and port, as in {bare}"),
            Err(advice) => advice,
        };
        Err(invalid(advice))
    }

    fn parse_bare(text: &'a str) -> Result<Self, String> {
        let (host, port) = split(text)?;
        if let "" | "*" = host {
            return Ok(Self::EveryInterface(port));
        }
        let inner = host.trim_start_matches('[').trim_end_matches(']');
        let (ip, zone) = inner.split_once('%').map_or((inner, None), |(ip, it)| (ip, Some(it)));
        if let Ok(ip) = ip.parse::<Ipv6Addr>() {
            let scope = zone.map_or(Ok(0), |zone| scope_id(zone, ip, port))?;
            return Ok(Self::Literal(SocketAddrV6::new(ip, port, 0, scope).into()));
        }
        if inner.contains(':') {
            return Err(format!(
                "write one host and one port, as in localhost:{port} or [::1]:{port}"
            ));
        }
        if !inner.chars().all(|it| it.is_alphanumeric() || "-._".contains(it)) {
            return Err(format!("the host is not a name or an address, as in localhost:{port}"));
        }
        if inner != host {
            return Err(format!("brackets are for IPv6 only; write {inner}:{port}"));
        }
        if let Ok(ip) = host.parse::<Ipv4Addr>() {
            return Ok(Self::Literal((ip, port).into()));
        }
        check_not_bad_ipv4(host, port)?;
        Ok(Self::Name(host, port))
    }

    /// The addresses to bind, best first and each once. A name is looked up on this thread.
    pub fn local_addresses(&self) -> io::Result<Vec<SocketAddr>> {
        match *self {
            Self::Literal(address) => Ok(vec![address]),
            Self::Name(host, port) => look_up(host, port),
            Self::EveryInterface(port) => {
                Ok(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()])
            }
        }
    }

    /// The addresses to connect to, best first and each once. A name is looked up on this thread.
    pub fn remote_addresses(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::EveryInterface(port) => {
                Err(invalid(format!("a connect needs one host, as in localhost:{port}")))
            }
            _ => self.local_addresses(),
        }
    }
}

/// Splits off the port, or says how to write one.
fn split(text: &str) -> Result<(&str, u16), String> {
    let is_ipv6 = |host: &str| {
        let inner = host.trim_start_matches('[').trim_end_matches(']');
        inner.split('%').next().is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok())
    };
    if let Ok(port) = text.parse::<u16>() {
        // Either guess would be wrong for someone, and one of them exposes a private service.
        return Err(format!(
            "the host is missing; write localhost:{port} for this machine alone, \
             or :{port} to listen on every interface"
        ));
    }
    let parts = text.rsplit_once(':');
    let has_port = parts.is_some_and(|(host, port)| is_ipv6(host) && port.parse::<u16>().is_ok());
    if is_ipv6(text) && !has_port && !text.contains("]:") {
        let ip = text.trim_matches(['[', ']']).escape_debug();
        return Err(format!("the port is missing; write it as in [{ip}]:{SAMPLE_PORT}"));
    }
    let Some((host, port)) = parts else {
        return Err(match text.rsplit_once([' ', '\t', ',', ';', '.', '\u{ff1a}']) {
            Some((host, port)) if port.parse::<u16>().is_ok() && !is_ipv4(text) => {
                format!("a colon comes before the port; write {}:{port}", sample_host(host.trim()))
            }
            _ => format!("the port is missing; write it as in {}:{SAMPLE_PORT}", sample_host(text)),
        });
    };
    let host_shown = if is_ipv6(host) { "[::1]" } else { sample_host(host) };
    port.parse().map(|port| (host, port)).map_err(|_| match port.trim().parse::<u16>() {
        Ok(port) => format!("no space comes before the port; write {host_shown}:{port}"),
        Err(_) => format!("the port is a number up to 65535, as in {host_shown}:{SAMPLE_PORT}"),
    })
}

fn is_ipv4(host: &str) -> bool {
    host.parse::<Ipv4Addr>().is_ok()
}

/// The user's own host for an example, if it could be one.
fn sample_host(host: &str) -> &str {
    let is_plain = host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
    if is_plain && host.parse::<u64>().is_err() && !host.is_empty() { host } else { "localhost" }
}

/// Refuses four numbers that are no IPv4 address. The resolver would read `010` as octal, and so
/// reach another host than was meant.
fn check_not_bad_ipv4(host: &str, port: u16) -> Result<(), String> {
    let numbers: Result<Vec<u32>, _> = host.split('.').map(str::parse).collect();
    match numbers.as_deref() {
        Ok(&[a, b, c, d]) if a.max(b).max(c).max(d) <= 255 => {
            Err(format!("a leading zero could mean octal; write {a}.{b}.{c}.{d}:{port}"))
        }
        Ok([_, _, _, _, ..]) => {
            Err(format!("an IPv4 address is four numbers up to 255, as in 127.0.0.1:{port}"))
        }
        _ => Ok(()),
    }
}

/// The index of the interface that follows an IPv6 address's `%`.
fn scope_id(zone: &str, ip: Ipv6Addr, port: u16) -> Result<u32, String> {
    zone.parse().ok().or_else(|| sys::bind::interface_index(zone)).ok_or_else(|| {
        format!("no interface is named {zone:?}; give a name or an index, as in [{ip}%1]:{port}")
    })
}

/// `text` without what a file, a shell or a URL may have put around the host and port.
fn undecorated(text: &str) -> &str {
    let is_padding = |it: char| it.is_whitespace() || "\"'`<>,;\u{feff}\u{200b}".contains(it);
    let text = text.trim_matches(is_padding);
    let text = text.split_once("://").map_or(text, |(_scheme, rest)| rest);
    let text = text.split(['/', '?', '#']).next().unwrap_or(text);
    text.rsplit('@').next().unwrap_or(text).trim_matches(is_padding)
}

fn is_path(text: &str) -> bool {
    ["/", "./", "../", "~/", "@", "unix:"].iter().any(|start| text.starts_with(start))
        || text.ends_with(".sock")
}

fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses = Vec::new();
    for address in (host, port).to_socket_addrs()? {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    Ok(addresses)
}

fn invalid(advice: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, advice)
}
