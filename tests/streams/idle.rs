//! Idle timeouts.

use crate::fixtures::*;
use loopwright::Idle;

fn watching(kind: Idle) -> Simulated {
    let settings = Settings::default().idle_timeout(kind, seconds(10));
    Simulated::with(settings, |events| Probe::new(events).on("idle", |_| ()))
}

#[test]
fn they_are_off_by_default_and_can_be_turned_on_and_off_later() {
    let mut it = Simulated::new(|events| Probe::new(events).on("idle", |_| ()));
    assert_eq!(it.after(seconds(1_000_000)), NOTHING);
    it.act(|cx| cx.configure(|settings| settings.idle_timeout(Idle::Read, seconds(5))));
    assert_eq!(it.at(seconds(5)), ["idle Read"]);
    it.act(|cx| cx.configure(|settings| settings.idle_timeout(Idle::Read, Duration::MAX)));
    assert_eq!(it.after(seconds(1_000_000)), NOTHING);
}

#[test]
fn each_kind_is_put_off_by_its_own_traffic_only_and_then_repeats() {
    for (kind, after_a_read, after_a_write) in
        [(Idle::Read, 10, 6), (Idle::Write, 6, 10), (Idle::Both, 10, 10)]
    {
        let (mut it, wanted) = (watching(kind), [format!("idle {kind:?}")]);
        assert_eq!(it.at(seconds(10)), wanted);
        it.after(seconds(4));
        it.send("x");
        assert_eq!(it.at(seconds(after_a_read)), wanted);
        it.after(seconds(4));
        it.act(|cx| cx.write(b"x"));
        assert_eq!(it.at(seconds(after_a_write)), wanted);
        assert_eq!(it.at(seconds(10)), wanted);
    }
}

#[test]
fn by_default_an_idle_channel_is_closed() {
    for kind in [Idle::Read, Idle::Write, Idle::Both] {
        let mut it =
            Simulated::with(Settings::default().idle_timeout(kind, seconds(9)), Probe::new);
        assert_eq!(it.at(seconds(9)), [format!("idle {kind:?}"), "close idle_timeout".into()]);
        assert!(it.peer.saw_eof() && !it.peer.saw_reset());
        let lines = Log::capture().take_own();
        assert!(matches!(&lines[..], [line] if line.contains("idle_timeout")), "{lines:?}");
    }
}

#[test]
fn a_slow_download_is_not_idle_and_a_stuck_one_is_whatever_the_peer_sends() {
    for kind in [Idle::Write, Idle::Both] {
        let mut it = watching(kind);
        it.take(0);
        it.act(|cx| cx.write(&zeros(MIB)));
        it.send("x");
        for _ in 0..10 {
            assert_eq!(it.after(seconds(9)), NOTHING);
            it.take(1);
        }
        assert_eq!(it.at(seconds(10)), [format!("idle {kind:?}")]);
    }
}

#[test]
fn heartbeats_that_wait_behind_a_slow_download_are_not_silence() {
    let mut it = watching(Idle::Read);
    it.take(0);
    it.act(|cx| cx.write(&zeros(MIB)));
    assert_eq!(it.at(seconds(10)), ["idle Read"]);
    for _ in 0..10 {
        it.send("heartbeat");
        it.take(1);
        assert_eq!(it.after(seconds(9)), NOTHING);
    }
}

#[test]
fn a_pause_with_input_waiting_is_not_silence() {
    for is_already_read in [false, true] {
        let settings = Settings::default().idle_timeout(Idle::Read, seconds(10));
        let mut it =
            Simulated::with(settings, |events| bytewise(events, |cx, _| cx.pause_reading()));
        it.send(if is_already_read { "ab" } else { "a" });
        if !is_already_read {
            it.send("b");
        }
        assert_eq!(it.after(seconds(95)), ["a"]);
        it.act(|cx| cx.resume_reading());
        assert_eq!(it.after(seconds(10))[..2], ["b", "idle Read"]);
    }
}

#[test]
fn input_that_the_loop_holds_for_a_paused_handler_is_not_silence_on_a_real_socket() {
    let settings = Settings::default().idle_timeout(Idle::Read, millis(20));
    let live = Live::new(|events| bytewise(events, |cx, _| cx.pause_reading()));
    let (mut client, id) = live.connect();
    client.write_all(b"ab").unwrap();
    live.events.expect(&["a"]);
    live.act(id, |cx| {
        cx.configure(|_| settings);
        cx.set_timer(millis(100))
    });
    live.events.expect(&["timer"]);
}

#[test]
fn a_pause_after_the_eof_is_silence() {
    let settings = Settings::default().idle_timeout(Idle::Read, seconds(10));
    let mut it =
        Simulated::with(settings, |events| Probe::new(events).on("eof", |cx| cx.pause_reading()));
    it.peer.shutdown_write();
    assert_eq!(it.settled(), ["eof"]);
    assert_eq!(it.at(seconds(10))[0], "idle Read");
}

#[test]
fn only_a_new_idle_timeout_starts_the_count_again() {
    let mut it = watching(Idle::Read);
    it.after(seconds(6));
    it.act(|cx| cx.configure(|settings| settings.input_cap(KIB)));
    assert_eq!(it.at(seconds(4)), ["idle Read"]);
    it.after(seconds(6));
    it.act(|cx| cx.configure(|settings| settings.idle_timeout(Idle::Read, seconds(5))));
    assert_eq!(it.at(seconds(5)), ["idle Read"]);
}

#[test]
fn input_that_a_busy_loop_has_not_noticed_yet_is_no_silence() {
    let settings = Settings::default().idle_timeout(Idle::Read, millis(200));
    let mut event_loop = loopwright::Builder::new().settings(settings).build(()).unwrap();
    let ((mut client, served), events) = (crate::sockets::pair(), Events::new());
    event_loop.context().adopt(served, Probe::echo(&events)).unwrap();
    event_loop.turn(Some(Duration::ZERO)).unwrap();
    client.write_all(b"heartbeat").unwrap();
    std::thread::sleep(millis(200));
    event_loop.turn(Some(Duration::ZERO)).unwrap();
    assert_eq!(events.take(), ["open"]);
    assert_eq!(read_exactly(&mut client, 9), b"heartbeat");
}
