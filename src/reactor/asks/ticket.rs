//! The half of a turn's asks that stays on its loop: who asked, and the callbacks for the answers.

use super::batch::Batch;
use crate::channel::OwedReply;
use crate::handler::{Context, Dropped, Handler};
use crate::reactor::{Reactor, Slice};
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

/// Each method deals with the next ask of the list that has this `index`.
trait AnyCallbacks<S>: Any {
    fn call(
        &mut self,
        batch: &mut Batch<S>,
        index: usize,
        handler: &mut dyn Handler<S>,
        cx: &mut Context<'_, S>,
    ) -> io::Result<()>;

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
        let slice = Slice::new(reactor.io.channels.clock().now(), reactor.io.slice);
        let (mut done, mut is_over) = (0, false);
        while !is_over && let Some(&Ask { token, owed, list }) = self.asks.front() {
            if owed.is_none() || !reactor.io.channels.is_open(token) {
                self.asks.pop_front();
                self.lists[list].skip(Some(batch), list);
                continue;
            }
            // One channel's answers share one call into its handler, which saves most of a call's cost.
            reactor.call_producer(token, |handler, cx| {
                while let Some(Ask { owed: Some(owed), list, .. }) =
                    self.asks.pop_front_if(|ask| ask.token == token && ask.owed.is_some())
                {
                    cx.channels.note_callback();
                    cx.channels.stream(token).into_iter().for_each(|mut it| it.begin_answer(owed));
                    self.lists[list].call(batch, list, handler, cx)?;
                    done += 1;
                    is_over = cx.failure.is_some() || slice.is_over(cx.channels.clock(), done);
                    let stream = cx.channels.stream(token).filter(|it| !is_over && !it.is_dead());
                    let Some(mut stream) = stream else { break };
                    stream.end_answer();
                }
                Ok(())
            });
            // This also ends an answer that failed, after its error has closed the channel.
            reactor.io.channels.stream(token).into_iter().for_each(|mut it| it.end_answer());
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
        batch: &mut Batch<S>,
        index: usize,
        handler: &mut dyn Handler<S>,
        cx: &mut Context<'_, S>,
    ) -> io::Result<()> {
        let result = batch.list::<W, T>(index).next_result().ok_or(Dropped);
        self.0.pop_front().map_or(Ok(()), |then| then(handler.expect(), cx, result))
    }

    fn skip(&mut self, batch: Option<&mut Batch<S>>, index: usize) {
        drop_contained(batch.map(|batch| batch.list::<W, T>(index).next_result()));
        drop_contained(self.0.pop_front());
    }
}
