//! Names: the address that each has inside the sandbox, and those that it has outside.

use std::{
    collections::{HashMap, VecDeque},
    io,
    net::{IpAddr, Ipv4Addr, ToSocketAddrs},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::destination::in_time;
use crate::lock;

/// 198.18.0.0/15, which is set aside for tests and so is no server's.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();
const ADDRESS_COUNT: u32 = 1 << 17;
/// Past this, the oldest is forgotten, and must be looked up again.
const MAX_NAMES: usize = 16_384;
const MAX_CACHED: usize = 1024;
const MAX_ADDRESSES: usize = 16;
const CACHE_TIME: Duration = Duration::from_secs(30);
const LOOKUPS_AT_ONCE: usize = 16;

/// The addresses that stand for names inside the sandbox.
#[derive(Default)]
pub(super) struct Aliases {
    names: HashMap<Ipv4Addr, String>,
    oldest_first: VecDeque<Ipv4Addr>,
}

impl Aliases {
    /// It follows from the name, so what a program has cached stays right under the next carrier.
    pub(super) fn address_of(&mut self, name: &str) -> Ipv4Addr {
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(name).into();
        let mut place = u32::from_be_bytes([a, b, c, d]);
        let address = loop {
            // Some programs refuse an address that ends in 0 or 255.
            let address = Ipv4Addr::from_bits(FIRST_ADDRESS + place % ADDRESS_COUNT);
            match self.names.get(&address) {
                Some(holder) if holder == name => return address,
                None if matches!(address.octets(), [.., 1..=254]) => break address,
                _ => place = place.wrapping_add(1),
            }
        };
        if self.names.len() >= MAX_NAMES {
            self.oldest_first.pop_front().map(|oldest| self.names.remove(&oldest));
        }
        self.names.insert(address, name.into());
        self.oldest_first.push_back(address);
        address
    }

    pub(super) fn name_of(&self, address: Ipv4Addr) -> Option<String> {
        self.names.get(&address).cloned()
    }

    pub(super) fn is_in_range(address: Ipv4Addr) -> bool {
        address.to_bits().wrapping_sub(FIRST_ADDRESS) < ADDRESS_COUNT
    }
}

/// Asks the host's own resolver, and remembers its answers for a while.
pub(super) struct Lookups {
    found: Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>,
    turns: Arc<Semaphore>,
}

impl Lookups {
    pub(super) fn new() -> Self {
        Self { found: Mutex::default(), turns: Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)) }
    }

    pub(super) async fn addresses(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Some((at, addresses)) = lock(&self.found).get(name)
            && at.elapsed() < CACHE_TIME
        {
            return Ok(addresses.clone());
        }
        let wanted = (name.to_owned(), 0);
        let addresses: Vec<_> = in_time(async {
            // A lookup can't be cancelled, so it keeps its turn to the end.
            let turn = Arc::clone(&self.turns).acquire_owned().await;
            let found = spawn_blocking(move || (wanted.to_socket_addrs(), turn).0).await??;
            Ok(found.map(|it| it.ip().to_canonical()).take(MAX_ADDRESSES).collect())
        })
        .await?;
        let mut found = lock(&self.found);
        if found.len() >= MAX_CACHED {
            found.clear();
        }
        found.insert(name.into(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
