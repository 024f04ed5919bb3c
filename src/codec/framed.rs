//! The adapter from frames to a stream's handler.

use super::{Decoder, assert_frame_len};
use crate::channel::{CloseReason, Idle};
use crate::handler::{Context, Handler, TimerId};
use std::any::{Any, TypeId, type_name};
use std::{io, mem};

/// A protocol over the frames that `D` decodes. [`Framed`] makes a [`Handler`] of it, whose
/// callbacks of the same names are described there.
#[expect(unused_variables, reason = "the defaults show their parameters' names in the docs")]
pub trait FrameHandler<D: Decoder, S = ()>: 'static {
    /// One frame has arrived. No more follow while the channel is not
    /// [reading](Context::is_reading), so a pause, a close or back-pressure acts between frames.
    fn on_frame(&mut self, cx: &mut Context<'_, S>, frame: D::Frame<'_>) -> io::Result<()>;

    /// Called once before each frame is decoded, for a protocol whose framing depends on earlier
    /// frames. If it depends on a late answer, pause reading until that has come.
    fn retune(&mut self, decoder: &mut D) {}

    /// The input cannot be decoded. What this writes is delivered, after the replies to earlier
    /// frames; then the channel closes with `error`, since the next frame's start is unknown.
    fn on_decode_error(&mut self, cx: &mut Context<'_, S>, error: &io::Error) {}

    /// The channel is connected.
    fn on_open(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The peer has finished sending, after its last frame. The default closes the channel.
    fn on_eof(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        cx.change(|stream| stream.close_after_eof());
        Ok(())
    }

    /// The peer's FIN has been seen while frames are paused or still waiting.
    fn on_hangup(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The channel is writable again.
    fn on_writable(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// One of the channel's timers is due.
    fn on_timer(&mut self, cx: &mut Context<'_, S>, timer: TimerId) -> io::Result<()> {
        Ok(())
    }

    /// An idle timeout has passed. The default closes the channel.
    fn on_idle(&mut self, cx: &mut Context<'_, S>, idle: Idle) -> io::Result<()> {
        cx.change(|stream| stream.close_for_idleness(idle));
        Ok(())
    }

    /// A mid-stream TLS handshake is done.
    fn on_secured(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        Ok(())
    }

    /// The loop is shutting down. The default serves the frames that have arrived, then closes.
    fn on_shutdown(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        cx.change(|stream| stream.close_for_shutdown());
        Ok(())
    }

    /// A close has begun or the channel has failed. Free resources and write last words here.
    fn on_closing(&mut self, cx: &mut Context<'_, S>, reason: &CloseReason) {}

    /// The last callback, called exactly once.
    fn on_close(&mut self, cx: &mut Context<'_, S>, reason: CloseReason) {}
}

/// A [`Handler`] that decodes its input with `D` and gives the frames to `H`, without allocating.
#[derive(Debug)]
pub struct Framed<D, H> {
    decoder: D,
    handler: H,
    /// Retuning inside a frame would lose the decoder's progress, and make its search quadratic.
    is_inside_frame: bool,
}

impl<D: Decoder, H> Framed<D, H> {
    /// Joins a decoder and the handler of its frames.
    pub fn new(decoder: D, handler: H) -> Self {
        Self { decoder, handler, is_inside_frame: false }
    }
}

impl<S, D: Decoder, H: FrameHandler<D, S>> Handler<S> for Framed<D, H> {
    fn on_read(&mut self, cx: &mut Context<'_, S>, input: &[u8]) -> io::Result<usize> {
        let mut rest = input;
        while !rest.is_empty() && cx.is_reading() {
            if !mem::take(&mut self.is_inside_frame) {
                self.handler.retune(&mut self.decoder);
            }
            let decoded = self.decoder.decode(rest);
            match decoded.inspect_err(|error| self.handler.on_decode_error(cx, error))? {
                Some((frame, len)) => {
                    assert_frame_len(len, rest.len());
                    self.handler.on_frame(cx, frame)?;
                    rest = &rest[len..];
                }
                None => {
                    self.is_inside_frame = true;
                    break;
                }
            }
        }
        if !rest.is_empty() {
            cx.change(|stream| stream.allow_frame(self.decoder.max_input()));
        }
        Ok(input.len() - rest.len())
    }

    fn on_eof(&mut self, cx: &mut Context<'_, S>, rest: &[u8]) -> io::Result<()> {
        if !rest.is_empty() {
            let last = self.decoder.decode_last(rest);
            if let Some(frame) =
                last.inspect_err(|error| self.handler.on_decode_error(cx, error))?
            {
                self.handler.on_frame(cx, frame)?;
            }
            // That frame may have paused the channel or handed it on, so the EOF is offered anew.
            cx.change(|stream| stream.take_rest());
            return Ok(());
        }
        self.handler.on_eof(cx)
    }

    fn on_open(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        self.handler.on_open(cx)
    }

    fn on_writable(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        self.handler.on_writable(cx)
    }

    fn on_timer(&mut self, cx: &mut Context<'_, S>, timer: TimerId) -> io::Result<()> {
        self.handler.on_timer(cx, timer)
    }

    fn on_idle(&mut self, cx: &mut Context<'_, S>, idle: Idle) -> io::Result<()> {
        self.handler.on_idle(cx, idle)
    }

    fn on_secured(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        self.handler.on_secured(cx)
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        self.handler.on_shutdown(cx)
    }

    fn on_hangup(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        self.handler.on_hangup(cx)
    }

    fn on_closing(&mut self, cx: &mut Context<'_, S>, reason: &CloseReason) {
        self.handler.on_closing(cx, reason);
    }

    fn on_close(&mut self, cx: &mut Context<'_, S>, reason: CloseReason) {
        self.handler.on_close(cx, reason);
    }

    fn name(&self) -> &'static str {
        type_name::<H>()
    }

    fn wrapped(&mut self, wanted: TypeId) -> Option<&mut dyn Any> {
        (wanted == TypeId::of::<H>()).then_some(&mut self.handler as &mut dyn Any)
    }
}
