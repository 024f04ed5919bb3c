//! A handler hears at once that its channel is ending, and may still say goodbye.

use crate::common::*;
use crate::states::*;
use loopwright::codec::{FrameHandler, Framed, Lines};

/// Says goodbye in `on_closing`, and reports `refused` if it cannot.
fn polite(events: &Events) -> Witness {
    let seen = events.clone();
    Witness::plain(events).last_words(move |cx| {
        if !cx.write(b"bye") {
            seen.push("refused");
        }
    })
}

#[test]
fn on_closing_comes_once_before_on_close_however_a_channel_ends() {
    let endings: [Step; 7] = [
        |it| it.peer.shutdown_write(),
        |it| it.peer.reset(),
        |it| it.act(|cx| cx.close()),
        |it| it.act(|cx| cx.abort()),
        |it| it.act(|cx| cx.channel_handle().close()),
        |it| it.simulation.handle().shutdown(MINUTE),
        |it| it.simulation = Simulation::new().unwrap(),
    ];
    in_every_state(|state| {
        for (index, end) in endings.into_iter().enumerate() {
            let (mut it, _replies) = state.enter(Settings::default());
            end(&mut it);
            let events = it.after(HOUR);
            let words = events.iter().filter_map(|event| event.split(' ').next());
            let ending = Vec::from_iter(words.filter(|word| word.starts_with("clos")));
            assert_eq!(ending, ["closing", "close"], "ending {index}: {events:?}");
            assert!(events.last().unwrap().starts_with("close "), "ending {index}: {events:?}");
        }
    });
}

#[test]
fn a_handler_hears_at_once_of_a_reset_in_every_state() {
    in_every_state(|state| {
        let (mut it, mut replies) = state.enter(Settings::default());
        it.peer.send("x");
        it.peer.reset();
        if state == State::HandingOver {
            // The input belongs to the successor, which takes over once the worker has given up.
            it.simulation.settle();
            replies.retain(|reply| !reply.is_closed());
            return assert_eq!(it.settled(), ["close replaced"]);
        }
        let wanted = if state.is_closing() { "close reset" } else { "closing reset" };
        let events = it.settled();
        assert!(events.contains(&wanted.into()), "{events:?}");
    });
}

#[test]
fn a_handler_hears_at_once_of_a_fin_in_every_state() {
    in_every_state(|state| {
        let (mut it, _replies) = state.enter(Settings::default());
        it.peer.shutdown_write();
        let events = it.settled();
        let count = events.iter().filter(|it| ["eof", "hangup"].contains(&it.as_str())).count();
        assert!(count == 1 || state.is_closing() || state.is_relayed(), "{events:?}");
    });
}

#[test]
fn on_hangup_comes_once_and_the_input_and_the_eof_still_follow() {
    let mut it =
        witnessed(|events| Witness::new(events, bytewise(events, |cx, _| cx.pause_reading())));
    it.send("ab");
    it.peer.shutdown_write();
    assert_eq!(it.after(MINUTE), ["a", "hangup"]);
    it.act(|cx| cx.resume_reading());
    assert_eq!(it.after(MINUTE), ["b"]);
    it.act(|cx| cx.resume_reading());
    assert_eq!(it.settled(), ["eof", "closing eof", "close eof"]);
}

#[test]
fn on_hangup_comes_when_a_pause_begins_after_the_fin_arrived() {
    let mut it =
        witnessed(|events| Witness::new(events, bytewise(events, |cx, _| cx.pause_reading())));
    it.peer.send("ab");
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["a", "hangup"]);
}

#[test]
fn a_channel_that_is_reading_gets_no_hangup() {
    let mut it = witnessed(Witness::plain);
    it.peer.send("request");
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["eof", "closing eof", "close eof"]);
}

#[test]
fn an_error_from_on_hangup_closes_the_channel() {
    let mut it = witnessed(|events| Witness::plain(events).failing_in("hangup"));
    it.act(|cx| cx.pause_reading());
    it.peer.send("unread");
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["hangup", "closing handler", "close handler"]);
}

/// Not every system shows the end of a stream behind unread input.
#[cfg(target_os = "linux")]
#[test]
fn a_real_fin_is_heard_behind_input_that_waits() {
    let events = Events::new();
    let seen = events.clone();
    let server = Server::start(move || {
        Witness::new(&seen, Probe::new(&seen).on("open", |cx| cx.pause_reading()))
    });
    let mut client = server.connect();
    client.write_all(b"unread").unwrap();
    events.expect(&["open"]);
    wait_until_idle(&server.handle);
    client.shutdown(Shutdown::Write).unwrap();
    events.expect(&["hangup"]);
    wait_until_idle(&server.handle);
    assert_eq!(events.take(), NOTHING);
}

#[test]
fn a_handler_hears_at_once_of_its_own_error_although_the_peer_stays_silent() {
    let mut it = witnessed(|events| polite(events).failing_in("read"));
    it.send("bad");
    assert_eq!(it.settled(), ["closing handler"]);
    assert_eq!((it.output(), it.peer.saw_eof()), ("bye".into(), true));
    assert_eq!(it.after(seconds(30)), ["close handler"]);
}

#[test]
fn last_words_are_delivered_whoever_began_the_close() {
    let beginnings: [(&str, Step); 5] = [
        ("closed", |it| it.act(|cx| cx.close())),
        ("closed", |it| it.act(|cx| cx.channel_handle().close())),
        ("eof", |it| it.peer.shutdown_write()),
        ("shutdown", |it| it.simulation.handle().shutdown(HOUR)),
        ("idle_timeout", |it| _ = it.simulation.advance(MINUTE)),
    ];
    for (label, begin) in beginnings {
        let mut it = witnessed_with(Settings::default().idle_timeout(Idle::Read, MINUTE), polite);
        begin(&mut it);
        let events = it.settled();
        assert!(events.contains(&format!("closing {label}")), "{label}: {events:?}");
        assert_eq!((it.output(), it.peer.saw_eof()), ("bye".into(), true), "{label}");
    }
}

#[test]
fn last_words_go_out_behind_owed_replies_and_what_handles_have_accepted() {
    for is_ordered in [false, true] {
        let mut it = witnessed(polite);
        let reply = it.act(move |cx| {
            cx.channel_handle().write(b"pushed ").unwrap();
            (ask(cx, is_ordered), cx.close()).0
        });
        assert_eq!(it.settled(), ["closing closed"]);
        reply.send("answer ".into());
        let output = it.output();
        assert!(output.ends_with(" bye") && output.len() == "pushed answer bye".len(), "{output}");
        assert!(it.peer.saw_eof());
    }
}

#[test]
fn last_words_go_out_behind_a_reply_that_an_owed_reply_asks_for() {
    let mut it = witnessed(polite);
    let first = it.act(|cx| {
        let then = |_: &mut Probe, cx: &mut Context<'_>, _| {
            ask(cx, true).send("second ".into());
            Ok(())
        };
        (cx.reply(then), cx.close()).0
    });
    first.send(());
    assert_eq!(it.output(), "second bye");
}

#[test]
fn last_words_are_refused_after_a_failure_an_abort_or_the_end_of_output() {
    let endings: [Step; 3] = [
        |it| it.peer.reset(),
        |it| it.act(|cx| cx.abort()),
        |it| it.act(|cx| _ = (cx.shutdown_write(), cx.close())),
    ];
    for end in endings {
        let mut it = witnessed(polite);
        end(&mut it);
        assert_eq!(it.settled()[1], "refused");
        assert_eq!(it.output(), "");
    }
}

#[test]
fn on_closing_may_abort_or_panic() {
    let mut it = witnessed(|events| Witness::plain(events).last_words(|cx| cx.abort()));
    it.act(|cx| cx.close());
    assert_eq!(it.settled(), ["closing closed", "close aborted"]);
    assert!(it.peer.saw_reset() && !it.peer.saw_eof());

    let mut it = witnessed(|events| Witness::plain(events).last_words(|_| panic!("on purpose")));
    it.simulation.allow_panics();
    it.act(|cx| cx.close());
    assert_eq!(it.settled(), ["closing closed", "close panicked"]);
    assert!(it.peer.saw_reset() && !it.peer.saw_eof());
}

#[test]
fn on_closing_comes_for_a_channel_that_never_opened() {
    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    simulation.context().connect("upstream:1", Witness::plain(&events));
    simulation.next_connect().unwrap().refuse(&mut simulation);
    assert_eq!(events.take(), ["closing connect_failed", "close connect_failed"]);
}

#[test]
fn frame_handlers_and_boxed_handlers_hear_of_a_hangup_and_a_close() {
    struct Paused(Events);

    impl FrameHandler<Lines> for Paused {
        fn on_frame(&mut self, cx: &mut Context<'_>, _: &[u8]) -> io::Result<()> {
            cx.pause_reading();
            Ok(())
        }

        fn on_hangup(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
            self.0.push("hangup");
            cx.close();
            Ok(())
        }

        fn on_closing(&mut self, cx: &mut Context<'_>, _: &CloseReason) {
            cx.write(b"bye");
        }
    }

    let (mut simulation, events) = (Simulation::new().unwrap(), Events::new());
    let boxed: Box<dyn Handler> = Box::new(Framed::new(Lines::new(), Paused(events.clone())));
    let peer = simulation.open(boxed);
    peer.send("one\ntwo\n");
    simulation.settle();
    peer.shutdown_write();
    simulation.settle();
    assert_eq!(events.take(), ["hangup"]);
    assert_eq!(peer.take_output(), b"bye");
}

/// A probe that writes 100 blocks of `d` from `on_writable`.
fn producer(events: &Events) -> Probe {
    let mut left = 100;
    Probe::new(events).on("writable", move |cx| {
        while cx.is_writable() && left > 0 {
            left -= 1;
            cx.write(&[b'd'; 8 * KIB]);
        }
    })
}

#[test]
fn last_words_of_any_size_follow_a_producer_that_an_idle_timeout_lets_finish() {
    for len in [3, 40 * KIB, 200 * KIB] {
        let mut it =
            witnessed_with(Settings::default().idle_timeout(Idle::Both, MINUTE), |events| {
                Witness::new(events, producer(events))
                    .last_words(move |cx| _ = cx.write(&vec![b'B'; len]))
            });
        it.peer.read_at_most(0);
        it.act(|cx| cx.write(&[b'd'; 100 * KIB]));
        it.after(seconds(61));
        it.peer.read_freely();
        it.after(seconds(1));
        assert!(it.output() == "d".repeat(900 * KIB) + &"B".repeat(len), "{len}");
        assert!(it.peer.saw_eof());
    }
}
