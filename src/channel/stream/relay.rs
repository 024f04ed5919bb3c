//! Two streams joined, so that each one's input is the other's output.

use super::input::MIN_READ_COST_BYTES;
use super::{Active, Reading, Step};
use crate::channel::{Channels, CloseReason};
use crate::selector::Token;
use crate::sys::{self, zero_copy::Pipe};
use std::io;

/// Below this, the extra system calls of a splice cost more than the copy.
const SPLICE_FROM_BYTES: usize = 32 * 1024;
/// The most that one splice moves.
const SPLICE_BYTES: usize = 256 * 1024;
/// The pipe is larger than a splice, because each packet takes a whole page of it.
const PIPE_BYTES: usize = 1024 * 1024;

pub(super) struct Partner {
    token: Token,
    /// How much more this stream's own socket is expected to take without blocking.
    socket_room: usize,
}

impl Channels {
    pub fn relay(&mut self, one: Token, other: Token) -> io::Result<()> {
        let mut is_free = |token| self.stream(token).is_some_and(|it| it.state().may_relay());
        if one == other || !is_free(one) || !is_free(other) {
            let cause = "a relay needs two streams that take output and are in no other relay";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        for (token, partner) in [(one, other), (other, one)] {
            let Some(mut active) = self.stream(token) else { continue };
            let extra = active.stream.extra();
            extra.partner = Some(Partner { token: partner, socket_room: 0 });
            extra.unserved = None;
            active.stream.state.join_relay();
            active.mark_dirty();
        }
        Ok(())
    }

    fn partner(&mut self, token: Token) -> Option<Token> {
        Some(self.stream(token)?.stream.extra.as_ref()?.partner.as_ref()?.token)
    }

    /// What the kernel has yet to deliver for the stream's partner, if it has one.
    pub(super) fn partner_backlog(&mut self, token: Token) -> usize {
        let partner = self.partner(token).and_then(|partner| self.view(partner));
        partner.and_then(|partner| partner.link().unacknowledged()).unwrap_or(0)
    }

    /// Reads once for a relay, and no more than its partner has room for.
    pub(super) fn read_for_relay(&mut self, token: Token, reading: &mut Reading) {
        let Some(partner) = self.partner(token) else { return };
        let room = self.stream(partner).map_or(0, |sink| sink.queue_room());
        let room = room.max(MIN_READ_COST_BYTES);
        let is_bulk = self.stream(token).is_some_and(|source| source.state().is_bulk());
        if !(is_bulk && self.splice(token, partner, room, reading))
            && let Some(mut source) = self.stream(token)
        {
            source.read(reading, room);
        }
    }

    pub(super) fn forward(&mut self, token: Token, step: Step, reading: &mut Reading) {
        let Some(partner) = self.partner(token) else { return reading.input.clear() };
        let count = reading.unread().len();
        let sink = self.stream(partner).map(|sink| sink.state());
        if sink.is_some_and(|sink| sink.takes_output()) {
            if count > 0 {
                self.write(partner, reading.unread());
            }
        } else if count > 0 {
            self.discard_forwarded(token, partner, count);
        }
        reading.input.clear();
        if let Some(mut sink) = self.stream(partner).filter(|_| step == Step::Eof) {
            sink.shutdown_write();
            // A reset that came with the EOF raises no further event, and no read will meet it.
            if let Some(mut source) = self.stream(token) {
                source.check_connection();
            }
        }
        self.note_forwarded(token, partner, count);
    }

    /// Counts input that the partner no longer takes. If the partner only ended its output, nothing
    /// else would tell the sender of the loss, so the relay fails.
    fn discard_forwarded(&mut self, token: Token, partner: Token, count: usize) {
        let Some(mut sink) = self.stream(partner) else {
            return self.common.metrics.discarded_bytes.add(count as u64);
        };
        sink.count_discarded(count as u64);
        let state = sink.state();
        if !state.is_broken() && !state.is_dead() && !state.is_closing() {
            self.abort(token, CloseReason::RelayFailed);
        }
    }

    fn note_forwarded(&mut self, token: Token, partner: Token, count: usize) {
        let is_full = self.stream(partner).is_some_and(|sink| sink.state().is_unwritable());
        if let Some(source) = self.stream(token) {
            source.stream.state.note_forwarded(is_full, count >= SPLICE_FROM_BYTES);
        }
    }

    /// Moves input to the partner without copying it. `false` means: read it the ordinary way, which
    /// also finds out what an EOF, an error or urgent data really is.
    fn splice(&mut self, token: Token, partner: Token, room: usize, reading: &mut Reading) -> bool {
        let can_take =
            self.stream(partner).is_some_and(|it| it.can_bypass_queue() && it.is_plain());
        let can_give =
            self.stream(token).is_some_and(|it| it.state().is_reading() && it.is_plain());
        if !can_take || !can_give || !reading.unread().is_empty() {
            return false;
        }
        let Some(pipe) = self.pipe.take().or_else(|| Pipe::new(PIPE_BYTES).ok()) else {
            return false;
        };
        let socket_room = self.stream(partner).map_or(0, |mut sink| sink.socket_room());
        let limit = SPLICE_BYTES.min(room.saturating_add(socket_room));
        match self.splice_through(&pipe, [token, partner], limit, reading) {
            Ok(is_done) => {
                self.pipe = Some(pipe);
                is_done
            }
            // The pipe may still hold bytes, so it is dropped with the channel.
            Err(error) => {
                self.abort(token, CloseReason::Io(error));
                true
            }
        }
    }

    fn splice_through(
        &mut self,
        pipe: &Pipe,
        [token, partner]: [Token; 2],
        limit: usize,
        reading: &mut Reading,
    ) -> io::Result<bool> {
        let Some(mut source) = self.stream(token) else { return Ok(false) };
        let Some(socket) = source.stream.link.plain_socket() else { return Ok(false) };
        let count = match pipe.fill_from(socket, limit) {
            Ok(0) => return Ok(false),
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            Err(error) => {
                source.read_failed(error);
                reading.budget = 0;
                return Ok(true);
            }
        };
        source.note_input(count);
        reading.budget = reading.budget.saturating_sub(count.max(SPLICE_FROM_BYTES));

        let mut sent = 0;
        if let Some(mut sink) = self.stream(partner)
            && let Some(socket) = sink.stream.link.plain_socket()
        {
            sent = sink.note_sent(pipe.send_to(socket, count));
            sink.use_socket_room(if sent < count { usize::MAX } else { sent });
            sink.mark_dirty();
        }
        // What the partner cannot take is copied to its queue, so that no relay keeps the pipe.
        if sent < count {
            pipe.take(reading.input.back(), count - sent)?;
            self.forward(token, Step::Data, reading);
            // A splice that a reset cuts short takes the error with it, and a read would then find
            // a clean EOF. Only another send tells.
            if let Some(mut sink) = self.stream(partner) {
                sink.flush();
            }
        }
        self.note_forwarded(token, partner, count);
        Ok(true)
    }

    /// Passes this stream's progress, back-pressure and closing on to its partner.
    pub(super) fn advance_relay(&mut self, token: Token, has_sent: bool) {
        let Some(partner) = self.partner(token) else { return };
        let Some(active) = self.stream(token) else { return };
        let state = active.state();
        let ending = active.stream.extra().reason.as_ref().map_or(Ending::Whole, Ending::of);
        let Some(mut other) = self.stream(partner) else { return };
        if has_sent {
            other.note_partner_progress();
        }
        if state.is_closing() && !other.state().is_closing() {
            other.follow_partner(ending);
        }
        if !state.is_unwritable() && other.stream.state.take_sink_full() {
            other.mark_dirty();
        }
    }

    /// Tells the partner of a stream that has ended for `reason`.
    pub(in crate::channel) fn end_relay(&mut self, token: Token, reason: &CloseReason) {
        let Some(mut other) = self.partner(token).and_then(|partner| self.stream(partner)) else {
            return;
        };
        let (state, ending) = (other.state(), Ending::of(reason));
        // One that is only sending its last bytes ends by itself.
        if ending != Ending::Whole || !(state.has_delivered_eof() && state.is_finishing()) {
            other.follow_partner(ending);
        }
    }

    /// Resets the partner of a failed stream whose last input it has not taken in time.
    pub(super) fn give_up_on_partner(&mut self, token: Token) {
        if let Some(mut other) = self.partner(token).and_then(|partner| self.stream(partner)) {
            other.follow_partner(Ending::Stalled);
        }
    }
}

/// What one side's end means for the stream that it was sending to the other.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Both sides chose to end.
    Whole,
    /// It may be incomplete, so what has arrived is delivered, and then a reset.
    Failed,
    /// The same, but the relay had stopped moving, so there is no use in waiting.
    Stalled,
}

impl Ending {
    fn of(reason: &CloseReason) -> Self {
        use CloseReason::*;
        match reason {
            IdleTimeout | DeadlockTimeout | ProgressTimeout | CloseTimeout => Self::Stalled,
            _ if reason.is_clean() => Self::Whole,
            _ => Self::Failed,
        }
    }
}

impl Active<'_> {
    fn is_plain(&self) -> bool {
        self.stream.link.plain_socket().is_some()
    }

    /// How much can be queued before the high watermark.
    fn queue_room(&self) -> usize {
        let room = self.settings().high_watermark.saturating_sub(self.stream.queued_bytes());
        room.try_into().unwrap_or(usize::MAX)
    }

    /// How much the socket is expected to take now. The kernel is asked only when that runs low.
    fn socket_room(&mut self) -> usize {
        let Some(partner) = self.stream.extra.as_mut().and_then(|it| it.partner.as_mut()) else {
            return 0;
        };
        if partner.socket_room < SPLICE_BYTES {
            partner.socket_room = self.stream.link.socket().map_or(0, sys::socket::send_room);
        }
        partner.socket_room
    }

    fn use_socket_room(&mut self, bytes: usize) {
        if let Some(partner) = &mut self.stream.extra().partner {
            partner.socket_room = partner.socket_room.saturating_sub(bytes);
        }
    }

    fn follow_partner(&mut self, ending: Ending) {
        let state = self.state();
        let is_delivered = self.has_delivered_all();
        match ending {
            Ending::Whole => self.close(),
            // Its output is a whole stream that may still be on its way.
            _ if state.is_finishing() && !is_delivered => self.close_with(CloseReason::RelayFailed),
            Ending::Failed if !state.has_sent_fin() => self.close_with(CloseReason::RelayFailed),
            _ => {
                self.flush();
                self.abort(CloseReason::RelayFailed);
            }
        }
    }
}
