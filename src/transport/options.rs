//! Options set on each stream socket.

use socket2::{Socket, TcpKeepalive};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// After the silence, a peer that has vanished is given up in a minute: six probes, 10 s apart.
/// Windows sends ten, 6 s apart, because its older versions refuse any other count.
const KEEPALIVE_PROBES: TcpKeepalive = if cfg!(windows) {
    TcpKeepalive::new().with_interval(Duration::from_secs(6))
} else {
    TcpKeepalive::new().with_interval(Duration::from_secs(10)).with_retries(6)
};

pub(crate) type SocketHook = Arc<dyn Fn(&Socket) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct SocketOptions {
    pub nodelay: bool,
    pub keepalive: Option<Duration>,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub hook: Option<SocketHook>,
}

impl Default for SocketOptions {
    fn default() -> Self {
        let keepalive = Some(Duration::from_secs(60));
        Self { nodelay: true, keepalive, send_buffer: None, receive_buffer: None, hook: None }
    }
}

impl SocketOptions {
    pub fn apply(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        self.apply_inheritable(socket, is_tcp)?;
        self.run_hook(socket)
    }

    /// Like `apply`, for a connection that its peer may already have reset.
    pub(super) fn apply_to_connected(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        unless_gone(socket, self.apply_inheritable(socket, is_tcp))?;
        self.run_hook(socket)
    }

    /// Sets on a live connection what differs from `old`. The rest is left alone, since the user may
    /// have changed it on the socket itself.
    pub(super) fn apply_changes(
        &self,
        old: &Self,
        socket: &Socket,
        is_tcp: bool,
    ) -> io::Result<()> {
        unless_gone(socket, self.set(Some(old), socket, is_tcp))?;
        match (&old.hook, &self.hook) {
            (Some(old), Some(new)) if Arc::ptr_eq(old, new) => Ok(()),
            _ => self.run_hook(socket),
        }
    }

    /// The options that a listener can pass on to the sockets it accepts.
    pub(super) fn apply_inheritable(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        self.set(None, socket, is_tcp)
    }

    fn set(&self, old: Option<&Self>, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        if is_tcp && old.is_none_or(|old| old.nodelay != self.nodelay) {
            socket.set_tcp_nodelay(self.nodelay)?;
        }
        match self.keepalive {
            _ if !is_tcp || self.keepalive == old.and_then(|old| old.keepalive) => {}
            Some(idle) => {
                // Linux takes whole seconds, and refuses any outside this range.
                let idle = idle.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
                socket.set_tcp_keepalive(&KEEPALIVE_PROBES.with_time(idle))?;
            }
            None => socket.set_keepalive(false)?,
        }
        // socket2 casts a size to `int` unchecked.
        let changed = |size_in: fn(&Self) -> Option<usize>| {
            let size = size_in(self).filter(|&size| Some(size) != old.and_then(size_in));
            size.map(|size| size.min(i32::MAX as usize))
        };
        if let Some(size) = changed(|options| options.send_buffer) {
            socket.set_send_buffer_size(size)?;
        }
        if let Some(size) = changed(|options| options.receive_buffer) {
            socket.set_recv_buffer_size(size)?;
        }
        Ok(())
    }

    pub(super) fn run_hook(&self, socket: &Socket) -> io::Result<()> {
        let Some(hook) = &self.hook else { return Ok(()) };
        crate::task::catch(|| hook(socket))
            .unwrap_or_else(|panic| Err(io::Error::other(format!("socket hook panicked: {panic}"))))
    }
}

/// Forgives a failure to set an option on a connection that has been reset, as macOS and the BSDs
/// report. The options no longer matter, and the input that came first is still to be read.
fn unless_gone(socket: &Socket, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if socket.peer_addr().is_err() { Ok(()) } else { Err(error) })
}
