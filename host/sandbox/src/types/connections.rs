//! Where a sandbox has tried to connect.

use std::time::SystemTime;

/// The attempts to reach one destination that had the same outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionCount {
    /// `HOST:PORT`, or a name alone if its lookup was refused. Past the provider's limit on
    /// destinations, the rest are counted together as [`OTHERS`](Self::OTHERS).
    pub destination: String,
    /// Whether the network rules refused them.
    pub is_refused: bool,
    /// How many there were that no caller has been told of.
    pub count: u64,
    /// When the latest one was.
    pub last_at: SystemTime,
}

impl ConnectionCount {
    /// Stands for the destinations that there was no room to name.
    pub const OTHERS: &str = "(others)";

    /// Describes one.
    pub fn new(destination: String, is_refused: bool, count: u64, last_at: SystemTime) -> Self {
        Self { destination, is_refused, count, last_at }
    }
}
