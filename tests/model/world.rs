//! What the model knows of each connection, kept as the loop's state.

use fastrand::Rng;
use loopwright::testing::Peer;
use loopwright::{ChannelHandle, ChannelId, Reply};
use std::time::{Duration, Instant};

pub const HIGH_WATERMARK: usize = 1000;
pub const MAX_OWED_REPLIES: usize = 3;
pub const INPUT_CAP: usize = 15_000;
pub const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
pub const CONNECT_TIMEOUT: Duration = Duration::from_millis(100);
pub const PROGRESS_TIMEOUT: Duration = Duration::from_secs(2);
pub const DEADLOCK_TIMEOUT: Duration = Duration::from_millis(100);

pub struct World {
    pub rng: Rng,
    pub buffer_budget: usize,
    pub idle_timeout: Option<Duration>,
    pub connections: Vec<Connection>,
    pub replies: Vec<Owed>,
    /// Connections whose `connect` the simulation has yet to answer, oldest first.
    pub dialling: std::collections::VecDeque<usize>,
    pub tasks_sent: u64,
    pub tasks_run: u64,
    pub planned_panics: u64,
    pub handovers: u64,
    /// Handlers that have been given to the loop and have not had `on_close`.
    pub live_handlers: usize,
    /// Handlers take no random action, so that the loop can come to rest.
    pub is_calm: bool,
}

#[derive(Default)]
pub struct Connection {
    pub id: Option<ChannelId>,
    pub peer: Option<Peer>,
    pub is_outbound: bool,
    /// If it has one, all its output goes through this.
    pub handle: Option<ChannelHandle>,

    pub peer_sent: usize,
    pub peer_finished: bool,
    pub peer_reset: Option<Instant>,
    pub peer_received: usize,
    /// How much of what the peer sent the loop has read.
    pub taken: usize,

    /// How much of the input the present handler was shown, and how much all handlers consumed.
    pub shown: usize,
    pub consumed: usize,
    /// The part of `consumed` that no handler took, because it was left over at the EOF.
    pub dropped: usize,
    pub got_eof: bool,
    pub got_hangup: bool,
    pub got_closing: bool,
    /// The present handler has had `on_open`.
    pub is_open: bool,
    /// Output that has its place in the stream, whether written or kept for an ordered reply.
    pub promised: usize,
    pub written: usize,
    pub owed: usize,

    pub is_paused: bool,
    pub is_closing: bool,
    pub is_changing_hands: bool,
    pub end: Option<End>,
}

/// A reply that has been neither sent nor dropped.
pub struct Owed {
    pub reply: Reply<()>,
    pub index: usize,
    pub deadline: Option<Instant>,
}

pub struct End {
    pub label: &'static str,
    pub is_clean: bool,
    pub discarded: usize,
}

/// A stretch of connection `index`'s input or output. No other stream or offset has the same bytes.
pub fn stream(index: usize, from: usize, len: usize) -> Vec<u8> {
    let byte =
        |at: usize| ((at + index * 1_000_003) as u32).wrapping_mul(0x9E37_79B1).to_be_bytes()[0];
    (from..from + len).map(byte).collect()
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            idle_timeout: rng.bool().then_some(Duration::from_millis(400)),
            buffer_budget: [30_000, 1 << 30][rng.usize(..2)],
            rng,
            connections: Vec::new(),
            replies: Vec::new(),
            dialling: Default::default(),
            tasks_sent: 0,
            tasks_run: 0,
            planned_panics: 0,
            handovers: 0,
            live_handlers: 0,
            is_calm: false,
        }
    }

    /// Whether no channel can be waiting for memory. Large writes can bring the level at which that
    /// begins down to a quarter of the budget.
    pub fn has_room(&self, buffered_bytes: u64) -> bool {
        buffered_bytes <= self.buffer_budget as u64 / 4
    }

    pub fn add_connection(&mut self) -> usize {
        self.live_handlers += 1;
        self.connections.push(Connection::default());
        self.connections.len() - 1
    }

    /// One of the last few connections, which may have ended.
    pub fn any_connection(&mut self) -> Option<usize> {
        let count = self.connections.len();
        self.rng.choice(count.saturating_sub(5)..count)
    }

    /// Mostly small, and sometimes past each size at which the loop changes its method.
    pub fn any_len(&mut self) -> usize {
        let most = [4, 100, 100, 700, 700, 3000, 20_000][self.rng.usize(..7)];
        self.rng.usize(..most)
    }
}
