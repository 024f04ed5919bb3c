//! Receiving datagrams.

use std::io;
use std::net::SocketAddr;

use anyhow::Result;
use loopwright::{DatagramContext, DatagramHandler, EventLoop};

use crate::contestant::roomy_udp_socket;
use crate::job::Job;
use crate::load::bursts::Tally;

struct Sink(Tally);

impl DatagramHandler for Sink {
    fn on_datagram(
        &mut self,
        cx: &mut DatagramContext<'_>,
        datagram: &[u8],
        from: SocketAddr,
    ) -> io::Result<()> {
        self.0.add(datagram).map_or(Ok(()), |receipt| cx.send_to(&receipt, from))
    }
}

pub fn sink(job: &Job) -> Result<()> {
    let mut event_loop = EventLoop::new()?;
    event_loop.context().add_udp(roomy_udp_socket()?, Sink(Tally::new(job)))?;
    Ok(event_loop.run()?)
}
