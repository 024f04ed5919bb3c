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

    /// The options that a listener can pass on to the sockets it accepts.
    pub(super) fn apply_inheritable(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        if is_tcp {
            socket.set_tcp_nodelay(self.nodelay)?;
        }
        if let Some(idle) = self.keepalive.filter(|_| is_tcp) {
            // Linux takes whole seconds, and refuses any outside this range.
            let idle = idle.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
            socket.set_tcp_keepalive(&KEEPALIVE_PROBES.with_time(idle))?;
        }
        // socket2 casts a size to `int` unchecked.
        let fitted = |size: usize| size.min(i32::MAX as usize);
        if let Some(size) = self.send_buffer {
            socket.set_send_buffer_size(fitted(size))?;
        }
        if let Some(size) = self.receive_buffer {
            socket.set_recv_buffer_size(fitted(size))?;
        }
        Ok(())
    }

    pub(super) fn run_hook(&self, socket: &Socket) -> io::Result<()> {
        let Some(hook) = &self.hook else { return Ok(()) };
        crate::task::catch(|| hook(socket))
            .unwrap_or_else(|panic| Err(io::Error::other(format!("socket hook panicked: {panic}"))))
    }
}
