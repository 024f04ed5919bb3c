//! The timeout and select phases.

use super::EventLoop;
use super::spin_guard::{Remedy, SpinGuard};
use super::timeout::{Timeout, timeout};
use crate::metrics::Throttle;
use crate::selector::{Event, Selector, SelectorKind, Wait, Waker};
use crate::timer::{Nanos, earliest, nanos};
use std::io;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

const BACK_OFF: Nanos = 10_000_000;

pub(super) struct Selecting {
    events: Vec<Event>,
    kind: SelectorKind,
    waker: Waker,
    spin_guard: SpinGuard,
    throttle: Throttle,
    poll_before_sleep: Nanos,
    poll_until: Nanos,
    had_events: bool,
    /// When the last select returned, moved on by any time that a host kept the thread.
    busy_since: Nanos,
    host_since: Nanos,
}

impl Selecting {
    pub fn new(kind: SelectorKind, waker: Waker, poll_before_sleep: Duration) -> Self {
        Self {
            events: Vec::new(),
            kind,
            waker,
            spin_guard: SpinGuard::default(),
            throttle: Throttle::default(),
            poll_before_sleep: nanos(poll_before_sleep),
            poll_until: 0,
            had_events: false,
            busy_since: 0,
            host_since: 0,
        }
    }

    pub fn leave_to_host(&mut self, now: Nanos) {
        self.host_since = now;
    }

    /// Returns how long the host kept the thread.
    pub fn return_from_host(&mut self, now: Nanos) -> Nanos {
        self.busy_since += now - self.host_since;
        now - self.host_since
    }
}

impl<S> EventLoop<S> {
    /// Waits for events, no longer than `limit`, and marks their channels ready.
    pub(super) fn select(&mut self, limit: Option<Duration>, has_worked: bool) -> io::Result<()> {
        let start = self.now();
        let selecting = &mut self.selecting;
        if has_worked || selecting.had_events {
            selecting.spin_guard.note_progress();
            selecting.poll_until = start.saturating_add(selecting.poll_before_sleep);
        }
        let has_work = start < selecting.poll_until || self.expects_tasks || self.has_work();
        let deadlines =
            [self.next_deadline(), limit.map(|limit| start.saturating_add(nanos(limit)))];
        let mut timeout = timeout(has_work, start, deadlines);

        // A waiting task shortens the select. It never skips it, or tasks could starve the sockets.
        let io = &mut self.reactor.io;
        if timeout != Timeout::Zero && !io.handle().member.mailbox.fall_asleep(&mut self.tasks) {
            timeout = Timeout::Zero;
        }
        let wait = match timeout {
            Timeout::Zero => Wait::Never,
            Timeout::Until(time) => {
                io.channels.clock().instant(time).map_or(Wait::Forever, Wait::Until)
            }
            Timeout::None => Wait::Forever,
        };
        let was_woken = io.channels.selector().select(&mut self.selecting.events, wait);
        if timeout != Timeout::Zero {
            io.handle().member.mailbox.wake_up();
        }
        self.take_events(start, timeout, was_woken?);
        Ok(())
    }

    pub(crate) fn next_deadline(&self) -> Option<Nanos> {
        let grace_end = self.draining.as_ref().map(|draining| draining.deadline);
        earliest(self.reactor.io.next_deadline(), grace_end)
    }

    pub(crate) fn has_work(&self) -> bool {
        let io = &self.reactor.io;
        io.channels.has_work()
            || !self.tasks.is_empty()
            || !io.deferred.is_empty()
            || self.has_failed()
    }

    fn take_events(&mut self, start: Nanos, timeout: Timeout, was_woken: bool) {
        let end = self.now();
        let (selecting, channels) = (&mut self.selecting, &mut self.reactor.io.channels);
        channels.note_select(end);
        self.shares.note_select_time(if timeout == Timeout::Zero { end - start } else { 0 });
        selecting.had_events = channels.ready_count() > 0;
        for event in selecting.events.drain(..) {
            selecting.had_events |= channels.note(event);
        }
        let metrics = channels.metrics();
        metrics.select_time.record(end - start);
        metrics.ready_channels.record(channels.ready_count() as u64);
        metrics.busy_time.record(start - std::mem::replace(&mut selecting.busy_since, end));

        let time_left = match timeout {
            Timeout::Zero => 0,
            Timeout::Until(deadline) => deadline.saturating_sub(end),
            Timeout::None => Nanos::MAX,
        };
        if time_left > 0 && !selecting.had_events {
            metrics.early_selects.add(u64::from(!was_woken));
            // A real wakeup brings a task, which counts as progress in the next turn.
            match selecting.spin_guard.note_early_return() {
                Some(Remedy::Rebuild) => self.rebuild_selector(),
                Some(Remedy::BackOff) => self.back_off(time_left),
                None => {}
            }
        } else if timeout != Timeout::Zero {
            selecting.spin_guard.note_progress();
        }
    }

    #[cold]
    fn rebuild_selector(&mut self) {
        let (selecting, channels) = (&mut self.selecting, &mut self.reactor.io.channels);
        let selector = Selector::new(selecting.kind, selecting.waker.clone());
        let result = selector.and_then(|selector| channels.replace_selector(selector));
        let outcome = match result {
            Ok(()) => {
                channels.metrics().rebuilds.add(1);
                selecting.spin_guard.note_progress();
                "it was rebuilt".into()
            }
            Err(error) => format!("rebuilding it failed: {error}"),
        };
        self.warn_of_spin(&outcome);
    }

    #[cold]
    fn back_off(&mut self, time_left: Nanos) {
        if self.selecting.throttle.allows() {
            self.warn_of_spin("the loop is backing off");
        }
        sleep_through_signals(Duration::from_nanos(time_left.min(BACK_OFF)));
    }

    fn warn_of_spin(&self, outcome: &str) {
        let index = self.reactor.io.index();
        log::warn!("loop {index}: the selector keeps returning early; {outcome}");
    }
}

/// `thread::sleep` starts again after each signal, and Linux adds the timer slack each time, so the
/// signals that cause a spin could make it endless. This wait keeps its deadline.
fn sleep_through_signals(length: Duration) {
    if let Ok(guard) = Mutex::new(()).lock() {
        drop(Condvar::new().wait_timeout_while(guard, length, |()| true));
    }
}
