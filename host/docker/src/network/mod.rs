//! A sandbox's egress and ports, by `sandplug-network`.
//!
//! The engine may be on another machine, so the [`carrier`] is a thread of a host, and a relay
//! holds its [`sockets`] in the container. A sandbox has one carrier at a time. Every host gives it
//! [`orders`], and stands by to take its place.

mod carrier;
mod join;
mod link;
mod orders;
mod sockets;

use std::{
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use sandplug_init::life::Phase;
use sandplug_network::{SandboxLink, messages::SOCKET};
use sandplug_sandbox::{FailureKind, Placeholder, Result};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use self::link::NetworkLink;
use crate::link::Link;

/// How often a handle looks whether a carrier is missing, if it has none to watch.
const STANDBY_PERIOD: Duration = Duration::from_secs(1);
/// How often it checks that a carrier is up to date. A host may have died halfway through a change.
const CHECK_PERIOD: Duration = Duration::from_secs(10);

type Shared = sandplug_network::Networking<NetworkLink>;

pub(crate) struct Networking {
    shared: Arc<Shared>,
    link: NetworkLink,
    standby: OnceLock<AbortOnDropHandle<()>>,
}

impl Networking {
    pub(crate) fn new(link: Link) -> Self {
        let (proxy, link) = (link.settings().proxy.clone(), NetworkLink::new(link));
        Self { shared: Arc::new(Shared::new(proxy, link.clone())), link, standby: OnceLock::new() }
    }

    /// The sandbox has been created or forked. A failure destroys it.
    pub(crate) async fn start(&self, placeholders: &[Placeholder]) -> Result<()> {
        if !placeholders.is_empty() {
            self.shared.remember(placeholders);
        }
        self.sandbox_runs().await
    }

    /// The sandbox has been resumed or opened. It may be stopped.
    pub(crate) async fn sandbox_runs(&self) -> Result<()> {
        self.standby.get_or_init(|| {
            let standing_by = stand_by(Arc::downgrade(&self.shared), self.link.link.clone());
            AbortOnDropHandle::new(tokio::spawn(standing_by))
        });
        self.shared.sandbox_runs().await
    }
}

impl Deref for Networking {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// Starts a carrier whenever the last has gone with its host or its relay, until the sandbox ends.
async fn stand_by(network: Weak<Shared>, link: Link) {
    let folder = NetworkLink::new(link.clone()).folder().to_owned();
    let mut next = Instant::now() + STANDBY_PERIOD;
    loop {
        sleep_until(next).await;
        next = Instant::now() + STANDBY_PERIOD;
        if !folder.join(SOCKET).exists() {
            continue;
        }
        match link.record() {
            Err(failure) if failure.kind() == FailureKind::Gone => return,
            Ok(record) if record.life.phase != Phase::Stopped => {
                let Some(network) = network.upgrade() else { return };
                // The next command would fail in the same way, and tell why.
                let _ = network.sandbox_runs().await;
            }
            _ => {}
        }
        if let Ok(Some(mut carrier)) = orders::connect(&folder).await {
            // It says nothing before an order, so this waits for its end.
            let _ = timeout(CHECK_PERIOD, carrier.read_u8()).await;
        }
    }
}
