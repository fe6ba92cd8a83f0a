//! What a provider does for the network of one of its sandboxes.

use std::{any::Any, collections::BTreeSet, fs::File, io, path::Path};

use sandplug_init::protocol::Lookup;
use sandplug_sandbox::{Failure, FailureKind, Files, Network, Result, async_trait};

use crate::messages::{Order, Report, Rules};

/// The connection on which an order was given. Dropping it hangs up.
pub type CarrierConnection = Box<dyn Any + Send + Sync>;

/// What a sandbox's record says of its network.
pub struct StoredSettings {
    /// Where it may connect.
    pub rules: Rules,
    /// What requests to its ports must show. Without it, they are public.
    pub token: Option<String>,
}

/// A handle's way to its sandbox and to the carrier. The methods that give an [`io::Result`] block.
#[async_trait]
pub trait SandboxLink: Clone + Send + Sync + 'static {
    /// The provider's name.
    const PROVIDER: &'static str;
    /// What the user can do if the kernel can't divert connections.
    const KERNEL_FIX: &'static str;

    /// The host's folder for the sandbox's state.
    fn folder(&self) -> &Path;

    /// Reads the sandbox's record.
    fn settings(&self) -> io::Result<StoredSettings>;

    /// Waits for the lock under which any host changes the folder.
    fn take_turn(&self) -> io::Result<File>;

    /// Whether the sandbox is running or paused.
    fn can_be_carried(&self) -> io::Result<bool>;

    /// Starts a carrier, and makes the folder's [`SOCKET`](crate::messages::SOCKET) lead to it.
    fn start_carrier(&self) -> io::Result<()>;

    /// Nothing if there is no carrier.
    fn give_order(&self, order: &Order) -> io::Result<Option<(Report, CarrierConnection)>>;

    /// The queries that the init has refused while there was no carrier.
    fn take_lookups(&self) -> io::Result<Vec<Lookup>>;

    /// What an error of the methods above means to the user.
    fn explain(&self, error: &io::Error) -> Failure;

    /// The sandbox's files.
    fn files(&self) -> Box<dyn Files>;

    /// Fails if the sandbox has ended.
    async fn require_existence(&self) -> Result<()>;

    /// Why the sandbox can't be carried: it has ended, or has been stopped.
    async fn why_not_carried(&self) -> Failure;

    /// Writes rules in the sandbox's record.
    async fn store_rules(&self, rules: Network) -> Result<()>;

    /// Every port that something listens on inside. Asking is a use of the sandbox.
    async fn listening_ports(&self) -> Result<BTreeSet<u16>>;

    /// The failure of a step, which is worded to follow "cannot".
    fn cannot(step: &str, error: &io::Error) -> Failure {
        let code = format!("{}.network", Self::PROVIDER);
        Failure::new(FailureKind::Unavailable, code, format!("cannot {step}: {error}"))
    }
}

/// Runs work that blocks on the sandbox's folder, or on its carrier.
pub(crate) async fn manage<L: SandboxLink, T: Send + 'static>(
    link: &L,
    work: impl FnOnce(&L) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let own = link.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&own)).await;
    outcome.unwrap_or_else(|error| Err(error.into())).map_err(|error| link.explain(&error))
}
