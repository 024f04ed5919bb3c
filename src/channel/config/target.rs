//! Where an outbound channel connects, and how.

use super::Settings;
use super::changes::Changes;
use crate::transport::{Address, Endpoint, from_any_address};
use std::net::{SocketAddr, ToSocketAddrs};
use std::{fmt, io, vec};
#[cfg(feature = "tls")]
use {rustls::pki_types::ServerName, std::sync::Arc};

/// Where to connect, and with what settings.
///
/// Make one with `into()` from `"host:port"`, a [`SocketAddr`] or a `Vec` of them, an [`Address`],
/// or the `Path` of a Unix socket. Names are looked up off the loop's thread. Several addresses
/// are raced as RFC 8305 describes: families alternate, and each attempt has a 250 ms head start.
///
/// An IPv6 address goes in brackets, with any interface: `"[::1]:80"`, `"[fe80::1%eth0]:80"`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Target {
    pub(in crate::channel) place: Place,
    pub(in crate::channel) changes: Changes,
    #[cfg(feature = "tls")]
    pub(in crate::channel) tls: Option<(Arc<rustls::ClientConfig>, ServerName<'static>)>,
}

#[derive(Clone, Debug)]
pub(in crate::channel) enum Place {
    Name(String),
    Addresses(Vec<Address>),
}

impl Target {
    fn new(place: Place) -> Self {
        Self {
            place,
            changes: Changes::default(),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Changes the settings of the connection. `change` is given the loop's.
    pub fn configure(
        mut self,
        change: impl Fn(Settings) -> Settings + Send + Sync + 'static,
    ) -> Self {
        self.changes.push(change);
        self
    }

    /// Connects with TLS, checking the server's certificate against `name`. `on_open` follows the
    /// handshake.
    #[cfg(feature = "tls")]
    pub fn tls(self, config: Arc<rustls::ClientConfig>, name: ServerName<'static>) -> Self {
        Self { tls: Some((config, name)), ..self }
    }
}

from_any_address!(Target);

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        match Endpoint::parse(text) {
            Ok(Endpoint::Literal(address)) => address.into(),
            // The lookup reports any mistake in the text.
            _ => Self::new(Place::Name(text.into())),
        }
    }
}

impl From<Vec<SocketAddr>> for Target {
    fn from(addresses: Vec<SocketAddr>) -> Self {
        Self::new(Place::Addresses(addresses.into_iter().map(Address::Inet).collect()))
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        Self::new(Place::Addresses(vec![address]))
    }
}

/// Its addresses, best first. A name is looked up on the calling thread, so this is not for a
/// callback. A mistake in the text has the kind `InvalidInput`.
impl ToSocketAddrs for Target {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let mut found = Vec::new();
        match &self.place {
            Place::Name(name) => found = Endpoint::parse(name)?.remote_addresses()?,
            Place::Addresses(addresses) => {
                for address in addresses {
                    found.extend(address.to_socket_addrs()?);
                }
            }
        }
        Ok(found.into_iter())
    }
}

/// The name, or the addresses separated by commas.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Name(name) => name.escape_debug().fmt(f),
            Place::Addresses(addresses) => f.write_str(
                &addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", "),
            ),
        }
    }
}
