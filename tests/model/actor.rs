//! A handler that does anything at all, and checks each callback against the model.

use crate::world::{CLOSE_TIMEOUT, Connection, End, INPUT_CAP, Owed, World, stream};
use loopwright::{Bytes, CloseReason, Context, Dropped, Handler, Idle, LoopContext, TimerId};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{io, panic};

const PLANNED: &str = "planned";

pub struct Actor {
    index: usize,
    is_open: bool,
    is_closed: bool,
    timers: HashMap<TimerId, Instant>,
}

/// Does something to connection `index` that anyone on its loop may do.
pub fn meddle(cx: &mut LoopContext<'_, World>, index: usize) {
    let (world, io) = cx.split();
    let (choice, len) = (world.rng.usize(..100), world.any_len());
    let it = &mut world.connections[index];
    let Some(mut channel) = it.id.and_then(|id| io.channel(id)) else { return };
    assert!(it.end.is_none(), "the id of an ended channel reached one");
    match choice {
        0..75 => {
            let bytes = stream(index, it.promised, len);
            let is_taken = match (&it.handle, choice % 3) {
                (Some(handle), _) => handle.write(&bytes).is_ok(),
                (None, 0) => channel.write_shared(&Bytes::from(bytes)),
                (None, 1) => channel.write_with(|output| output.put(&bytes)),
                (None, _) => channel.write(&bytes),
            };
            if is_taken {
                (it.promised, it.written) = (it.promised + len, it.written + len);
            }
        }
        75..82 => {
            channel.pause_reading();
            it.is_paused = true;
        }
        82..96 => {
            channel.resume_reading();
            it.is_paused = false;
        }
        96 => channel.shutdown_write(),
        97 | 98 => {
            channel.close();
            it.is_closing = true;
        }
        _ => {
            channel.abort();
            it.is_closing = true;
        }
    }
}

pub fn dial(cx: &mut LoopContext<'_, World>) {
    let index = cx.state().add_connection();
    let id = cx.connect("somewhere:1", Actor::new(index));
    cx.state().connections[index].id = Some(id);
    cx.state().connections[index].is_outbound = true;
    cx.state().dialling.push_back(index);
}

impl Actor {
    pub fn new(index: usize) -> Self {
        Self { index, is_open: false, is_closed: false, timers: HashMap::new() }
    }

    fn model<'a>(&self, cx: &'a mut Context<'_, World>) -> &'a mut Connection {
        assert!(!self.is_closed, "a callback after on_close");
        &mut cx.state().connections[self.index]
    }

    /// The checks for `on_read` and `on_eof`.
    fn take_input<'a>(&self, cx: &'a mut Context<'_, World>, input: &[u8]) -> &'a mut Connection {
        let it = self.model(cx);
        assert!(self.is_open && !it.got_eof, "input outside on_open to on_eof");
        assert!(!it.is_paused && !it.is_closing && !it.is_changing_hands, "input while stopped");
        assert!(input == stream(self.index, it.consumed, input.len()), "the wrong input");
        it.shown = it.consumed + input.len();
        it
    }

    fn act(&mut self, cx: &mut Context<'_, World>) -> io::Result<()> {
        let (index, world) = (self.index, cx.state());
        let (choice, other) = (world.rng.usize(..200), world.any_connection().unwrap());
        match choice {
            _ if world.is_calm => {}
            0..70 => meddle(cx, index),
            70..90 => meddle(cx, other),
            90..110 => self.ask(cx, choice % 2 == 0),
            110..120 => {
                let delay = Duration::from_micros(cx.state().rng.u64(..50_000));
                self.timers.insert(cx.set_timer(delay), cx.now() + delay);
            }
            120..124 => cx.defer(move |cx| meddle(cx, other)),
            124..128 if self.model(cx).handle.is_none() => self.hand_over(cx, choice % 2 == 0),
            128 => dial(cx),
            129 => {
                self.model(cx).is_closing = true;
                return Err(io::Error::other(PLANNED));
            }
            130 => {
                self.model(cx).is_closing = true;
                cx.state().planned_panics += 1;
                panic::resume_unwind(Box::new(PLANNED));
            }
            _ => {}
        }
        Ok(())
    }

    fn ask(&mut self, cx: &mut Context<'_, World>, is_ordered: bool) {
        let (len, takes_output) = (cx.state().any_len(), cx.write(&[]));
        let rng = &mut cx.state().rng;
        let timeout = (rng.u8(..3) == 0).then(|| Duration::from_micros(rng.u64(1..50_000)));
        let deadline = timeout.map(|timeout| cx.now() + timeout);
        let it = self.model(cx);
        it.owed += 1;
        let from = it.promised;
        let is_ordered = is_ordered && takes_output && it.handle.is_none();
        it.promised += if is_ordered { len } else { 0 };
        let then = move |actor: &mut Self, cx: &mut Context<'_, World>, _: Result<(), Dropped>| {
            assert!(deadline.is_none_or(|at| cx.now() <= at), "a reply outlived its deadline");
            actor.model(cx).owed -= 1;
            if !is_ordered {
                return actor.act(cx);
            }
            if cx.write(&stream(actor.index, from, len)) {
                actor.model(cx).written += len;
            }
            Ok(())
        };
        let reply = match (is_ordered, timeout) {
            (false, None) => cx.reply(then),
            (true, None) => cx.ordered_reply(then),
            (false, Some(timeout)) => cx.reply_within(timeout, then),
            (true, Some(timeout)) => cx.ordered_reply_within(timeout, then),
        };
        cx.state().replies.push(Owed { reply, index: self.index, deadline });
    }

    fn hand_over(&mut self, cx: &mut Context<'_, World>, migrates: bool) {
        let index = self.index;
        let outcome = if migrates {
            cx.try_migrate(0, move |_| Self::new(index))
        } else {
            cx.try_replace_handler(Self::new(index))
        };
        self.model(cx).is_changing_hands |= outcome.is_ok();
    }
}

impl Handler<World> for Actor {
    fn on_open(&mut self, cx: &mut Context<'_, World>) -> io::Result<()> {
        assert!(!std::mem::replace(&mut self.is_open, true), "a second on_open");
        let (id, is_pushed) = (cx.id(), self.index % 5 == 4);
        let handle = (is_pushed && self.model(cx).promised == 0).then(|| cx.channel_handle());
        let it = self.model(cx);
        (it.id, it.handle, it.is_open) = (Some(id), handle, true);
        self.act(cx)
    }

    fn on_read(&mut self, cx: &mut Context<'_, World>, input: &[u8]) -> io::Result<usize> {
        assert!(!input.is_empty());
        let some = cx.state().rng.usize(..=input.len());
        let count = match self.index % 7 {
            6 => 0,
            _ => [input.len(), input.len(), some, 0][cx.state().rng.usize(..4)],
        };
        self.take_input(cx, input);
        self.act(cx)?;
        self.model(cx).consumed += count;
        Ok(count)
    }

    fn on_eof(&mut self, cx: &mut Context<'_, World>, rest: &[u8]) -> io::Result<()> {
        let stays_half_open = cx.state().rng.bool();
        let it = self.take_input(cx, rest);
        assert!(it.peer_finished, "an EOF that the peer never sent");
        assert_eq!(it.shown, it.peer_sent, "an EOF before all the input");
        (it.got_eof, it.is_closing) = (true, !stays_half_open);
        if !stays_half_open {
            cx.close();
        }
        let result = self.act(cx);
        // The rest is dropped, unless this call has begun a handover.
        let it = self.model(cx);
        if !it.is_changing_hands {
            (it.consumed, it.dropped) = (it.shown, it.dropped + rest.len());
        }
        result
    }

    fn on_hangup(&mut self, cx: &mut Context<'_, World>) -> io::Result<()> {
        let it = self.model(cx);
        assert!(it.peer_finished, "a hangup that the peer never sent");
        assert!(!it.got_eof, "on_hangup after on_eof");
        assert!(!std::mem::replace(&mut it.got_hangup, true), "a second on_hangup");
        self.act(cx)
    }

    fn on_closing(&mut self, cx: &mut Context<'_, World>, _: &CloseReason) {
        assert!(!std::mem::replace(&mut self.model(cx).got_closing, true), "a second on_closing");
    }

    fn on_writable(&mut self, cx: &mut Context<'_, World>) -> io::Result<()> {
        self.model(cx);
        self.act(cx)
    }

    fn on_timer(&mut self, cx: &mut Context<'_, World>, timer: TimerId) -> io::Result<()> {
        self.model(cx);
        let deadline = self.timers.remove(&timer).expect("a timer that this handler did not set");
        assert_eq!(cx.now(), deadline, "on the virtual clock a timer is neither early nor late");
        self.act(cx)
    }

    fn on_idle(&mut self, cx: &mut Context<'_, World>, idle: Idle) -> io::Result<()> {
        self.model(cx).is_closing = true;
        Plain.on_idle(cx, idle)
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_, World>) -> io::Result<()> {
        self.model(cx).is_closing = true;
        cx.close();
        Ok(())
    }

    fn on_close(&mut self, cx: &mut Context<'_, World>, reason: CloseReason) {
        let (discarded, now) = (cx.discarded_bytes() as usize, cx.now());
        let it = self.model(cx);
        self.is_closed = true;
        assert!(!reason.is_clean() || it.owed == 0, "a clean end with a reply owed");
        match reason {
            CloseReason::Migrated | CloseReason::Replaced => {
                assert!(std::mem::take(&mut it.is_changing_hands));
                assert!(!it.got_closing, "on_closing before a handover");
                (it.is_paused, it.got_eof, it.got_hangup) = (false, false, false);
                (it.shown, it.is_open) = (it.consumed, false);
                cx.state().handovers += 1;
                return;
            }
            CloseReason::Reset => {
                let has_waited = now >= it.peer_reset.unwrap() + CLOSE_TIMEOUT;
                let is_excused = it.is_closing || has_waited || it.shown - it.consumed > INPUT_CAP;
                assert!(it.shown == it.peer_sent || is_excused, "a reset overtook input");
            }
            _ => {}
        }
        assert!(it.got_closing, "on_close without on_closing");
        it.end = Some(End { label: reason.label(), is_clean: reason.is_clean(), discarded });
        cx.state().live_handlers -= 1;
    }
}

/// For the trait's defaults.
struct Plain;

impl Handler<World> for Plain {
    fn on_read(&mut self, _: &mut Context<'_, World>, input: &[u8]) -> io::Result<usize> {
        Ok(input.len())
    }
}
