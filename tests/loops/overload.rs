//! Under overload, backlogs stay bounded, and the channel that causes work is the one that is slowed.

use crate::fixtures::*;
use crate::support::*;
use loopwright::testing::Simulation;
use loopwright::{Builder, ChannelId, Context, LoopContext, Settings};
use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

type Work = Box<dyn FnOnce(&mut LoopContext<'_>)>;

/// Each byte of input causes one piece of work, far more in a turn than a turn can run.
fn assert_backlog_is_bounded(cause: fn(&mut Context<'_>, Work)) {
    let (mut simulation, backlog) = (Simulation::new().unwrap(), Rc::new(Cell::new(0)));
    let peers = [(); 9].map(|()| {
        let backlog = Rc::clone(&backlog);
        simulation.open(Probe::new(&Events::new()).read(move |cx, input| {
            for _ in input {
                let backlog = Rc::clone(&backlog);
                backlog.set(backlog.get() + 1);
                cause(cx, Box::new(move |_| backlog.set(backlog.get() - 1)));
            }
            cx.write(b"ok");
            Ok(input.len())
        }))
    });
    let [modest, floods @ ..] = &peers;
    for _ in 0..100 {
        for flood in floods.iter().filter(|flood| flood.unread_bytes() == 0) {
            flood.send([0; 2000]);
        }
        modest.send([0]);
        simulation.turn();
        assert_eq!(modest.take_output(), b"ok");
        // Without back-pressure it would grow by 12,000 a turn.
        assert!(backlog.get() < 60_000, "{}", backlog.get());
    }
    simulation.settle();
    assert_eq!(backlog.get(), 0);
    for flood in floods {
        assert_eq!(flood.unread_bytes(), 0);
        assert!(flood.take_output().len() >= 2 * 15, "a flood got too small a share");
    }
}

#[test]
fn clients_that_set_timers_faster_than_they_fire_are_paused() {
    assert_backlog_is_bounded(|cx, work| _ = cx.schedule(Duration::ZERO, work));
}

#[test]
fn clients_that_defer_tasks_faster_than_they_run_are_paused() {
    assert_backlog_is_bounded(|cx, work| cx.defer(work));
}

#[test]
fn a_small_request_goes_before_downloads_which_then_send_in_small_steps() {
    let (mut simulation, order) = (Simulation::new().unwrap(), Events::new());
    let downloads = [(); 10].map(|()| {
        let order = order.clone();
        simulation.open(Probe::new(&Events::new()).on("writable", move |cx| {
            order.push("download");
            cx.write(&[0; 100 * KIB]);
            cx.write(&[0; 100 * KIB]);
        }))
    });
    let queued = simulation.open(Probe::new(&Events::new()));
    let seen = order.clone();
    let small = simulation.open(Probe::new(&Events::new()).read(move |_, input| {
        seen.push("small");
        Ok(input.len())
    }));
    let content = loopwright::Bytes::from(vec![0; 32 * MIB]);
    for (peer, len) in downloads.iter().map(|it| (it, 100 * KIB)).chain([(&queued, 32 * MIB)]) {
        simulation.context().channel(peer.id()).unwrap().write_shared(&content.slice(..len));
    }
    for round in 0..5 {
        small.send("ping");
        simulation.turn();
        let (events, sent) = (order.take(), queued.take_output().len());
        assert!(downloads.iter().all(|download| !download.take_output().is_empty()));
        if round > 0 {
            assert_eq!((&*events[0], sent), ("small", 64 * KIB));
        }
    }
}

#[test]
fn a_request_is_served_in_the_middle_of_a_long_pass_over_changed_channels() {
    let (order, ids) = (Events::new(), Arc::new(Mutex::new(Vec::<ChannelId>::new())));
    let (seen, opened, (gate, passed)) =
        (order.clone(), Arc::clone(&ids), std::sync::mpsc::channel());
    let passed = Arc::new(Mutex::new(passed));
    let server = Server::start(move || {
        let (read, closed, opened) = (seen.clone(), seen.clone(), Arc::clone(&opened));
        let passed = Arc::clone(&passed);
        Probe::new(&Events::new())
            .on("open", move |cx| opened.lock().unwrap().push(cx.id()))
            .on("close", move |_| {
                closed.push("slow close");
                _ = passed.lock().unwrap().recv();
                thread::sleep(millis(1));
            })
            .read(move |_, input| {
                read.push("request");
                Ok(input.len())
            })
    });
    let _crowd = [(); 20].map(|()| server.connect());
    wait_until("all are open", || ids.lock().unwrap().len() == 20);
    let crowd = ids.lock().unwrap().clone();
    let mut client = server.connect();
    wait_until("it is open", || ids.lock().unwrap().len() == 21);
    ask(&server.handle, |cx| crowd.into_iter().for_each(|id| cx.channel(id).unwrap().abort()));
    order.expect(&["slow close"]);
    client.write_all(b"ping").unwrap();
    drop(gate as std::sync::mpsc::Sender<()>);
    let mut events = Vec::new();
    wait_until("the pass has ended", || {
        events.extend(order.take());
        events.len() == 20
    });
    assert_ne!(events[19], "request");
}

#[test]
fn clients_whose_asks_set_timers_faster_than_they_fire_are_paused() {
    let builder = Builder::new().settings(Settings::default().max_owed_replies(4));
    let mut simulation = Simulation::of(builder.build(()).unwrap());
    let backlog = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&backlog);
    let peer = simulation.open(Probe::new(&Events::new()).read(move |cx, _| {
        let count = Arc::clone(&count);
        let set_timers = move |cx: &mut LoopContext<'_>| {
            for _ in 0..5000 {
                let count = Arc::clone(&count);
                count.fetch_add(1, Relaxed);
                cx.schedule(Duration::ZERO, move |_| _ = count.fetch_sub(1, Relaxed));
            }
        };
        cx.ask(0, set_timers, |_: &mut Probe, _, _| Ok(()));
        Ok(1)
    }));
    peer.send([0; 100]);
    for _ in 0..60 {
        simulation.turn();
        assert!(backlog.load(Relaxed) <= 40_000);
    }
    simulation.settle();
    assert_eq!((backlog.load(Relaxed), peer.unread_bytes()), (0, 0));
}

#[test]
fn a_slow_handler_gets_its_input_in_small_pieces_while_requests_come() {
    let (mut event_loop, lens) = (loopwright::EventLoop::new().unwrap(), Events::new());
    let seen = lens.clone();
    let handler = move |_: &_| {
        let seen = seen.clone();
        Probe::new(&Events::new()).read(move |_, input| {
            if input[0] == b's' {
                seen.push(input.len().to_string());
                thread::sleep(millis(1));
            }
            Ok(input.len())
        })
    };
    let address = event_loop.listen(LOOPBACK, handler).unwrap();
    let (mut slow, mut quick) = (connect(&address), connect(&address));
    quick.set_nodelay(true).unwrap();
    wait_until("it reads 1 KiB", || {
        slow.write_all(&[b's'; 2 * KIB]).unwrap();
        quick.write_all(b"ping").unwrap();
        event_loop.turn(Some(PATIENCE)).unwrap();
        lens.take() == ["1024"]
    });
}

#[test]
fn a_crowd_of_slow_requests_is_spread_over_turns() {
    let (mut event_loop, reads) = (loopwright::EventLoop::new().unwrap(), Events::new());
    let seen = reads.clone();
    let handler = move |_: &_| {
        let seen = seen.clone();
        Probe::new(&Events::new()).read(move |_, input| {
            seen.push("read");
            thread::sleep(millis(1));
            Ok(input.len())
        })
    };
    let address = event_loop.listen(LOOPBACK, handler).unwrap();
    let mut clients = [(); 60].map(|()| connect(&address));
    while event_loop.handle().metrics().open_channels < 60 {
        event_loop.turn(Some(PATIENCE)).unwrap();
    }
    clients.iter_mut().for_each(|client| client.write_all(b"x").unwrap());
    event_loop.turn(Some(PATIENCE)).unwrap();
    assert!(reads.take().len() <= 16);
}
