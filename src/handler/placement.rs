//! Choosing the loop for each connection that a group's listener accepts.

use crate::transport::Address;
use std::fmt;
use std::sync::Arc;

/// How a group's listener spreads connections over the loops. If the chosen loop has failed, the
/// next one takes the connection. Peers without an IP address go round robin.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Placement {
    /// By hash of the peer's IP address and port.
    #[default]
    PeerAddress,
    /// By hash of the peer's IP address, so that one host's connections share a loop: the one that
    /// `route` gives for the address's 4 or 16 bytes.
    PeerIp,
    /// To each loop in turn.
    RoundRobin,
    /// A listening socket for each loop, among which the kernel chooses. That needs Linux and a TCP
    /// address to bind; otherwise this is `PeerAddress`.
    ReusePort,
    /// Made by [`Placement::custom`].
    #[non_exhaustive]
    #[expect(clippy::type_complexity, reason = "an alias would be one more public name")]
    Custom(Arc<dyn Fn(&Address, &[Load]) -> usize + Send + Sync>),
}

/// How busy one loop is, for [`Placement::custom`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Load {
    /// Its channels, counting those on their way to it.
    pub channels: usize,
    /// The tasks waiting for it.
    pub pending_tasks: usize,
    /// `false` once it has failed.
    pub is_alive: bool,
}

impl Placement {
    /// By a function of the peer and of each loop's load. Its result is taken modulo the number of
    /// loops.
    pub fn custom(choose: impl Fn(&Address, &[Load]) -> usize + Send + Sync + 'static) -> Self {
        Self::Custom(Arc::new(choose))
    }
}

impl fmt::Debug for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PeerAddress => "PeerAddress",
            Self::PeerIp => "PeerIp",
            Self::RoundRobin => "RoundRobin",
            Self::ReusePort => "ReusePort",
            Self::Custom(_) => "Custom",
        })
    }
}
