//! Why a channel ended.

use crate::task::drop_contained;
use crate::transport::RecordLimit;
use std::{fmt, io};

/// Why a channel ended, or why its handler no longer serves it. The first failure is the one kept.
#[derive(Debug)]
#[non_exhaustive]
pub enum CloseReason {
    /// This side closed it, and all output was handed over.
    Closed,
    /// The peer finished its side, and then this side did.
    Eof,
    /// The default `on_idle` closed it, after a
    /// [`Settings::idle_timeout`](crate::Settings::idle_timeout).
    IdleTimeout,
    /// It was closed during a shutdown, and all output was handed over.
    Shutdown,
    /// The channel lives on, on another loop.
    Migrated,
    /// The channel lives on, with another handler.
    Replaced,
    /// This side aborted it.
    Aborted,
    /// The peer reset the connection.
    Reset,
    /// The socket, or a file being sent, failed.
    Io(io::Error),
    /// The name did not resolve, or no address accepted the connection.
    ConnectFailed(io::Error),
    /// A callback returned this error. Output written before it was still delivered.
    Handler(io::Error),
    /// A callback panicked, with this message.
    Panicked(String),
    /// The TLS handshake or a record failed.
    Tls(io::Error),
    /// The peer ended the connection without TLS's close_notify, so input may be missing.
    Truncated,
    /// The other channel of its relay failed.
    RelayFailed,
    /// [`Settings::connect_timeout`](crate::Settings::connect_timeout) passed.
    ConnectTimeout,
    /// [`Settings::handshake_timeout`](crate::Settings::handshake_timeout) passed.
    HandshakeTimeout,
    /// The peer took no output for [`Settings::close_timeout`](crate::Settings::close_timeout).
    CloseTimeout,
    /// Nothing moved for [`Settings::progress_timeout`](crate::Settings::progress_timeout) after the
    /// peer's FIN or a close, or for an idle timeout while the channel was closing.
    ProgressTimeout,
    /// The peer wrote without reading for
    /// [`Settings::deadlock_timeout`](crate::Settings::deadlock_timeout).
    DeadlockTimeout,
    /// The peer fell behind by more than [`Settings::output_cap`](crate::Settings::output_cap).
    OutputCap,
    /// The handler left more than [`Settings::input_cap`](crate::Settings::input_cap) unconsumed.
    InputCap,
    /// It was cut to keep the loop within [`Builder::buffer_budget`](crate::Builder::buffer_budget).
    BufferBudget,
    /// It had not finished when a shutdown's grace ran out.
    ShutdownDeadline,
    /// The loop that it was to migrate to had ended.
    MigrationFailed,
    /// Its loop failed or was dropped.
    LoopEnded,
}

impl CloseReason {
    /// Whether nothing went wrong.
    pub fn is_clean(&self) -> bool {
        use CloseReason::*;
        matches!(self, Closed | Eof | IdleTimeout | Shutdown | Migrated | Replaced)
    }

    /// A fixed name in snake case, for metrics. A limit's label is the name of its setting.
    pub fn label(&self) -> &'static str {
        self.words().0
    }

    fn words(&self) -> (&'static str, &'static str) {
        match self {
            Self::Closed => ("closed", "closed by this side"),
            Self::Eof => ("eof", "finished by the peer"),
            Self::IdleTimeout => ("idle_timeout", "no traffic within idle_timeout"),
            Self::Shutdown => ("shutdown", "closed for shutdown"),
            Self::Migrated => ("migrated", "moved to another loop"),
            Self::Replaced => ("replaced", "given to another handler"),
            Self::Aborted => ("aborted", "aborted by this side"),
            Self::Reset => ("reset", "reset by the peer"),
            Self::Io(_) => ("io", "I/O failed"),
            Self::ConnectFailed(_) => ("connect_failed", "cannot connect"),
            Self::Handler(_) => ("handler", "the handler failed"),
            Self::Panicked(_) => ("panicked", "the handler panicked"),
            Self::Tls(_) => ("tls", "TLS failed"),
            Self::Truncated => ("truncated", "the peer left without TLS close_notify"),
            Self::RelayFailed => ("relay_failed", "the other side of the relay failed"),
            Self::ConnectTimeout => ("connect_timeout", "not connected within connect_timeout"),
            Self::HandshakeTimeout => {
                ("handshake_timeout", "no handshake within handshake_timeout")
            }
            Self::CloseTimeout => ("close_timeout", "no output taken within close_timeout"),
            Self::ProgressTimeout => {
                ("progress_timeout", "nothing moved within progress_timeout or idle_timeout")
            }
            Self::DeadlockTimeout => {
                ("deadlock_timeout", "the peer only wrote for deadlock_timeout")
            }
            Self::OutputCap => ("output_cap", "queued output passed output_cap"),
            Self::InputCap => ("input_cap", "unconsumed input passed input_cap"),
            Self::BufferBudget => {
                ("buffer_budget", "its memory was needed to keep within buffer_budget")
            }
            Self::ShutdownDeadline => {
                ("shutdown_deadline", "unfinished after the shutdown's grace")
            }
            Self::MigrationFailed => ("migration_failed", "the loop to migrate to has ended"),
            Self::LoopEnded => ("loop_ended", "the loop ended"),
        }
    }

    pub(in crate::channel) fn from_io(error: io::Error) -> Self {
        match error.get_ref() {
            Some(cause) if cause.is::<RecordLimit>() => Self::Tls(error),
            _ if crate::sys::socket::is_reset(&error) => Self::Reset,
            _ => Self::Io(error),
        }
    }

    /// Whether this reason says more than one that was found `earlier`.
    fn overrides(&self, earlier: &Self) -> bool {
        match (earlier, self) {
            // The peer sent its alert before it reset, although a write met the reset first.
            (Self::Reset, Self::Tls(error)) => error.kind() == io::ErrorKind::InvalidData,
            _ => earlier.is_clean() && !self.is_clean(),
        }
    }

    /// Keeps the first reason, except that the first failure replaces a clean one, and a TLS alert
    /// replaces the reset that followed it.
    pub(in crate::channel) fn latch_in(self, latched: &mut Option<Self>) {
        if latched.as_ref().is_none_or(|first| self.overrides(first)) {
            *latched = Some(self);
        } else {
            // It may hold a handler's error, whose destructor may panic.
            drop_contained(self);
        }
    }

    /// Reaching a limit is a warning, since the operator can act on it. What a peer does is not.
    pub(in crate::channel) fn log_level(&self) -> log::Level {
        use CloseReason::*;
        match self {
            ConnectTimeout | HandshakeTimeout | CloseTimeout | DeadlockTimeout | OutputCap
            | ProgressTimeout | InputCap | BufferBudget | ShutdownDeadline | MigrationFailed => {
                log::Level::Warn
            }
            IdleTimeout | Io(_) | ConnectFailed(_) | Handler(_) | Tls(_) => log::Level::Info,
            _ => log::Level::Debug,
        }
    }
}

/// Always one line: control characters in a cause, which may quote the peer, are escaped.
impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use CloseReason::*;
        f.write_str(self.words().1)?;
        let cause = match self {
            Io(error) | ConnectFailed(error) | Handler(error) | Tls(error) => error.to_string(),
            Panicked(message) => message.clone(),
            _ => return Ok(()),
        };
        f.write_str(": ")?;
        cause.chars().try_for_each(|letter| match letter {
            '"' | '\'' | '\\' => write!(f, "{letter}"),
            _ => write!(f, "{}", letter.escape_debug()),
        })
    }
}
