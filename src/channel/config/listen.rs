//! Where to listen, and how.

use super::Settings;
use super::changes::Changes;
use super::permit::{Profile, Semaphore};
use crate::channel::Acceptor;
use crate::sys;
use crate::transport::{Address, BindOptions, Endpoint, Listener, from_any_address};
use socket2::Socket;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io, vec};

/// How often the system may choose again, when a name's addresses need one port that is free on all.
const PORT_CHOICES: usize = 16;

/// Where to listen, and with what options.
///
/// Make one with `into()` from `"host:port"`, a `SocketAddr`, an [`Address`], the `Path` of a Unix
/// socket, or a listener that is already bound, such as one inherited from a supervisor.
///
/// | Text | Listens on |
/// |---|---|
/// | `"127.0.0.1:80"`, `"[::1]:80"`, `"[fe80::1%eth0]:80"` | That address |
/// | `"localhost:80"` | Every address of the name that this host has, all on one port |
/// | `":80"`, `"*:80"`, `"[::]:80"` | Every interface, for IPv4 and IPv6. The first two also work on a host without IPv6 |
///
/// A name is looked up on the calling thread. `listen` fails if any of its addresses is in use. It
/// returns the first, which stands for all of them in `close_listener`.
///
/// A Unix socket replaces the file of a dead socket, and no other file; it removes its own when it
/// closes.
///
/// It implements [`ToSocketAddrs`], so `UdpSocket::bind` can take the same spellings.
///
/// ```
/// use loopwright::Listen;
///
/// let listen = Listen::from("127.0.0.1:0")
///     .max_connections(10_000)
///     .configure(|settings| settings.output_cap(1 << 20));
/// ```
#[must_use]
pub struct Listen {
    place: Place,
    bind: BindOptions,
    changes: Changes,
    max_connections: Option<usize>,
    #[cfg(feature = "tls")]
    tls: Option<Arc<rustls::ServerConfig>>,
}

#[derive(Debug)]
enum Place {
    Name(String),
    Address(Address),
    Bound(Socket),
}

impl Listen {
    fn new(place: Place) -> Self {
        Self {
            place,
            bind: BindOptions::default(),
            changes: Changes::default(),
            max_connections: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Changes the settings of its connections. `change` is given the loop's.
    pub fn configure(
        mut self,
        change: impl Fn(Settings) -> Settings + Send + Sync + 'static,
    ) -> Self {
        self.changes.push(change);
        self
    }

    /// Stops accepting while this many of its connections are open, on all loops together. Further
    /// clients wait in the backlog. Default: no limit.
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: Some(count), ..self }
    }

    /// How many connections the kernel holds until they are accepted. Default: the system's maximum,
    /// or what a listener that is already bound has.
    pub fn backlog(mut self, count: u32) -> Self {
        self.bind.backlog = Some(count);
        self
    }

    /// `SO_REUSEPORT`, to share the port with another process. Default: off. A restart needs no
    /// option: on Unix, a TCP listener always has `SO_REUSEADDR`. A Unix socket ignores this, and
    /// so does a listener that is already bound.
    pub fn reuse_port(mut self, on: bool) -> Self {
        self.bind.reuse_port = on;
        self
    }

    /// Sets any other option on the listening socket, before it is bound. One that is already bound
    /// ignores this.
    pub fn socket_hook(
        mut self,
        hook: impl Fn(&Socket) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.bind.hook = Some(Arc::new(hook));
        self
    }

    /// Serves TLS. `on_open` follows the handshake.
    #[cfg(feature = "tls")]
    pub fn tls(self, config: Arc<rustls::ServerConfig>) -> Self {
        Self { tls: Some(config), ..self }
    }

    /// Binds a socket for each address, and returns that set. Where the kernel balances sockets that
    /// share a port, it returns `copies` such sets.
    pub(crate) fn bind(
        mut self,
        defaults: &Settings,
        copies: usize,
    ) -> io::Result<Vec<Vec<Acceptor>>> {
        let mut profile = Profile::new(self.changes.apply_to(defaults));
        profile.limit = self.max_connections.map(|count| Arc::new(Semaphore::new(count)));
        #[cfg(feature = "tls")]
        (profile.tls = self.tls);
        let profile = Arc::new(profile);

        let is_tcp = matches!(self.place, Place::Name(_) | Place::Address(Address::Inet(_)));
        let is_shared = copies > 1 && is_tcp && sys::bind::REUSE_PORT_BALANCES;
        let each = &profile.settings.socket;
        let bind_with = |address: &Address, options: &BindOptions| {
            Listener::bind(address, options, each).map_err(|error| cannot_bind(address, error))
        };
        let first = match self.place {
            Place::Bound(socket) => vec![
                Listener::adopt(socket, self.bind.backlog)
                    .map_err(|error| cannot_listen(&"the given socket", error))?,
            ],
            Place::Address(address) => vec![bind_with(&address, &self.bind)?],
            Place::Name(name) => {
                let addresses = local_addresses(&name)
                    .map_err(|error| cannot_listen(&name.escape_debug(), error))?;
                let port_of = |listener: &Listener| listener.address().inet().map(|it| it.port());
                bind_all(
                    &addresses,
                    |address| Listener::bind(&address.into(), &self.bind, each),
                    port_of,
                )?
            }
        };
        let name = first[0].address().clone();
        let mut sets = Vec::new();
        if is_shared {
            // The port is shared only now, so that the first bind fails if another server has the port.
            first.iter().try_for_each(Listener::share_port)?;
            self.bind.reuse_port = true;
            for _ in 1..copies {
                let set = first.iter().map(|it| bind_with(it.address(), &self.bind));
                sets.push(set.collect::<io::Result<_>>()?);
            }
        }
        sets.push(first);
        let acceptor = |listener| Acceptor::new(listener, name.clone(), Arc::clone(&profile));
        Ok(sets.into_iter().map(|set| set.into_iter().map(acceptor).collect()).collect())
    }
}

fn local_addresses(text: &str) -> io::Result<Vec<SocketAddr>> {
    Endpoint::parse(text)?.local_addresses()
}

/// Binds each of `addresses` that this host has, and at least one. All get the port of the first.
pub(crate) fn bind_all<T>(
    addresses: &[SocketAddr],
    bind: impl Fn(SocketAddr) -> io::Result<T>,
    port_of: impl Fn(&T) -> Option<u16>,
) -> io::Result<Vec<T>> {
    let (mut bound, mut rejected) = (Vec::new(), Vec::new());
    let mut failure =
        io::Error::new(io::ErrorKind::NotFound, "cannot listen: no address was found");
    let mut rest = addresses.iter();
    while let Some(&wanted) = rest.next() {
        let port = bound.first().and_then(&port_of).unwrap_or(wanted.port());
        let mut address = wanted;
        address.set_port(port);
        match bind(address) {
            // A wildcard covers the addresses that follow it.
            Ok(listener) if bound.is_empty() && address.ip().is_unspecified() => {
                return Ok(vec![listener]);
            }
            Ok(listener) => bound.push(listener),
            Err(error) if sys::bind::is_not_local(&error) => {
                failure = cannot_bind(&address.into(), error);
            }
            // The port that the system chose is taken on this address. The sockets that have it stay
            // open for now, so that the system chooses another.
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse
                    && port != wanted.port()
                    && rejected.len() < PORT_CHOICES =>
            {
                rejected.push(std::mem::take(&mut bound));
                rest = addresses.iter();
            }
            Err(error) => return Err(cannot_bind(&address.into(), error)),
        }
    }
    if bound.is_empty() { Err(failure) } else { Ok(bound) }
}

/// Adds what the user can do about the error, where the system's words do not say.
fn cannot_bind(address: &Address, error: io::Error) -> io::Error {
    use io::ErrorKind::{AddrNotAvailable, NotFound, PermissionDenied};
    let advice = match (error.kind(), address) {
        (AddrNotAvailable, Address::Inet(address)) => {
            format!("no interface here has that address, and :{} takes them all", address.port())
        }
        (PermissionDenied, Address::Inet(address)) if (1..1024).contains(&address.port()) => {
            "a port below 1024 needs a privilege, which on Linux is CAP_NET_BIND_SERVICE".into()
        }
        (NotFound, Address::Unix(_)) => "its directory must exist".into(),
        _ => return cannot_listen(address, error),
    };
    cannot_listen(address, io::Error::new(error.kind(), format!("{error}; {advice}")))
}

fn cannot_listen(place: &impl fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {place}: {error}"))
}

/// The addresses that it would bind, best first. A name is looked up on the calling thread.
impl ToSocketAddrs for Listen {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let addresses = match &self.place {
            Place::Name(name) => local_addresses(name)?,
            Place::Address(address) => address.to_socket_addrs()?.collect(),
            Place::Bound(socket) => {
                Address::from_raw(&socket.local_addr()?).to_socket_addrs()?.collect()
            }
        };
        Ok(addresses.into_iter())
    }
}

impl fmt::Debug for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listen").field(&self.place).finish()
    }
}

from_any_address!(Listen);

impl From<&str> for Listen {
    fn from(text: &str) -> Self {
        Self::new(Place::Name(text.into()))
    }
}

impl From<Address> for Listen {
    fn from(address: Address) -> Self {
        Self::new(Place::Address(address))
    }
}

impl From<TcpListener> for Listen {
    fn from(listener: TcpListener) -> Self {
        Socket::from(listener).into()
    }
}

/// A socket that is already listening. A `UnixListener` converts into one.
impl From<Socket> for Listen {
    fn from(socket: Socket) -> Self {
        Self::new(Place::Bound(socket))
    }
}
