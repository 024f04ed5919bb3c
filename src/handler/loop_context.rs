//! What a task or a loop timer is given.

use super::Io;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// The loop's state, and through `Deref` its [`Io`].
pub struct LoopContext<'a, S: 'static = ()> {
    pub(crate) state: &'a mut S,
    pub(crate) io: &'a mut Io<S>,
}

impl<S> LoopContext<'_, S> {
    /// The state that this loop's handlers and tasks share.
    #[inline]
    pub fn state(&mut self) -> &mut S {
        self.state
    }

    /// The state and the I/O at once, as for writing to each channel in a list.
    ///
    /// ```
    /// # use loopwright::{ChannelId, LoopContext};
    /// fn announce(cx: &mut LoopContext<'_, Vec<ChannelId>>, news: &[u8]) {
    ///     let (members, io) = cx.split();
    ///     members.retain(|&id| io.channel(id).is_some_and(|mut member| member.write(news)));
    /// }
    /// ```
    #[inline]
    pub fn split(&mut self) -> (&mut S, &mut Io<S>) {
        (self.state, self.io)
    }
}

impl<S> Deref for LoopContext<'_, S> {
    type Target = Io<S>;

    #[inline]
    fn deref(&self) -> &Io<S> {
        self.io
    }
}

impl<S> DerefMut for LoopContext<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Io<S> {
        self.io
    }
}

impl<S> fmt::Debug for LoopContext<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LoopContext").field(&self.index()).finish()
    }
}
