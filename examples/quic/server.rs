//! Drives quinn-proto, which does no I/O of its own, with the loop's datagrams and timers.

use crate::echo::Echo;
use loopwright::{Bytes, DatagramContext, DatagramHandler, Ecn, TimerId, Transmit};
use quinn_proto::{
    Connection, ConnectionHandle, DatagramEvent, Dir, EcnCodepoint, Endpoint, Incoming,
    ServerConfig,
};
use std::collections::{HashMap, VecDeque};
use std::{io, net::SocketAddr, sync::Arc};

const MAX_CONNECTIONS: usize = 4096;
/// From this many connections on, a client must first show that it receives at its address. Forged
/// handshakes can then not take the remaining places.
const RETRY_FROM_CONNECTIONS: usize = 256;
/// The most that one system call sends.
const TRANSMIT_BYTES: usize = 65_000;
/// After this many transmits, a connection lets the others have their turn.
const TRANSMITS_PER_TURN: usize = 4;

pub struct Server {
    endpoint: Endpoint,
    sessions: HashMap<ConnectionHandle, Session>,
    /// The sessions that something has happened to since they last sent.
    due: VecDeque<ConnectionHandle>,
    /// quinn-proto writes its datagrams here.
    buffer: Vec<u8>,
}

struct Session {
    connection: Connection,
    echo: Echo,
    timer: Option<TimerId>,
    is_due: bool,
}

impl DatagramHandler for Server {
    fn on_open(&mut self, cx: &mut DatagramContext<'_>) -> io::Result<()> {
        // Without the option, a probe for the path's MTU could pass in fragments.
        if let Err(error) = cx.set_dont_fragment(true) {
            log::info!("packets may be fragmented: {error}");
        }
        Ok(())
    }

    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        let arrival = cx.arrival().expect("a datagram is in hand");
        let ecn = arrival.ecn().and_then(|ecn| EcnCodepoint::from_bits(ecn as u8));
        let (now, local_ip) = (cx.now(), arrival.local_ip());
        self.buffer.clear();
        let response =
            match self.endpoint.handle(now, from, local_ip, ecn, datagram.into(), &mut self.buffer)
            {
                Some(DatagramEvent::ConnectionEvent(handle, event)) => {
                    if let Some(session) = self.wake(handle) {
                        session.connection.handle_event(event);
                    }
                    None
                }
                Some(DatagramEvent::NewConnection(incoming)) => self.admit(cx, incoming),
                Some(DatagramEvent::Response(response)) => Some(response),
                None => None,
            };
        match response {
            // A stranger is answered only while that takes no room from the connections.
            Some(response) if cx.is_writable() => send(cx, &response, &self.buffer),
            _ => Ok(()),
        }
    }

    /// Sending waits until here, so that one packet acknowledges many and one call sends many.
    fn on_batch_end(&mut self, cx: &mut DatagramContext<'_>) -> io::Result<()> {
        self.drive_due(cx);
        Ok(())
    }

    fn on_writable(&mut self, cx: &mut DatagramContext<'_>) -> io::Result<()> {
        self.drive_due(cx);
        Ok(())
    }

    fn on_timer(&mut self, cx: &mut DatagramContext<'_>, timer: TimerId) -> io::Result<()> {
        let handle = cx.timer_key(timer).map(|key| ConnectionHandle(key as usize));
        if let Some(session) = handle.and_then(|handle| self.wake(handle)) {
            session.timer = None;
            session.connection.handle_timeout(cx.now());
        }
        self.drive_due(cx);
        Ok(())
    }

    /// Each connection closes once its streams have ended, and the socket after the last of them.
    fn on_shutdown(&mut self, cx: &mut DatagramContext<'_>) -> io::Result<()> {
        for handle in Vec::from_iter(self.sessions.keys().copied()) {
            self.wake(handle);
        }
        self.drive_due(cx);
        Ok(())
    }
}

impl Server {
    pub fn new(config: ServerConfig) -> Self {
        let finds_mtu = cfg!(any(target_os = "linux", target_os = "freebsd", target_os = "macos"));
        Self {
            endpoint: Endpoint::new(Arc::default(), Some(Arc::new(config)), finds_mtu, None),
            sessions: HashMap::new(),
            due: VecDeque::new(),
            buffer: Vec::new(),
        }
    }

    /// Accepts a connection, or gives the response that turns it away.
    fn admit(
        &mut self,
        cx: &DatagramContext<'_>,
        incoming: Incoming,
    ) -> Option<quinn_proto::Transmit> {
        let (endpoint, buffer) = (&mut self.endpoint, &mut self.buffer);
        if self.sessions.len() >= MAX_CONNECTIONS || cx.is_shutting_down() {
            return Some(endpoint.refuse(incoming, buffer));
        }
        if self.sessions.len() >= RETRY_FROM_CONNECTIONS && !incoming.remote_address_validated() {
            let retry = endpoint.retry(incoming, buffer);
            return retry.map_err(|error| endpoint.ignore(error.into_incoming())).ok();
        }
        match endpoint.accept(incoming, cx.now(), buffer, None) {
            Ok((handle, connection)) => {
                let session =
                    Session { connection, echo: Echo::default(), timer: None, is_due: false };
                self.sessions.insert(handle, session);
                self.wake(handle);
                None
            }
            Err(error) => error.response,
        }
    }

    /// Makes a session due.
    fn wake(&mut self, handle: ConnectionHandle) -> Option<&mut Session> {
        let session = self.sessions.get_mut(&handle)?;
        if !std::mem::replace(&mut session.is_due, true) {
            self.due.push_back(handle);
        }
        Some(session)
    }

    /// Drives the sessions that are due. If the socket fills up, `on_writable` continues.
    fn drive_due(&mut self, cx: &mut DatagramContext<'_>) {
        while cx.is_writable()
            && let Some(handle) = self.due.pop_front()
        {
            self.drive(cx, handle);
        }
        if self.sessions.is_empty() && cx.is_shutting_down() {
            cx.close();
        }
    }

    /// Lets a session act on what has happened and send, and then sets its timer or removes it.
    fn drive(&mut self, cx: &mut DatagramContext<'_>, handle: ConnectionHandle) {
        let Some(session) = self.sessions.get_mut(&handle) else { return };
        let (connection, now) = (&mut session.connection, cx.now());
        session.is_due = false;
        session.echo.serve(connection);
        if cx.is_shutting_down() && connection.streams().remote_open_streams(Dir::Bi) == 0 {
            connection.close(now, 0u32.into(), Bytes::from_static(b"shutting down"));
        }
        while let Some(event) = connection.poll_endpoint_events() {
            if let Some(event) = self.endpoint.handle_event(handle, event) {
                connection.handle_event(event);
            }
        }
        if connection.is_drained() {
            // The endpoint has heard of the end, and may give the handle to a new connection.
            let timer = self.sessions.remove(&handle).and_then(|session| session.timer);
            timer.map(|timer| cx.cancel_timer(timer));
            return;
        }
        let is_done = (0..TRANSMITS_PER_TURN).any(|_| {
            if !cx.is_writable() {
                return false;
            }
            let most = TRANSMIT_BYTES / usize::from(connection.current_mtu());
            self.buffer.clear();
            let Some(transmit) = connection.poll_transmit(now, most, &mut self.buffer) else {
                return true;
            };
            // QUIC recovers from a send that fails as from any other loss.
            let _ = send(cx, &transmit, &self.buffer);
            false
        });
        let is_done = is_done && !connection.is_drained();
        let deadline = if is_done { connection.poll_timeout() } else { Some(now) };
        match (session.timer, deadline) {
            (Some(timer), Some(deadline)) => _ = cx.reset_timer_at(timer, deadline),
            (None, Some(deadline)) => {
                session.timer = Some(cx.set_timer_at(deadline, handle.0 as u64))
            }
            // A timer that fires without cause does no harm.
            (_, None) => {}
        }
    }
}

fn send(
    cx: &mut DatagramContext<'_>,
    transmit: &quinn_proto::Transmit,
    buffer: &[u8],
) -> io::Result<()> {
    let how = Transmit::to(transmit.destination)
        .local_ip(transmit.src_ip)
        .ecn(transmit.ecn.and_then(|ecn| Ecn::from_bits(ecn as u8)))
        .segment_size(transmit.segment_size);
    cx.send_with(&buffer[..transmit.size], how)
}
