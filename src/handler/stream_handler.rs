//! The trait for a stream protocol, and how the loop finds a handler's concrete type.

use super::{Context, TimerId};
use crate::channel::{CloseReason, Idle};
use std::any::{Any, TypeId, type_name};
use std::io;

/// A protocol over one stream: TCP or a Unix socket, with or without TLS.
///
/// `S` is the loop's state. A handler that does not use it can be written `impl<S> Handler<S>`.
///
/// Callbacks run on the loop's thread, never inside one another, and must not block. An error
/// closes this channel once its output is delivered; a panic resets it. Either way no other channel
/// is affected, and [`on_close`](Self::on_close) gives the reason.
///
/// ```
/// use loopwright::{Context, Handler};
/// use std::io;
///
/// struct Echo;
///
/// impl<S> Handler<S> for Echo {
///     fn on_read(&mut self, cx: &mut Context<'_, S>, input: &[u8]) -> io::Result<usize> {
///         cx.write(input);
///         Ok(input.len())
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the defaults show their parameters' names in the docs")]
pub trait Handler<S = ()>: Any {
    /// Input has arrived. Returns how many bytes it consumed.
    ///
    /// The rest is offered again: at once if some was consumed, and otherwise when more has arrived
    /// or the channel resumes. So a handler may take one message a call, and back-pressure then
    /// applies between messages. `input` is never empty.
    fn on_read(&mut self, cx: &mut Context<'_, S>, input: &[u8]) -> io::Result<usize>;

    /// The channel is connected, and any TLS handshake is done. Not called if either fails.
    fn on_open(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The peer has finished sending, and `rest` is what was never consumed. A reset is not an EOF.
    ///
    /// The default closes the channel, with an error if there is a rest. An implementation that
    /// does not close keeps the channel half-open. A relay or a handover that starts here gets
    /// `rest` and the EOF.
    fn on_eof(&mut self, cx: &mut Context<'_, S>, rest: &[u8]) -> io::Result<()> {
        check_rest(rest).map(|()| cx.close())
    }

    /// The channel was unwritable, and its queue has drained to the low watermark.
    fn on_writable(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// A timer from [`Context::set_timer`] or [`Context::set_interval`] is due.
    fn on_timer(&mut self, cx: &mut Context<'_, S>, timer: TimerId) -> io::Result<()> {
        Ok(())
    }

    /// An [idle timeout](crate::Settings::idle_timeout) has passed. The default closes the channel.
    fn on_idle(&mut self, cx: &mut Context<'_, S>, idle: Idle) -> io::Result<()> {
        cx.close_for_idleness();
        Ok(())
    }

    /// A handshake begun with `Context::start_tls` is done.
    fn on_secured(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The loop is shutting down. It comes before `on_open` if the channel is still connecting, and
    /// straight after `on_open` for a channel that is made later.
    ///
    /// The default closes the channel, which lets owed replies and output finish. It leaves a relay
    /// running until the deadline, because closing one would pass a cut stream off as complete.
    fn on_shutdown(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        cx.close_for_shutdown();
        Ok(())
    }

    /// The last callback, called exactly once, also when the channel never opened.
    fn on_close(&mut self, cx: &mut Context<'_, S>, reason: CloseReason) {}

    /// What a [`Stall`](crate::Stall) calls this handler. The default is its type's name.
    fn name(&self) -> &'static str {
        type_name::<Self>()
    }

    /// For a handler that wraps another: the wrapped value, if its type is `wanted`. This is how
    /// [`Context::reply`] and [`Io::with_handler`](crate::Io::with_handler) see through wrappers.
    fn wrapped(&mut self, wanted: TypeId) -> Option<&mut dyn Any> {
        None
    }
}

pub(crate) fn check_rest(rest: &[u8]) -> io::Result<()> {
    match rest.len() {
        0 => Ok(()),
        len => {
            let cause = format!("the input ended {len} bytes into a message");
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause))
        }
    }
}

impl<S: 'static> dyn Handler<S> {
    fn find(&mut self, wanted: TypeId) -> Option<&mut dyn Any> {
        if (&*self as &dyn Any).type_id() == wanted { Some(self) } else { self.wrapped(wanted) }
    }

    /// This handler, or the one that it wraps, as an `H`. Asking for another type is a bug.
    pub(super) fn expect<H: 'static>(&mut self) -> &mut H {
        let actual = self.name();
        let found = self.find(TypeId::of::<H>()).and_then(|handler| handler.downcast_mut());
        found.unwrap_or_else(|| panic!("the handler is a {actual}, not a {}", type_name::<H>()))
    }
}

impl<S: 'static> Handler<S> for Box<dyn Handler<S>> {
    fn on_read(&mut self, cx: &mut Context<'_, S>, input: &[u8]) -> io::Result<usize> {
        (**self).on_read(cx, input)
    }

    fn on_open(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        (**self).on_open(cx)
    }

    fn on_eof(&mut self, cx: &mut Context<'_, S>, rest: &[u8]) -> io::Result<()> {
        (**self).on_eof(cx, rest)
    }

    fn on_writable(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        (**self).on_writable(cx)
    }

    fn on_timer(&mut self, cx: &mut Context<'_, S>, timer: TimerId) -> io::Result<()> {
        (**self).on_timer(cx, timer)
    }

    fn on_idle(&mut self, cx: &mut Context<'_, S>, idle: Idle) -> io::Result<()> {
        (**self).on_idle(cx, idle)
    }

    fn on_secured(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        (**self).on_secured(cx)
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        (**self).on_shutdown(cx)
    }

    fn on_close(&mut self, cx: &mut Context<'_, S>, reason: CloseReason) {
        (**self).on_close(cx, reason);
    }

    fn name(&self) -> &'static str {
        (**self).name()
    }

    fn wrapped(&mut self, wanted: TypeId) -> Option<&mut dyn Any> {
        (**self).find(wanted)
    }
}
