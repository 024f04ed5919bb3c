//! The half of a turn's asks that stays on its loop: who asked, and the callbacks for the answers.

use super::batch::Batch;
use super::pace::Pace;
use crate::channel::OwedReply;
use crate::handler::{Context, Dropped, Handler};
use crate::reactor::Reactor;
use crate::selector::Token;
use crate::task::drop_contained;
use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;

pub(super) struct Ticket<S: 'static> {
    asks: VecDeque<Ask>,
    lists: Vec<Box<dyn AnyCallbacks<S>>>,
}

#[derive(Clone, Copy)]
struct Ask {
    token: Token,
    /// It is `None` if the handler asked in its last callbacks, and will never hear the answer.
    owed: Option<OwedReply>,
    list: usize,
}

/// The callbacks of the asks of one type.
struct Callbacks<H, T, W, F>(VecDeque<F>, PhantomData<fn(H, T, W)>);

trait AnyCallbacks<S>: Any {
    /// Runs the callback of the first of `asks`, and of those next to it that have the same channel and
    /// list. Sharing one call into the handler saves most of an answer's cost. The caller ends the last.
    fn call(
        &mut self,
        asks: &mut VecDeque<Ask>,
        batch: &mut Batch<S>,
        pace: &mut Pace,
        handler: &mut dyn Handler<S>,
        cx: &mut Context<'_, S>,
    ) -> io::Result<()>;

    /// Drops the next callback of this list, which has that `index`, and its result.
    fn skip(&mut self, batch: Option<&mut Batch<S>>, index: usize);
}

impl<S> Ticket<S> {
    pub fn new() -> Self {
        Self { asks: VecDeque::new(), lists: Vec::new() }
    }

    pub fn capacity(&self) -> usize {
        self.asks.capacity()
    }

    /// Adds an ask, and returns the index of the list for its type.
    #[inline]
    pub fn push<H, T, W, F>(&mut self, token: Token, owed: Option<OwedReply>, then: F) -> usize
    where
        H: 'static,
        T: 'static,
        W: 'static,
        F: FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
    {
        let found = self.lists.iter_mut().enumerate().find_map(|(index, list)| {
            let list: &mut dyn Any = &mut **list;
            list.downcast_mut::<Callbacks<H, T, W, F>>().map(|list| (index, list))
        });
        let list = match found {
            Some((index, list)) => {
                list.0.push_back(then);
                index
            }
            None => {
                self.lists.push(Box::new(Callbacks::<H, T, W, F>([then].into(), PhantomData)));
                self.lists.len() - 1
            }
        };
        self.asks.push_back(Ask { token, owed, list });
        list
    }

    /// Runs callbacks for as long as the slice lasts, and returns whether none is left.
    pub fn redeem(&mut self, reactor: &mut Reactor<S>, batch: &mut Batch<S>) -> bool {
        let mut pace = Pace::start(&reactor.io);
        while !pace.is_over
            && let Some(&Ask { token, owed, list }) = self.asks.front()
        {
            let (callbacks, left) = (&mut self.lists[list], self.asks.len());
            if owed.is_some() && reactor.io.channels.is_open(token) {
                reactor.work_for(token, |reactor| {
                    reactor.call_producer(token, |handler, cx| {
                        callbacks.call(&mut self.asks, batch, &mut pace, handler, cx)
                    })
                });
                reactor.io.channels.stream(token).into_iter().for_each(|mut it| it.end_answer());
                pace.is_over |= reactor.io.failure.is_some();
            }
            if self.asks.len() == left {
                self.asks.pop_front();
                callbacks.skip(Some(batch), list);
                pace.count_one(reactor.io.channels.clock());
            }
        }
        self.asks.is_empty()
    }

    pub fn discard(&mut self) {
        self.asks.drain(..).for_each(|ask| self.lists[ask.list].skip(None, ask.list));
    }
}

impl<S: 'static, H: 'static, T: 'static, W: 'static, F> AnyCallbacks<S> for Callbacks<H, T, W, F>
where
    F: FnOnce(&mut H, &mut Context<'_, S>, Result<T, Dropped>) -> io::Result<()> + 'static,
{
    fn call(
        &mut self,
        asks: &mut VecDeque<Ask>,
        batch: &mut Batch<S>,
        pace: &mut Pace,
        handler: &mut dyn Handler<S>,
        cx: &mut Context<'_, S>,
    ) -> io::Result<()> {
        let Some(&Ask { token, list, .. }) = asks.front() else { return Ok(()) };
        let (handler, results) = (handler.expect(), batch.list::<W, T>(list));
        while !pace.is_over
            && let Some(&Ask { token: next, owed: Some(owed), list: next_list }) = asks.front()
            && (next, next_list) == (token, list)
            && cx.channels.stream(token).is_some_and(|mut stream| stream.next_answer(owed))
            && let Some(then) = self.0.pop_front()
        {
            asks.pop_front();
            then(handler, cx, results.next_result().ok_or(Dropped))?;
            pace.count_one(cx.channels.clock());
            pace.is_over |= cx.failure.is_some();
        }
        Ok(())
    }

    fn skip(&mut self, batch: Option<&mut Batch<S>>, index: usize) {
        drop_contained(batch.map(|batch| batch.list::<W, T>(index).next_result()));
        drop_contained(self.0.pop_front());
    }
}
