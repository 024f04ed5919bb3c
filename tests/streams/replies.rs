//! Answers that come later, and their place in the output.

use crate::fixtures::*;
use loopwright::Reply;
use std::sync::mpsc;

/// All orders of three.
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

/// Writes `<`, `,`, `,` and `>` around three ordered replies.
fn ask_three(cx: &mut Context<'_>) -> [Option<Reply<Bytes>>; 3] {
    cx.write(b"<");
    [b",", b",", b">"].map(|after| {
        let reply = ask(cx, true);
        cx.write(after);
        Some(reply)
    })
}

fn answer(it: &mut Simulated, mut replies: [Option<Reply<Bytes>>; 3], order: [usize; 3]) {
    for number in order {
        assert!(!it.peer.saw_eof());
        replies[number].take().unwrap().send(number.to_string().into());
        it.simulation.settle();
    }
}

#[test]
fn plain_replies_go_out_as_they_are_answered() {
    let mut it = Simulated::new(Probe::new);
    let replies = it.act(|cx| [(); 3].map(|()| Some(ask(cx, false))));
    it.act(|cx| cx.write(b"now "));
    answer(&mut it, replies, [2, 0, 1]);
    assert_eq!(it.output(), "now 201");
}

#[test]
fn ordered_replies_keep_their_places_among_plain_writes_and_before_a_close() {
    for order in ORDERS {
        let mut it = Simulated::new(Probe::new);
        let replies = it.act(ask_three);
        it.act(|cx| {
            cx.write(&[b'.'; 20_000]);
            cx.close();
        });
        assert_eq!(it.after(seconds(599)), NOTHING);
        assert_eq!(it.output(), "<");
        answer(&mut it, replies, order);
        assert_eq!(it.output(), format!("0,1,2>{}", ".".repeat(20_000)));
        assert!(it.peer.saw_eof());
    }
}

#[test]
fn ordered_replies_made_inside_an_answer_keep_their_places_within_its_place() {
    for order in ORDERS {
        let (mut it, (nested, received)) = (Simulated::new(Probe::new), mpsc::channel());
        let (before, outer, after) = it.act(|cx| {
            let before = ask(cx, true);
            let outer = cx.ordered_reply(move |_: &mut Probe, cx, _| {
                nested.send(ask_three(cx)).unwrap();
                Ok(())
            });
            (before, outer, ask(cx, true))
        });
        after.send("]".into());
        outer.send(());
        assert_eq!(it.output(), "");
        before.send("[".into());
        assert_eq!(it.output(), "[<");
        answer(&mut it, received.try_recv().unwrap(), order);
        assert_eq!(it.output(), "0,1,2>]");
    }
}

#[test]
fn ordered_replies_made_after_a_close_keep_their_order() {
    let mut it = Simulated::new(Probe::new);
    let replies = it.act(|cx| {
        cx.close();
        ask_three(cx)
    });
    answer(&mut it, replies, [2, 1, 0]);
    assert_eq!(it.output(), "012");
}

#[test]
fn input_pauses_at_max_owed_replies_which_is_64_by_default() {
    for (settings, most) in
        [(Settings::default(), 64), (Settings::default().max_owed_replies(2), 2)]
    {
        let (asked, replies) = mpsc::channel();
        let mut it = Simulated::with(settings, |events| {
            bytewise(events, move |cx, _| asked.send(ask(cx, true)).unwrap())
        });
        it.send([b'x'; 100]);
        assert_eq!(it.settled().len(), most);
        drop(replies.recv());
        assert_eq!(it.settled(), ["x"]);
        assert_eq!(it.output(), "dropped");
    }
}

#[test]
fn an_answer_for_a_channel_that_was_reset_is_dropped() {
    let mut it = Simulated::new(Probe::new);
    let replies = it.act(ask_three);
    it.peer.reset();
    assert_eq!(it.settled(), ["close reset"]);
    answer(&mut it, replies, [1, 0, 2]);
    let metrics = it.simulation.handle().metrics();
    assert_eq!((metrics.panics, metrics.buffered_bytes, metrics.discarded_bytes), (0, 0, 3));
}

#[test]
fn an_error_in_an_answer_closes_the_channel_after_the_other_answers() {
    let mut it = Simulated::new(Probe::new);
    let (failing, other) =
        it.act(|cx| (cx.reply(|_: &mut Probe, _, unit| Ok(unit?)), ask(cx, true)));
    drop(failing);
    other.send("other".into());
    it.simulation.settle();
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["close handler"]);
    assert_eq!(it.output(), "other");
}

#[test]
fn a_worker_that_answers_late_or_panics_is_heard_after_an_eof_or_a_shutdown() {
    for (ending, reason) in [("eof", "close eof"), ("shutdown", "close shutdown")] {
        for (panics, wanted) in [(false, "answer"), (true, "dropped")] {
            let live = Live::new(Probe::new);
            let ((mut client, id), (release, released)) = (live.connect(), mpsc::channel());
            live.act(id, move |cx| {
                let reply = ask(cx, false);
                let work = move || {
                    released.recv().unwrap();
                    assert!(!panics, "the worker fails");
                    reply.send("answer".into());
                };
                cx.spawn_blocking(work).unwrap();
            });
            match ending {
                "eof" => client.shutdown(Shutdown::Write).unwrap(),
                _ => live.server.group.shutdown(PATIENCE),
            }
            live.events.expect(&[ending]);
            assert_eq!(live.settled(), NOTHING);
            release.send(()).unwrap();
            assert_eq!(read_all(&mut client), wanted.as_bytes());
            live.events.expect(&[reason]);
            live.server.group.shutdown(HOUR);
            wait_until("the loop has ended", || !live.server.handle.is_alive());
        }
    }
}

#[test]
fn a_reply_made_by_a_handler_that_is_being_replaced_does_not_reach_its_successor() {
    let mut it = Simulated::new(|events| {
        Probe::new(events).on("close", |cx| ask(cx, true).send("stale".into()))
    });
    let successor = Probe::echo(&it.events);
    it.act(|cx| cx.replace_handler(successor));
    it.send("fresh");
    assert_eq!(it.settled(), ["close replaced", "open"]);
    assert_eq!(it.output(), "fresh");
}
