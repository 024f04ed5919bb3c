//! The trait for a stream protocol, and how the loop finds a handler's concrete type.

use super::{Context, TimerId};
use crate::channel::{CloseReason, Idle};
use std::any::{Any, TypeId, type_name};
use std::io;

/// A protocol over one stream: TCP or a Unix socket, with or without TLS.
///
/// `S` is the loop's state. A handler that does not use it can be written `impl<S> Handler<S>`.
///
/// Callbacks run on the loop's thread, never inside one another, and must not block. They come in this
/// order: [`on_open`](Self::on_open); input and other events; [`on_closing`](Self::on_closing); and
/// [`on_close`](Self::on_close), which gives the reason.
///
/// # Errors and panics
/// An error closes this channel once its output is delivered, and a panic resets it at once. No other
/// channel is affected. After an error the peer gets no TLS close_notify. If the error interrupts
/// output, because it comes from `on_writable`, `on_timer` or a reply, or while the channel is
/// unwritable, then a reset takes the place of the FIN. So a cut stream never looks whole.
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
    /// The default closes the channel, with an error if there is a rest. A producer that writes from
    /// `on_writable` finishes first. An implementation that does not close keeps the channel half-open,
    /// until nothing has moved for the [`progress_timeout`](crate::Settings::progress_timeout). A relay
    /// or a handover that starts here gets `rest` and the EOF.
    fn on_eof(&mut self, cx: &mut Context<'_, S>, rest: &[u8]) -> io::Result<()> {
        check_rest(rest).map(|()| cx.change(|stream| stream.close_after_eof()))
    }

    /// The peer's FIN has been seen while input is paused or still waiting, so `on_eof` cannot come
    /// yet. It is called at most once. The peer may have gone, or may only have finished sending, and
    /// closing here discards the input that still waits.
    fn on_hangup(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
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
    ///
    /// It is also called for a closing channel whose output has not moved for that long. Closing it
    /// again there, as the default does, resets it.
    fn on_idle(&mut self, cx: &mut Context<'_, S>, idle: Idle) -> io::Result<()> {
        cx.change(|stream| stream.close_for_idleness(idle));
        Ok(())
    }

    /// A handshake begun with `Context::start_tls` is done.
    fn on_secured(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The loop is shutting down. It comes before `on_open` if the channel is still connecting, and
    /// straight after `on_open` for a channel that is made later.
    ///
    /// The default serves the input that has arrived, lets a producer finish in `on_writable`, and then
    /// closes the channel. It leaves a relay running, because closing one would pass a cut stream off
    /// as complete. Whatever is unfinished at the end of the grace is reset.
    ///
    /// After three quarters of the grace it drops the rest of the input and closes, unless the peer has
    /// sent its FIN or the channel is paused. It cannot tell a stream that is written from timers or
    /// tasks from a heartbeat, so such a handler should override this and close when it has finished.
    ///
    /// A channel that is already closing gets this call only while it owes a reply.
    fn on_shutdown(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        cx.change(|stream| stream.close_for_shutdown());
        Ok(())
    }

    /// A close has begun or the channel has failed, whoever caused it. `on_close` may be long in coming,
    /// so this is the place to free resources. It is called exactly once for each channel, and so not
    /// for a handler that is replaced or migrates.
    ///
    /// What it writes goes out behind the owed replies, which still run. That suits last words such as
    /// a close frame. The write is refused after a failure, an abort or `shutdown_write`. If the channel
    /// has failed while paused, resuming still delivers the input that came first.
    fn on_closing(&mut self, cx: &mut Context<'_, S>, reason: &CloseReason) {}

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

    /// This handler, or the one that it wraps, as an `H`.
    pub(super) fn find_as<H: 'static>(&mut self) -> Option<&mut H> {
        self.find(TypeId::of::<H>())?.downcast_mut()
    }

    /// Like `find_as`, where a handler names its own type, so that another type is its own bug.
    pub(crate) fn expect<H: 'static>(&mut self) -> &mut H {
        let actual = self.name();
        let found = self.find_as();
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

    fn on_hangup(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        (**self).on_hangup(cx)
    }

    fn on_closing(&mut self, cx: &mut Context<'_, S>, reason: &CloseReason) {
        (**self).on_closing(cx, reason);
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
