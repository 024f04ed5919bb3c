//! Helper threads keep the cores that the system gives them. macOS cannot pin a thread, and on
//! Windows a new thread gets the process's cores.

pub(crate) fn note_process_cores() {}

pub(crate) fn unpinned<T>(body: impl FnOnce() -> T) -> impl FnOnce() -> T {
    body
}
