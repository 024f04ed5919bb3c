//! A reset is never an EOF, and costs the loop nothing.

use crate::fixtures::*;

#[test]
fn a_reset_that_a_write_meets_first_is_still_no_eof() {
    let live = Live::new(|events| bytewise(events, |_, _| ()));
    let (mut client, id) = live.connect();
    live.act(id, move |cx| {
        client.write_all(b"x").unwrap();
        reset(client);
        // A write this large goes straight to the socket, unless something is queued.
        cx.write(&zeros(32 * KIB));
    });
    let reads = live.events.until("close reset");
    // Other systems discard what a reset overtakes.
    assert!(reads == ["x"] || (reads.is_empty() && !cfg!(target_os = "linux")), "{reads:?}");
}

#[test]
fn input_from_before_a_reset_is_delivered_whichever_call_meets_it() {
    for writes_first in [false, true] {
        let mut it = Simulated::new(|events| bytewise(events, |_, _| ()));
        it.peer.send("ab");
        it.peer.reset();
        if writes_first {
            it.simulation.context().channel(it.peer.id()).unwrap().write(b"lost");
        }
        assert_eq!(it.settled(), ["a", "b", "close reset"]);
    }
}

#[test]
fn a_reset_during_a_close_replaces_the_clean_reason() {
    let live = Live::new(Probe::new);
    let (client, id) = live.connect();
    live.act(id, |cx| {
        cx.write_shared(&zeros(32 * MIB));
        cx.close();
    });
    reset(client);
    live.events.expect(&["close reset"]);
    assert!(live.server.handle.metrics().discarded_bytes > 0);
}

#[test]
fn the_loop_is_idle_after_many_resets_of_which_some_hit_paused_channels() {
    in_child_process(|| {
        allow_descriptors(2048);
        let live = Live::new(Probe::new);
        let (clients, ids): (Vec<_>, Vec<_>) = (0..500).map(|_| live.connect()).unzip();
        ids[..250].iter().for_each(|&id| live.act(id, |cx| cx.pause_reading()));
        clients.into_iter().for_each(reset);
        if !system_reports_resets() {
            let resume = live.server.handle.execute(move |cx| {
                ids.iter().for_each(|&id| _ = cx.channel(id).map(|mut it| it.resume_reading()));
            });
            resume.unwrap();
        }
        wait_until("they have closed", || live.server.handle.metrics().open_channels == 0);
        let events = live.settled();
        assert!(events == ["close reset"; 500] || !system_reports_resets(), "{events:?}");
        assert_eq!(live.server.handle.metrics().rebuilds, 0);
    });
}

#[cfg(unix)]
#[test]
fn writing_to_a_closed_peer_raises_no_sigpipe() {
    in_child_process(|| {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let writes: [fn(&mut Context<'_>) -> bool; 3] = [
            |cx| cx.write(b"small"),
            |cx| cx.write(&zeros(32 * KIB)),
            |cx| cx.write(b"head") && cx.write_shared(&zeros(KIB)) && cx.write(b"tail"),
        ];
        for write in writes {
            let live =
                Live::new(move |events| Probe::echo(events).on("timer", move |cx| _ = write(cx)));
            let ((client, id), (mut bystander, _)) = (live.connect(), live.connect());
            live.act(id, move |cx| {
                // Paused, so that only a write can meet the error.
                cx.pause_reading();
                drop(client);
                cx.set_interval(millis(1))
            });
            live.events.until("close reset");
            ping(&mut bystander);
        }
    });
}

#[test]
fn a_reset_ends_the_automatic_pause_so_that_earlier_input_is_delivered() {
    let mut it = Simulated::new(|events| bytewise(events, |_, _| ()));
    it.take(0);
    it.act(|cx| cx.write_shared(&zeros(MIB)));
    it.send("ab");
    it.peer.reset();
    assert_eq!(it.settled(), ["a", "b", "close reset"]);
}

#[test]
fn input_from_before_a_reset_outlasts_a_read_that_the_kernel_has_no_memory_for() {
    let mut it = Simulated::new(|events| bytewise(events, |_, _| ()));
    it.peer.fault_read(loopwright::testing::Fault::NoBuffers);
    it.peer.send("a");
    it.peer.reset();
    it.simulation.context().channel(it.peer.id()).unwrap().write(b"lost");
    assert_eq!(it.after(seconds(1)), ["a", "close reset"]);
}

/// The handler acknowledges each byte, to a peer that has sent `abc` and gone.
fn reset_after_abc(
    settings: Settings,
    mut then: impl FnMut(&mut Context<'_>) + 'static,
) -> Simulated {
    let it = Simulated::with(settings, |events| {
        bytewise(events, move |cx, _| {
            cx.write(b"ack");
            then(cx);
        })
    });
    it.peer.send("abc");
    it.peer.reset();
    it
}

#[test]
fn input_from_before_a_reset_waits_for_each_resume() {
    let mut it = reset_after_abc(Settings::default(), |cx| cx.pause_reading());
    for byte in ["a", "b"] {
        assert_eq!(it.after(seconds(29)), [byte]);
        assert!(!it.act(|cx| cx.write(b"refused")));
        it.act(|cx| cx.resume_reading());
    }
    assert_eq!(it.settled(), ["c", "close reset"]);
}

#[test]
fn a_pause_that_never_ends_keeps_a_reset_channel_for_the_close_timeout() {
    let mut it = reset_after_abc(Settings::default(), |cx| cx.pause_reading());
    assert_eq!(it.settled(), ["a"]);
    assert_eq!(it.at(seconds(30)), ["close reset"]);
}

#[test]
fn a_reset_channel_that_is_paused_does_not_hold_up_a_close() {
    let mut it = reset_after_abc(Settings::default(), |cx| cx.pause_reading());
    assert_eq!(it.settled(), ["a"]);
    it.act(|cx| cx.close());
    assert_eq!(it.settled(), ["close reset"]);
}

#[test]
fn input_from_before_a_reset_waits_for_owed_replies() {
    let (asked, replies) = std::sync::mpsc::channel();
    let settings = Settings::default().max_owed_replies(1);
    let mut it = reset_after_abc(settings, move |cx| asked.send(ask(cx, true)).unwrap());
    for byte in ["a", "b"] {
        assert_eq!(it.settled(), [byte]);
        replies.recv().unwrap().send("answer".into());
    }
    assert_eq!(it.settled(), ["c", "close reset"]);
}

#[test]
fn input_from_before_a_reset_reaches_the_next_handler() {
    let successors: [fn(&mut Context<'_>, Events); 2] = [
        |cx, events| cx.replace_handler(bytewise(&events, |_, _| ())),
        |cx, events| cx.migrate(0, move |_| bytewise(&events, |_, _| ())),
    ];
    for hand_over in successors {
        let next = Events::new();
        let events = next.clone();
        let mut it = reset_after_abc(Settings::default(), move |cx| hand_over(cx, events.clone()));
        it.settled();
        assert_eq!(next.take(), ["open", "b", "c", "close reset"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn input_that_is_still_in_the_kernel_at_a_reset_waits_for_a_resume_too() {
    let live = Live::new(|events| bytewise(events, |_, _| ()));
    let (mut client, id) = live.connect();
    live.act(id, |cx| cx.pause_reading());
    client.write_all(b"ab").unwrap();
    reset(client);
    wait_until("a write has met the reset", || !live.act(id, |cx| cx.write(b"ack")));
    assert_eq!(live.settled(), NOTHING);
    live.act(id, |cx| cx.resume_reading());
    live.events.expect(&["a", "b", "close reset"]);
}
