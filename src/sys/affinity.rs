//! Keeping helper threads off the core of a pinned loop.
//!
//! A new thread inherits its parent's cores, and Linux has no such setting for a whole process. So
//! the main thread's cores stand for the process's. They are noted when the program is loaded, which
//! shows what `taskset` or a service manager allowed, and again whenever a loop is built.

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use std::sync::{Mutex, PoisonError};

static PROCESS_CORES: Mutex<Option<CpuSet>> = Mutex::new(None);

// SAFETY: the loader calls each function in this section once, with the C calling convention. This
// one makes two system calls and takes a lock, none of which needs Rust's runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        note_process_cores();
    }
    at_load
};

/// Notes the main thread's cores, unless it has been pinned to one since the program was loaded.
pub(crate) fn note_process_cores() {
    let main_thread = Pid::from_raw(std::process::id().cast_signed());
    let Ok(cores) = sched_getaffinity(main_thread) else { return };
    let mut noted = PROCESS_CORES.lock().unwrap_or_else(PoisonError::into_inner);
    if noted.is_none() || cores.count() > 1 {
        *noted = Some(cores);
    }
}

/// Wraps the body of a new thread, so that it runs on any of the process's cores.
pub(crate) fn unpinned<T>(body: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let cores = *PROCESS_CORES.lock().unwrap_or_else(PoisonError::into_inner);
    move || {
        if let Some(cores) = cores
            && sched_getaffinity(None).is_ok_and(|inherited| inherited != cores)
            && let Err(error) = sched_setaffinity(None, &cores)
        {
            log::debug!("a helper thread keeps the cores of the thread that started it: {error}");
        }
        body()
    }
}
