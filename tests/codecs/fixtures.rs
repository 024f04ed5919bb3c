use crate::support::{Events, Probe};
use loopwright::codec::{Decoder, Encoder, FrameHandler, Framed, Lines};
use loopwright::testing::{Peer, Simulation};
use loopwright::{CloseReason, Context, Handler};
use std::io;

pub fn open(handler: impl Handler) -> (Simulation, Peer) {
    let mut simulation = Simulation::new().unwrap();
    let peer = simulation.open(handler);
    (simulation, peer)
}

pub fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into_owned()
}

/// What a channel sends for `items`, and the result of sending each.
pub fn encode<T>(
    encoder: &impl Encoder<T>,
    items: impl IntoIterator<Item = T>,
) -> (Vec<u8>, Vec<io::Result<bool>>) {
    let (mut simulation, peer) = open(Probe::new(&Events::new()));
    let mut cx = simulation.context();
    let mut channel = cx.channel(peer.id()).unwrap();
    let results = items.into_iter().map(|item| channel.write_frame(encoder, item)).collect();
    simulation.settle();
    (peer.take_output(), results)
}

/// Encodes each frame again.
pub struct Mirror<D>(D);

pub fn mirror<D: Clone + Decoder>(codec: D) -> Framed<D, Mirror<D>> {
    Framed::new(codec.clone(), Mirror(codec))
}

impl<D: Decoder + for<'a> Encoder<D::Frame<'a>>> FrameHandler<D> for Mirror<D> {
    fn on_frame(&mut self, cx: &mut Context<'_>, frame: D::Frame<'_>) -> io::Result<()> {
        cx.write_frame(&self.0, frame).map(drop)
    }
}

/// Reports each line and the other callbacks, and lets a closure act on the lines.
pub struct Script {
    pub events: Events,
    act: Box<Act>,
}

type Act = dyn FnMut(&mut Context<'_>, &str);

pub fn script(
    events: &Events,
    act: impl FnMut(&mut Context<'_>, &str) + 'static,
) -> Framed<Lines, Script> {
    Framed::new(
        Lines::new().allow_unterminated().max_len(16),
        Script { events: events.clone(), act: Box::new(act) },
    )
}

impl FrameHandler<Lines> for Script {
    fn on_frame(&mut self, cx: &mut Context<'_>, line: &[u8]) -> io::Result<()> {
        self.events.push(text(line));
        (self.act)(cx, &text(line));
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_>, _: &io::Error) {
        cx.write(b"bad line");
    }

    fn on_eof(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.events.push("eof");
        cx.close();
        Ok(())
    }

    fn on_close(&mut self, _: &mut Context<'_>, reason: CloseReason) {
        self.events.push(match reason {
            CloseReason::Handler(error) => format!("close: {error}"),
            _ => format!("close {}", reason.label()),
        });
    }
}
