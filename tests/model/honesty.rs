//! A peer that saw a clean end got everything that was meant for it, and every byte is accounted for.
//!
//! The handler keeps the default `on_eof`, `on_idle` and `on_shutdown`, since those decide how most
//! streams end. It counts output as meant from the moment that a request asks for it.

use crate::far::{self, Configs, Far};
use crate::seeds;
use crate::world::stream;
use fastrand::Rng;
use loopwright::rustls::Connection;
use loopwright::testing::Simulation;
use loopwright::{Builder, CloseReason, Context, Handler, Idle, Reply, Settings, TimerId};
use std::io;
use std::time::Duration;

/// This is the most, since short runs leave a handshake or a stream unfinished.
const STEPS_PER_RUN: u64 = 80;
const REQUEST_BYTES: usize = 1500;
/// The index of the output's `stream`. The input's is zero.
const OUTPUT: usize = 1;
/// `on_closing` writes these, and they belong behind all other output.
const LAST_WORDS: &[u8] = b"goodbye";

/// What the handler has done and means to do.
#[derive(Default)]
struct Books {
    rng: Rng,
    consumed: usize,
    /// The output that requests have asked for.
    meant: usize,
    /// The part of `meant` that is left for the producer to write.
    to_produce: usize,
    /// The output that has its place in the stream, whether written or kept for an ordered reply.
    placed: usize,
    /// The output that the channel took.
    written: usize,
    /// It is empty if the channel refused them.
    last_words: &'static [u8],
    replies: Vec<Reply<()>>,
    has_produced: bool,
    /// `on_read` returned an error.
    has_rejected_input: bool,
    /// A callback that was to write more returned an error.
    has_failed: bool,
    /// How much input had arrived when the shutdown was ordered.
    input_before_shutdown: Option<usize>,
    reason: Option<CloseReason>,
}

struct Server {
    session: Option<Connection>,
}

impl Books {
    /// Gives the offset of the next `len` bytes of output.
    fn place(&mut self, len: usize) -> usize {
        self.placed += len;
        self.placed - len
    }

    fn fail_sometimes(&mut self) -> io::Result<()> {
        if self.rng.u8(..40) > 0 {
            return Ok(());
        }
        self.has_failed = true;
        Err(io::Error::other("the source of the output failed"))
    }
}

fn write(cx: &mut Context<'_, Books>, from: usize, len: usize) {
    if cx.write(&stream(OUTPUT, from, len)) {
        cx.state().written += len;
    }
}

/// Writes for as long as the channel is writable, as the guide's producers do.
fn produce(cx: &mut Context<'_, Books>) {
    while cx.is_writable() && cx.state().to_produce > 0 {
        let books = cx.state();
        let len = books.to_produce.min(700);
        books.to_produce -= len;
        let from = books.place(len);
        write(cx, from, len);
    }
}

impl Handler<Books> for Server {
    fn on_open(&mut self, cx: &mut Context<'_, Books>) -> io::Result<()> {
        self.session.take().map_or(Ok(()), |session| cx.start_tls(session))
    }

    fn on_read(&mut self, cx: &mut Context<'_, Books>, input: &[u8]) -> io::Result<usize> {
        let (books, request) = (cx.state(), &input[..input.len().min(REQUEST_BYTES)]);
        assert!(request == stream(0, books.consumed, request.len()), "the wrong input");
        let (choice, len) = (books.rng.u8(..100), books.rng.usize(1..800));
        match choice {
            0..40 => {
                books.meant += len;
                let from = books.place(len);
                write(cx, from, len);
            }
            40..60 => {
                books.meant += len;
                let from = books.place(len);
                let reply = cx.ordered_reply(move |_: &mut Self, cx, _| {
                    write(cx, from, len);
                    cx.state().fail_sometimes()
                });
                cx.state().replies.push(reply);
            }
            60..80 => {
                books.meant += 10 * len;
                books.to_produce += 10 * len;
                produce(cx);
            }
            80..90 => {
                books.meant += 10 * len;
                let reply = cx.reply(move |_: &mut Self, cx, _| {
                    cx.state().to_produce += 10 * len;
                    produce(cx);
                    Ok(())
                });
                cx.state().replies.push(reply);
            }
            90..98 => _ = cx.set_timer(Duration::from_millis(len as u64)),
            _ => {
                books.has_rejected_input = true;
                return Err(io::Error::other("a bad request"));
            }
        }
        cx.state().consumed += request.len();
        Ok(request.len())
    }

    fn on_writable(&mut self, cx: &mut Context<'_, Books>) -> io::Result<()> {
        if cx.state().to_produce > 0 {
            cx.state().has_produced = true;
            cx.state().fail_sometimes()?;
        }
        produce(cx);
        Ok(())
    }

    fn on_timer(&mut self, cx: &mut Context<'_, Books>, _: TimerId) -> io::Result<()> {
        // Once all output is written the stream may have ended, and no error can take that back.
        if cx.state().written < cx.state().meant { cx.state().fail_sometimes() } else { Ok(()) }
    }

    fn on_closing(&mut self, cx: &mut Context<'_, Books>, _: &CloseReason) {
        if cx.state().rng.bool() && cx.write(LAST_WORDS) {
            cx.state().last_words = LAST_WORDS;
        }
    }

    fn on_close(&mut self, cx: &mut Context<'_, Books>, reason: CloseReason) {
        assert!(cx.state().reason.replace(reason).is_none(), "a second on_close");
    }
}

#[test]
fn a_clean_end_follows_all_that_was_meant_and_the_bytes_add_up() {
    let configs = far::configs();
    let wanted = "eof handler idle_timeout reset shutdown shutdown_deadline \
        produced_to_the_end failed_in_mid_stream";
    seeds::explore(STEPS_PER_RUN, wanted, |seed| run(seed, &configs));
}

fn run(seed: u64, configs: &Configs) -> Vec<&'static str> {
    let rng = &mut Rng::with_seed(seed);
    let settings = Settings::default()
        .watermarks(500, 1000)
        .read_ahead([0, 5000][rng.usize(..2)])
        .pause_when_unwritable(rng.bool())
        .max_owed_replies(3)
        .idle_timeout(Idle::Both, [Duration::from_secs(2), Duration::MAX][rng.usize(..2)]);
    let books = Books { rng: rng.fork(), ..Books::default() };
    let simulation = &mut Simulation::of(Builder::new().settings(settings).build(books).unwrap());
    let (near, session) = far::sessions(rng, configs);
    let far = &mut Far::new(0, simulation.open(Server { session: near }), session);
    (0..3).for_each(|_| cooperate(simulation, far));
    for _ in 0..rng.u64(..STEPS_PER_RUN) {
        step(simulation, far, rng);
        check(simulation, far);
    }
    match rng.u8(..3) {
        0 => far.finish(),
        1 => shut_down(simulation, far, Duration::from_secs(30)),
        _ => _ = simulation.advance(Duration::from_secs(3)),
    }
    if rng.u8(..4) > 0 {
        far.peer.read_freely();
        (0..40).for_each(|_| cooperate(simulation, far));
    }
    shut_down(simulation, far, Duration::from_secs(30));
    assert!(!simulation.advance(Duration::from_secs(31)), "the loop outlived its deadline");
    check(simulation, far);
    check_sums(simulation, far);

    let books = simulation.state();
    let produced = (books.has_produced && far.saw_clean_end).then_some("produced_to_the_end");
    let failed = books.has_failed.then_some("failed_in_mid_stream");
    let ending = books.reason.as_ref().expect("no on_close").label();
    [Some(ending), produced, failed].into_iter().flatten().collect()
}

fn step(simulation: &mut Simulation<Books>, far: &mut Far, rng: &mut Rng) {
    let waiting = simulation.state().replies.len();
    match rng.u8(..100) {
        0..60 => far.act(rng, simulation.context().now()),
        60..70 if waiting > 0 => simulation.state().replies.remove(rng.usize(..waiting)).send(()),
        70..78 => _ = simulation.advance(Duration::from_millis(rng.u64(..50))),
        78..80 => _ = simulation.advance(Duration::from_millis(rng.u64(..3000))),
        80 => shut_down(simulation, far, Duration::from_millis(rng.u64(..5000))),
        _ => _ = simulation.turn(),
    }
}

/// The peer sends what it has, every reply is answered, and a little time passes.
fn cooperate(simulation: &mut Simulation<Books>, far: &mut Far) {
    far.transmit(usize::MAX);
    simulation.state().replies.drain(..).for_each(|reply| reply.send(()));
    simulation.advance(Duration::from_millis(10));
    check(simulation, far);
}

fn shut_down(simulation: &mut Simulation<Books>, far: &mut Far, grace: Duration) {
    far.transmit(usize::MAX);
    let is_shaking_hands = far.session.as_ref().is_some_and(|it| it.is_handshaking());
    let has_all_arrived = !is_shaking_hands && !far.is_truncated && far.reset_at.is_none();
    let arrived = if has_all_arrived { far.sent } else { 0 };
    simulation.state().input_before_shutdown.get_or_insert(arrived);
    simulation.handle().shutdown(grace);
}

fn check(simulation: &mut Simulation<Books>, far: &mut Far) {
    let books = simulation.state();
    let output = far.receive(books.reason.is_some());
    let (body, tail) = output.split_at(books.placed.saturating_sub(far.received).min(output.len()));
    assert!(body == stream(OUTPUT, far.received, body.len()), "the wrong output");
    let last_words = &books.last_words[far.received.saturating_sub(books.placed)..];
    assert!(last_words.starts_with(tail), "the wrong last words");
    far.received += output.len();
    let (got, meant, reason) = (far.received, books.meant + books.last_words.len(), &books.reason);
    let is_clean = reason.as_ref().is_some_and(CloseReason::is_clean);
    if far.saw_clean_end || is_clean {
        assert!(got == meant, "a clean end after {got} of {meant} bytes, with {reason:?}");
        assert!(!books.has_failed, "a clean end after the handler failed, with {reason:?}");
        let is_notified = far.saw_clean_end && far.session.is_some();
        assert!(!is_notified || !books.has_rejected_input, "a close_notify after an error");
    }
    let wanted = match reason {
        Some(CloseReason::Eof) => far.sent,
        Some(CloseReason::Shutdown) => books.input_before_shutdown.unwrap(),
        _ => 0,
    };
    let served = books.consumed;
    assert!(served >= wanted, "{reason:?} with {served} of {wanted} bytes of input served");
}

/// Compares the loop's counters with what the peer and the handler saw.
fn check_sums(simulation: &mut Simulation<Books>, far: &Far) {
    let (metrics, books) = (simulation.handle().metrics(), simulation.state());
    let (sent, discarded) = (metrics.sent_bytes as usize, metrics.discarded_bytes as usize);
    let (received, reason) = (metrics.received_bytes as usize, &books.reason);
    let written = books.written + books.last_words.len();
    let input = books.consumed + metrics.discarded_input_bytes as usize;
    assert_eq!(input, received, "input is unaccounted for after {reason:?}");
    // Input that is still in the socket when its channel ends counts as received and discarded.
    let unread = far.peer.unread_bytes();
    let (output_adds_up, arrived) = if far.session.is_none() {
        let on_the_wire = far.sent - far.unsent_bytes();
        (sent == far.received && sent + discarded == written, on_the_wire - unread..=on_the_wire)
    } else {
        // Output that was lost inside TLS also counts as sent, and unread input counts as ciphertext.
        let is_loss_counted = far.received + discarded >= written;
        let is_sent_right = (far.received..=written).contains(&sent);
        (
            is_loss_counted && is_sent_right && discarded <= written,
            books.consumed..=far.sent + unread,
        )
    };
    assert!(
        output_adds_up,
        "of {written} bytes, {} arrived, {sent} count as sent and {discarded} as discarded",
        far.received
    );
    assert!(arrived.contains(&received), "{received} bytes count as received, of {arrived:?}");
}
