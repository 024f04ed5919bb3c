//! Raw readiness, for descriptors that the handler reads and writes itself.

use super::channel::channel_methods;
use super::{ChannelId, Context, Io, TimerId, kind};
use crate::channel::{CloseReason, Medium};
use crate::reactor::Occupant;
use crate::sys::descriptor::{Descriptor, Watched};
use std::io;

/// What a [`ReadyHandler`]'s callbacks are given.
pub type ReadyContext<'a, S = ()> = Context<'a, S, kind::Ready>;

/// What [`ReadyHandler::on_readable`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// A read failed with `WouldBlock`. A short read does not show that.
    Drained,
    /// There may be more: call again in the next turn.
    Again,
}

/// Serves a pipe, a terminal, an inotify instance or any other descriptor that can be polled (on
/// Windows, a socket) by doing its own reads and writes. See [`Io::watch`].
///
/// An error or a panic closes the channel.
#[expect(unused_variables, reason = "the defaults show their parameters' names in the docs")]
pub trait ReadyHandler<S = ()>: 'static {
    /// The descriptor to watch. It is asked for once.
    fn descriptor(&self) -> Descriptor<'_>;

    /// A read may give data, an EOF or an error. Read a bounded amount, and say whether there may be
    /// more. At EOF, close or pause the channel. For a descriptor that is only written, pause it in
    /// `on_open`.
    fn on_readable(&mut self, cx: &mut ReadyContext<'_, S>) -> io::Result<Readiness>;

    /// The first callback.
    fn on_open(&mut self, cx: &mut ReadyContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// A write may succeed. Called once after [`Context::want_write`], which must then be
    /// repeated for another call.
    fn on_writable(&mut self, cx: &mut ReadyContext<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// A timer from [`Context::set_timer`] or [`Context::set_interval`] is due.
    fn on_timer(&mut self, cx: &mut ReadyContext<'_, S>, timer: TimerId) -> io::Result<()> {
        Ok(())
    }

    /// The loop is shutting down. The default closes the channel.
    fn on_shutdown(&mut self, cx: &mut ReadyContext<'_, S>) -> io::Result<()> {
        cx.close();
        Ok(())
    }

    /// The last callback, called exactly once.
    fn on_close(&mut self, cx: &mut ReadyContext<'_, S>, reason: CloseReason) {}

    /// What a [`Stall`](crate::Stall) calls this handler. The default is its type's name.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl<S> Io<S> {
    /// Watches the handler's descriptor, which it makes non-blocking. The loop keeps a duplicate
    /// until the channel closes.
    ///
    /// Standard input works wherever it comes from. A terminal is opened again under the same
    /// descriptor, so `println!` and the shell keep a blocking one. A regular file or the null
    /// device is always ready. A standard stream is blocking again once no channel watches it.
    pub fn watch(&mut self, handler: impl ReadyHandler<S>) -> io::Result<ChannelId> {
        self.refuse_if_ended()?;
        let watched = Watched::new(handler.descriptor())?;
        let token = self.channels.add_source(Medium::Raw(watched))?;
        Ok(self.seat(token, Occupant::Ready(Box::new(handler))))
    }
}

channel_methods! {
    kind::Ready;

    /// Asks for one `on_writable`, when a write may succeed.
    pub fn want_write(&mut self) {
        self.change_source(|source| source.want_write());
    }
}

/// The methods that UDP and raw channels share.
macro_rules! source_methods {
    ($kind:ty) => {
        channel_methods! {
            $kind;

            /// Stops the callbacks for input until [`resume_reading`](Self::resume_reading).
            pub fn pause_reading(&mut self) {
                self.change_source(|source| source.set_paused(true));
            }

            /// Ends [`pause_reading`](Self::pause_reading).
            pub fn resume_reading(&mut self) {
                self.change_source(|source| source.set_paused(false));
            }

            /// Closes the channel, after any queued datagrams.
            pub fn close(&mut self) {
                self.change_source(|source| source.close());
            }

            pub(super) fn change_source(&mut self, change: impl FnOnce(&mut $crate::channel::ActiveSource<'_>)) {
                let (channels, token) = self.table_mut();
                if let Some(mut source) = channels.source(token) {
                    change(&mut source);
                }
            }
        }
    };
}
pub(super) use source_methods;

source_methods!(kind::Ready);
