//! A writer on another thread can wait until its channel takes output again.

use crate::common::*;
use crate::loops;
use crate::rig::assert_same;
use loopwright::{ChannelHandle, Refusal};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll, Wake};
use std::thread;

#[derive(Default)]
struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Alarm {
    fn poll<F: Future>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut task::Context::from_waker(&Arc::clone(self).into()))
    }

    fn has_rung(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A channel whose peer takes nothing, and a handle that has made it unwritable.
fn backed_up() -> (Simulated, ChannelHandle) {
    let mut it = Simulated::new(Probe::new);
    it.take(0);
    let handle = it.act(|cx| cx.channel_handle());
    handle.write(&zeros(200 * KIB)).unwrap();
    it.simulation.settle();
    (it, handle)
}

#[test]
fn a_writable_channel_keeps_nobody_waiting() {
    let mut it = Simulated::new(Probe::new);
    let handle = it.act(|cx| cx.channel_handle());
    assert_eq!(Arc::<Alarm>::default().poll(pin!(handle.writable())), Poll::Ready(Ok(())));
    thread::spawn(move || handle.wait_writable()).join().unwrap().unwrap();
}

#[test]
fn every_waiter_is_woken_when_the_backlog_has_drained() {
    let (mut it, handle) = backed_up();
    let mut waiters = [(); 3].map(|()| (Arc::<Alarm>::default(), Box::pin(handle.writable())));
    for (alarm, future) in &mut waiters {
        assert_eq!(alarm.poll(future.as_mut()), Poll::Pending);
    }
    it.take(50 * KIB);
    for (alarm, future) in &mut waiters {
        assert_eq!(alarm.poll(future.as_mut()), Poll::Pending);
    }
    it.take(MIB);
    for (alarm, future) in &mut waiters {
        assert!(alarm.has_rung());
        assert_eq!(alarm.poll(future.as_mut()), Poll::Ready(Ok(())));
    }
}

#[test]
fn a_waiter_is_woken_however_the_channel_ends() {
    let endings: [Step; 7] = [
        |it| it.peer.reset(),
        |it| it.act(|cx| cx.channel_handle().close()),
        |it| it.act(|cx| cx.close()),
        |it| it.act(|cx| cx.abort()),
        |it| it.act(|cx| cx.shutdown_write()),
        |it| it.act(|cx| cx.migrate(0, |_| Echo)),
        |it| it.simulation = Simulation::new().unwrap(),
    ];
    for (index, end) in endings.into_iter().enumerate() {
        let ((mut it, handle), alarm) = (backed_up(), Arc::<Alarm>::default());
        let mut future = pin!(handle.writable());
        assert_eq!(alarm.poll(future.as_mut()), Poll::Pending);
        end(&mut it);
        it.simulation.settle();
        assert!(alarm.has_rung(), "ending {index}");
        assert_eq!(alarm.poll(future), Poll::Ready(Err(Refusal::Closed)), "ending {index}");
        assert_eq!(handle.wait_writable().unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}

#[test]
fn waits_that_are_given_up_leave_nothing_behind() {
    let (_it, handle) = backed_up();
    let allocated = allocation_counter::measure(|| {
        for _ in 0..2000 {
            assert_eq!(Arc::<Alarm>::default().poll(pin!(handle.writable())), Poll::Pending);
        }
    });
    assert!(allocated.bytes_current < 4 * KIB as i64, "{allocated:?}");
}

#[test]
fn a_writer_that_the_budget_refuses_waits_and_is_woken() {
    let mut simulation = simulate(Builder::new().buffer_budget(MIB));
    let peers = [(); 2].map(|()| open_stalled(&mut simulation, Echo));
    let [large, small] =
        peers.each_ref().map(|it| simulation.context().channel_handle_of(it.id()).unwrap());
    while large.write(&[0; 16 * KIB]).is_ok() {}
    while small.write(&[0; KIB]).is_ok() {}
    simulation.settle();
    while small.write(&[0; KIB]).is_ok() {}

    // If the wait ended at once, a loop of writing and waiting would spin.
    let (alarm, mut future) = (Arc::<Alarm>::default(), pin!(small.writable()));
    assert_eq!(alarm.poll(future.as_mut()), Poll::Pending);
    peers.iter().for_each(Peer::read_freely);
    simulation.settle();
    assert!(alarm.has_rung());
    assert_eq!(alarm.poll(future), Poll::Ready(Ok(())));
    assert_eq!(small.write(&[0; KIB]), Ok(()));
}

#[test]
fn a_loop_may_not_block_until_a_channel_is_writable() {
    let live = Live::new(Probe::new);
    let (_client, id) = live.connect();
    let refusal = live.act(id, |cx| {
        let handle = cx.channel_handle();
        handle.write(&zeros(MIB)).unwrap();
        handle.wait_writable().unwrap_err().kind()
    });
    assert_eq!(refusal, io::ErrorKind::Deadlock);
}

#[test]
fn a_writer_that_waits_delivers_everything_within_a_small_cap() {
    for is_blocking in [true, false] {
        let settings = small_buffers().output_cap(256 * KIB);
        let live = Live::with(Builder::new().settings(settings), Probe::new);
        let (mut client, id) = live.connect();
        let handle = live.act(id, |cx| cx.channel_handle());
        let writer = thread::spawn(move || {
            for block in pattern(8 * MIB).chunks(20_000) {
                match is_blocking {
                    true => handle.wait_writable().unwrap(),
                    false => loops::block_on(handle.writable()).unwrap(),
                }
                handle.write(block).unwrap();
            }
            handle.close();
        });
        assert_same(&read_all(&mut client), &pattern(8 * MIB));
        writer.join().unwrap();
    }
}

#[test]
fn a_shutdown_lets_a_handle_that_waits_for_room_finish_its_stream() {
    let mut it = witnessed(Witness::plain);
    let handle = it.act(|cx| cx.channel_handle());
    handle.wait_writable().unwrap();
    it.simulation.handle().shutdown(MINUTE);
    for _ in 0..5 {
        it.after(millis(500));
        handle.write(b"part ").unwrap();
    }
    handle.close();
    it.after(millis(1));
    assert_eq!((it.output(), it.peer.saw_eof()), ("part ".repeat(5), true));
}
