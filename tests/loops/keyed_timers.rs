//! Timers that are set at an `Instant`, with a key of the user's.

use crate::support::*;
use loopwright::testing::Simulation;
use loopwright::{Context, DatagramContext, DatagramHandler, EventLoop, Handler, TimerId};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

type Fired = Vec<(Option<u64>, Instant, TimerId)>;

struct Recorder;

impl Handler<Fired> for Recorder {
    fn on_read(&mut self, _: &mut Context<'_, Fired>, input: &[u8]) -> io::Result<usize> {
        Ok(input.len())
    }

    fn on_timer(&mut self, cx: &mut Context<'_, Fired>, timer: TimerId) -> io::Result<()> {
        let fired = (cx.timer_key(timer), cx.now(), timer);
        cx.state().push(fired);
        Ok(())
    }
}

#[test]
fn keyed_timers_fire_at_their_instants_in_virtual_time() {
    let mut sim = Simulation::with_state(Fired::new()).unwrap();
    let peer = sim.open(Recorder);
    let long_ago = sim.context().now();
    sim.advance(HOUR);
    let start = sim.context().now();
    sim.context().with_handler(peer.id(), move |_: &mut Recorder, cx| {
        cx.set_timer_at(start + millis(5), u64::MAX);
        cx.set_timer_at(long_ago, 0);
        let (moved, cancelled) = (cx.set_timer_at(start, 7), cx.set_timer_at(start, 8));
        let plain = cx.set_timer(HOUR);
        assert!(cx.reset_timer_at(moved, start + HOUR * 24) && cx.cancel_timer(cancelled));
        assert!(
            cx.reset_timer_at(plain, start + millis(1)) && !cx.reset_timer_at(cancelled, start)
        );
        assert_eq!([moved, cancelled, plain].map(|it| cx.timer_key(it)), [Some(7), None, None]);
        Ok(())
    });
    sim.advance(HOUR * 48);
    let fired = std::mem::take(sim.state());
    assert_eq!(
        Vec::from_iter(fired.iter().map(|&(key, at, _)| (key, at - start))),
        [
            (Some(0), millis(0)),
            (None, millis(1)),
            (Some(u64::MAX), millis(5)),
            (Some(7), HOUR * 24)
        ]
    );
    assert!(fired.iter().all(|&(.., timer)| sim.context().timer_key(timer).is_none()));
    assert_eq!(sim.handle().metrics().timer_lateness.sum(), 0);
}

/// Sets each timer from the one before it, and counts those that were on time.
struct Chain(Instant);

impl DatagramHandler<u64> for Chain {
    fn on_open(&mut self, cx: &mut DatagramContext<'_, u64>) -> io::Result<()> {
        cx.set_timer_at(self.0, 0);
        Ok(())
    }

    fn on_datagram(
        &mut self,
        _: &mut DatagramContext<'_, u64>,
        _: &[u8],
        _: SocketAddr,
    ) -> io::Result<()> {
        Ok(())
    }

    fn on_timer(&mut self, cx: &mut DatagramContext<'_, u64>, timer: TimerId) -> io::Result<()> {
        let (now, key) = (Instant::now(), cx.timer_key(timer).unwrap());
        *cx.state() += u64::from(now >= self.0);
        self.0 = now + Duration::from_micros(key);
        match key {
            199 => cx.group().shutdown(HOUR),
            _ => _ = cx.set_timer_at(self.0, key + 1),
        }
        Ok(())
    }
}

#[test]
fn a_udp_channels_keyed_timers_are_never_early_by_the_real_clock() {
    let mut event_loop = EventLoop::with_state(0).unwrap();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    event_loop.context().add_udp(socket, Chain(Instant::now())).unwrap();
    event_loop.run().unwrap();
    assert_eq!(*event_loop.state(), 200);
}
