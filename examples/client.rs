//! Stays connected to a server of lines, such as the `lines` example: it sends heartbeats, prints
//! what comes back, and reconnects with back-off. Usage: `client [ADDR]`.

mod common;

use loopwright::codec::{FrameHandler, Framed, Lines};
use loopwright::{Builder, CloseReason, Context, Idle, LoopContext, Settings, Target, TimerId};
use std::io::{self, Write};
use std::{fmt::Display, net::ToSocketAddrs, process::ExitCode, time::Duration};

const HEARTBEAT: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// The loop's state, which outlives each connection.
struct Client {
    address: String,
    retry: Duration,
}

struct Session;

fn connect(cx: &mut LoopContext<'_, Client>) {
    let (client, io) = cx.split();
    io.connect(&client.address, Framed::new(Lines::new(), Session));
}

/// Ends the program once nobody reads its output, as after `| head`.
fn say(cx: &mut LoopContext<'_, Client>, line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        cx.fail_loop(error);
    }
}

impl FrameHandler<Lines, Client> for Session {
    fn on_open(&mut self, cx: &mut Context<'_, Client>) -> io::Result<()> {
        say(cx, "connected");
        cx.set_interval(HEARTBEAT);
        cx.write(b"ping\n");
        Ok(())
    }

    fn on_timer(&mut self, cx: &mut Context<'_, Client>, _: TimerId) -> io::Result<()> {
        cx.write(b"ping\n");
        Ok(())
    }

    fn on_frame(&mut self, cx: &mut Context<'_, Client>, line: &[u8]) -> io::Result<()> {
        // Only an answer ends the back-off: a failing server may still accept connections.
        cx.state().retry = FIRST_RETRY;
        say(cx, format_args!("received {:?}", String::from_utf8_lossy(line)));
        Ok(())
    }

    fn on_idle(&mut self, cx: &mut Context<'_, Client>, _: Idle) -> io::Result<()> {
        say(cx, format_args!("no answer for {LONGEST_SILENCE:?}"));
        cx.abort(); // `close` would wait for the silent server
        Ok(())
    }

    fn on_close(&mut self, cx: &mut Context<'_, Client>, reason: CloseReason) {
        if !cx.is_shutting_down() {
            let delay = cx.state().retry;
            cx.state().retry = LONGEST_RETRY.min(delay * 2);
            say(cx, format_args!("{reason}; trying again in {delay:?}"));
            cx.schedule(delay, connect);
        }
    }
}

fn main() -> ExitCode {
    common::main(|arguments| {
        let [address] = common::positional(arguments, ["127.0.0.1:7001"])?;
        // A name may resolve later, but no retry can mend a malformed address.
        if let Err(error) = Target::from(&address).to_socket_addrs()
            && error.kind() == io::ErrorKind::InvalidInput
        {
            return Err(format!("{address}: {error}").into());
        }
        let settings = Settings::default().idle_timeout(Idle::Read, LONGEST_SILENCE);
        let client = Client { address, retry: FIRST_RETRY };
        let mut event_loop = Builder::new().settings(settings).build(client)?;
        connect(&mut event_loop.context());
        Ok(event_loop.run()?)
    })
}
