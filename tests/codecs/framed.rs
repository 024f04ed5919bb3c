//! What a frame handler can do between frames.

use crate::fixtures::{Script, mirror, open, script, text};
use crate::support::*;
use loopwright::codec::{Decoded, Decoder, FixedLength, FrameHandler, Framed, Lines};
use loopwright::{CloseReason, Context, Dropped, Handler, Reply};
use std::io::{self, Write};
use std::net::Shutdown;
use std::sync::mpsc;

const TOO_LONG: &str = "close: a line is over the limit of 16 bytes";

/// The events for a client that sends `input` and its EOF together, and what it receives.
fn converse(input: &str, act: fn(&mut Context<'_>, &str, &Events)) -> (String, String) {
    let events = Events::new();
    let log = events.clone();
    let server = Server::start(move || {
        let log = log.clone();
        script(&log.clone(), move |cx, line| act(cx, line, &log))
    });
    let held = hold(&server.handle);
    let mut client = server.connect();
    client.write_all(input.as_bytes()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    drop(held);
    let output = text(read_all(&mut client));
    wait_until_idle(&server.handle);
    (events.take().join(", "), output)
}

#[test]
fn closing_on_the_first_frame_ends_the_frames() {
    let (events, _) = converse("1\n2\n3\n", |cx, _, _| cx.close());
    assert_eq!(events, "1, close closed");
}

#[test]
fn the_last_line_needs_no_newline_and_comes_before_the_eof() {
    let seen = converse("1\r\n2", |cx, line, _| _ = write!(cx, "<{line}>"));
    assert_eq!(seen, ("1, 2, eof, close eof".into(), "<1><2>".into()));
}

#[test]
fn a_decode_error_follows_the_replies_to_earlier_frames() {
    let seen = converse("1\n2\nthis line is far too long\n3\n", |cx, line, _| {
        let reply = cx.ordered_reply(|_: &mut Script, cx, line: Result<String, Dropped>| {
            write!(cx, "<{}>", line?);
            Ok(())
        });
        let line = line.to_owned();
        cx.spawn_blocking(move || reply.send(line)).unwrap();
    });
    assert_eq!(seen, (format!("1, 2, {TOO_LONG}"), "<1><2>bad line".into()));
}

#[test]
fn a_new_handler_gets_the_input_after_the_frame_that_asked_for_it() {
    for (input, rest) in [("1\nupgrade\n2\nraw", "2\nraw"), ("1\nupgrade", "")] {
        let seen = converse(input, |cx, line, events| {
            if line == "upgrade" {
                cx.replace_handler(Probe::echo(events));
            }
        });
        assert_eq!(seen, ("1, upgrade, close replaced, open, eof, close eof".into(), rest.into()));
    }
}

#[test]
fn a_pause_holds_back_frames_and_the_eof_until_it_ends() {
    let lines = Vec::from_iter((0..100).map(|number| number.to_string()));
    let (events, (sender, paused)) = (Events::new(), mpsc::channel());
    let log = events.clone();
    let server = Server::start(move || {
        let sender = sender.clone();
        script(&log, move |cx, line| {
            if line == "0" || line == "99" {
                cx.pause_reading();
                sender.send(cx.id()).unwrap();
            }
        })
    });
    server.connect().write_all(lines.join("\n").as_bytes()).unwrap();
    for wanted in [&lines[..1], &lines[1..]] {
        let id = paused.recv_timeout(PATIENCE).unwrap();
        wait_until_idle(&server.handle);
        assert_eq!(events.take(), wanted);
        server.handle.execute(move |cx| cx.channel(id).unwrap().resume_reading()).unwrap();
    }
    events.expect(&["eof", "close eof"]);
}

#[test]
fn frames_stop_while_the_peer_is_not_reading() {
    let events = Events::new();
    let (mut simulation, peer) = open(script(&events, |cx, _| _ = cx.write(&[0; 40 * KIB])));
    peer.read_at_most(0);
    peer.send("1\n2\n3\n4\n");
    simulation.settle();
    assert_eq!(events.take(), ["1", "2"]);
    peer.read_freely();
    simulation.settle();
    assert_eq!(events.take(), ["3", "4"]);
    assert_eq!(peer.take_output().len(), 160 * KIB);
}

#[test]
fn replies_and_queued_calls_reach_the_handler_inside_even_through_a_box() {
    let (events, (sender, replies)) = (Events::new(), mpsc::channel::<Reply<&str>>());
    let boxed: Box<dyn Handler> = Box::new(script(&events, move |cx, _| {
        let reply = cx.reply(|script: &mut Script, _, word: Result<&str, Dropped>| {
            script.events.push(word?);
            Ok(())
        });
        sender.send(reply).unwrap();
    }));
    let (mut simulation, peer) = open(boxed);
    peer.send("ask\n");
    simulation.settle();
    replies.try_recv().unwrap().send("answer");
    simulation.settle();
    simulation.context().with_handler(peer.id(), |script: &mut Script, _| {
        script.events.push("call");
        Ok(())
    });
    simulation.context().with_handler(peer.id(), |_: &mut Echo, _| panic!("reached"));
    simulation.settle();
    assert_eq!(events.take(), ["ask", "answer", "call"]);
}

/// Reads a digit, and then a frame of that length.
struct Counted(Option<usize>);

impl FrameHandler<FixedLength> for Counted {
    fn retune(&mut self, decoder: &mut FixedLength) {
        *decoder = FixedLength::new(self.0.unwrap_or(1));
    }

    fn on_frame(&mut self, cx: &mut Context<'_>, frame: &[u8]) -> io::Result<()> {
        match self.0.take() {
            None => self.0 = text(frame).parse().ok(),
            Some(_) => _ = write!(cx, "<{}>", text(frame)),
        }
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_>, error: &io::Error) {
        write!(cx, "{error}");
    }
}

#[test]
fn a_retuned_decoder_takes_the_next_frame_and_reports_one_that_is_cut_off() {
    for piece in 1..=13 {
        let (mut simulation, peer) = open(Framed::new(FixedLength::new(9), Counted(None)));
        for piece in b"3abc1d2ef5ghi".chunks(piece) {
            peer.send(piece);
            simulation.settle();
        }
        peer.shutdown_write();
        simulation.settle();
        assert_eq!(text(peer.take_output()), "<abc><d><ef>the input ended 3 bytes into a message");
        assert!(peer.saw_eof());
    }
}

#[test]
fn a_reset_does_not_pass_half_a_line_off_as_the_last() {
    let events = Events::new();
    let (mut simulation, peer) = open(script(&events, |_, _| {}));
    peer.send("whole\nhal");
    peer.reset();
    simulation.settle();
    assert_eq!(events.take(), ["whole", "close reset"]);
}

/// Claims that every frame takes this much input.
pub struct Claims(pub usize);

impl Decoder for Claims {
    type Frame<'a> = ();

    fn decode(&mut self, _: &[u8]) -> Decoded<()> {
        Ok(Some(((), self.0)))
    }
}

impl FrameHandler<Claims> for Events {
    fn on_frame(&mut self, _: &mut Context<'_>, (): ()) -> io::Result<()> {
        self.push("frame");
        Ok(())
    }

    fn on_close(&mut self, _: &mut Context<'_>, reason: CloseReason) {
        self.push(reason.to_string());
    }
}

#[test]
fn a_decoder_that_miscounts_costs_only_its_own_channel() {
    let (mut simulation, other) = open(mirror(Lines::new()));
    simulation.allow_panics();
    for len in [0, 3] {
        let events = Events::new();
        simulation.open(Framed::new(Claims(len), events.clone())).send("ab");
        other.send("fine\n");
        simulation.settle();
        assert_eq!(events.take(), [format!("the handler panicked: a frame took {len} of 2 bytes")]);
        assert_eq!(other.take_output(), b"fine\n");
    }
}
