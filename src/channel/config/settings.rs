//! The limits and socket options of a stream channel.

use crate::timer::{Nanos, nanos};
use crate::transport::SocketOptions;
use socket2::Socket;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;
const DEFAULT_LINGER: Nanos = 30_000_000_000;

/// Which traffic an idle timeout watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Idle {
    /// Nothing arrived. Time in which input waited for a pause or a busy loop does not count.
    Read,
    /// Nothing was sent, and the peer took nothing that was sent earlier.
    Write,
    /// Nothing moved in either direction. Input that waits for a pause is not moving.
    Both,
}

impl Idle {
    pub(in crate::channel) const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Both];
}

/// The limits and socket options of a stream channel. The defaults are safe with any peer.
///
/// A loop has one set, from [`Builder::settings`](crate::Builder::settings). Each of
/// [`Listen::configure`](crate::Listen::configure), [`Target::configure`](crate::Target::configure)
/// and [`Context::configure`](crate::Context::configure) changes some and inherits the rest.
/// `Duration::MAX` turns a timeout off.
///
/// ```
/// use loopwright::{Idle, Settings};
/// use std::time::Duration;
///
/// let settings = Settings::default().idle_timeout(Idle::Both, Duration::from_secs(300));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Settings {
    pub(in crate::channel) low_watermark: u64,
    pub(in crate::channel) high_watermark: u64,
    pub(in crate::channel) pause_when_unwritable: Option<bool>,
    pub(in crate::channel) read_ahead: usize,
    pub(in crate::channel) output_cap: u64,
    pub(in crate::channel) input_cap: usize,
    pub(in crate::channel) max_owed_replies: usize,
    pub(in crate::channel) deadlock_timeout: Nanos,
    pub(in crate::channel) connect_timeout: Nanos,
    pub(in crate::channel) handshake_timeout: Nanos,
    pub(in crate::channel) close_timeout: Option<Nanos>,
    pub(in crate::channel) progress_timeout: Nanos,
    /// Indexed by `Idle`.
    pub(in crate::channel) idle_timeouts: [Nanos; 3],
    pub(in crate::channel) socket: SocketOptions,
}

impl Default for Settings {
    fn default() -> Self {
        let seconds = |count| nanos(Duration::from_secs(count));
        Self {
            low_watermark: 32 * KIB,
            high_watermark: 64 * KIB,
            pause_when_unwritable: None,
            read_ahead: 0,
            output_cap: 64 * MIB,
            input_cap: 16 * MIB as usize,
            max_owed_replies: 64,
            deadlock_timeout: seconds(60),
            connect_timeout: seconds(30),
            handshake_timeout: seconds(10),
            close_timeout: None,
            progress_timeout: seconds(600),
            idle_timeouts: [Nanos::MAX; 3],
            socket: SocketOptions::default(),
        }
    }
}

impl Settings {
    /// A channel is unwritable from when its queued output passes `high` bytes until it is back to
    /// `low`. Default: 32 and 64 KiB.
    ///
    /// # Panics
    /// If `low` is above `high`.
    pub fn watermarks(self, low: usize, high: usize) -> Self {
        assert!(low <= high, "the low watermark ({low}) is above the high one ({high})");
        Self { low_watermark: low as u64, high_watermark: high as u64, ..self }
    }

    /// Whether an unwritable channel stops delivering input. Default: accepted channels do, and
    /// outbound ones do not, since two peers that both wait would deadlock. Turn it off to hear the
    /// peer while `on_writable` keeps the queue full.
    pub fn pause_when_unwritable(self, pause: bool) -> Self {
        Self { pause_when_unwritable: Some(pause), ..self }
    }

    /// How much input to read and hold while the channel is paused automatically. It serves clients
    /// that write a long pipeline before they read. Default: 0.
    pub fn read_ahead(self, bytes: usize) -> Self {
        Self { read_ahead: bytes, ..self }
    }

    /// How far queued output may grow on an unwritable channel before the channel is cut. What the
    /// callback that made it unwritable wrote does not count, nor do replies that were asked for
    /// while it was writable. Default: 64 MiB.
    ///
    /// So a 100 MiB answer is never cut, and a stalled subscriber that is then sent 65 MiB more is.
    pub fn output_cap(self, bytes: usize) -> Self {
        Self { output_cap: bytes as u64, ..self }
    }

    /// How much input a handler may leave unconsumed before the channel is closed. Default: 16 MiB.
    /// `Framed` raises it to fit its decoder's largest frame, so limit frames on the decoder.
    pub fn input_cap(self, bytes: usize) -> Self {
        Self { input_cap: bytes, ..self }
    }

    /// Input pauses while this many replies are owed (at least one). Default: 64.
    pub fn max_owed_replies(self, count: usize) -> Self {
        Self { max_owed_replies: count.max(1), ..self }
    }

    /// Cuts a channel whose peer has sent more, but takes no output for this long, while input is
    /// paused for being unwritable or by a relay. It also cuts one that has input waiting and over 16
    /// high watermarks of output behind an ordered reply. Default: 60 s.
    pub fn deadlock_timeout(self, timeout: Duration) -> Self {
        Self { deadlock_timeout: nanos(timeout), ..self }
    }

    /// The time allowed for the name lookup and all connection attempts together. Default: 30 s.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: nanos(timeout), ..self }
    }

    /// The time allowed for a TLS handshake. Default: 10 s.
    pub fn handshake_timeout(self, timeout: Duration) -> Self {
        Self { handshake_timeout: nanos(timeout), ..self }
    }

    /// Ends a closing channel whose peer, for this long, neither takes output nor ends its own side.
    /// It also ends a failed channel that stays paused this long with input left. Default: 30 s, but
    /// the [`progress_timeout`](Self::progress_timeout) while a close has output to deliver, since the
    /// kernel can hide a slow reader's progress for minutes.
    pub fn close_timeout(self, timeout: Duration) -> Self {
        Self { close_timeout: Some(nanos(timeout)), ..self }
    }

    /// Resets a channel on which nothing moves for this long after its peer's FIN or after a close.
    /// That ends a wait for a reply, a pause or a download once the peer may have gone. Default: 10
    /// minutes.
    pub fn progress_timeout(self, timeout: Duration) -> Self {
        Self { progress_timeout: nanos(timeout), ..self }
    }

    /// Calls `on_idle` each time that `kind` of traffic has been absent for this long. Each kind has
    /// its own timeout. On a closing channel, only output counts as traffic. Default: off.
    pub fn idle_timeout(mut self, kind: Idle, timeout: Duration) -> Self {
        self.idle_timeouts[kind as usize] = nanos(timeout);
        self
    }

    /// `TCP_NODELAY`. Default: on, since the loop coalesces writes itself.
    pub fn nodelay(mut self, on: bool) -> Self {
        self.socket.nodelay = on;
        self
    }

    /// Sends TCP keepalive probes after this much silence, in whole seconds from 1 to 32,767. Six
    /// unanswered probes, 10 s apart, fail the channel. `Duration::MAX` sends none. Default: 60 s.
    pub fn keepalive(mut self, idle: Duration) -> Self {
        self.socket.keepalive = Some(idle).filter(|&idle| idle != Duration::MAX);
        self
    }

    /// `SO_SNDBUF`, which Linux doubles. Default: the system tunes it.
    pub fn send_buffer(mut self, bytes: usize) -> Self {
        self.socket.send_buffer = Some(bytes);
        self
    }

    /// `SO_RCVBUF`, which Linux doubles. Default: the system tunes it.
    pub fn receive_buffer(mut self, bytes: usize) -> Self {
        self.socket.receive_buffer = Some(bytes);
        self
    }

    /// Sets any other option, after a socket is accepted or before it connects. An error drops that
    /// one connection.
    pub fn socket_hook(
        mut self,
        hook: impl Fn(&Socket) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.socket.hook = Some(Arc::new(hook));
        self
    }

    /// The close timeout for waits in which no large download can be hiding.
    pub(in crate::channel) fn linger_timeout(&self) -> Nanos {
        self.close_timeout.unwrap_or(DEFAULT_LINGER)
    }

    /// The close timeout while the peer has output left to take.
    pub(in crate::channel) fn delivery_timeout(&self) -> Nanos {
        self.close_timeout.unwrap_or(self.progress_timeout)
    }

    pub(in crate::channel) fn has_idle_timeout(&self) -> bool {
        self.idle_timeouts != [Nanos::MAX; 3]
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("watermarks", &(self.low_watermark, self.high_watermark))
            .field("output_cap", &self.output_cap)
            .field("input_cap", &self.input_cap)
            .finish_non_exhaustive()
    }
}
