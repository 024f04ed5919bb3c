//! The address of either end of a stream.

use socket2::SockAddr;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::{fmt, io, option};

/// The address of a listener or a peer.
///
/// It implements [`ToSocketAddrs`], so what `listen` returns can be given to `TcpStream::connect`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// IPv4 or IPv6.
    Inet(SocketAddr),
    /// A Unix socket's path. On Linux, one that begins with a NUL is an abstract name.
    Unix(PathBuf),
    /// An end without a name, as most clients of a Unix socket are.
    Unnamed,
}

impl Address {
    /// The IP address and port, if it has them.
    pub fn inet(&self) -> Option<SocketAddr> {
        match self {
            Self::Inet(address) => Some(*address),
            _ => None,
        }
    }

    /// The IP address, if it has one. An IPv4 peer of an IPv6 listener is given as IPv4.
    pub fn ip(&self) -> Option<IpAddr> {
        self.inet().map(|address| address.ip().to_canonical())
    }

    pub(crate) fn from_raw(raw: &SockAddr) -> Self {
        #[cfg(unix)]
        {
            use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
            if let Some(path) = raw.as_pathname() {
                return Self::Unix(path.into());
            }
            if let Some(name) = raw.as_abstract_namespace() {
                return Self::Unix(OsStr::from_bytes(&[b"\0", name].concat()).into());
            }
        }
        raw.as_socket().map_or(Self::Unnamed, Self::Inet)
    }

    /// Adds the missing interface of a link-local address to an error that it may have caused.
    pub(super) fn explain(&self, error: io::Error) -> io::Error {
        let Some(SocketAddr::V6(address)) = self.inet() else { return error };
        let (ip, port) = (address.ip(), address.port());
        if !ip.is_unicast_link_local() || address.scope_id() != 0 {
            return error;
        }
        let advice = format!("a link-local address needs its interface, as in [{ip}%eth0]:{port}");
        io::Error::new(error.kind(), format!("{error}; {advice}"))
    }

    pub(crate) fn to_raw(&self) -> io::Result<SockAddr> {
        match self {
            Self::Inet(address) => Ok((*address).into()),
            Self::Unix(_) if cfg!(windows) => {
                Err(io::Error::new(io::ErrorKind::Unsupported, "Unix sockets need a Unix system"))
            }
            // The system would stop at the NUL. Only a leading one has a meaning: an abstract name.
            Self::Unix(path)
                if memchr::memchr(0, path.as_os_str().as_encoded_bytes()) > Some(0) =>
            {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "the path contains a NUL"))
            }
            Self::Unix(path) => SockAddr::unix(path),
            Self::Unnamed => Err(io::Error::new(io::ErrorKind::InvalidInput, "unnamed address")),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Inet(address)
    }
}

impl ToSocketAddrs for Address {
    type Iter = option::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let not_ip = || io::Error::new(io::ErrorKind::InvalidInput, "not an IP address");
        self.inet().ok_or_else(not_ip)?.to_socket_addrs()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inet(address) => address.fmt(f),
            // A peer chooses its own path, so it must not be able to forge a log line with it.
            Self::Unix(path) => path.to_string_lossy().escape_debug().fmt(f),
            Self::Unnamed => f.write_str("unnamed"),
        }
    }
}

/// Converts every spelling of a name or an address, for a type that takes `&str` and `Address`.
macro_rules! from_any_address {
    ($to:ty) => {
        from_any_address!($to, String, |text| text.as_str());
        from_any_address!($to, &String, |text| text.as_str());
        from_any_address!($to, std::net::SocketAddr, |address| Address::Inet(address));
        from_any_address!($to, std::path::PathBuf, |path| Address::Unix(path));
        from_any_address!($to, &std::path::PathBuf, |path| Address::Unix(path.clone()));
        from_any_address!($to, &std::path::Path, |path| Address::Unix(path.into()));
    };
    ($to:ty, $from:ty, |$value:ident| $plainer:expr) => {
        impl From<$from> for $to {
            fn from($value: $from) -> Self {
                $plainer.into()
            }
        }
    };
}
pub(crate) use from_any_address;
