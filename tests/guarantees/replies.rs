//! A reply can have a deadline, and tells its worker when nobody waits for it.

use crate::common::*;
use loopwright::Reply;

/// A reply with a deadline that writes its answer, or `dropped`.
pub fn ask_within(cx: &mut Context<'_>, timeout: Duration, is_ordered: bool) -> Reply<Bytes> {
    let then = |_: &mut Probe, cx: &mut Context<'_>, answer: Result<Bytes, _>| {
        cx.write_shared(&answer.unwrap_or("dropped".into()));
        Ok(())
    };
    if is_ordered { cx.ordered_reply_within(timeout, then) } else { cx.reply_within(timeout, then) }
}

#[test]
fn a_reply_is_dropped_at_its_deadline_and_keeps_its_place_if_ordered() {
    for (is_ordered, before, after) in [(false, "!", "dropped"), (true, "", "dropped!")] {
        let mut it = Simulated::new(Probe::new);
        let (reply, _) = it.act(move |cx| (ask_within(cx, MINUTE, is_ordered), cx.write(b"!")));
        it.simulation.advance(MINUTE - millis(1));
        assert_eq!((it.output(), reply.is_closed()), (before.into(), false));
        it.simulation.advance(millis(1));
        assert_eq!((it.output(), reply.is_closed()), (after.into(), true));
        reply.send("late".into());
        assert_eq!((it.output(), it.settled()), (String::new(), vec![]));
    }
}

#[test]
fn a_late_answer_does_not_reach_a_newer_reply() {
    let mut it = Simulated::new(Probe::new);
    let late = it.act(|cx| ask_within(cx, MINUTE, false));
    it.simulation.advance(MINUTE);
    let newer = it.act(|cx| ask(cx, false));
    assert!(late.is_closed() && !newer.is_closed());
    late.send(" late".into());
    newer.send(" newer".into());
    assert_eq!(it.output(), "dropped newer");
}

#[test]
fn the_deadline_of_an_answered_reply_does_not_reach_a_newer_one() {
    let mut it = Simulated::new(Probe::new);
    it.act(|cx| ask_within(cx, MINUTE, false)).send("in time".into());
    assert_eq!(it.output(), "in time");
    let newer = it.act(|cx| ask_within(cx, Duration::MAX, false));
    it.simulation.advance(DAY);
    assert_eq!((it.output(), newer.is_closed()), (String::new(), false));
}

#[test]
fn answered_replies_keep_no_memory_for_their_deadlines() {
    let mut it = Simulated::new(Probe::new);
    let mut round = || it.act(|cx| ask_within(cx, HOUR, true).send(Bytes::new()));
    (0..10).for_each(|_| round());
    let allocated = allocation_counter::measure(|| (0..1000).for_each(|_| round()));
    assert!(allocated.bytes_current < 4 * KIB as i64, "{allocated:?}");
}

#[test]
fn a_deadline_ends_the_waits_that_its_reply_caused() {
    let mut it = Simulated::with(Settings::default().max_owed_replies(1), Probe::echo);
    let _pausing = it.act(|cx| ask_within(cx, MINUTE, true));
    it.send(" input");
    it.simulation.advance(MINUTE);
    assert_eq!(it.output(), "dropped input");

    let successor = Probe::new(&it.events);
    let _handing_over = it.act(|cx| (ask_within(cx, MINUTE, true), cx.replace_handler(successor)));
    assert_eq!(it.at(MINUTE), ["close replaced", "open"]);

    let _closing = it.act(|cx| (ask_within(cx, MINUTE, true), cx.close()));
    it.simulation.advance(MINUTE);
    assert_eq!((it.output(), it.peer.saw_eof()), ("droppeddropped".into(), true));
}

#[test]
fn a_deadline_does_nothing_after_its_channel_has_ended() {
    let mut it = Simulated::new(Probe::new);
    let _reply = it.act(|cx| (ask_within(cx, MINUTE, false), cx.abort()));
    let next = it.simulation.open(Probe::new(&Events::new()));
    assert_eq!(it.after(HOUR), ["close aborted"]);
    assert_eq!(next.take_output(), b"");
}

#[test]
fn a_reply_stays_open_for_a_peer_that_has_only_half_closed() {
    let mut it = Simulated::new(Probe::new);
    let reply = it.act(|cx| ask(cx, false));
    it.peer.shutdown_write();
    it.simulation.advance(9 * MINUTE);
    assert!(!reply.is_closed());
    reply.send("answer".into());
    assert_eq!((it.output(), it.peer.saw_eof()), ("answer".into(), true));
}

#[test]
fn a_reply_is_closed_once_its_loop_is_gone() {
    let mut it = Simulated::new(Probe::new);
    let reply = it.act(|cx| ask(cx, false));
    drop(it);
    assert!(reply.is_closed());
}

#[test]
fn a_reply_that_is_made_too_late_is_closed_from_the_start() {
    let check = |cx: &mut Context<'_>| assert!(ask(cx, false).is_closed());
    let mut it = Simulated::new(|events| Probe::new(events).on("close", check));
    it.act(move |cx| (cx.abort(), check(cx)));
    assert_eq!(it.settled(), ["close aborted"]);
}

#[test]
fn the_output_ends_at_a_failed_ordered_reply_whichever_answer_comes_first() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2], [1, 2, 0]] {
        let mut it = witnessed(Witness::plain);
        let mut replies = it.act(|cx| {
            [(); 3].map(|()| {
                let reply = cx.ordered_reply(|_: &mut Probe, cx, text: Result<&str, _>| {
                    cx.write(text?.as_bytes());
                    Ok(())
                });
                cx.write(b",");
                Some(reply)
            })
        });
        for index in order {
            match (index, replies[index].take().unwrap()) {
                (1, lost) => drop(lost),
                (_, reply) => reply.send("ok"),
            }
            it.after(millis(100));
        }
        assert_eq!((it.output(), it.peer.saw_reset()), ("ok,".into(), true), "{order:?}");
    }
}
