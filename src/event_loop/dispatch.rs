//! The dispatch phase: the ready channels take their turns, lane by lane.

use super::EventLoop;
use super::debts::Debtor;
use super::shares::{SLOW_SERVICE, SUSPECT_AVERAGE};
use crate::channel::{Lane, Medium, Reading, Step};
use crate::handler::{Context, Readiness};
use crate::reactor::{Occupant, sender};
use crate::selector::Token;
use crate::timer::Nanos;
use std::mem;

/// A turn with less [traffic](crate::channel::Channels::traffic) than this was a small request.
const REQUEST_TRAFFIC: u64 = 1024;
/// While small requests come, a flush outside the bulk lane sends at most this much.
const ALERT_FLUSH_BYTES: usize = 256 * 1024;
const LEAST_BULK_BYTES: usize = 16 * 1024;
/// A send is cheaper than a read and its handling, so a flush in the bulk lane moves more.
const BULK_SENT_PER_READ: usize = 4;
/// While small requests come, a channel whose last turn was slow reads at most this much.
const SLOW_READ_BYTES: usize = 1024;
/// The pass over the requests looks at the clock after each group of this many.
const REQUESTS_PER_CLOCK_READING: usize = 16;

impl<S> EventLoop<S> {
    pub(super) fn dispatch(&mut self) {
        // They are counted first, so that no channel gets two turns.
        let [batches, bulk] =
            [Lane::Batches, Lane::Bulk].map(|lane| self.reactor.io.channels.waiting_in(lane));
        self.serve_requests();
        if batches > 0 {
            // A host expects its turn to serve what was ready, unless that keeps small requests waiting.
            let is_whole = self.is_hosted && !self.shares.is_alert();
            let slice = if is_whole { Nanos::MAX } else { self.shares.lane_slice() };
            self.serve_for(slice, Lane::Batches, batches, usize::MAX);
        }
        if bulk > 0 {
            let bytes = self.shares.bulk_bytes().max(LEAST_BULK_BYTES);
            self.reactor.io.channels.set_flush_budget(bytes.saturating_mul(BULK_SENT_PER_READ));
            self.serve_for(self.shares.bulk_slice(), Lane::Bulk, bulk, bytes);
            self.restore_flush_budget();
        }
    }

    pub(super) fn serve_requests(&mut self) {
        let count = self.reactor.io.channels.waiting_in(Lane::Requests);
        let (start, mut has_small) = (self.reactor.io.channels.moment(), false);
        let (mut looked_at, mut worst_average) = (start, 0);
        sender::set_serving(true);
        for done in 1..=count {
            has_small |= self.serve_next(Lane::Requests, usize::MAX, self.shares.times_requests);
            if done % REQUESTS_PER_CLOCK_READING != 0 {
                continue;
            }
            let before = mem::replace(&mut looked_at, self.now());
            let average = looked_at.saturating_sub(before) / REQUESTS_PER_CLOCK_READING as Nanos;
            worst_average = worst_average.max(average);
            if average >= SLOW_SERVICE {
                // The rest may be as slow, so they must not hold up the requests that come later.
                self.reactor.io.channels.demote_waiting(count - done);
                break;
            }
        }
        self.end_serving();
        // The time of a lone request matters only if other work is waiting.
        let is_timed = count > 1 || (count == 1 && (self.debts.is_behind() || self.has_work()));
        let time = if is_timed { self.now().saturating_sub(start) } else { 0 };
        self.shares.note_requests(start, time, has_small);
        if count > 0 {
            self.shares.times_requests =
                worst_average > SUSPECT_AVERAGE || time > SUSPECT_AVERAGE * count as Nanos;
        }
        self.restore_flush_budget();
    }

    #[inline]
    fn end_serving(&mut self) {
        sender::set_serving(false);
        self.reactor.io.cause = None;
    }

    #[inline]
    fn restore_flush_budget(&mut self) {
        let bytes = if self.shares.is_alert() { ALERT_FLUSH_BYTES } else { usize::MAX };
        self.reactor.io.channels.set_flush_budget(bytes);
    }

    /// Serves one channel whatever the time, and further ones while the slice lasts.
    fn serve_for(&mut self, slice: Nanos, lane: Lane, count: usize, budget_bytes: usize) {
        let end = self.now().saturating_add(slice);
        sender::set_serving(true);
        for _ in 0..count {
            self.serve_next(lane, budget_bytes, true);
            if self.now() > end {
                break;
            }
        }
        self.end_serving();
    }

    /// Gives the lane's next channel its turn, charges it for the work that it has caused, and returns
    /// whether that was a small request.
    #[inline]
    fn serve_next(&mut self, lane: Lane, budget_bytes: usize, is_timed: bool) -> bool {
        if self.has_failed() {
            return false;
        }
        let Some(token) = self.reactor.io.channels.pop_ready(lane) else { return false };
        self.reactor.io.cause = Some(token);
        let traffic_before = self.reactor.io.channels.traffic();
        let is_quick = match is_timed || self.debts.is_behind() {
            true => self.serve_and_watch(token, budget_bytes),
            false => {
                self.serve(token, budget_bytes);
                true
            }
        };
        self.reactor.io.charge_for_sent_work(token);
        let traffic = self.reactor.io.channels.traffic().wrapping_sub(traffic_before);
        // A turn that found nothing to do proves nothing, so it earns no way back to the requests.
        if traffic >= REQUEST_TRAFFIC || !is_quick || (traffic == 0 && lane != Lane::Requests) {
            self.reactor.io.channels.demote(token);
        }
        is_quick && (1..REQUEST_TRAFFIC).contains(&traffic)
    }

    /// Also notes any timers and deferred tasks that the turn adds. Returns whether it was quick.
    #[inline(never)]
    fn serve_and_watch(&mut self, token: Token, budget_bytes: usize) -> bool {
        let channels = &self.reactor.io.channels;
        let is_rationed = self.shares.is_alert() && channels.was_slow(token);
        let (start, traffic_before, backlog_before) =
            (self.now(), channels.traffic(), self.backlog());
        self.serve(token, if is_rationed { SLOW_READ_BYTES } else { budget_bytes });
        let added = self.backlog().saturating_sub(backlog_before);
        if added > 0 && self.debts.is_behind() && self.reactor.io.channels.charge(token) {
            self.debts.add(Debtor::Channel(token), added);
        }
        let (time, channels) = (self.now() - start, &mut self.reactor.io.channels);
        if channels.traffic() != traffic_before {
            // A ration must be much quicker than the limit, or a whole read would be slow again.
            channels.set_slow(token, time >= SLOW_SERVICE / if is_rationed { 4 } else { 1 });
        }
        time < SLOW_SERVICE
    }

    #[inline(always)]
    fn serve(&mut self, token: Token, budget_bytes: usize) {
        let channels = &mut self.reactor.io.channels;
        match channels.begin_reading(token, budget_bytes) {
            Some(reading) => self.read_stream(token, reading),
            None => match channels.medium(token) {
                Some(Medium::Datagrams(_)) => self.read_datagrams(token),
                Some(Medium::Raw(_)) => self.read_raw(token),
                None => self.reactor.accept(token),
            },
        }
        if self.reactor.io.channels.joins_gathered(token) && !self.is_in_interlude {
            self.reactor.io.channels.settle_later(token);
        } else {
            // At once, while the socket and the reply are still in the cache.
            self.settle_channel(token);
        }
    }

    #[inline]
    fn read_stream(&mut self, token: Token, mut reading: Reading) {
        let reactor = &mut self.reactor;
        while reactor.io.failure.is_none()
            && let Some(step) = reactor.io.channels.next_input(token, &mut reading)
        {
            let input = reading.unread();
            let consumed = reactor.call_stream(token, |handler, cx| match step {
                // The rest is dropped, unless this call starts a relay or a handover.
                Step::Eof => handler.on_eof(cx, input).map(|()| 0),
                Step::Data => handler.on_read(cx, input).inspect(|&count| {
                    assert!(
                        count <= input.len(),
                        "on_read consumed {count} of {} bytes",
                        input.len()
                    );
                }),
            });
            reactor.io.channels.consume(token, &mut reading, consumed.unwrap_or(0));
        }
        reactor.io.channels.end_reading(token, reading);
    }

    fn read_raw(&mut self, token: Token) {
        if !self.reactor.io.channels.source(token).is_some_and(|source| source.should_read()) {
            return;
        }
        let readiness = self.reactor.call(token, |occupant, cx| match occupant {
            Occupant::Ready(handler) => handler.on_readable(&mut Context::new(cx, token)),
            _ => unreachable!("a raw descriptor has a ready handler"),
        });
        if let Some(mut source) = self.reactor.io.channels.source(token)
            && readiness == Some(Readiness::Drained)
        {
            source.set_drained();
        }
    }
}
