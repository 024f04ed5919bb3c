//! The real heap stays within the buffer budget, and returns to its idle level after a burst.
//!
//! A counting allocator gives the heap, which is checked after every turn. What the peers hold is
//! left out: they send outside the measured calls, and drop what they receive inside them.

use crate::seeds;
use fastrand::Rng;
use loopwright::testing::{Peer, Simulation};
use loopwright::{Builder, Bytes, ChannelHandle, Context, Handler, Reply};
use std::io;
use std::time::Duration;

const KIB: usize = 1024;
const BUDGET: usize = 4096 * KIB;
const LARGEST_MESSAGE: usize = 512 * KIB;
/// The heap may pass 1.25 times the budget by this much. It covers the message of the callback that
/// crosses the line, the loop's read buffer and spare buffers, and the channels themselves.
const FIXED_BYTES: usize = LARGEST_MESSAGE + 1024 * KIB;
/// An idle loop may keep this much after a burst, for its read buffer and its grown tables.
const IDLE_BYTES: usize = 384 * KIB;
const CLIENTS: usize = 48;
/// A run moves tens of megabytes, so it counts as many steps.
const STEPS_PER_RUN: u64 = 2500;

/// A frame has a byte for its `Order`, the length of its body, and the length of the answer.
const HEADER_BYTES: usize = 9;
static FILLER: [u8; LARGEST_MESSAGE] = [0; LARGEST_MESSAGE];

/// The ways in which a frame can make the server hold memory.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    /// The frame is large, and the start of another follows it.
    Upload,
    Copy,
    /// The answer is built in the output queue.
    Encode,
    /// The answer is a `Bytes` that nobody else has.
    Share,
    /// The answer goes through a `ChannelHandle`, from outside any callback.
    Push,
    /// The answer waits behind an ordered reply that never comes.
    Park,
    /// The answer comes piece by piece from `on_writable`.
    Produce,
}

const ORDERS: [(Order, &str); 7] = [
    (Order::Upload, "upload"),
    (Order::Copy, "copy"),
    (Order::Encode, "encode"),
    (Order::Share, "share"),
    (Order::Push, "push"),
    (Order::Park, "park"),
    (Order::Produce, "produce"),
];

/// The work that handlers have passed on.
#[derive(Default)]
struct Backlog {
    pushes: Vec<(ChannelHandle, usize)>,
    parked: Vec<Reply<()>>,
}

#[derive(Default)]
struct Server {
    to_produce: usize,
}

impl Handler<Backlog> for Server {
    fn on_read(&mut self, cx: &mut Context<'_, Backlog>, input: &[u8]) -> io::Result<usize> {
        let Some(header) = input.first_chunk::<HEADER_BYTES>() else { return Ok(0) };
        let number = |at: usize| u32::from_le_bytes(header[at..][..4].try_into().unwrap()) as usize;
        let (frame_len, answer) = (HEADER_BYTES + number(1), &FILLER[..number(5)]);
        if input.len() < frame_len {
            return Ok(0);
        }
        match ORDERS[usize::from(header[0])].0 {
            Order::Upload => {}
            Order::Copy => _ = cx.write(answer),
            Order::Encode => _ = cx.write_with(|output| output.put(answer)),
            Order::Share => _ = cx.write_shared(&Bytes::copy_from_slice(answer)),
            Order::Push => {
                let handle = cx.channel_handle();
                cx.state().pushes.push((handle, answer.len()));
            }
            Order::Park => {
                let reply = cx.ordered_reply(|_: &mut Self, _, _| Ok(()));
                cx.state().parked.push(reply);
                cx.write(answer);
            }
            Order::Produce => {
                self.to_produce += answer.len();
                self.on_writable(cx)?;
            }
        }
        Ok(frame_len)
    }

    fn on_writable(&mut self, cx: &mut Context<'_, Backlog>) -> io::Result<()> {
        while cx.is_writable() && self.to_produce > 0 {
            let len = self.to_produce.min(100 * KIB);
            self.to_produce -= len;
            cx.write(&FILLER[..len]);
        }
        Ok(())
    }
}

struct Client {
    peer: Peer,
    /// How much it reads in each step. Most clients have stalled, and read nothing.
    pace: usize,
    /// How much it has yet to send of its last frame.
    unsent: usize,
}

impl Client {
    /// Sends a frame, less its last `unsent` bytes.
    fn send(&mut self, order: Order, body: usize, answer: usize, unsent: usize) {
        self.peer.send([order as u8]);
        self.peer.send((body as u32).to_le_bytes());
        self.peer.send((answer as u32).to_le_bytes());
        self.peer.send(&FILLER[..body - unsent]);
        self.unsent = unsent;
    }
}

struct Rig {
    simulation: Simulation<Backlog>,
    clients: Vec<Client>,
    /// The bytes that the loop and its handlers have allocated since it was idle, less those freed.
    heap: i64,
    peak: i64,
}

impl Rig {
    /// Runs `work` on the loop's account, and checks the heap after it.
    fn measure(&mut self, work: impl FnOnce(&mut Simulation<Backlog>)) {
        let change = allocation_counter::measure(|| {
            work(&mut self.simulation);
            self.clients.iter().for_each(|it| drop(it.peer.take_output()));
        });
        self.heap += change.bytes_current;
        self.peak = self.peak.max(self.heap);
        let limit = BUDGET + BUDGET / 4 + FIXED_BYTES;
        assert!(
            self.heap <= limit as i64,
            "the heap is {} KiB, over the limit of {} KiB, and the loop counts {} KiB",
            self.heap / KIB as i64,
            limit / KIB,
            self.simulation.handle().metrics().buffered_bytes / KIB as u64,
        );
    }

    fn pass(&mut self, time: Duration) {
        for client in self.clients.iter().filter(|it| it.pace > 0) {
            client.peer.read_at_most(client.pace);
        }
        while let Some((handle, len)) = self.simulation.state().pushes.pop() {
            // A refusal is the loop's way to keep within its budget.
            self.measure(move |_| _ = handle.write(&FILLER[..len]));
        }
        (0..4).for_each(|_| self.measure(|simulation| _ = simulation.turn()));
        self.measure(|simulation| _ = simulation.advance(time));
    }

    fn add_client(&mut self, order: Order, rng: &mut Rng) {
        let mut peer = None;
        self.measure(|simulation| peer = Some(simulation.open(Server::default())));
        let pace = if rng.u8(..5) == 0 { rng.usize(KIB..32 * KIB) } else { 0 };
        let mut client = Client { peer: peer.unwrap(), pace, unsent: 0 };
        let len = rng.usize(LARGEST_MESSAGE / 2..=LARGEST_MESSAGE);
        // A client that stops just before the end leaves few bytes in a large allocation.
        let rest = if rng.bool() { len } else { rng.usize(len / 16..len / 8) };
        client.peer.read_at_most(len - rest);
        if order == Order::Upload {
            client.send(order, len, 0, 0);
            client.send(order, len, 0, len - rng.usize(len / 8..len / 3));
        } else {
            (0..rng.usize(1..3)).for_each(|_| client.send(order, 0, len, 0));
        }
        self.clients.push(client);
    }

    /// Every client finishes its frame and reads all that it is sent. Some then leave.
    fn end_burst(&mut self, rng: &mut Rng) {
        for client in &mut self.clients {
            if rng.u8(..4) == 0 {
                client.peer.reset();
            } else if !client.peer.saw_reset() {
                client.peer.send(&FILLER[..client.unsent]);
            }
            client.pace = usize::MAX;
        }
        for _ in 0..20 {
            self.measure(|simulation| simulation.state().parked.clear());
            self.pass(Duration::from_secs(3));
        }
    }
}

#[test]
fn the_heap_stays_within_the_budget_and_returns_to_idle() {
    seeds::explore(STEPS_PER_RUN, "buffer_budget copy encode park push share upload", run);
}

/// Gives a label for its kind of burst if that came near the budget, and those of its endings.
fn run(seed: u64) -> Vec<&'static str> {
    let rng = &mut Rng::with_seed(seed);
    let event_loop = Builder::new().buffer_budget(BUDGET).build(Backlog::default()).unwrap();
    let mut rig =
        Rig { simulation: Simulation::of(event_loop), clients: Vec::new(), heap: 0, peak: 0 };
    // Each order gets bursts of its own, in which memory that it hides cannot be offset by cuts.
    let only = ORDERS.get(seed as usize % (ORDERS.len() + 1));
    let crowd = [1, 8, CLIENTS][rng.usize(..3)];
    for count in 1..=CLIENTS {
        let (order, _) = only.unwrap_or(&ORDERS[rng.usize(..ORDERS.len())]);
        rig.add_client(*order, rng);
        if count % crowd == 0 {
            rig.pass(Duration::from_millis(rng.u64(..200)));
        }
    }
    (0..20).for_each(|_| rig.pass(Duration::from_millis(rng.u64(..500))));
    rig.end_burst(rng);
    let kept = rig.heap / KIB as i64;
    assert!(rig.heap <= IDLE_BYTES as i64, "an idle loop keeps {kept} KiB after the burst");
    let burst = only.filter(|_| rig.peak > BUDGET as i64 / 2).map(|(_, label)| *label);
    rig.simulation.handle().metrics().closes.into_keys().chain(burst).collect()
}
