//! A stream's state. No other file names a flag: they use the transitions and predicates here.
//!
//! The axes are independent, so they are bits and not one enum, and a hot path tests one mask.
//!
//! | Axis | Moves |
//! |---|---|
//! | Link | `CONNECTING`, `SECURING`, open, `BROKEN`, `DEAD`; any may be skipped |
//! | Input | open, `HUNG_UP` (a FIN is seen), `INPUT_ENDED` (it is read), `EOF_DELIVERED` |
//! | Output | open, `FINISHING` or `CLOSING`, `FIN_SENT`; meanwhile `UNWRITABLE` and `BLOCKED` come and go |
//! | Close | open, `WINDING_DOWN`, `CLOSING`, `TOLD_CLOSING`; it ends cleanly, `UNVOUCHED` or `CUT` |
//! | Handler | new, `OPENED`, `HANDOVER`, `DISMISSED`, and then a new one |
//! | Holds on input | `PAUSED`, `BACKED_UP`, `OWES_TOO_MUCH`, `SINK_FULL`, `STARVED` and `THROTTLED`, each on its own |
//! | Callbacks due | The `TELL_` flags, each taken when its callback is made |
//!
//! `check` lists the combinations that cannot occur. Debug builds run it after every step, and log
//! every transition at the level `Trace`.

use crate::channel::Idle;
use std::fmt;

/// Declares the flags in groups, by what they live as long as.
macro_rules! flags {
    ($($(#[$group_doc:meta])* $group:ident { $($(#[$doc:meta])* $flag:ident,)* })*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "they name constants")]
        enum Position { $($($flag,)*)* }
        $(
            $($(#[$doc])* const $flag: u64 = 1 << Position::$flag as u32;)*
            $(#[$group_doc])* const $group: u64 = 0 $(| $flag)*;
        )*
        const NAMES: &[&str] = &[$($(stringify!($flag),)*)*];
    };
}

/// Declares methods that return whether any of some flags is set.
macro_rules! predicates {
    ($($(#[$doc:meta])* $name:ident: $mask:expr;)*) => {
        impl State { $($(#[$doc])* #[inline] pub fn $name(self) -> bool { self.has($mask) })* }
    };
}

/// Declares methods that set the flags marked `+` and clear those marked `-`.
macro_rules! transitions {
    ($($(#[$doc:meta])* $name:ident: $(+ $set:ident)* $(- $clear:ident)*;)*) => {
        impl State {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(&mut self) {
                self.change(stringify!($name), 0 $(| $set)*, 0 $(| $clear)*);
            }
        )*}
    };
}

/// Declares methods that clear a flag, and return whether it was set.
macro_rules! takers {
    ($($(#[$doc:meta])* $name:ident: $flag:ident;)*) => {
        impl State {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(&mut self) -> bool {
                let was_set = self.has($flag);
                self.change(stringify!($name), 0, $flag);
                was_set
            }
        )*}
    };
}

flags! {
    /// These describe the stream's place on one loop, and end with a migration.
    OF_LOOP {
        /// A write would block.
        BLOCKED,
        /// The kernel was short of memory. No event says when to try again, so a timer will.
        BACKING_OFF,
        /// A large write has bypassed the queue since the last flush.
        WROTE_THROUGH,
        /// The last flush stopped at its budget.
        MORE_TO_FLUSH,
        /// It waits for the loop's memory to fall.
        STARVED,
        /// It waits for a loop to catch up with the work that its input has caused.
        THROTTLED,
        /// The selector cannot watch it for a reset without reporting its FIN for ever.
        UNWATCHABLE,
        /// Its idle timeouts are counting.
        WATCHES_IDLE,
    }
    /// These describe what one handler was told and asked for, and end with a handover.
    OF_HANDLER {
        /// The handler has had `on_open`.
        OPENED,
        /// A new handler, here or on another loop, takes over once no reply is owed.
        HANDOVER,
        /// The old handler is in its `on_close`.
        DISMISSED,
        /// The user has paused input.
        PAUSED,
        /// At least one reply is owed.
        OWES,
        OWES_TOO_MUCH,
        /// A callback is running that may write although the output is ending.
        ANSWERING,
        /// That callback is a reply asked for while the channel was writable, which the cap spares.
        SPARED,
        /// The running `on_eof` has consumed its rest.
        REST_TAKEN,
        /// A default callback has asked for a close, which begins once the work under way is done.
        WINDING_DOWN,
        /// That callback was `on_idle`.
        WINDS_FOR_IDLENESS,
        /// `on_idle` is running.
        IDLING,
        TELL_WRITABLE,
        TELL_SHUTDOWN,
        TOLD_SHUTDOWN,
        TELL_READ_IDLE,
        TELL_WRITE_IDLE,
        TELL_BOTH_IDLE,
        TOLD_HANGUP,
        /// The replies that a handover waits for have been closed, because the connection failed.
        REPLIES_CLOSED,
    }
    /// These last as long as the connection.
    OF_CONNECTION {
        CONNECTING,
        /// A TLS handshake has begun, and its end has not been announced.
        SECURING,
        /// The unconsumed input is ciphertext.
        UPGRADING,
        /// The connection has failed. Input that arrived first is still delivered.
        BROKEN,
        /// Only `on_closing` and `on_close` are left.
        DEAD,

        /// A read may yield something.
        READABLE,
        /// A hang-up, an error or urgent data was seen, so a short read proves nothing.
        EXCEPTIONAL,
        /// Such an event has come, and nothing has yet shown whether it was a reset.
        UNCHECKED,
        HUNG_UP,
        /// What makes it `READABLE` is the EOF, with no data before it.
        ONLY_EOF_WAITS,
        INPUT_ENDED,
        /// The input's end came before any reset, so a reset has not cut it.
        INPUT_WHOLE,
        /// The input ended without TLS's close_notify.
        TRUNCATED,
        EOF_DELIVERED,
        /// The handler has not yet declined the held input.
        OFFER,
        /// The input from before the shutdown has been served, and any more is discarded.
        SERVED,
        /// Some has been discarded, so nothing that follows it may reach a handler.
        DISCARDING,

        /// Whether becoming unwritable sets `BACKED_UP`.
        AUTO_PAUSE,
        BACKED_UP,
        UNWRITABLE,
        /// The peer may have much left to read, or has spoken since the close.
        PEER_BUSY,
        RELAYED,
        /// The relay's other channel is unwritable.
        SINK_FULL,
        /// The relay's reads are large enough to be worth splicing.
        BULK,

        /// `shutdown_write` has declared the output whole.
        FINISHING,
        /// The output is ending, and input is discarded until the peer's EOF.
        CLOSING,
        /// The close is a default callback's, so a producer may still finish in `on_writable`.
        GENTLE,
        /// The close is for idleness and nothing has been sent since, so it need not linger.
        HASTY,
        /// The output ends with a FIN, but without TLS's close_notify.
        UNVOUCHED,
        /// The output is incomplete, so it ends with a reset once the peer has it.
        CUT,
        TOLD_CLOSING,
        FIN_SENT,
    }
}

const _: () = assert!((OF_LOOP | OF_HANDLER | OF_CONNECTION).count_ones() as usize == NAMES.len());

const TELL_IDLE: u64 = TELL_READ_IDLE | TELL_WRITE_IDLE | TELL_BOTH_IDLE;
const HOLDS: u64 = PAUSED | BACKED_UP | OWES_TOO_MUCH | SINK_FULL | STARVED | THROTTLED;
const STUCK: u64 = BLOCKED | BACKING_OFF;
const CANNOT_WRITE: u64 = FIN_SENT | BROKEN | DEAD;
const ENDS_OUTPUT: u64 = FINISHING | CLOSING;
const COMPLICATES_WRITING: u64 = ENDS_OUTPUT | CANNOT_WRITE | STUCK | WROTE_THROUGH | MORE_TO_FLUSH;
/// With none of these, and `OPENED`, no callback can be due and the stream cannot be over.
const EVENTFUL: u64 = BROKEN
    | DEAD
    | SECURING
    | HANDOVER
    | UNCHECKED
    | HUNG_UP
    | INPUT_ENDED
    | WINDING_DOWN
    | CLOSING
    | IDLING
    | TELL_WRITABLE
    | TELL_SHUTDOWN
    | TELL_IDLE;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct State(u64);

predicates! {
    is_connecting: CONNECTING;
    is_securing: SECURING;
    is_upgrading: UPGRADING;
    is_broken: BROKEN;
    is_dead: DEAD;
    /// Whether settling it involves other slots: its connection attempts, or its partner.
    involves_others: CONNECTING | RELAYED;

    is_readable: READABLE;
    /// Whether a short read can leave input, an EOF or an error behind without a further event.
    doubts_short_reads: EXCEPTIONAL | BROKEN;
    has_input_ended: INPUT_ENDED;
    /// Whether the peer's FIN has been seen, or read.
    has_hung_up: HUNG_UP | INPUT_ENDED;
    is_input_whole: INPUT_WHOLE;
    is_truncated: TRUNCATED;
    has_delivered_eof: EOF_DELIVERED;
    should_offer: OFFER;
    is_served: SERVED;
    /// Whether nothing more can be read from the socket for now, whoever wants it.
    cannot_read: INPUT_ENDED | BACKING_OFF | CONNECTING | DEAD;
    /// Whether it reads whatever comes, only to discard it.
    drains_input: CLOSING | SERVED;
    /// Whether no handler will get any more input.
    drops_input: CLOSING | DEAD | DISCARDING;
    /// Whether input may have to be decrypted, discarded or ended before it is offered.
    complicates_input: UPGRADING | SERVED | CLOSING | DEAD | INPUT_ENDED;
    is_paused: PAUSED;
    is_backed_up: BACKED_UP;
    /// Whether input is held back because some peer does not read.
    is_held_by_peer: BACKED_UP | SINK_FULL;
    is_starved: STARVED;
    /// Whether input is held back because a loop is short of memory or of time.
    is_held_by_loop: STARVED | THROTTLED;
    /// Whether input may not even be read ahead.
    forbids_read_ahead: PAUSED | HANDOVER | STARVED | THROTTLED;
    is_unwatchable: UNWATCHABLE | BROKEN;

    is_blocked: BLOCKED;
    is_backing_off: BACKING_OFF;
    /// Whether output waits for the socket.
    is_stuck: STUCK;
    cannot_send: STUCK | CONNECTING | CANNOT_WRITE;
    has_written_through: WROTE_THROUGH;
    has_more_to_flush: MORE_TO_FLUSH;
    /// Whether a write may be refused, or have bytes inside TLS before it.
    complicates_writing: COMPLICATES_WRITING;
    /// Whether a flush may have to do more than send.
    complicates_flushing: UNWRITABLE | ENDS_OUTPUT;
    is_unwritable: UNWRITABLE;
    /// Whether a handler that writes from `on_writable` may have more to write.
    is_producing: UNWRITABLE | TELL_WRITABLE;
    pauses_itself: AUTO_PAUSE;
    owes: OWES;
    is_answering: ANSWERING;
    is_spared: SPARED;
    is_peer_busy: PEER_BUSY;

    is_relayed: RELAYED;
    is_sink_full: SINK_FULL;
    is_bulk: BULK;

    is_opened: OPENED;
    is_handing_over: HANDOVER;
    /// Whether the handler has had its last chance to ask for anything.
    is_past_asking: DEAD | DISMISSED;
    watches_idle: WATCHES_IDLE;

    is_finishing: FINISHING;
    is_closing: CLOSING;
    is_winding_down: WINDING_DOWN;
    winds_for_idleness: WINDS_FOR_IDLENESS;
    /// Whether a close has begun or been asked for.
    is_ending: CLOSING | WINDING_DOWN;
    /// Whether the end of the output has been decided.
    ends_output: ENDS_OUTPUT;
    is_hasty: HASTY;
    is_unvouched: UNVOUCHED;
    is_cut: CUT;
    has_sent_fin: FIN_SENT;
    has_told_closing: TOLD_CLOSING;
    /// Whether some wait may have a bound. Idle timeouts are not among those.
    may_wait: EVENTFUL | STUCK | CONNECTING | BACKED_UP;
}

transitions! {
    start_connecting: +CONNECTING;
    connect: -CONNECTING;
    #[cfg(feature = "tls")]
    start_handshake: +SECURING;
    #[cfg(feature = "tls")]
    start_upgrade: +UPGRADING;
    /// A broken stream is read once more, since input may have come before the failure.
    fail: +BROKEN +READABLE -UNCHECKED -WINDING_DOWN -WINDS_FOR_IDLENESS;
    die: +DEAD -UNCHECKED;

    suppose_readable: +READABLE;
    note_drained: -READABLE;
    note_exception: +EXCEPTIONAL +UNCHECKED;
    note_hangup: +HUNG_UP;
    note_only_eof_waits: +ONLY_EOF_WAITS;
    stop_watching: +UNWATCHABLE;
    end_input: +INPUT_ENDED -UNCHECKED;
    vouch_for_input: +INPUT_WHOLE;
    truncate: +TRUNCATED;
    /// The EOF says all that `on_hangup` would, even if a handover has it delivered again.
    deliver_eof: +EOF_DELIVERED +TOLD_HANGUP;
    /// The EOF is to be delivered again, without the rest that came with it.
    take_rest: +REST_TAKEN -EOF_DELIVERED;
    offer: +OFFER;
    decline: -OFFER;
    finish_serving: +SERVED;
    start_discarding: +SERVED +DISCARDING;
    pause: +PAUSED +OFFER;
    resume: +OFFER -PAUSED;
    starve: +STARVED;
    throttle: +THROTTLED;

    block: +BLOCKED;
    unblock: -BLOCKED;
    back_off: +BACKING_OFF;
    end_back_off: -BACKING_OFF;
    /// The socket is to be tried again although no event has come.
    retry: -BLOCKED -BACKING_OFF;
    write_through: +WROTE_THROUGH;
    begin_flush: -WROTE_THROUGH -MORE_TO_FLUSH;
    put_off_flush: +MORE_TO_FLUSH;
    become_unwritable: +UNWRITABLE -TELL_WRITABLE;
    become_writable: +TELL_WRITABLE +OFFER -UNWRITABLE -BACKED_UP;
    note_busy_peer: +PEER_BUSY;
    /// The queue is gone, and with it everything that waited for the queue.
    drop_output: -UNWRITABLE -BACKED_UP -BLOCKED -BACKING_OFF -TELL_WRITABLE -MORE_TO_FLUSH;
    /// Until `end_answer`, writes are taken although the output is ending.
    begin_answer: +ANSWERING +OFFER;
    spare_answer: +SPARED;
    end_answer: -ANSWERING -SPARED;

    /// A relay has back-pressure of its own. Pausing for its own backlog would let one direction
    /// block the other.
    join_relay: +RELAYED +OFFER -AUTO_PAUSE -BACKED_UP -PAUSED -EOF_DELIVERED -WINDING_DOWN -WINDS_FOR_IDLENESS -SERVED;

    begin_handover: +HANDOVER -EOF_DELIVERED;
    dismiss: +DISMISSED;
    change_handler: +OFFER -OF_HANDLER -SERVED;
    /// It starts out readable, because an event may have fallen between the two selectors.
    change_loop: +READABLE -OF_LOOP;
    note_shutdown: +TELL_SHUTDOWN;

    finish: +FINISHING;
    wind_down: +WINDING_DOWN -TELL_IDLE;
    wind_down_for_idleness: +WINDING_DOWN +WINDS_FOR_IDLENESS -TELL_IDLE;
    /// Nothing is started for a closing stream, so it no longer waits for memory or a successor.
    begin_close: +CLOSING -WINDING_DOWN -WINDS_FOR_IDLENESS -GENTLE -HANDOVER -STARVED -TELL_IDLE;
    let_producer_finish: +GENTLE;
    hasten: +HASTY;
    linger: -HASTY;
    withhold_close_notify: +UNVOUCHED;
    cut: +CUT -GENTLE;
    tell_closing: +TOLD_CLOSING;
    send_fin: +FIN_SENT;
}

takers! {
    take_unchecked: UNCHECKED;
    #[cfg(feature = "tls")]
    take_upgrade: UPGRADING;
    take_securing: SECURING;
    take_rest_taken: REST_TAKEN;
    take_starved: STARVED;
    take_throttled: THROTTLED;
    take_sink_full: SINK_FULL;
    take_idling: IDLING;
}

impl State {
    pub const NEW: Self = Self(0);

    /// Whether the handler may be given input now.
    #[inline]
    pub fn is_reading(self) -> bool {
        const WITHHOLDS: u64 = HOLDS | SECURING | HANDOVER | CLOSING | DISCARDING | DEAD;
        self.0 & (WITHHOLDS | OPENED) == OPENED
    }

    /// Whether there is nothing to tell the handler, and nothing to decide.
    #[inline]
    pub fn is_uneventful(self) -> bool {
        self.0 & (EVENTFUL | OPENED) == OPENED
    }

    /// Whether output can still reach the peer, if only that of an owed reply.
    #[inline]
    pub fn can_write(self) -> bool {
        !self.has(CANNOT_WRITE)
    }

    /// Whether nothing complicates a write, and no place is kept that it would go behind.
    #[inline]
    pub fn writes_plainly_at_the_end(self) -> bool {
        !self.has(COMPLICATES_WRITING | OWES | ANSWERING)
    }

    #[inline]
    pub fn takes_output(self) -> bool {
        self.can_write() && (!self.has(ENDS_OUTPUT) || self.has(ANSWERING))
    }

    /// Whether the end of the input has been read, and the handler has not been told.
    #[inline]
    pub fn holds_eof(self) -> bool {
        self.0 & (INPUT_ENDED | EOF_DELIVERED) == INPUT_ENDED
    }

    /// Whether the peer may be blocked in a write that we do not read.
    pub fn may_have_data_waiting(self) -> bool {
        self.0 & (READABLE | INPUT_ENDED | ONLY_EOF_WAITS) == READABLE
    }

    /// Whether a producer is at work in a close that waits for it.
    pub fn is_finishing_production(self) -> bool {
        self.has(GENTLE) && self.is_producing()
    }

    /// Whether the last words may follow: no reply is left, and no producer. The last words may be
    /// all that keeps the stream unwritable, which shows once `is_front_empty`.
    pub fn is_past_replies(self, is_front_empty: bool) -> bool {
        let waits_for_room = self.has(GENTLE) && self.has(UNWRITABLE) && !is_front_empty;
        !self.has(OWES | ANSWERING) && !self.owes_writable() && !waits_for_room
    }

    /// Whether everything that will be written has been.
    pub fn is_output_complete(self) -> bool {
        let has_last_words = self.0 & (CLOSING | TOLD_CLOSING) == CLOSING | TOLD_CLOSING;
        (self.has(FINISHING) || has_last_words)
            && !self.has(OWES | ANSWERING)
            && !self.is_finishing_production()
    }

    /// Why the stream cannot change hands, if it cannot.
    pub fn objection_to_handover(self) -> Option<&'static str> {
        match () {
            () if self.has(CLOSING | DEAD | DISCARDING) => Some("it is closing"),
            () if self.has(DISMISSED) => Some("it is already changing hands"),
            () if self.has(RELAYED) => Some("it is in a relay"),
            () => None,
        }
    }

    pub fn may_relay(self) -> bool {
        !self.has(RELAYED | ENDS_OUTPUT | DEAD | HANDOVER | DISCARDING)
    }

    pub fn set_auto_pause(&mut self, is_on: bool) {
        self.set("set_auto_pause", AUTO_PAUSE, is_on);
    }

    /// Pauses input for the channel's own backlog, or ends that pause.
    pub fn set_backed_up(&mut self, is_on: bool) {
        if self.has(BACKED_UP) && !is_on {
            self.offer();
        }
        self.set("set_backed_up", BACKED_UP, is_on);
    }

    pub fn set_owed(&mut self, count: usize, most: usize) {
        self.set("set_owed", OWES, count > 0);
        self.set("set_owed", OWES_TOO_MUCH, count >= most);
    }

    pub fn set_watches_idle(&mut self, is_on: bool) {
        self.change("set_watches_idle", 0, TELL_IDLE);
        self.set("set_watches_idle", WATCHES_IDLE, is_on);
    }

    pub fn note_forwarded(&mut self, is_sink_full: bool, is_bulk: bool) {
        self.set("note_forwarded", SINK_FULL, is_sink_full);
        self.set("note_forwarded", BULK, is_bulk);
    }

    /// Notes that `on_open` is being called. A handler that comes during a shutdown hears of it next.
    pub fn open(&mut self, is_shutting_down: bool) {
        let is_news = is_shutting_down && !self.has(TOLD_SHUTDOWN);
        self.change("open", OPENED | if is_news { TELL_SHUTDOWN } else { 0 }, 0);
    }

    /// Whether `on_shutdown` is to be called now. A closing stream hears of it only while it owes a
    /// reply, which its handler may then want to give.
    pub fn take_shutdown(&mut self) -> bool {
        let is_due = self.has(TELL_SHUTDOWN) && (!self.has(CLOSING) || self.has(OWES));
        self.change("take_shutdown", if is_due { TOLD_SHUTDOWN } else { 0 }, TELL_SHUTDOWN);
        is_due
    }

    /// Whether `on_hangup` is to be called now.
    pub fn take_hangup(&mut self) -> bool {
        const MOOT: u64 = TOLD_HANGUP | EOF_DELIVERED | CLOSING | BROKEN;
        let is_due = self.has_hung_up() && self.has(OPENED) && !self.has(MOOT);
        self.change("take_hangup", if is_due { TOLD_HANGUP } else { 0 }, 0);
        is_due
    }

    /// Whether the replies that hold up the handover of a failed stream are to be closed now.
    pub fn take_lost_replies(&mut self) -> bool {
        const WAITS: u64 = BROKEN | HANDOVER | OWES;
        let is_due = self.0 & (WAITS | REPLIES_CLOSED) == WAITS;
        self.change("take_lost_replies", if is_due { REPLIES_CLOSED } else { 0 }, 0);
        is_due
    }

    /// Whether `on_writable` is due. After an explicit close, it is not.
    pub fn owes_writable(self) -> bool {
        self.has(TELL_WRITABLE) && (!self.has(CLOSING) || self.has(GENTLE))
    }

    pub fn tell_writable(&mut self) {
        self.change("tell_writable", 0, TELL_WRITABLE);
    }

    pub fn note_idle(&mut self, kind: Idle) {
        self.change("note_idle", idle_flag(kind), 0);
    }

    /// The kind of `on_idle` that is to be called now, if any.
    pub fn take_idle(&mut self) -> Option<Idle> {
        let kind = Idle::ALL.into_iter().find(|&kind| self.has(idle_flag(kind)))?;
        self.change("take_idle", IDLING, idle_flag(kind));
        Some(kind)
    }

    /// Panics if the flags contradict each other.
    pub fn check(self) {
        let rules = [
            ("only an unwritable stream backs up", BACKED_UP, self.has(UNWRITABLE)),
            ("only an automatic pause backs up", BACKED_UP, self.has(AUTO_PAUSE)),
            (
                "a stream is not told that it is writable while it is not",
                TELL_WRITABLE,
                !self.has(UNWRITABLE),
            ),
            ("a failed stream has no output", BROKEN | DEAD, !self.has(UNWRITABLE | BLOCKED)),
            ("a FIN follows a decision to end", FIN_SENT, self.has(ENDS_OUTPUT)),
            ("a cut stream never ends cleanly", CUT, !self.has(FIN_SENT)),
            (
                "an EOF is read before it is delivered",
                EOF_DELIVERED | TRUNCATED,
                self.has(INPUT_ENDED),
            ),
            ("too many replies are at least one", OWES_TOO_MUCH, self.has(OWES)),
            ("a handler that owes a reply stays", DISMISSED, !self.has(OWES)),
            ("only a relay has a sink", SINK_FULL | BULK, self.has(RELAYED)),
            ("a relay keeps its handlers", RELAYED, !self.has(HANDOVER)),
            (
                "a close that has begun waits for nothing to start",
                CLOSING,
                !self.has(WINDING_DOWN | HANDOVER),
            ),
            ("only a close is gentle", GENTLE, self.has(CLOSING)),
            (
                "`on_closing` follows a close or a failure",
                TOLD_CLOSING,
                self.has(CLOSING | BROKEN | DEAD),
            ),
        ];
        for (rule, condition, holds) in rules {
            assert!(!self.has(condition) || holds, "{rule}, but the state is {self:?}");
        }
    }

    #[inline]
    fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    fn set(&mut self, name: &str, flags: u64, is_on: bool) {
        if is_on { self.change(name, flags, 0) } else { self.change(name, 0, flags) }
    }

    #[inline]
    fn change(&mut self, name: &str, set: u64, clear: u64) {
        let before = *self;
        self.0 = self.0 & !clear | set;
        if cfg!(debug_assertions) && *self != before {
            log::trace!("{name}: +{:?} -{:?}", Self(self.0 & !before.0), Self(before.0 & !self.0));
        }
    }
}

fn idle_flag(kind: Idle) -> u64 {
    match kind {
        Idle::Read => TELL_READ_IDLE,
        Idle::Write => TELL_WRITE_IDLE,
        Idle::Both => TELL_BOTH_IDLE,
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = NAMES.iter().enumerate().filter(|(position, _)| self.has(1 << position));
        f.debug_list().entries(set.map(|(_, name)| name)).finish()
    }
}
