//! Storing a loop's timers, and firing those that are due.

use super::{Reactor, with_any_handler};
use crate::handler::{LoopContext, TimerId};
use crate::selector::Token;
use crate::timer::{Nanos, TimerKey, Wheel};
use std::collections::BTreeMap;
use std::num::NonZeroU64;

type Once<S> = Box<dyn FnOnce(&mut LoopContext<'_, S>)>;
type Tick<S> = Box<dyn FnMut(&mut LoopContext<'_, S>, TimerId)>;

/// Stands for no timer, at the ends of a channel's list.
const NONE: u32 = u32::MAX;
/// At most this many timers of ended handlers are freed at a time.
const SWEEP_STEP: usize = 64;
/// A clock that is stepped by hand cannot show a turn to be long, so a simulation's turn takes
/// enough steps to collect the 4,096 timers that it may fire, from any level of the wheel.
const SIMULATED_STEPS: usize = 512;

/// What a timer does when it fires.
#[repr(u32)]
pub(crate) enum Alarm<S: 'static> {
    ChannelOnce(Node),
    ChannelKeyed(Node, u64),
    ChannelEvery(Node, Nanos),
    Once(Once<S>),
    /// The closure is boxed twice, because a thin pointer keeps every alarm small. It is taken out
    /// while it runs.
    Every(Nanos, Option<Box<Tick<S>>>),
}

impl<S> Alarm<S> {
    /// `None` for a timer that belongs to no channel.
    #[inline]
    fn node(&mut self) -> Option<&mut Node> {
        match self {
            Self::ChannelOnce(node) | Self::ChannelKeyed(node, _) | Self::ChannelEvery(node, _) => {
                Some(node)
            }
            Self::Once(_) | Self::Every(..) => None,
        }
    }
}

/// How a channel's timer fires.
pub(crate) enum Firing {
    Once,
    /// Once, with a key of the user's.
    Keyed(u64),
    Every(Nanos),
}

/// A timer's place in the list of its channel's timers, which are cancelled when the handler ends.
/// The list is linked through the wheel's indexes, so it has no memory of its own to give back.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    channel: u32,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct List {
    owner: Token,
    first: u32,
}

pub(crate) struct Timers<S: 'static> {
    wheel: Wheel<Alarm<S>>,
    /// The list of each channel's timers, by the channel's index.
    of_channel: Vec<List>,
    /// The keyed timer whose callback is running, and its key. It has already left the wheel.
    running: Option<(TimerKey, u64)>,
    /// The first timer of each list that an ended handler left behind. These orphans count as ended,
    /// but stay in the wheel until `sweep` frees them.
    orphans: Vec<u32>,
    /// For each channel index with orphans, the serial number of the newest.
    newest_orphan: BTreeMap<u32, NonZeroU64>,
}

impl<S> Timers<S> {
    pub fn new() -> Self {
        Self {
            wheel: Wheel::new(),
            of_channel: Vec::new(),
            running: None,
            orphans: Vec::new(),
            newest_orphan: BTreeMap::new(),
        }
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Alarm<S>> + use<S> {
        std::mem::replace(self, Self::new()).wheel.into_payloads()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.wheel.len()
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        if self.orphans.is_empty() { self.wheel.next_deadline() } else { Some(0) }
    }

    /// Sets a timer that belongs to no channel.
    #[inline(always)]
    pub fn insert(&mut self, deadline: Nanos, alarm: Alarm<S>) -> TimerKey {
        self.wheel.insert(deadline, alarm)
    }

    /// Sets a channel's timer.
    #[inline]
    pub fn insert_for(&mut self, token: Token, deadline: Nanos, firing: Firing) -> TimerKey {
        if !self.orphans.is_empty() {
            // New timers pay for old ones, so that orphans cannot pile up.
            self.sweep(2);
        }
        let channel = token.index as usize;
        if self.of_channel.len() <= channel {
            self.of_channel.resize(channel + 1, List { owner: token, first: NONE });
        }
        let next = self.of_channel[channel].first;
        let node = Node { channel: token.index, previous: NONE, next };
        let alarm = match firing {
            Firing::Once => Alarm::ChannelOnce(node),
            Firing::Keyed(user_key) => Alarm::ChannelKeyed(node, user_key),
            Firing::Every(period) => Alarm::ChannelEvery(node, period),
        };
        let key = self.wheel.insert(deadline, alarm);
        self.of_channel[channel] = List { owner: token, first: key.index() };
        if next != NONE {
            self.node(next).previous = key.index();
        }
        key
    }

    pub fn user_key(&self, key: TimerKey) -> Option<u64> {
        match (self.running, self.wheel.get(key)) {
            (Some((running, user_key)), _) if running == key => Some(user_key),
            (_, Some(&Alarm::ChannelKeyed(_, user_key))) if !self.is_orphan(key) => Some(user_key),
            _ => None,
        }
    }

    #[inline]
    pub fn reset(&mut self, key: TimerKey, deadline: Nanos) -> bool {
        !self.is_orphan(key) && self.wheel.reset(key, deadline)
    }

    /// Ends a timer and drops its closure. Returns `false` if it had already ended.
    #[inline(always)]
    pub fn cancel(&mut self, key: TimerKey) -> bool {
        let Some(alarm) = self.wheel.get_mut(key) else { return false };
        if let Some(&mut node) = alarm.node() {
            if self.is_orphan(key) {
                return false;
            }
            self.unlink(node);
        }
        self.wheel.discard_at(key.index());
        true
    }

    #[inline]
    fn unlink(&mut self, node: Node) {
        match node.previous {
            NONE => self.of_channel[node.channel as usize].first = node.next,
            previous => self.node(previous).next = node.next,
        }
        if node.next != NONE {
            self.node(node.next).previous = node.previous;
        }
    }

    /// Ends every timer of a channel. If they are many, most are freed in later turns.
    pub fn cancel_all_of(&mut self, token: Token) {
        let Some(list) = self.of_channel.get_mut(token.index as usize) else { return };
        let first = std::mem::replace(&mut list.first, NONE);
        let rest = self.free_list(first, SWEEP_STEP);
        if rest != NONE {
            // A list runs from its newest timer to its oldest.
            self.newest_orphan.insert(token.index, self.wheel.key_at(rest).serial());
            self.orphans.push(rest);
        }
    }

    /// Frees up to `most` timers from the front of a list that no channel has, and returns the rest.
    fn free_list(&mut self, mut first: u32, most: usize) -> u32 {
        for _ in 0..most {
            if first == NONE {
                break;
            }
            let next = self.node(first).next;
            self.wheel.discard_at(std::mem::replace(&mut first, next));
        }
        first
    }

    /// Frees up to `most` orphans, and returns whether there were any.
    #[inline(never)]
    fn sweep(&mut self, most: usize) -> bool {
        let Some(first) = self.orphans.pop() else { return false };
        match self.free_list(first, most) {
            NONE if self.orphans.is_empty() => {
                (self.orphans, self.newest_orphan) = Default::default();
            }
            NONE => {}
            rest => self.orphans.push(rest),
        }
        true
    }

    #[inline(always)]
    fn is_orphan(&self, key: TimerKey) -> bool {
        !self.orphans.is_empty() && self.is_among_orphans(key)
    }

    #[cold]
    #[inline(never)]
    fn is_among_orphans(&self, key: TimerKey) -> bool {
        let Some(
            Alarm::ChannelOnce(node) | Alarm::ChannelKeyed(node, _) | Alarm::ChannelEvery(node, _),
        ) = self.wheel.get(key)
        else {
            return false;
        };
        self.newest_orphan.get(&node.channel).is_some_and(|&newest| key.serial() <= newest)
    }

    #[inline]
    fn node(&mut self, index: u32) -> &mut Node {
        let node = self.wheel.payload_at(index).and_then(Alarm::node);
        node.expect("a channel's list holds only its own live timers")
    }
}

impl<S> Reactor<S> {
    /// Starts a turn's firing. Timers that are set after this wait for the next call.
    pub fn collect_due_timers(&mut self, now: Nanos) {
        let steps = if self.io.channels.clock().is_manual() { SIMULATED_STEPS } else { 1 };
        self.io.timers.wheel.collect_due_in(steps, now);
        self.io.timers.sweep(SWEEP_STEP);
    }

    /// Fires the next due timer, or else does a short step of the work that a mass of timers needs.
    /// `false` if there was nothing to do.
    pub fn fire_timer(&mut self, now: Nanos) -> bool {
        let timers = &mut self.io.timers;
        let Some((deadline, key)) = timers.wheel.pop_due() else {
            return timers.wheel.collect_more() || timers.sweep(SWEEP_STEP);
        };
        if timers.is_orphan(key) {
            return true;
        }
        let wheel = &mut timers.wheel;
        let id = TimerId { owner: self.io.serial, key };
        let lateness = now.saturating_sub(deadline);
        self.io.channels.metrics().timer_lateness.record(lateness);

        // A periodic timer is set again before it runs, so that it can cancel or reset itself.
        let next = |period: Nanos| now.saturating_add(period - lateness % period.max(1));
        let alarm = match wheel.get_mut(key) {
            Some(&mut Alarm::ChannelEvery(node, period)) => {
                wheel.reset(key, next(period));
                Some(Alarm::ChannelEvery(node, period))
            }
            Some(Alarm::Every(period, tick)) => {
                let (period, tick) = (*period, tick.take());
                wheel.reset(key, next(period));
                Some(Alarm::Every(period, tick))
            }
            Some(&mut Alarm::ChannelOnce(node)) => {
                timers.unlink(node);
                timers.wheel.remove_popped(key)
            }
            Some(&mut Alarm::ChannelKeyed(node, user_key)) => {
                timers.running = Some((key, user_key));
                timers.unlink(node);
                timers.wheel.remove_popped(key)
            }
            _ => wheel.remove_popped(key),
        };
        match alarm {
            Some(
                Alarm::ChannelOnce(node)
                | Alarm::ChannelKeyed(node, _)
                | Alarm::ChannelEvery(node, _),
            ) => {
                let token = self.io.timers.of_channel[node.channel as usize].owner;
                if self.io.channels.is_open(token) {
                    with_any_handler!(self, token, |handler, cx| {
                        handler.on_timer(cx, id).inspect_err(|_| cx.channels.cut_output(token))
                    });
                }
                self.io.timers.running = None;
            }
            Some(Alarm::Once(task)) => drop(self.guard("a timer", task)),
            Some(Alarm::Every(_, Some(mut tick))) => {
                self.guard("a periodic timer", |cx| tick(cx, id));
                match self.io.timers.wheel.get_mut(key) {
                    Some(Alarm::Every(_, place)) => *place = Some(tick),
                    _ => self.discard(tick),
                }
            }
            _ => {}
        }
        true
    }
}
