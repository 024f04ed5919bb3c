//! Several loops together: listeners, placement, shutdown, failure and migration.

#[path = "../support/loops.rs"]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

mod accepting;
mod asks;
mod failure;
mod lifetime;
mod listeners;
mod migration;
mod placement;
mod shutdown;

use loopwright::{Address, Context, EventLoopGroup, Handler, Placement};
use std::io;
use std::net::TcpStream;
use support::*;

/// Sends its loop's index as one byte, and then echoes.
struct Greeter;

impl<S> Handler<S> for Greeter {
    fn on_open(&mut self, cx: &mut Context<'_, S>) -> io::Result<()> {
        cx.write(&[cx.index() as u8]);
        Ok(())
    }

    fn on_read(&mut self, cx: &mut Context<'_, S>, input: &[u8]) -> io::Result<usize> {
        Echo.on_read(cx, input)
    }
}

fn greeting(client: &mut TcpStream) -> usize {
    read_exactly(client, 1)[0].into()
}

/// The loops that `count` new connections reach, one after another.
fn visit(address: &Address, count: usize) -> Vec<usize> {
    Vec::from_iter((0..count).map(|_| greeting(&mut connect(address))))
}

fn on_loop(index: usize) -> Placement {
    Placement::custom(move |_, _| index)
}

fn serve<H: Handler>(
    group: &EventLoopGroup,
    placement: Placement,
    factory: impl Fn() -> H + Send + Sync + 'static,
) -> Address {
    group.listen_with(LOOPBACK, placement, move |_, _| Some(factory())).unwrap()
}

/// Serves a probe that `build` has finished, and gives the events of all its connections.
fn serve_probe(
    group: &EventLoopGroup,
    placement: Placement,
    build: impl Fn(Probe) -> Probe + Send + Sync + 'static,
) -> (Address, Events) {
    let events = Events::new();
    let seen = events.clone();
    (serve(group, placement, move || build(Probe::new(&seen))), events)
}

fn fail(group: &EventLoopGroup, index: usize) {
    let handle = &group.loops()[index];
    handle.execute(|cx| cx.fail_loop(io::Error::other("corrupt"))).unwrap();
    wait_until("the loop has ended", || !handle.is_alive());
}

/// For `in_child_process`, where no other test can be given the port or fork with it open.
#[track_caller]
fn assert_refused(address: &Address) {
    assert_eq!(TcpStream::connect(address).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
}
