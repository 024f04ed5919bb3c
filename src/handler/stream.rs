//! What can be done to a stream, by its own handler or by any other on its loop.

use super::channel::channel_methods;
use super::{Context, kind};
use crate::buffer::{Appender, FileRange};
use crate::channel::{Active, CloseReason, Settings, View};
use crate::sys::credentials::Credentials;
use crate::transport::{Address, Link};
use bytes::Bytes;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

channel_methods! {
    kind::Stream;

    /// Queues `bytes`. The loop coalesces writes and sends them before it next sleeps.
    ///
    /// A write never blocks and is taken whole, even when the channel is unwritable. It returns
    /// `false` after [`close`](Self::close) or
    /// [`shutdown_write`](Self::shutdown_write) (except from an owed reply or `on_closing`), and once the channel has
    /// failed, as it does at the [`output_cap`](Settings::output_cap).
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let (channels, token) = self.table_mut();
        channels.write(token, bytes)
    }

    /// Like [`write`](Self::write), but shares `bytes` in place of copying them (from 512 bytes up,
    /// where that is cheaper). They count against the loop's
    /// [budget](crate::Builder::buffer_budget) by their length, once however many channels have them.
    #[inline]
    pub fn write_shared(&mut self, bytes: &Bytes) -> bool {
        let (channels, token) = self.table_mut();
        channels.write_shared(token, bytes)
    }

    /// Like [`write`](Self::write), but lets `encode` build the message in the queue itself.
    #[inline]
    pub fn write_with(&mut self, encode: impl FnOnce(&mut Appender<'_>)) -> bool {
        let (channels, token) = self.table_mut();
        channels.write_with(token, encode)
    }

    /// Like [`write`](Self::write), for `write!(cx, ...)`.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> bool {
        self.write_with(|output| {
            io::Write::write_fmt(output, text).expect("an `Appender` cannot fail");
        })
    }

    /// Like [`write`](Self::write), for a range of a file. From 16 KiB up it is read only as the
    /// peer takes it; a shorter one is read at once, so that the file need not stay open.
    ///
    /// The reads happen on the loop's thread, so a slow disk slows the loop. They copy, so a later
    /// change to the file does not alter what has been read. If the file fails or shrinks, the channel
    /// is reset; appending to it does no harm.
    pub fn write_file(&mut self, file: impl Into<Arc<File>>, range: Range<u64>) -> bool {
        let file = file.into();
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        self.queue_file(file, range, Some(size))
    }

    /// Like [`write_file`](Self::write_file), for a file that will not change. On Linux and without
    /// TLS, the kernel sends from the file's own pages, which saves two copies.
    ///
    /// If the range does change before the peer has read it, even after the channel has closed, the
    /// peer may get altered bytes with no sign of it. Replace such a file by renaming another over it.
    pub fn lend_file(&mut self, file: impl Into<Arc<File>>, range: Range<u64>) -> bool {
        self.queue_file(file.into(), range, None)
    }

    fn queue_file(&mut self, file: Arc<File>, range: Range<u64>, file_size: Option<u64>) -> bool {
        // No file is this long, and the lengths of a whole queue must not overflow.
        let len = range.end.saturating_sub(range.start).min(i64::MAX as u64 >> 8);
        let (channels, token) = self.table_mut();
        channels.write_file(token, FileRange { file, offset: range.start, len, file_size })
    }

    /// Whether it takes output and is not over its [watermarks](Settings::watermarks). A producer
    /// writes while this holds, and continues in `on_writable`.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.view().is_some_and(View::is_writable)
    }

    /// Whether its handler is being given input. It is not while the channel is paused (by the user,
    /// its output or its owed replies), closing, relayed, or being handed over. A handler that takes
    /// many messages in one `on_read` stops when this is `false`.
    #[inline]
    pub fn is_reading(&self) -> bool {
        self.view().is_some_and(View::is_reading)
    }

    /// Bytes written that the kernel has not taken yet, including those behind an ordered reply.
    pub fn queued_bytes(&self) -> u64 {
        self.view().map_or(0, View::queued_bytes)
    }

    /// Output that was lost when the channel failed or was aborted: what was queued, and what the
    /// kernel had not delivered. Ask in `on_close`.
    pub fn discarded_bytes(&self) -> u64 {
        self.view().map_or(0, View::discarded_bytes)
    }

    /// Stops `on_read` and `on_eof` until [`resume_reading`](Self::resume_reading).
    pub fn pause_reading(&mut self) {
        self.change(|stream| stream.set_paused(true));
    }

    /// Ends [`pause_reading`](Self::pause_reading), and offers any unconsumed input again.
    pub fn resume_reading(&mut self) {
        self.change(|stream| stream.set_paused(false));
    }

    /// Ends the output after what is queued and the owed replies. Reading goes on, and the channel
    /// closes itself once the peer has finished too.
    pub fn shutdown_write(&mut self) {
        self.change(|stream| stream.shutdown_write());
    }

    /// Closes without losing output: input stops now, owed replies and `on_closing` may still write,
    /// everything is sent, and `on_close` follows the peer's EOF or the
    /// [`close_timeout`](Settings::close_timeout).
    pub fn close(&mut self) {
        self.change(|stream| stream.close());
    }

    /// Closes now: queued output is discarded, and a TCP peer sees a reset.
    ///
    /// Unix sockets have no reset. There the peer of an aborted or failed channel may see a plain
    /// EOF, and only TLS or the protocol's own framing shows that the stream was cut.
    pub fn abort(&mut self) {
        self.change(|stream| stream.abort(CloseReason::Aborted));
    }

    /// Changes this channel's limits, timeouts and socket options. A new socket hook runs at once. If
    /// it fails, or the system refuses an option, the channel is reset with that error.
    pub fn configure(&mut self, change: impl FnOnce(Settings) -> Settings) {
        self.change(|stream| stream.configure(change(stream.settings().clone())));
    }

    /// The peer's address. It is still known after a reset, and in `on_closing` and `on_close`.
    ///
    /// Until an outbound channel has connected, and if it never does, this is the address that it
    /// tried last. It fails only if none has been tried, as when the name did not resolve.
    pub fn peer_address(&self) -> io::Result<Address> {
        self.link()?.peer_address()
    }

    /// This end's address.
    pub fn local_address(&self) -> io::Result<Address> {
        self.link()?.local_address()
    }

    /// Who is at the other end of a Unix socket.
    pub fn peer_credentials(&self) -> io::Result<Credentials> {
        self.link()?.peer_credentials()
    }

    /// The socket, for its options. Reading, writing or blocking on it breaks the channel.
    pub fn socket(&self) -> Option<&socket2::Socket> {
        self.link().ok()?.socket()
    }

    /// The TLS session, for its ALPN protocol, peer certificates and (on a server) SNI name.
    #[cfg(feature = "tls")]
    pub fn tls(&self) -> Option<&rustls::Connection> {
        self.view()?.link().session()
    }

    /// Upgrades to TLS with a new rustls `ServerConnection` or `ClientConnection`.
    ///
    /// The output up to this point goes out in the clear. What follows is encrypted, and the input
    /// that `on_read` does not consume is taken as TLS, so no plaintext can slip past the upgrade.
    /// `on_secured` follows the handshake. Fails if the channel has TLS, owes replies or is closing.
    #[cfg(feature = "tls")]
    pub fn start_tls(&mut self, session: impl Into<rustls::Connection>) -> io::Result<()> {
        let (channels, token) = self.table_mut();
        channels.stream(token).ok_or(io::ErrorKind::NotConnected)?.start_tls(session.into())
    }

    #[inline]
    pub(crate) fn view(&self) -> Option<View<'_>> {
        let (channels, token) = self.table();
        channels.view(token)
    }

    fn link(&self) -> io::Result<&Link> {
        Ok(self.view().ok_or(io::ErrorKind::NotConnected)?.link())
    }

    pub(crate) fn change(&mut self, change: impl FnOnce(&mut Active<'_>)) {
        let (channels, token) = self.table_mut();
        if let Some(mut stream) = channels.stream(token) {
            change(&mut stream);
            channels.enforce_ceiling();
        }
    }
}

impl<S> Context<'_, S> {
    /// Like [`write`](Self::write), for bytes borrowed from the loop's state:
    /// `cx.write_from(|state| &state.banner)`.
    pub fn write_from(&mut self, pick: impl FnOnce(&S) -> &[u8]) -> bool {
        let (state, mut channel) = self.split_channel();
        channel.write(pick(state))
    }
}
