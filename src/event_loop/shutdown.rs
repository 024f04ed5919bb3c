//! A loop's part in its group's shutdown, and its end.

use super::EventLoop;
use crate::channel::CloseReason;
use crate::task::{Shutdown, Standing};
use crate::timer::Nanos;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// `on_close` may open a channel, which needs its own `on_close`; but that has to stop somewhere.
const CLOSING_ROUNDS: usize = 8;

pub(super) struct Draining {
    pub deadline: Nanos,
    requests: u64,
    /// Set once the tasks and due timers from before the shutdown have run.
    is_backlog_run: Arc<AtomicBool>,
}

impl<S> EventLoop<S> {
    fn agreement(&self) -> &Shutdown {
        &self.reactor.io.handle().member.shutdown
    }

    fn report(&self, standing: Standing) -> bool {
        self.agreement().report(self.reactor.io.index(), standing)
    }

    pub(super) fn begin_turn(&mut self) {
        self.reactor.io.channels.metrics().turns.add(1);
        if self.draining.is_some() {
            self.agreement().begin_turn(self.reactor.io.index());
        }
    }

    /// Starts draining if a shutdown has been requested, or moves its deadline.
    pub(super) fn follow_shutdown(&mut self) {
        let requests = self.agreement().requests();
        if requests == self.draining.as_ref().map_or(0, |draining| draining.requests) {
            return;
        }
        let Some((made, grace)) = self.agreement().tightest_request() else { return };
        let clock = self.reactor.io.channels.clock();
        let deadline = clock.after(clock.rest_of(grace, made));
        self.reactor.io.channels.note_shutdown_deadline(deadline);
        if let Some(draining) = &mut self.draining {
            (draining.deadline, draining.requests) = (deadline.min(draining.deadline), requests);
            return;
        }
        self.draining = Some(Draining { deadline, requests, is_backlog_run: self.mark_backlog() });
        self.reactor.io.channels.begin_shutdown();
        self.reactor.release_listeners();
    }

    /// Sends a marker through each queue of work in turn: sent tasks, deferred tasks and due timers.
    fn mark_backlog(&self) -> Arc<AtomicBool> {
        let is_run = Arc::new(AtomicBool::new(false));
        let marker = Arc::clone(&is_run);
        self.reactor.io.handle().post(|reactor| {
            reactor
                .io
                .defer(|cx| _ = cx.schedule(Duration::ZERO, move |_| marker.store(true, Relaxed)));
        });
        is_run
    }

    pub(super) fn may_exit(&self) -> bool {
        let Some(draining) = &self.draining else { return false };
        if self.now() >= draining.deadline {
            return true;
        }
        let standing =
            if !self.reactor.io.channels.is_empty() || !draining.is_backlog_run.load(Relaxed) {
                Standing::Serving
            } else if self.has_work() {
                Standing::Busy
            } else {
                Standing::Quiet
            };
        self.report(standing)
    }

    /// Refuses further work, runs or drops what was accepted, and cuts the channels that are left.
    pub(super) fn end(&mut self, reason: fn() -> CloseReason, runs_tasks: bool) {
        self.has_ended = true;
        self.reactor.io.handle().member.mailbox.close(&mut self.tasks);
        while !self.tasks.is_empty() {
            if runs_tasks && !self.has_failed() {
                self.run_sent_task();
            } else {
                let task = self.tasks.pop_front();
                self.reactor.discard(task);
            }
        }
        for _ in 0..CLOSING_ROUNDS {
            for _ in 0..self.reactor.io.deferred.len() {
                if runs_tasks && !self.has_failed() {
                    self.run_deferred_task();
                }
            }
            if runs_tasks && !self.has_failed() {
                self.settle();
            }
            self.reactor.release_listeners();
            for token in self.reactor.io.channels.tokens() {
                self.reactor.io.channels.abort(token, reason());
            }
            self.settle();
        }
        self.reactor.release_listeners();
        self.reactor.io.channels.clear();
        self.reactor.clear();
        self.agreement().leave(self.reactor.io.index());
        self.reactor.io.handle().member.ended.get_or_init(|| ());
    }
}
