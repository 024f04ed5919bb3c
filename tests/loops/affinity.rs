//! The cores of the threads that a pinned loop starts.

use crate::support::*;
use loopwright::{Builder, EventLoop, SelectorKind};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use std::sync::mpsc;
use std::{fs, process};

fn own_cores() -> CpuSet {
    sched_getaffinity(None).unwrap()
}

fn first_core() -> usize {
    (0..CpuSet::MAX_CPU).find(|&core| own_cores().is_set(core)).unwrap()
}

fn pin(thread: Option<Pid>) {
    let mut only = CpuSet::new();
    only.set(first_core());
    sched_setaffinity(thread, &only).unwrap();
}

fn cores_of_a_job(event_loop: &mut EventLoop) -> CpuSet {
    let (sender, cores) = mpsc::channel();
    event_loop.context().spawn_blocking(move || sender.send(own_cores()).unwrap()).unwrap();
    cores.recv_timeout(PATIENCE).unwrap()
}

#[test]
fn a_job_does_not_inherit_the_core_of_a_loop_that_was_pinned_after_it_was_built() {
    in_child_process(|| {
        let (allowed, mut event_loop) = (own_cores(), EventLoop::new().unwrap());
        pin(None);
        assert_eq!(cores_of_a_job(&mut event_loop), allowed);
        assert_eq!(own_cores().count(), 1);
    });
}

#[test]
fn no_helper_inherits_the_core_of_a_program_that_pinned_itself_first() {
    in_child_process(|| {
        let allowed = own_cores();
        pin(Pid::from_raw(process::id().cast_signed()));
        pin(None);
        let builder = Builder::new().thread_name("app").watchdog(HOUR, |_| {});
        let mut event_loop = builder.selector(SelectorKind::Batched).build(()).unwrap();
        assert_eq!(cores_of_a_job(&mut event_loop), allowed);
        let (_listener, address) = listener();
        event_loop.context().connect(format!("localhost:{}", address.port()), Echo);
        #[cfg(feature = "signals")]
        event_loop.context().group().shutdown_on_signals(HOUR).unwrap();
        let sockets = Vec::from_iter((0..300).map(|_| {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            event_loop.context().adopt(ours, Echo).unwrap();
            theirs
        }));
        let mut helpers = vec!["app-watchdog", "app-lookup", "loopwright-poll"];
        helpers.extend(cfg!(feature = "signals").then_some("loopwright-sign"));
        for name in helpers {
            wait_until(name, || {
                event_loop.turn(Some(millis(1))).unwrap();
                fs::read_dir("/proc/self/task").unwrap().flatten().any(|task| {
                    let id = Pid::from_raw(task.file_name().to_str().unwrap().parse().unwrap());
                    fs::read_to_string(task.path().join("comm")).is_ok_and(|it| it.trim() == name)
                        && sched_getaffinity(id) == Ok(allowed)
                })
            });
        }
        drop(sockets);
    });
}

#[test]
fn a_job_stays_on_the_one_core_that_taskset_allows() {
    in_child_process_under(&["taskset", "--cpu-list", &first_core().to_string()], || {
        assert_eq!(cores_of_a_job(&mut EventLoop::new().unwrap()).count(), 1);
    });
}
