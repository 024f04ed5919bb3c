//! Calls into a UDP socket's handler from outside its callbacks: replies, and calls by id.

use super::{ChannelId, Context, DatagramContext, DatagramHandler, Dropped, Io, Reply};
use crate::reactor::Occupant;
use std::any::{Any, type_name};
use std::io;
use std::time::Duration;

impl<S> DatagramContext<'_, S> {
    /// Makes a [`Reply`] to give to another thread or loop. When it is sent or dropped, `then` runs
    /// here with this socket's handler. A wrong `H` is a panic, and an error goes to `on_error`.
    ///
    /// Inside `then`, [`arrival`](Self::arrival) is what it was at this call, so
    /// [`send_to`](Self::send_to) answers from the address that was asked.
    ///
    /// Input pauses while [too many](Self::set_max_owed_replies) replies are owed. A close waits for
    /// them and lets them send, until nothing has been sent for the
    /// [`close_timeout`](crate::Settings::close_timeout).
    pub fn reply<H: 'static, T: Send + 'static>(
        &mut self,
        then: impl FnOnce(&mut H, &mut DatagramContext<'_, S>, Result<T, Dropped>) -> io::Result<()>
        + 'static,
    ) -> Reply<T> {
        self.make_datagram_reply(None, then)
    }

    /// Like `reply`, with a deadline. If no answer has come after `timeout`, `then` runs with
    /// [`Dropped`], the reply [is closed](Reply::is_closed), and a later answer is dropped.
    pub fn reply_within<H: 'static, T: Send + 'static>(
        &mut self,
        timeout: Duration,
        then: impl FnOnce(&mut H, &mut DatagramContext<'_, S>, Result<T, Dropped>) -> io::Result<()>
        + 'static,
    ) -> Reply<T> {
        self.make_datagram_reply(Some(timeout), then)
    }

    fn make_datagram_reply<H: 'static, T: Send + 'static>(
        &mut self,
        timeout: Option<Duration>,
        then: impl FnOnce(&mut H, &mut DatagramContext<'_, S>, Result<T, Dropped>) -> io::Result<()>
        + 'static,
    ) -> Reply<T> {
        let arrival = self.arrival();
        self.reply_to_any(false, timeout, move |occupant, cx, token, value| {
            let cx = &mut DatagramContext::new(cx, token);
            cx.change_source(|source| source.begin_answer(arrival));
            let result = call_as(occupant, cx, |handler, cx| then(handler, cx, value));
            cx.change_source(|source| source.end_answer());
            result.unwrap_or_else(|| {
                panic!("the handler is a {}, not a {}", occupant.name(), type_name::<H>())
            })
        })
    }
}

impl<S> Io<S> {
    /// Like [`with_handler`](Self::with_handler), for UDP socket `id`. An error from `call` goes to
    /// the handler's `on_error`.
    pub fn with_datagram_handler<H: 'static>(
        &mut self,
        id: ChannelId,
        call: impl FnOnce(&mut H, &mut DatagramContext<'_, S>) -> io::Result<()> + 'static,
    ) {
        self.call_later::<H>(id, move |occupant, cx| {
            call_as(occupant, &mut Context::new(cx, id.token), call)
        });
    }
}

/// Runs `call` if the occupant is a UDP socket's handler of type `H`. Its error goes to `on_error`,
/// because it concerns one peer and the socket serves many.
fn call_as<H: 'static, S>(
    occupant: &mut Occupant<S>,
    cx: &mut DatagramContext<'_, S>,
    call: impl FnOnce(&mut H, &mut DatagramContext<'_, S>) -> io::Result<()>,
) -> Option<io::Result<()>> {
    let Occupant::Datagram(handler) = occupant else { return None };
    let handler: &mut dyn DatagramHandler<S> = &mut **handler;
    let result = call((handler as &mut dyn Any).downcast_mut()?, cx);
    Some(result.or_else(|error| handler.on_error(cx, error)))
}
