//! Hearing a request to stop the process.

use std::io;
use std::time::{Duration, Instant};

/// Signals that come within this time of the first belong to the same request. GNU `timeout`, for
/// one, signals both its child and the child's process group, so the child gets two.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);

/// Tells the first signal and its repeats from a later one.
struct Requests<F> {
    on_first: Option<F>,
    first_at: Option<Instant>,
}

impl<F: FnOnce()> Requests<F> {
    fn new(on_first: F) -> Self {
        Self { on_first: Some(on_first), first_at: None }
    }

    /// Handles a signal that came at `now`, and returns whether it should end the process.
    fn receive(&mut self, now: Instant) -> bool {
        if let Some(on_first) = self.on_first.take() {
            on_first();
        }
        now - *self.first_at.get_or_insert(now) >= REPEAT_WINDOW
    }
}

/// Calls `first` on another thread at SIGINT or SIGTERM. For the next second both are ignored, and
/// after that they have their usual effect.
#[cfg(unix)]
pub(crate) fn on_termination(first: impl FnOnce() + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let mut requests = Requests::new(first);
    let listen = move || {
        for signal in signals.forever() {
            if requests.receive(Instant::now()) {
                drop(signal_hook::low_level::emulate_default_handler(signal));
            }
        }
    };
    let listen = super::affinity::unpinned(listen);
    std::thread::Builder::new().name("loopwright-signals".into()).spawn(listen).map(drop)
}

/// Calls `first` on another thread at Ctrl-C. For the next second Ctrl-C is ignored, and after that
/// it ends the process.
#[cfg(windows)]
pub(crate) fn on_termination(first: impl FnOnce() + Send + 'static) -> io::Result<()> {
    const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32 as i32;
    let mut requests = Requests::new(first);
    ctrlc::set_handler(move || {
        if requests.receive(Instant::now()) {
            std::process::exit(STATUS_CONTROL_C_EXIT);
        }
    })
    .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_do_not_extend_the_window() {
        let (start, mut calls) = (Instant::now(), 0);
        let mut requests = Requests::new(|| calls += 1);
        let ends = [0, 10, 999, 1000].map(|at| requests.receive(start + Duration::from_millis(at)));
        assert_eq!((ends, calls), ([false, false, false, true], 1));
    }
}
