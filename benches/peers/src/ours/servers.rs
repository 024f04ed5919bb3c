//! loopwright's servers.

use std::io;
use std::net::SocketAddr;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use loopwright::codec::{FrameHandler, Framed, Lines};
use loopwright::{
    Builder, Bytes, ChannelHandle, ChannelId, CloseReason, Context, DatagramContext,
    DatagramHandler, Handler, Listen, Reply,
};

use crate::contestant::{ANY_PORT, announce, start_worker, udp_socket};
use crate::job::Job;

/// Longer than a client takes to answer.
const POLL_BEFORE_SLEEP: Duration = Duration::from_micros(100);

/// The defaults as they are without the `io-uring` feature, which this package turns on.
fn defaults() -> Builder {
    Builder::new().io_uring(false)
}

pub(super) fn serve<S: Default + 'static, H: Handler<S>>(
    on: impl Into<Listen>,
    handler: impl Fn() -> H + 'static,
) -> Result<()> {
    serve_with(defaults(), on, handler)
}

/// One loop with a default state.
fn serve_with<S: Default + 'static, H: Handler<S>>(
    builder: Builder,
    on: impl Into<Listen>,
    handler: impl Fn() -> H + 'static,
) -> Result<()> {
    let mut event_loop = builder.build(S::default())?;
    announce(event_loop.listen(on, move |_| handler())?);
    Ok(event_loop.run()?)
}

struct Echo;

impl Handler for Echo {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        cx.write(input);
        Ok(input.len())
    }
}

pub fn tcp_echo(_: &Job) -> Result<()> {
    serve(ANY_PORT, || Echo)
}

pub fn unix_echo(job: &Job) -> Result<()> {
    serve(job.socket_path().as_path(), || Echo)
}

pub fn tls_echo(job: &Job) -> Result<()> {
    serve(Listen::from(ANY_PORT).tls(job.tls_server()?), || Echo)
}

pub fn polling_echo(_: &Job) -> Result<()> {
    serve_with(defaults().poll_before_sleep(POLL_BEFORE_SLEEP), ANY_PORT, || Echo)
}

pub fn ring_echo(_: &Job) -> Result<()> {
    serve_with(Builder::new(), ANY_PORT, || Echo)
}

pub fn turn_echo(_: &Job) -> Result<()> {
    let mut event_loop = defaults().build(())?;
    announce(event_loop.listen(ANY_PORT, |_| Echo)?);
    while event_loop.turn(None)? {}
    Ok(())
}

pub fn group_echo(_: &Job) -> Result<()> {
    let group = defaults().spawn(2, |_| ())?;
    announce(group.listen(ANY_PORT, |_| Echo)?);
    Ok(group.join()?)
}

struct AskWorker(Sender<(Reply<Vec<u8>>, Vec<u8>)>);

impl Handler for AskWorker {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        let reply = cx.reply(|_: &mut Self, cx, answer: Result<Vec<u8>, _>| {
            cx.write(&answer?);
            Ok(())
        });
        self.0.send((reply, input.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(input.len())
    }
}

pub fn ask_worker(_: &Job) -> Result<()> {
    let worker = start_worker(Reply::send);
    serve(ANY_PORT, move || AskWorker(worker.clone()))
}

struct WorkerPush(Sender<(ChannelHandle, Vec<u8>)>);

impl Handler for WorkerPush {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        self.0.send((cx.channel_handle(), input.to_vec())).map_err(io::Error::other)?;
        Ok(input.len())
    }
}

pub fn worker_push(_: &Job) -> Result<()> {
    let worker = start_worker(|to: ChannelHandle, bytes| to.write(&bytes));
    serve(ANY_PORT, move || WorkerPush(worker.clone()))
}

/// Either end of a relay. The accepted one knows where to connect.
struct Relay(Option<SocketAddr>);

impl Handler for Relay {
    fn on_open(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some(upstream) = self.0 else { return Ok(()) };
        let (near, far) = (cx.id(), cx.connect(upstream, Relay(None)));
        cx.relay(near, far)
    }

    fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) -> io::Result<usize> {
        Ok(0)
    }
}

pub fn relay(job: &Job) -> Result<()> {
    let upstream = job.upstream;
    serve(ANY_PORT, move || Relay(Some(upstream)))
}

struct LineEcho;

impl FrameHandler<Lines> for LineEcho {
    #[inline]
    fn on_frame(&mut self, cx: &mut Context<'_>, line: &[u8]) -> io::Result<()> {
        cx.write_with(|output| {
            output.put(line);
            output.put(b"\n");
        });
        Ok(())
    }
}

pub fn lines(_: &Job) -> Result<()> {
    serve(ANY_PORT, || Framed::new(Lines::new(), LineEcho))
}

type Room = Vec<ChannelId>;

/// Publishes line by line, as the peer does.
struct Member;

impl FrameHandler<Lines, Room> for Member {
    fn on_open(&mut self, cx: &mut Context<'_, Room>) -> io::Result<()> {
        let id = cx.id();
        cx.state().push(id);
        cx.write(b"\n");
        Ok(())
    }

    fn on_frame(&mut self, cx: &mut Context<'_, Room>, line: &[u8]) -> io::Result<()> {
        let line = Bytes::from([line, b"\n"].concat());
        let (room, io) = cx.split();
        for &member in room.iter() {
            if let Some(mut channel) = io.channel(member) {
                channel.write_shared(&line);
            }
        }
        Ok(())
    }

    fn on_close(&mut self, cx: &mut Context<'_, Room>, _: CloseReason) {
        let id = cx.id();
        cx.state().retain(|&member| member != id);
    }
}

pub fn broadcast(_: &Job) -> Result<()> {
    serve(ANY_PORT, || Framed::new(Lines::new(), Member))
}

pub fn ring_broadcast(_: &Job) -> Result<()> {
    serve_with(Builder::new(), ANY_PORT, || Framed::new(Lines::new(), Member))
}

struct Copies {
    count: u8,
    buffer: Vec<u8>,
}

impl DatagramHandler for Copies {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        // The request has the first copy's index already. Like the peer's, it is sent where it lies.
        cx.send_to(datagram, from)?;
        if self.count > 1 {
            datagram.clone_into(&mut self.buffer);
        }
        (1..self.count).try_for_each(|index| {
            self.buffer[0] = index;
            cx.send_to(&self.buffer, from)
        })
    }
}

pub fn datagrams(job: &Job) -> Result<()> {
    let mut event_loop = defaults().build(())?;
    let handler = Copies { count: job.work.depth.try_into()?, buffer: Vec::new() };
    event_loop.context().add_udp(udp_socket()?, handler)?;
    Ok(event_loop.run()?)
}
