//! A handler made of a closure, and a loop that the test turns by itself.

use crate::support::*;
use loopwright::socket2::SockRef;
use loopwright::{
    Builder, Channel, ChannelId, CloseReason, DatagramContext, DatagramHandler, EventLoop, Metrics,
    kind,
};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

type OnDatagram = Box<dyn FnMut(&mut DatagramContext<'_>, &[u8], SocketAddr) -> io::Result<()>>;

/// Reports `error KIND`, `writable` and `close LABEL`, and records the size of each batch.
pub struct Script {
    on_datagram: OnDatagram,
    events: Events,
    batches: Events,
    in_batch: usize,
}

impl Script {
    pub fn new(
        on_datagram: impl FnMut(&mut DatagramContext<'_>, &[u8], SocketAddr) -> io::Result<()> + 'static,
    ) -> Self {
        let (events, batches) = Default::default();
        Self { on_datagram: Box::new(on_datagram), events, batches, in_batch: 0 }
    }

    pub fn echo() -> Self {
        Self::new(|cx, datagram, from| cx.send_to(datagram, from))
    }
}

impl DatagramHandler for Script {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        self.in_batch += 1;
        (self.on_datagram)(cx, datagram, from)
    }

    fn on_batch_end(&mut self, cx: &mut DatagramContext<'_>) -> io::Result<()> {
        assert_eq!(cx.arrival(), None);
        self.batches.push(std::mem::take(&mut self.in_batch).to_string());
        Ok(())
    }

    fn on_error(&mut self, _: &mut DatagramContext<'_>, error: io::Error) -> io::Result<()> {
        self.events.push(format!("error {:?}", error.kind()));
        Ok(())
    }

    fn on_writable(&mut self, _: &mut DatagramContext<'_>) -> io::Result<()> {
        self.events.push("writable");
        Ok(())
    }

    fn on_close(&mut self, _: &mut DatagramContext<'_>, reason: CloseReason) {
        self.events.push(format!("close {}", reason.label()));
    }
}

pub struct Served {
    pub event_loop: EventLoop,
    pub id: ChannelId,
    pub address: SocketAddr,
    pub events: Events,
    batches: Events,
}

impl Served {
    pub fn new(script: Script) -> Self {
        Self::on(socket(), script)
    }

    pub fn on(socket: UdpSocket, script: Script) -> Self {
        Self::with(Builder::new(), socket, script)
    }

    pub fn with(builder: Builder, socket: UdpSocket, script: Script) -> Self {
        let (mut event_loop, address) = (builder.build(()).unwrap(), address_of(&socket));
        let (events, batches) = (script.events.clone(), script.batches.clone());
        let id = event_loop.context().add_udp(socket, script).unwrap();
        Self { event_loop, id, address, events, batches }
    }

    pub fn act<T>(&mut self, act: impl FnOnce(&mut Channel<'_, kind::Datagram>) -> T) -> T {
        act(&mut self.event_loop.context().datagram_channel(self.id).unwrap())
    }

    #[track_caller]
    pub fn turn_until(&mut self, mut is_so: impl FnMut(&mut Self) -> bool) {
        let end = std::time::Instant::now() + PATIENCE;
        while !is_so(self) {
            assert!(std::time::Instant::now() < end, "it never happened");
            self.event_loop.turn(Some(millis(1))).unwrap();
        }
    }

    pub fn turn(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.event_loop.turn(Some(Duration::ZERO)).unwrap());
    }

    /// Turns the loop until `client` has a datagram, and gives that with its sender.
    #[track_caller]
    pub fn answer(&mut self, client: &UdpSocket) -> (Vec<u8>, SocketAddr) {
        let mut answer = None;
        self.turn_until(|_| {
            answer = try_receive(client);
            answer.is_some()
        });
        answer.unwrap()
    }

    /// Turns the loop until the handler has reported something, and gives all that it has.
    #[track_caller]
    pub fn next_events(&mut self) -> Vec<String> {
        let mut events = Vec::new();
        self.turn_until(|it| {
            events = it.events.take();
            !events.is_empty()
        });
        events
    }

    pub fn batches(&self) -> Vec<usize> {
        self.batches.take().iter().map(|size| size.parse().unwrap()).collect()
    }

    pub fn metrics(&self) -> Metrics {
        self.event_loop.handle().metrics()
    }
}

pub fn bind(address: &str) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    SockRef::from(&socket).set_recv_buffer_size(MIB)?;
    Ok(socket)
}

pub fn socket() -> UdpSocket {
    bind(LOOPBACK).unwrap()
}

pub fn address_of(socket: &UdpSocket) -> SocketAddr {
    socket.local_addr().unwrap()
}

pub fn try_receive(socket: &UdpSocket) -> Option<(Vec<u8>, SocketAddr)> {
    let mut buffer = vec![0; 64 * KIB];
    let (len, from) = socket.recv_from(&mut buffer).ok()?;
    Some((buffer[..len].to_vec(), from))
}

#[cfg(target_os = "linux")]
pub fn set_option(socket: &UdpSocket, level: i32, name: i32, value: i32) {
    let (fd, value) = (std::os::fd::AsRawFd::as_raw_fd(socket), (&raw const value).cast());
    // SAFETY: the option is an `int`, and `value` points to one.
    assert_eq!(unsafe { libc::setsockopt(fd, level, name, value, 4) }, 0);
}

/// Sends `bytes` as datagrams of `size` bytes. On Linux they travel as one segmented packet.
pub fn send_burst(client: &UdpSocket, bytes: &[u8], size: usize, to: SocketAddr) {
    #[cfg(target_os = "linux")]
    set_option(client, libc::SOL_UDP, libc::UDP_SEGMENT, size as i32);
    let per_call = if cfg!(target_os = "linux") { 50 * size } else { size };
    bytes.chunks(per_call).for_each(|part| _ = client.send_to(part, to).unwrap());
}

/// A UDP socket whose sends block, and the socket that can read them. UDP on loopback drops what it
/// cannot deliver, so this is a Unix datagram socket in disguise.
#[cfg(target_os = "linux")]
pub fn blocking_socket() -> (UdpSocket, std::os::unix::net::UnixDatagram) {
    let (near, far) = std::os::unix::net::UnixDatagram::pair().unwrap();
    (std::os::fd::OwnedFd::from(near).into(), far)
}
