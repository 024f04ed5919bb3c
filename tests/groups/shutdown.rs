//! Graceful shutdown: what finishes, what is cut, and what does not hold it up.

use crate::fixtures::*;
use crate::*;
use loopwright::{Builder, Dropped, LoopContext, Reply, Settings};
use std::io::Write;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// A client on loop 0 that is owed the reply, which writes `answer` or `dropped`.
fn owed(group: &EventLoopGroup) -> (TcpStream, Reply<()>, Events) {
    let (replies, asked) = mpsc::channel();
    let (address, events) = serve_probe(group, on_loop(0), move |probe| {
        let replies = replies.clone();
        probe.on("open", move |cx| {
            let reply = cx.reply(|_: &mut Probe, cx, answer: Result<(), Dropped>| {
                cx.write(answer.map_or(b"dropped", |()| b"answer"));
                Ok(())
            });
            replies.send(reply).unwrap();
        })
    });
    let client = connect(address);
    events.expect(&["open"]);
    (client, asked.recv_timeout(PATIENCE).unwrap(), events)
}

#[test]
fn accepting_ends_and_owed_replies_and_output_finish() {
    in_child_process(|| {
        let group = EventLoopGroup::new(2).unwrap();
        let (mut waiting, reply, events) = owed(&group);
        let download = |probe: Probe| probe.on("open", |cx| _ = cx.write(&pattern(16 * MIB)));
        let (address, downloads) = serve_probe(&group, on_loop(1), download);
        let mut slow = connect(&address);
        downloads.expect(&["open"]);
        group.loops()[1].schedule(HOUR, |_| {}).unwrap();

        group.shutdown(HOUR);
        events.expect(&["shutdown"]);
        downloads.expect(&["shutdown"]);
        assert_refused(&address);
        let error = group.listen(LOOPBACK, |_| Echo).unwrap_err();
        assert_eq!(error.to_string(), "cannot listen: the loop is shutting down");
        group.loops().iter().for_each(wait_until_idle);
        reply.send(());
        assert_eq!(read_all(&mut waiting), b"answer");
        assert!(read_all(&mut slow) == pattern(16 * MIB));
        drop((waiting, slow));
        stop(group);
        assert_eq!(events.take(), ["close shutdown"]);
        assert_eq!(downloads.take(), ["writable", "close shutdown"]);
    });
}

#[test]
fn an_otherwise_empty_loop_stays_to_answer() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut client, reply, events) = owed(&group);
    group.shutdown(HOUR);
    events.expect(&["shutdown"]);
    wait_until_idle(&group.loops()[1]);
    group.loops()[1].schedule(millis(20), |_| reply.send(())).unwrap();
    assert_eq!(read_all(&mut client), b"answer");
}

#[test]
fn idle_connections_whose_peers_never_close_do_not_hold_it_up() {
    let settings = Settings::default().close_timeout(Duration::MAX);
    let group = Builder::new().settings(settings).spawn(2, |_| ()).unwrap();
    let (address, events) = serve_probe(&group, Placement::RoundRobin, |probe| probe);
    let mut clients = [(); 4].map(|()| connect(&address));
    events.expect(&["open"; 4]);
    stop(group);
    assert_eq!(events.take().iter().filter(|it| *it == "close shutdown").count(), 4);
    clients.iter_mut().for_each(|client| assert_eq!(read_all(client), b""));
}

#[test]
fn the_rest_is_cut_at_the_deadline_which_a_later_call_can_only_bring_forward() {
    let group = EventLoopGroup::new(2).unwrap();
    let (mut waiting, _reply, events) = owed(&group);
    let download = |probe: Probe| probe.on("open", |cx| _ = cx.write(&pattern(32 * MIB)));
    let (address, downloads) = serve_probe(&group, on_loop(1), download);
    let mut stuck = connect(address);
    downloads.expect(&["open"]);
    group.shutdown(Duration::MAX);
    events.expect(&["shutdown"]);
    let start = Instant::now();
    group.shutdown(millis(100));
    group.shutdown(HOUR);
    block_on(group.ended());
    assert!(start.elapsed() >= millis(100));
    events.expect(&["close shutdown_deadline"]);
    downloads.expect(&["shutdown", "close shutdown_deadline"]);
    assert_reset(&mut waiting);
    assert_reset(&mut stuck);
    group.join().unwrap();
}

#[test]
fn a_handler_may_keep_serving_after_on_shutdown() {
    let group = EventLoopGroup::new(2).unwrap();
    let linger =
        |probe: Probe| probe.read(|cx, input| Echo.on_read(cx, input)).on("shutdown", |_| {});
    let (address, events) = serve_probe(&group, on_loop(1), linger);
    let mut client = connect(address);
    events.expect(&["open"]);
    group.loops()[0].shutdown(HOUR);
    events.expect(&["shutdown"]);
    ping(&mut client);
    client.write_all(b"last").unwrap();
    client.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(read_all(&mut client), b"last");
    stop(group);
    assert_eq!(events.take(), ["eof", "close eof"]);
}

#[test]
fn work_begun_by_the_last_close_hops_to_its_end_however_long_the_drain_was() {
    fn hop(cx: &mut LoopContext<'_>, left: usize, events: Events) {
        let Some(left) = left.checked_sub(1) else { return events.push("arrived") };
        thread::sleep(millis(1));
        cx.group().loops()[left % 3].execute(move |cx| hop(cx, left, events)).unwrap();
    }
    let (group, hops) = (EventLoopGroup::new(3).unwrap(), Events::new());
    let arrivals = hops.clone();
    let (address, events) = serve_probe(&group, on_loop(0), move |probe| {
        let arrivals = arrivals.clone();
        probe.on("shutdown", |_| {}).on("close", move |cx| hop(cx, 12, arrivals.clone()))
    });
    let client = connect(address);
    events.expect(&["open"]);
    group.shutdown(HOUR);
    (0..600).for_each(|number| ask(&group.loops()[number % 3], |_| ()));
    drop(client);
    stop(group);
    assert_eq!(hops.take(), ["arrived"]);
}

#[test]
fn tasks_that_renew_themselves_on_every_loop_do_not_hold_it_up() {
    fn dawdle(cx: &mut LoopContext<'_>) {
        thread::sleep(millis(2));
        let _ = cx.handle().execute(dawdle);
    }
    let group = EventLoopGroup::new(8).unwrap();
    group.loops().iter().for_each(|handle| ask(handle, dawdle));
    stop(group);
}

#[test]
fn tasks_accepted_before_it_all_run_even_without_grace() {
    let (group, (ran, runs)) = (EventLoopGroup::new(1).unwrap(), mpsc::channel());
    let held = hold(&group.loops()[0]);
    for number in 0..10_000 {
        let ran = ran.clone();
        group.loops()[0].execute(move |_| ran.send(number).unwrap()).unwrap();
    }
    group.shutdown(Duration::ZERO);
    drop(held);
    group.join().unwrap();
    assert!(runs.try_iter().eq(0..10_000));
}

#[test]
fn deferred_tasks_and_due_timers_from_before_it_run_while_every_loop_still_takes_work() {
    type Work = Box<dyn FnOnce(&mut LoopContext<'_>)>;
    let ways: [fn(&mut LoopContext<'_>, Work); 2] =
        [|cx, work| cx.defer(work), |cx, work| _ = cx.schedule(Duration::ZERO, work)];
    for queue in ways {
        let (group, events) = (EventLoopGroup::new(2).unwrap(), Events::new());
        let arrivals = events.clone();
        ask(&group.loops()[0], move |cx| {
            // Each takes a turn of its own, and there are more than later tasks would get.
            for arrivals in vec![arrivals; 100] {
                let pass_on = |cx: &mut LoopContext<'_>| {
                    thread::sleep(millis(1));
                    cx.group().loops()[1].execute(move |_| arrivals.push("arrived")).unwrap();
                };
                queue(cx, Box::new(pass_on));
            }
            assert!(!cx.is_shutting_down());
            cx.group().shutdown(HOUR);
            assert!(cx.is_shutting_down());
        });
        stop(group);
        assert_eq!(events.take().len(), 100);
    }
}

#[test]
fn no_task_runs_after_one_that_fails_the_loop_in_its_last_moment() {
    let mut event_loop = loopwright::EventLoop::with_state(0).unwrap();
    let handle = event_loop.handle();
    // It uses up the turn, so the others are left for the end.
    handle.execute(|_| thread::sleep(millis(2))).unwrap();
    let fail = |cx: &mut LoopContext<'_, u32>| {
        cx.defer(|cx| *cx.state() += 1);
        cx.fail_loop(io::Error::other("corrupt"));
    };
    handle.execute(fail).unwrap();
    handle.execute(|cx| *cx.state() += 1).unwrap();
    handle.shutdown(Duration::ZERO);
    assert_eq!(event_loop.run().unwrap_err().to_string(), "corrupt");
    assert_eq!(*event_loop.state(), 0);
}

#[test]
fn the_loops_sleep_until_the_accepted_blocking_jobs_have_finished() {
    let group = Builder::new().blocking_threads(1).spawn(2, |_| ()).unwrap();
    let ((release, released), (done, results)) = (mpsc::channel::<()>(), mpsc::channel());
    ask(&group.loops()[0], move |cx| {
        cx.spawn_blocking(move || released.recv().expect("on purpose")).unwrap();
        for number in 0..40 {
            let (other, done) = (cx.group().loops()[1].clone(), done.clone());
            let job = move || other.execute(move |_| done.send(number).unwrap()).unwrap();
            cx.spawn_blocking(job).unwrap();
        }
    });
    group.shutdown(HOUR);
    group.loops().iter().for_each(wait_until_idle);
    assert!(group.loops().iter().all(|it| it.is_alive()));
    drop(release);
    stop(group);
    assert!(results.try_iter().eq(0..40));
}

#[test]
fn one_warning_counts_the_blocking_jobs_that_outlast_the_grace() {
    in_child_process(|| {
        let log = Log::capture();
        let group = Builder::new().blocking_threads(1).spawn(3, |_| ()).unwrap();
        let (_release, released) = mpsc::channel::<()>();
        ask(&group.loops()[0], move |cx| {
            cx.spawn_blocking(move || _ = released.recv()).unwrap();
            (0..4).for_each(|_| cx.spawn_blocking(|| {}).unwrap());
        });
        group.shutdown(millis(10));
        group.join().unwrap();
        assert_eq!([log.count("blocking jobs"), log.count("5 of its blocking jobs")], [1, 1]);
    });
}
