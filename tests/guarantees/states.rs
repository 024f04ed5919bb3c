//! Every state in which a connected channel can wait, for promises that hold in all of them.

use crate::common::*;
use loopwright::Reply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Reading,
    InsideFrame,
    Paused,
    PausedWithInput,
    Unwritable,
    OwingReply,
    OwingOrderedReply,
    AtReplyLimit,
    HandingOver,
    FinishedWriting,
    ClosingWithOutput,
    ClosingWithReply,
    Relayed,
    RelayedToStalledPeer,
}

use State::*;

pub const EVERY_STATE: [State; 14] = [
    Reading,
    InsideFrame,
    Paused,
    PausedWithInput,
    Unwritable,
    OwingReply,
    OwingOrderedReply,
    AtReplyLimit,
    HandingOver,
    FinishedWriting,
    ClosingWithOutput,
    ClosingWithReply,
    Relayed,
    RelayedToStalledPeer,
];

impl State {
    pub fn is_closing(self) -> bool {
        matches!(self, ClosingWithOutput | ClosingWithReply)
    }

    pub fn is_relayed(self) -> bool {
        matches!(self, Relayed | RelayedToStalledPeer)
    }

    /// Whether the peer has not been given all that is meant for it.
    pub fn owes_output(self) -> bool {
        matches!(
            self,
            Unwritable
                | OwingReply
                | OwingOrderedReply
                | AtReplyLimit
                | HandingOver
                | ClosingWithOutput
                | ClosingWithReply
        )
    }

    /// A witness in this state that consumes no input, and the replies that it leaves unanswered.
    pub fn enter(self, settings: Settings) -> (Simulated, Vec<Reply<Bytes>>) {
        println!("in the state {self:?}");
        let mut it = witnessed_with(settings, |events| {
            Witness::new(events, Probe::new(events).read(|_, _| Ok(0)))
        });
        if matches!(self, Unwritable | ClosingWithOutput) {
            it.take(0);
            it.act(|cx| cx.write(&zeros(200 * KIB)));
        }
        let owed = match self {
            OwingReply | OwingOrderedReply | HandingOver | ClosingWithReply => 1,
            AtReplyLimit => 64,
            _ => 0,
        };
        let replies =
            it.act(move |cx| Vec::from_iter((0..owed).map(|_| ask(cx, self == OwingOrderedReply))));
        match self {
            Reading | Unwritable | OwingReply | AtReplyLimit => {}
            InsideFrame => it.send("the start of a frame"),
            Paused => it.act(|cx| cx.pause_reading()),
            PausedWithInput => {
                it.act(|cx| cx.pause_reading());
                it.send("waiting");
            }
            OwingOrderedReply => assert!(it.act(|cx| cx.write(b"behind"))),
            HandingOver => it.act(|cx| cx.replace_handler(Echo)),
            FinishedWriting => it.act(|cx| cx.shutdown_write()),
            ClosingWithOutput | ClosingWithReply => it.act(|cx| cx.close()),
            Relayed => _ = it.relay(),
            RelayedToStalledPeer => {
                it.relay().read_at_most(0);
                it.send(zeros(300 * KIB));
            }
        }
        (it, replies)
    }
}

/// Runs `check` in each state, and names all those in which it fails.
#[track_caller]
pub fn in_every_state(check: impl Fn(State) + std::panic::RefUnwindSafe) {
    let fails = |state: &State| std::panic::catch_unwind(|| check(*state)).is_err();
    assert_eq!(Vec::from_iter(EVERY_STATE.into_iter().filter(fails)), []);
}

/// Checks that every channel has ended and left nothing behind.
#[track_caller]
pub fn assert_all_ended(it: &Simulated) {
    let metrics = it.metrics();
    let left = (metrics.open_channels, metrics.pending_closes, metrics.buffered_bytes);
    assert_eq!(left, (0, 0, 0), "after {:?}", it.events.take());
}
