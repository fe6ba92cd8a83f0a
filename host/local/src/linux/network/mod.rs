//! A sandbox's egress and ports, by `sandplug-network`.
//!
//! Here the [`carrier`] is a process outside the sandbox. It outlives the host, and ends with the
//! init.

mod carrier;
mod listening;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::net::UnixListener,
    path::Path,
};

use sandplug_network::{
    CarrierConnection, SandboxLink, StoredSettings,
    messages::{Order, Report, Rules, SOCKET},
};
use sandplug_sandbox::{Failure, Files, Network, Result, async_trait, unless_missing};

use super::{
    files::LocalFiles,
    link::Link,
    protocol::{Lookup, Reply, Request},
    record::Record,
    socket,
};

pub(super) type Networking = sandplug_network::Networking<Link>;

#[async_trait]
impl SandboxLink for Link {
    const PROVIDER: &'static str = "local";
    const KERNEL_FIX: &'static str = "run `sudo modprobe -a af_packet nft_tproxy nft_reject_ipv4`, and stop the sandbox if it exists";

    fn folder(&self) -> &Path {
        &self.slot.path
    }

    fn settings(&self) -> io::Result<StoredSettings> {
        let Record { allow, deny, public_ports, port_token, .. } = Record::read(&self.slot.path)?;
        let token = (!public_ports).then_some(port_token);
        Ok(StoredSettings { rules: Rules { allow, deny }, token })
    }

    fn take_turn(&self) -> io::Result<File> {
        self.slot.take_turn()
    }

    fn can_be_carried(&self) -> io::Result<bool> {
        Ok(socket::call(&self.slot, &Request::Describe)?.is_some())
    }

    /// Its socket is made here, so that the first order can be sent before it is ready.
    fn start_carrier(&self) -> io::Result<()> {
        let (address, _folder) = socket::address(&self.slot, SOCKET)?;
        unless_missing(fs::remove_file(&address))?;
        carrier::spawn(&self.slot, UnixListener::bind(address)?)
    }

    fn give_order(&self, order: &Order) -> io::Result<Option<(Report, CarrierConnection)>> {
        let outcome = socket::converse(&self.slot, SOCKET, order)?;
        Ok(outcome.map(|((report, _), connection)| (report, Box::new(connection) as _)))
    }

    fn take_lookups(&self) -> io::Result<Vec<Lookup>> {
        Ok(match socket::call(&self.slot, &Request::TakeLookups)? {
            Some((Reply::LookedUp { lookups }, _)) => lookups,
            _ => Vec::new(),
        })
    }

    fn explain(&self, error: &io::Error) -> Failure {
        self.failure(error)
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(LocalFiles::Sandbox(self.clone()))
    }

    async fn require_existence(&self) -> Result<()> {
        self.life().await.map(drop)
    }

    async fn why_not_carried(&self) -> Failure {
        self.interruption().await
    }

    async fn store_rules(&self, rules: Network) -> Result<()> {
        let storing = self.change_record(move |record| {
            record.set_network(&rules);
            Ok(())
        });
        storing.await
    }

    async fn listening_ports(&self) -> Result<BTreeSet<u16>> {
        listening::ports(self).await
    }
}
