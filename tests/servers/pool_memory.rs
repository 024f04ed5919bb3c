//! The blocking pool's memory. Its threads free it, so the whole process's heap is counted.

use crate::kv_memory::HEAP;
use crate::support::{KIB, PATIENCE, in_child_process};
use loopwright::Builder;
use std::sync::mpsc;

#[test]
fn the_pools_queue_gives_back_the_memory_of_a_burst() {
    in_child_process(|| {
        let mut event_loop = Builder::new().blocking_threads(1).build(()).unwrap();
        let ((release, released), (done, finished)) = (mpsc::channel::<()>(), mpsc::channel());
        let (cx, idle) = (event_loop.context(), HEAP.allocated());
        cx.spawn_blocking(move || _ = released.recv()).unwrap();
        (0..60_000).for_each(|_| cx.spawn_blocking(|| {}).unwrap());
        cx.spawn_blocking(move || done.send(()).unwrap()).unwrap();
        assert!(HEAP.allocated() > idle + 400 * KIB);
        drop(release);
        finished.recv_timeout(PATIENCE).unwrap();
        assert!(HEAP.allocated() < idle + 32 * KIB, "{} from {idle}", HEAP.allocated());
    });
}
