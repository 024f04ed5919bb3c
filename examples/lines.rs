//! Sends each line back, ended with LF. Usage: `lines [ADDR]`.

mod common;

use loopwright::codec::{FrameHandler, Framed, Lines};
use loopwright::{Context, EventLoop};
use std::{io, process::ExitCode};

struct EchoLines;

impl FrameHandler<Lines> for EchoLines {
    fn on_frame(&mut self, cx: &mut Context<'_>, line: &[u8]) -> io::Result<()> {
        cx.write_frame(&Lines::new(), line)?;
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_>, error: &io::Error) {
        log::warn!("closing channel {}: {error}", cx.id());
    }
}

fn main() -> ExitCode {
    common::main(|arguments| {
        let [address] = common::positional(arguments, ["127.0.0.1:7001"])?;
        let mut event_loop = EventLoop::new()?;
        // Echoing a line that was cut short does no harm, so the last one needs no ending.
        let echo = |_peer: &_| Framed::new(Lines::new().allow_unterminated(), EchoLines);
        let address = event_loop.listen(address, echo)?;
        println!("listening on {address}");
        Ok(event_loop.run()?)
    })
}
