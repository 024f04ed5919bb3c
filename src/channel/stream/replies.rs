//! Replies that a stream owes, and the places kept for them in its output.

use super::Active;

#[derive(Clone, Copy, Default)]
pub(crate) struct OwedReply {
    /// The key of the gap that is kept for an ordered one.
    gap: Option<u32>,
    /// It was asked for before back-pressure set in, so the output cap does not count it.
    is_spared: bool,
    /// The output before its place waits for it.
    has_cork: bool,
}

impl Active<'_> {
    /// `None` once the handler is past hearing an answer.
    #[inline]
    pub fn owe(&mut self, is_ordered: bool) -> Option<OwedReply> {
        if self.state().is_past_asking() {
            return None;
        }
        let gap = (is_ordered && self.state().can_write()).then(|| self.keep_place() as u32);
        *self.stream.extra().owed_replies.get_or_insert(0) += 1;
        self.recount_replies();
        self.mark_dirty();
        let is_spared = self.invites_output() || self.state().is_spared();
        Some(OwedReply { gap, is_spared, has_cork: false })
    }

    /// Like `owe`, for the answer of another loop, which is expected within microseconds.
    #[inline]
    pub fn owe_soon(&mut self, is_ordered: bool) -> Option<OwedReply> {
        let mut reply = self.owe(is_ordered)?;
        reply.has_cork = reply.gap.is_some() && self.cork();
        Some(reply)
    }

    /// Opens a gap in the output where a write would go, and returns its key.
    #[inline]
    pub(super) fn keep_place(&mut self) -> usize {
        self.stream.queue.get_or_insert_with(|| self.common.spares.lend()).gaps.keep_place()
    }

    /// Until `end_answer`, writes are the reply's.
    #[inline]
    pub fn begin_answer(&mut self, reply: OwedReply) {
        *self.stream.extra().owed_replies.get_or_insert(1) -= 1;
        self.recount_replies();
        self.mark_dirty();
        self.stream.state.begin_answer();
        if reply.is_spared {
            self.stream.state.spare_answer();
        }
        if let Some(queue) = &mut self.stream.queue {
            queue.gaps.filling = reply.gap.map(|gap| gap as usize);
            queue.cork = queue.cork.saturating_sub(reply.has_cork.into());
        }
    }

    /// Begins an answer that may follow another without an `end_answer` between them. Returns `false`,
    /// and does nothing, if the stream has ended.
    #[inline]
    pub fn next_answer(&mut self, reply: OwedReply) -> bool {
        if self.state().is_dead() {
            return false;
        }
        self.fill_place();
        self.common.callback += 1;
        self.begin_answer(reply);
        true
    }

    pub fn end_answer(&mut self) {
        self.fill_place();
        self.note_progress();
        let state = self.state();
        let has_failed = self.stream.extra().reason.as_ref().is_some_and(|it| !it.is_clean());
        if has_failed && !state.is_finishing() && state.is_producing() {
            // The reply may have started a producer, which gets no `on_writable` after an error.
            self.cut_output();
        }
        self.mark_dirty();
    }

    #[inline]
    fn fill_place(&mut self) {
        self.stream.state.end_answer();
        if let Some(queue) = &mut self.stream.queue
            && let Some(gap) = queue.gaps.filling.take()
        {
            queue.gaps.close(gap, &mut queue.front);
            if self.state().is_unwritable() {
                self.update_auto_pause();
            }
        }
    }

    #[inline]
    pub(super) fn recount_replies(&mut self) {
        let owed = self.stream.extra.as_ref().and_then(|extra| extra.owed_replies).unwrap_or(0);
        let most = self.settings().max_owed_replies;
        self.stream.state.set_owed(owed, most);
    }
}
