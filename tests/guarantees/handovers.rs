//! Nothing of the old handler reaches the new one, and nobody's mistake closes another's channel.

use crate::common::*;
use crate::loops;
use crate::replies::ask_within;
use crate::states::State::*;
use loopwright::codec::{FrameHandler, Framed, Lines};
use loopwright::{EventLoopGroup, Placement};
use std::net::UdpSocket;

#[derive(Clone, Copy, Debug)]
enum Way {
    Replace,
    /// A simulation has one loop, so the channel moves to the loop that it is on.
    Migrate,
}

const EVERY_WAY: [Way; 2] = [Way::Replace, Way::Migrate];

impl Way {
    fn hand_over<H: Handler>(
        self,
        cx: &mut Context<'_>,
        make: impl FnOnce() -> H + Send + 'static,
    ) -> io::Result<()> {
        match self {
            Self::Replace => cx.try_replace_handler(make()),
            Self::Migrate => cx.try_migrate(0, |_| make()),
        }
    }

    /// Hands the channel to a witness that echoes, and gives the events of that one.
    fn start(self, it: &mut Simulated) -> Events {
        println!("by way of {self:?}");
        let events = Events::new();
        let seen = events.clone();
        it.act(move |cx| self.hand_over(cx, move || Witness::echo(&seen))).unwrap();
        events
    }

    fn event(self) -> &'static str {
        match self {
            Self::Replace => "close replaced",
            Self::Migrate => "close migrated",
        }
    }
}

fn never(_: &mut Probe, _: &mut Context<'_>) -> io::Result<()> {
    unreachable!("the call is meant for a probe")
}

#[test]
fn a_call_for_a_handler_that_has_been_replaced_is_skipped() {
    let mut it = Simulated::new(Probe::new);
    it.act(|cx| {
        let id = cx.id();
        cx.with_handler(id, never);
        cx.replace_handler(Echo);
    });
    it.send("still here");
    assert_eq!(it.output(), "still here");
    assert_eq!(Log::capture().take_own().len(), 1);
}

#[test]
fn a_call_for_the_wrong_kind_of_channel_is_skipped() {
    let mut it = Simulated::new(Probe::new);
    let socket = UdpSocket::bind(LOOPBACK).unwrap();
    let id = it.simulation.context().add_udp(socket, Mailer(it.events.clone())).unwrap();
    it.simulation.context().with_handler(id, never);
    assert_eq!(it.settled(), NOTHING);
    assert_eq!(Log::capture().take_own().len(), 1);
}

#[test]
fn a_handler_hears_of_a_shutdown_while_its_handover_waits() {
    for way in EVERY_WAY {
        let mut it = Simulated::new(|events| Probe::new(events).on("shutdown", |_| {}));
        let reply = it.act(|cx| ask(cx, false));
        let successor = way.start(&mut it);
        it.simulation.handle().shutdown(HOUR);
        assert_eq!(it.settled(), ["shutdown"]);
        reply.send("answer".into());
        assert_eq!(it.settled(), [way.event()]);
        assert_eq!(successor.take(), ["open", "shutdown", "closing shutdown"]);
        assert_eq!((it.output(), it.peer.saw_eof()), ("answer".into(), true));
    }
}

#[test]
fn the_default_shutdown_finishes_a_channel_whose_handover_waits() {
    for way in EVERY_WAY {
        let mut it = Simulated::new(Probe::new);
        let reply = it.act(|cx| ask(cx, false));
        way.start(&mut it);
        it.simulation.handle().shutdown(HOUR);
        assert_eq!(it.settled(), ["shutdown"]);
        reply.send("answer".into());
        assert_eq!((it.output(), it.peer.saw_eof()), ("answer".into(), true));
        assert!(!it.simulation.advance(seconds(10)));
    }
}

#[test]
fn an_idle_timeout_that_passed_for_the_old_handler_does_not_reach_the_new_one() {
    for way in EVERY_WAY {
        let settings = Settings::default().idle_timeout(Idle::Read, MINUTE);
        let mut it = Simulated::with(settings, |events| Probe::new(events).on("idle", |_| {}));
        let events = Events::new();
        let seen = events.clone();
        let patient = move || {
            Probe::new(&seen)
                .on("open", |cx| cx.configure(|it| it.idle_timeout(Idle::Read, Duration::MAX)))
        };
        let reply = it.act(move |cx| (ask(cx, false), way.hand_over(cx, patient).unwrap()).0);
        it.simulation.advance(MINUTE + seconds(1));
        reply.send(Bytes::new());
        it.simulation.advance(DAY);
        assert_eq!(events.take(), ["open"]);
    }
}

#[test]
fn an_idle_timeout_still_holds_after_a_handover() {
    for way in EVERY_WAY {
        let mut it =
            Simulated::with(Settings::default().idle_timeout(Idle::Read, MINUTE), Probe::new);
        let successor = way.start(&mut it);
        it.simulation.advance(MINUTE);
        assert_eq!(successor.take().last().unwrap(), "close idle_timeout");
    }
}

#[test]
fn a_pause_a_timer_and_a_late_answer_of_the_old_handler_do_not_reach_the_new_one() {
    for way in EVERY_WAY {
        let mut it = witnessed(Witness::plain);
        let late = it.act(|cx| {
            cx.pause_reading();
            cx.set_interval(HOUR);
            ask_within(cx, seconds(1), false)
        });
        let successor = way.start(&mut it);
        assert_eq!(it.after(seconds(1)), [way.event()], "a handover is no close");
        late.send(" late".into());
        it.send(" input");
        it.simulation.advance(DAY);
        assert_eq!(it.output(), "dropped input");
        assert_eq!(successor.take(), ["open"]);
    }
}

#[test]
fn the_input_cap_that_a_decoder_raised_does_not_outlive_it() {
    struct Upgrade(Way, Events);

    impl FrameHandler<Lines> for Upgrade {
        fn on_frame(&mut self, cx: &mut Context<'_>, _: &[u8]) -> io::Result<()> {
            let events = self.1.clone();
            self.0.hand_over(cx, move || Probe::new(&events).read(|_, _| Ok(0)))
        }
    }

    for way in EVERY_WAY {
        let mut simulation = simulate(Builder::new().settings(Settings::default().input_cap(KIB)));
        let events = Events::new();
        let peer = simulation.open(Framed::new(Lines::new(), Upgrade(way, events.clone())));
        for piece in [&b"up"[..], b"grade\n", &zeros(2 * KIB)] {
            peer.send(piece);
            simulation.settle();
        }
        simulation.advance(MINUTE);
        assert_eq!(events.take(), ["open", "close input_cap"]);
    }
}

#[test]
fn a_fin_that_came_during_a_handover_reaches_the_new_handler_after_the_input() {
    for way in EVERY_WAY {
        let mut it = witnessed(Witness::plain);
        let reply = it.act(|cx| ask(cx, false));
        let successor = way.start(&mut it);
        it.peer.send(" input");
        it.peer.shutdown_write();
        assert_eq!(it.settled(), ["hangup"]);
        reply.send("answer".into());
        assert_eq!(it.output(), "answer input");
        let events = Vec::from_iter(successor.take().into_iter().filter(|it| it != "hangup"));
        assert_eq!(events, ["open", "eof", "closing eof", "close eof"]);
    }
}

#[test]
fn a_new_handler_that_pauses_hears_of_a_hangup_and_its_wait_ends() {
    for way in EVERY_WAY {
        let (mut it, _) = PausedWithInput.enter(Settings::default());
        it.peer.shutdown_write();
        assert_eq!(it.settled(), ["hangup"]);
        let events = it.events.clone();
        let paused =
            move || Witness::new(&events, Probe::new(&events).on("open", |cx| cx.pause_reading()));
        it.act(move |cx| way.hand_over(cx, paused)).unwrap();
        assert_eq!(it.settled(), [way.event(), "open", "hangup"]);
        assert_eq!(it.after(TEN_MINUTES), ["closing progress_timeout", "close progress_timeout"]);
    }
}

#[test]
fn what_a_channel_holds_stays_counted_across_a_handover() {
    for way in EVERY_WAY {
        let (mut it, _) = InsideFrame.enter(Settings::default());
        it.take(0);
        it.act(|cx| (cx.write(&zeros(100 * KIB)), cx.write_shared(&zeros(MIB))));
        way.start(&mut it);
        assert!(it.metrics().buffered_bytes >= (100 * KIB + MIB) as u64);
        it.peer.read_freely();
        assert!(it.output().ends_with("\0the start of a frame"));
        assert_eq!((it.metrics().buffered_bytes, it.metrics().discarded_input_bytes), (0, 0));
    }
}

#[test]
fn a_handover_of_a_closing_or_relayed_channel_is_refused_with_an_error_or_a_warning() {
    for state in [ClosingWithOutput, ClosingWithReply, Relayed] {
        let (mut it, _replies) = state.enter(Settings::default());
        it.events.take();
        for way in EVERY_WAY {
            it.act(move |cx| way.hand_over(cx, || Echo)).unwrap_err();
        }
        assert_eq!(Log::capture().take_own(), NOTHING);
        it.act(|cx| cx.replace_handler(Echo));
        assert_eq!(Log::capture().take_own().len(), 1);
        it.act(|cx| cx.migrate(0, |_| Echo));
        assert_eq!(it.settled(), NOTHING);
        assert_eq!(it.metrics().handovers, 0);
    }
}

#[test]
fn a_handover_is_not_counted_as_a_close() {
    for way in EVERY_WAY {
        let mut it = Simulated::new(Probe::new);
        let again = move |cx: &mut Context<'_>| way.hand_over(cx, || Echo).unwrap();
        it.act(move |cx| way.hand_over(cx, move || Probe::new(&Events::new()).on("open", again)))
            .unwrap();
        assert_eq!((it.metrics().handovers, it.metrics().open_channels), (2, 1));
        it.peer.shutdown_write();
        it.simulation.settle();
        assert_eq!(closes(&it.simulation), [("eof", 1)]);
    }
}

/// A group of two, and a client whose witness on loop 0 runs `serve` for each read.
fn on_first_loop(
    serve: impl Fn(&mut Context<'_>) + Clone + Send + Sync + 'static,
    last_words: fn(&mut Context<'_>),
) -> (EventLoopGroup, TcpStream, Events) {
    let (group, events) = (EventLoopGroup::new(2).unwrap(), Events::new());
    let seen = events.clone();
    let address = group.listen_with(LOOPBACK, Placement::custom(|_, _| 0), move |_, _| {
        let serve = serve.clone();
        let probe = Probe::new(&seen).read(move |cx, input| {
            serve(cx);
            Ok(input.len())
        });
        Some(Witness::new(&seen, probe).last_words(last_words))
    });
    let client = connect(address.unwrap());
    events.expect(&["open"]);
    (group, client, events)
}

fn end_second_loop(group: &EventLoopGroup) {
    let handle = &group.loops()[1];
    handle.execute(|cx| cx.fail_loop(io::Error::other("on purpose"))).unwrap();
    wait_until("the loop has ended", || !handle.is_alive());
}

#[test]
fn a_migration_to_a_loop_that_has_ended_runs_all_replies_and_names_its_cause() {
    let (send, parked) = std::sync::mpsc::channel();
    let (group, mut client, events) = on_first_loop(
        move |cx| {
            cx.migrate(1, |_| Echo);
            send.send(ask(cx, false)).unwrap();
        },
        |cx| ask(cx, true).send(" later".into()),
    );
    client.write_all(b"move").unwrap();
    let reply = parked.recv_timeout(PATIENCE).unwrap();
    end_second_loop(&group);
    reply.send("owed".into());
    events.expect(&["closing migration_failed"]);
    assert_eq!(read_exactly(&mut client, 10), b"owed later");
    drop(client);
    events.expect(&["close migration_failed"]);
    assert_eq!(loops::total(&group, |it| it.handovers), 0);
    group.shutdown(Duration::ZERO);
}

#[test]
fn a_reply_that_is_asked_for_after_a_hopeless_migration_still_runs() {
    let serve = |cx: &mut Context<'_>| {
        cx.migrate(1, |_| Echo);
        ask(cx, false).send("answer".into());
    };
    let (group, mut client, events) = on_first_loop(serve, |_| {});
    end_second_loop(&group);
    client.write_all(b"move").unwrap();
    assert_eq!(read_exactly(&mut client, 6), b"answer");
    events.expect(&["closing migration_failed"]);
    group.shutdown(Duration::ZERO);
}
