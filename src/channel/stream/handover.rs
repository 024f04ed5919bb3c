//! Giving a live stream to a new handler, on this loop or another.

use super::{Active, Stream};
use crate::channel::Channels;
use crate::channel::table::{Kind, Progress};
use crate::selector::{Interest, Token};
use std::io;

/// A stream between loops, with its socket, unread input, queued output and TLS session.
pub(crate) struct Parcel(Option<Stream>);

impl Channels {
    pub fn pack(&mut self, token: Token) -> Option<Parcel> {
        let mut active = self.stream(token)?;
        // A handle's request to close is addressed to this loop, and would come too late.
        if active.close_inbox() {
            active.close();
        }
        active.change_handler();
        active.leave_loop();
        let Kind::Stream(mut stream) = self.extract(token) else { return None };
        stream.state.change_loop();
        Some(Parcel(Some(stream)))
    }

    pub fn unpack(&mut self, mut parcel: Parcel) -> Option<Token> {
        let mut stream = parcel.0.take()?;
        // Every time in the stream is on the other loop's clock, so each starts again.
        let now = self.common.stamp();
        if let Some(held) = &mut stream.held {
            (held.since, held.progress) = (now, Progress::starting(now));
        }
        if let Some(queue) = &mut stream.queue {
            (queue.progress, queue.spared_callback) = (None, 0);
        }
        if let Some(extra) = &mut stream.extra {
            (extra.waiting, extra.back_off_end, extra.debts) = (None, None, 0);
            extra.link_progress = Progress::starting(now);
        }
        let token = self.insert(Kind::Stream(stream), Interest::READ);
        self.stream(token)?.enter_loop();
        self.register_stream(token);
        self.enforce_ceiling();
        Some(token)
    }
}

impl Drop for Parcel {
    /// Resets a stream that no loop has taken, so that its peer does not see a clean end.
    fn drop(&mut self) {
        if let Some(stream) = &self.0 {
            log::warn!("a migrating channel is reset, because no loop or handler took it");
            stream.link.reset_on_close();
        }
    }
}

impl Active<'_> {
    /// Stops the input, and makes `Notice::Handover` due once no reply is owed.
    pub fn begin_handover(&mut self) -> io::Result<()> {
        let state = self.state();
        // A handler that has had `on_closing` was told that the stream ends with it.
        let is_failing = state.has_told_closing().then_some("it is closing");
        if let Some(objection) = state.objection_to_handover().or(is_failing) {
            let cause = format!("the channel cannot change hands, because {objection}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        self.stream.state.begin_handover();
        self.mark_dirty();
        Ok(())
    }

    /// Notes that the old handler is about to get its `on_close`.
    pub fn dismiss(&mut self) {
        self.stream.state.dismiss();
    }

    /// Forgets what the old handler was told, and what it asked for.
    pub fn change_handler(&mut self) {
        self.stream.state.change_handler();
        self.forget_remote_producer();
        if let Some(extra) = &mut self.stream.extra {
            (extra.owed_replies, extra.unserved, extra.frame_limit) = (None, None, None);
        }
    }
}
