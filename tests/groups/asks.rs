//! Asking other loops, and broadcasting to all.

use crate::fixtures::*;
use crate::support::*;
use crate::{fail, on_loop, serve_probe};
use allocation_counter::measure;
use loopwright::testing::Simulation;
use loopwright::{Builder, Context, Dropped, EventLoopGroup, Placement, Refusal, Settings};
use std::io::{self, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

fn loops(count: usize) -> EventLoopGroup {
    Builder::new().spawn(count, |_| ()).unwrap()
}

/// Writes the answer, or `?` if there is none.
fn write_answer(_: &mut Probe, cx: &mut Context<'_>, byte: Result<u8, Dropped>) -> io::Result<()> {
    cx.write(&[byte.unwrap_or(b'?')]);
    Ok(())
}

/// Echoes each byte by way of the loop that the byte selects, and at once if that is its own.
fn echo_by_asking(probe: Probe) -> Probe {
    probe.read(|cx, input| {
        let byte = input[0];
        match usize::from(byte) % cx.group().loops().len() {
            to if to == cx.index() => drop(cx.write(&[byte])),
            // Two kinds of closure share each batch.
            to if byte > 127 => cx.ordered_ask(to, move |_| byte, write_answer),
            to => cx.ordered_ask(to, move |_| (byte, [0_u64; 32]).0, write_answer),
        }
        Ok(1)
    })
}

#[test]
fn loops_that_ask_each_other_keep_every_clients_order_even_at_a_tiny_queue_limit() {
    let group = Builder::new().task_queue_limit(1).spawn(4, |_| ()).unwrap();
    let (address, _events) = serve_probe(&group, Placement::RoundRobin, echo_by_asking);
    let input = pattern(20_000);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(exchange(&address, &input) == input));
        }
    });
    stop(group);
}

#[test]
fn asks_tasks_and_a_migration_reach_a_loop_in_their_senders_order() {
    let (group, order) = (loops(2), Events::new());
    let seen = order.clone();
    let (address, _events) = serve_probe(&group, on_loop(0), move |probe| {
        let seen = seen.clone();
        probe.on("open", move |cx| {
            let note = |what: &'static str| {
                let seen = seen.clone();
                move |_: &mut loopwright::LoopContext<'_>| seen.push(what)
            };
            cx.ask(1, note("first ask"), |_: &mut Probe, _, _| Ok(()));
            cx.group().loops()[1].execute(note("task")).unwrap();
            cx.ask(1, note("second ask"), |_: &mut Probe, _, _| Ok(()));
            let seen = seen.clone();
            cx.migrate(1, move |_| {
                seen.push("migration");
                Echo
            });
        })
    });
    ping(&mut connect(&address));
    order.expect(&["first ask", "task", "second ask", "migration"]);
    stop(group);
}

#[test]
fn a_panic_or_a_dead_loop_answers_with_dropped_and_costs_no_other_ask() {
    let group = loops(3);
    fail(&group, 2);
    let (address, _events) = serve_probe(&group, on_loop(0), |probe| {
        probe.on("open", |cx| {
            for (to, byte) in [(1, b'a'), (1, b'!'), (2, b'x'), (1, b'b'), (0, b'c')] {
                let work = move |_: &mut loopwright::LoopContext<'_>| {
                    assert_ne!(byte, b'!', "on purpose");
                    byte
                };
                cx.ordered_ask(to, work, write_answer);
            }
            cx.close();
        })
    });
    assert_eq!(read_all(&mut connect(&address)), b"a??bc");
}

#[test]
fn a_loop_that_fails_in_mid_batch_answers_what_it_has_done() {
    let group = loops(2);
    let (address, _events) = serve_probe(&group, on_loop(0), |probe| {
        probe.on("open", |cx| {
            for byte in *b"a!b" {
                let work = move |cx: &mut loopwright::LoopContext<'_>| {
                    if byte == b'!' {
                        cx.fail_loop(io::Error::other("on purpose"));
                    }
                    byte
                };
                cx.ordered_ask(1, work, write_answer);
            }
            cx.close();
        })
    });
    assert_eq!(read_all(&mut connect(&address)), b"a!?");
}

#[test]
fn a_stuck_loop_pauses_the_asker_and_holds_back_only_what_follows_its_answer() {
    let group = Builder::new().settings(Settings::default().max_owed_replies(10)).spawn(2, |_| ());
    let group = group.unwrap();
    let (address, _events) = serve_probe(&group, on_loop(0), echo_by_asking);
    let (mut client, release) = (connect(&address), hold(&group.loops()[1]));
    client.write_all(&[&[0][..], &[1; 1000]].concat()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_exactly(&mut client, 1), [0]);
    // The task that holds the loop is pending too.
    assert_eq!(group.loops()[1].metrics().pending_tasks, 11);
    group.shutdown(HOUR);
    drop(release);
    assert_eq!(read_all(&mut client), [1; 1000]);
    stop(group);
}

#[test]
fn the_work_of_a_channel_that_has_ended_runs_and_its_callbacks_are_dropped() {
    let (mut simulation, runs, held) = (Simulation::new().unwrap(), Events::new(), Rc::new(()));
    let (seen, copy) = (runs.clone(), Rc::clone(&held));
    let ask_twice = move |cx: &mut Context<'_>| {
        for _ in 0..2 {
            let (work, then, copy) = (seen.clone(), seen.clone(), Rc::clone(&copy));
            let fail = move |_: &mut Probe, cx: &mut Context<'_>, _| {
                then.push(format!("then {}", Rc::strong_count(&copy) > 1));
                cx.abort();
                Ok(())
            };
            cx.ask(0, move |_| work.push("work"), fail);
        }
    };
    simulation
        .open(Probe::new(&Events::new()).on("open", ask_twice.clone()).on("close", ask_twice));
    runs.expect(&["work", "work", "then true", "work", "work"]);
    assert_eq!(Rc::strong_count(&held), 1);
}

#[test]
fn the_answers_to_a_pipeline_leave_together() {
    let mut simulation = Simulation::new().unwrap();
    let peer = simulation.open(Probe::new(&Events::new()).read(|cx, input| {
        cx.write(b"here ");
        cx.ordered_ask(0, |_| b'x', write_answer);
        Ok(input.len())
    }));
    peer.send("go");
    let sends = (0..5).map(|_| (simulation.turn(), peer.take_output()).1);
    assert_eq!(Vec::from_iter(sends.filter(|bytes| !bytes.is_empty())), [b"here x"]);
}

#[test]
fn an_ask_allocates_nothing() {
    let builder = Builder::new().settings(Settings::default().max_owed_replies(1000));
    let mut simulation = Simulation::of(builder.build(()).unwrap());
    let peer = simulation.open(Probe::new(&Events::new()).read(|cx, input| {
        for &byte in input {
            cx.ordered_ask(0, move |_| (byte, [0_u64; 32]).0, write_answer);
            cx.write(b",");
        }
        Ok(input.len())
    }));
    let [_, _, one, many] = [500, 500, 1, 500].map(|count| {
        peer.send("x".repeat(count));
        let allocated = measure(|| assert!(simulation.settle()));
        assert_eq!(peer.take_output(), "x,".repeat(count).as_bytes());
        allocated.count_total
    });
    assert!(many <= one, "{many} allocations for 500 asks, and {one} for one");
}

#[test]
fn a_batch_of_slow_work_is_spread_over_turns() {
    let group = loops(2);
    let (address, _events) = serve_probe(&group, on_loop(0), |probe| {
        probe.on("open", |cx| {
            for _ in 0..10 {
                let work = |cx: &mut loopwright::LoopContext<'_>| {
                    thread::sleep(millis(2));
                    cx.handle().metrics().turns as u8
                };
                cx.ordered_ask(1, work, write_answer);
            }
        })
    });
    let turns = read_exactly(&mut connect(&address), 10);
    assert!(turns.windows(2).all(|pair| pair[0] != pair[1]), "{turns:?}");
    stop(group);
}

#[test]
fn a_broadcast_runs_on_every_live_loop_or_on_none() {
    let group = Builder::new().task_queue_limit(8).spawn(4, |_| 0).unwrap();
    group.loops()[3].execute(|cx| cx.fail_loop(io::Error::other("on purpose"))).unwrap();
    let release = hold(&group.loops()[1]);
    let broadcast =
        || ask(&group.loops()[0], |cx| cx.broadcast(|cx| *cx.state() += 1).map_err(|it| it.reason));
    let mut accepted = 0;
    while group.loops()[1].metrics().pending_tasks < 8 {
        accepted += i32::from(broadcast().is_ok());
    }
    assert_eq!(broadcast(), Err(Refusal::Full));
    drop(release);
    for live in &group.loops()[..3] {
        wait_until("it has run them", || live.metrics().pending_tasks == 0);
        assert_eq!(ask(live, |cx| *cx.state()), accepted);
    }
}

/// Floods a server whose `on_read` passes the input's length to loop 1 by `send`, while that is stuck.
fn assert_flood_is_held_back(send: fn(&mut Context<'_>, Arc<AtomicUsize>, usize)) {
    const FLOOD_BYTES: usize = 64 * MIB;
    let (group, done) =
        (Builder::new().task_queue_limit(16).spawn(2, |_| ()).unwrap(), Arc::default());
    let count = Arc::clone(&done);
    let (address, _events) = serve_probe(&group, on_loop(0), move |probe| {
        let count = Arc::clone(&count);
        probe.read(move |cx, input| {
            send(cx, Arc::clone(&count), input.len());
            Ok(input.len())
        })
    });
    let (mut flood, release) = (connect(&address), hold(&group.loops()[1]));
    let sender = thread::spawn(move || flood.write_all(&vec![0; FLOOD_BYTES]).unwrap());
    wait_until("the queue is full", || group.loops()[1].metrics().pending_tasks > 16);
    wait_until_idle(&group.loops()[0]);
    assert!(group.loops()[0].metrics().received_bytes < 8 * MIB as u64);
    assert_eq!(exchange(&address, b"x"), b"", "a newcomer is not refused");
    drop(release);
    sender.join().unwrap();
    wait_until("all has been passed on", || done.load(Relaxed) == FLOOD_BYTES + 1);
    stop(group);
}

#[test]
fn a_client_whose_tasks_another_loop_cannot_keep_up_with_is_paused() {
    assert_flood_is_held_back(|cx, done, len| {
        cx.group().loops()[1].execute(move |_| _ = done.fetch_add(len, Relaxed)).unwrap();
    });
}

#[test]
fn a_client_whose_broadcasts_another_loop_cannot_keep_up_with_is_paused() {
    assert_flood_is_held_back(|cx, done, len| {
        cx.broadcast(move |cx| _ = done.fetch_add(len * cx.index(), Relaxed)).unwrap();
    });
}

#[test]
fn a_client_that_waits_for_a_loop_goes_on_when_that_fails() {
    let group = loops(2);
    let (address, _events) = serve_probe(&group, on_loop(0), |probe| {
        probe.read(|cx, input| {
            (0..100).for_each(|_| drop(cx.group().loops()[1].execute(|_| {})));
            cx.write(input);
            Ok(input.len())
        })
    });
    let (mut client, release) = (connect(&address), hold(&group.loops()[1]));
    group.loops()[1].execute(|cx| cx.fail_loop(io::Error::other("on purpose"))).unwrap();
    (0..2).for_each(|_| ping(&mut client));
    client.write_all(b"late").unwrap();
    wait_until_idle(&group.loops()[0]);
    assert_eq!(group.loops()[0].metrics().received_bytes, 8);
    drop(release);
    assert_eq!(read_exactly(&mut client, 4), b"late");
}

#[test]
fn tasks_that_are_sent_from_an_answer_or_a_deferred_task_pause_their_client_too() {
    fn send(cx: &mut loopwright::LoopContext<'_>, done: Arc<AtomicUsize>, len: usize) {
        cx.group().loops()[1].execute(move |_| _ = done.fetch_add(len, Relaxed)).unwrap();
    }
    assert_flood_is_held_back(|cx, done, len| cx.defer(move |cx| send(cx, done, len)));
    assert_flood_is_held_back(|cx, done, len| {
        let pass_on = move |_: &mut Probe, cx: &mut Context<'_>, _| {
            send(cx, done, len);
            Ok(())
        };
        cx.ask(0, |_| (), pass_on);
    });
}

#[test]
fn a_crowd_of_short_connections_cannot_fill_a_queue_past_twice_its_limit() {
    let (group, accepted) =
        (Builder::new().task_queue_limit(100).spawn(2, |_| ()).unwrap(), Events::new());
    let seen = accepted.clone();
    let (address, _events) = serve_probe(&group, on_loop(0), move |probe| {
        let seen = seen.clone();
        probe.read(move |cx, input| {
            let results = (0..50).map(|_| cx.group().loops()[1].execute(|_| {}));
            results.flatten().for_each(|()| seen.push("task"));
            Ok(input.len())
        })
    });
    let release = hold(&group.loops()[1]);
    (0..20).for_each(|_| drop(exchange(&address, b"x")));
    assert!((101..=200).contains(&accepted.take().len()));
    drop(release);
    stop(group);
}
