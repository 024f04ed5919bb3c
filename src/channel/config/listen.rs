//! Where to listen, and how.

use super::Settings;
use super::changes::Changes;
use super::permit::{Profile, Semaphore};
use crate::channel::Acceptor;
use crate::transport::{Address, BindOptions, Listener, from_any_address};
use socket2::Socket;
use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io};

/// Where to listen, and with what options.
///
/// Make one with `into()` from `"host:port"`, a `SocketAddr`, an [`Address`], the `Path` of a Unix
/// socket, or a listener that is already bound, such as one inherited from a supervisor.
///
/// A host name is looked up on the calling thread, and its first address that binds is used.
/// `[::]` takes IPv4 too. A Unix socket replaces the file of a dead socket, and no other file; it
/// removes its own when it closes. On macOS and the BSDs, a socket whose backlog is full cannot be
/// told from a dead one.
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

    /// Binds one socket, or `copies` that share the port where the kernel balances them.
    pub(crate) fn bind(mut self, defaults: &Settings, copies: usize) -> io::Result<Vec<Acceptor>> {
        let mut profile = Profile::new(self.changes.apply_to(defaults));
        profile.limit = self.max_connections.map(|count| Arc::new(Semaphore::new(count)));
        #[cfg(feature = "tls")]
        (profile.tls = self.tls);
        let profile = Arc::new(profile);

        let is_tcp = matches!(self.place, Place::Name(_) | Place::Address(Address::Inet(_)));
        let is_shared = copies > 1 && is_tcp && crate::sys::bind::REUSE_PORT_BALANCES;
        let bind_with = |address: &Address, options: &BindOptions| {
            Listener::bind(address, options, &profile.settings.socket)
                .map_err(|error| cannot_listen(address, error))
        };
        let first = match self.place {
            Place::Bound(socket) => Listener::adopt(socket, self.bind.backlog)
                .map_err(|error| cannot_listen(&"the given socket", error))?,
            Place::Address(address) => bind_with(&address, &self.bind)?,
            Place::Name(name) => first_to_bind(&name, |address| bind_with(address, &self.bind))?,
        };
        let mut listeners = Vec::new();
        if is_shared {
            // The port is shared only now, so that the first bind fails if another server has the port.
            let address = first.address().clone();
            first.share_port()?;
            self.bind.reuse_port = true;
            for _ in 1..copies {
                listeners.push(bind_with(&address, &self.bind)?);
            }
        }
        listeners.push(first);
        Ok(listeners.into_iter().map(|it| Acceptor::new(it, Arc::clone(&profile))).collect())
    }
}

fn first_to_bind(
    name: &str,
    bind: impl Fn(&Address) -> io::Result<Listener>,
) -> io::Result<Listener> {
    let shown = name.escape_debug();
    let mut last_error = cannot_listen(&shown, io::ErrorKind::AddrNotAvailable.into());
    for address in name.to_socket_addrs().map_err(|error| cannot_listen(&shown, error))? {
        match bind(&address.into()) {
            // A port in use ends the search, since binding another address would hide that server.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => last_error = error,
            result => return result,
        }
    }
    Err(last_error)
}

fn cannot_listen(place: &impl fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {place}: {error}"))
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
