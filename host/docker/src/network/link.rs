//! What `sandplug-network` needs of a container.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
};

use sandplug_init::{
    codec,
    commands::Init,
    life::Phase,
    protocol::{Lookup, Reply, Request, Use},
    sockets::Socket,
};
use sandplug_network::{
    CarrierConnection, SandboxLink, StoredSettings, listening_port,
    messages::{Order, Report, Rules, receive},
};
use sandplug_sandbox::{Failure, Files, Network, Result, async_trait};
use tokio::{io::AsyncWriteExt, task::spawn_blocking, time::timeout};

use super::{carrier::CarrierThread, orders, sockets::Container};
use crate::{
    files::DockerFiles,
    link::{Found, INIT_TIMEOUT, Link},
    record::Record,
    relay::Relay,
    sandbox::DockerSandbox,
};

/// Not the record's own lock, which finding the init may take.
const TURN: &str = "network.lock";

#[derive(Clone)]
pub(crate) struct NetworkLink {
    pub(super) link: Link,
    folder: PathBuf,
    /// Keeps a carrier of this process going for as long as this handle lasts.
    carrier: Arc<Mutex<Option<Arc<CarrierThread>>>>,
}

impl NetworkLink {
    pub(super) fn new(link: Link) -> Self {
        let folder = Record::store(&link.settings().home).folder_of(link.id());
        Self { link, folder, carrier: Arc::default() }
    }

    fn keep(&self, carrier: Arc<CarrierThread>) {
        *self.carrier.lock().unwrap_or_else(PoisonError::into_inner) = Some(carrier);
    }

    async fn relay(link: Link) -> Result<Relay> {
        match link.find().await? {
            Found::Init(relay) => Ok(relay),
            Found::Stopped(_) => Err(Failure::not_running(link.id())),
        }
    }
}

#[async_trait]
impl SandboxLink for NetworkLink {
    const PROVIDER: &'static str = "docker";
    const KERNEL_FIX: &'static str = "use a runtime other than gVisor, and on the engine's \
        machine run `sudo modprobe -a af_packet nft_tproxy nft_reject_ipv4`; stop the sandbox if \
        it exists";

    fn folder(&self) -> &Path {
        &self.folder
    }

    fn settings(&self) -> io::Result<StoredSettings> {
        let Record { allow, deny, public_ports, port_token, .. } =
            self.link.record().map_err(io::Error::other)?;
        let token = (!public_ports).then_some(port_token);
        Ok(StoredSettings { rules: Rules { allow, deny }, token })
    }

    fn take_turn(&self) -> io::Result<File> {
        let file = File::create(self.folder.join(TURN))?;
        file.lock().map(|()| file)
    }

    fn can_be_carried(&self) -> io::Result<bool> {
        let link = self.link.clone();
        let life = wait_for(async move { link.life().await })?.map_err(io::Error::other)?;
        Ok(life.phase != Phase::Stopped)
    }

    fn start_carrier(&self) -> io::Result<()> {
        let relay = wait_for(Self::relay(self.link.clone()))?.map_err(io::Error::other)?;
        CarrierThread::start(&self.folder, relay).map(|carrier| self.keep(carrier))
    }

    fn give_order(&self, order: &Order) -> io::Result<Option<(Report, CarrierConnection)>> {
        if let Some(carrier) = CarrierThread::find(&self.folder) {
            self.keep(carrier);
        }
        let (folder, frame) = (self.folder.clone(), codec::encode(order));
        wait_for(async move {
            let Some(mut carrier) = orders::connect(&folder).await? else { return Ok(None) };
            let asking = async {
                carrier.write_all(&frame).await?;
                timeout(INIT_TIMEOUT, receive(&mut carrier)).await?
            };
            let report = orders::unless_hung_up(asking.await)?;
            Ok(report.map(|report| (report, Box::new(carrier) as _)))
        })?
    }

    fn take_lookups(&self) -> io::Result<Vec<Lookup>> {
        let link = self.link.clone();
        Ok(match wait_for(async move { link.ask(&Request::TakeLookups).await })? {
            Ok(Ok(Reply::LookedUp { lookups })) => lookups,
            _ => Vec::new(),
        })
    }

    fn explain(&self, error: &io::Error) -> Failure {
        let known = error.get_ref().and_then(|cause| cause.downcast_ref::<Failure>()).cloned();
        let failure = known.or_else(|| self.link.record().err());
        failure.unwrap_or_else(|| Self::cannot("use the sandbox's network", error))
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(DockerFiles::new(Arc::new(DockerSandbox::new(self.link.clone())), None))
    }

    async fn require_existence(&self) -> Result<()> {
        self.link.life().await.map(drop)
    }

    async fn why_not_carried(&self) -> Failure {
        self.link.life().await.err().unwrap_or_else(|| Failure::not_running(self.link.id()))
    }

    async fn store_rules(&self, rules: Network) -> Result<()> {
        // Or a host that has read the old ones could give them to the carrier after this.
        let own = self.clone();
        let turn = spawn_blocking(move || own.take_turn()).await.map_err(io::Error::from);
        let _turn = turn.flatten().map_err(|error| self.explain(&error))?;
        let storing = self.link.change_record(|record| {
            record.set_network(&rules);
            Ok(())
        });
        storing.await
    }

    async fn listening_ports(&self) -> Result<BTreeSet<u16>> {
        self.link.order(Use::Nothing.into()).await?;
        let container = Container::new(Self::relay(self.link.clone()).await?);
        let [ipv4, ipv6] = [false, true].map(|ipv6| container.ask(Socket::TcpTable { ipv6 }));
        let (ipv4, ipv6) = tokio::join!(ipv4, ipv6);
        if container.lost.is_cancelled() {
            return Err(self.link.interruption().await);
        }
        let ipv4 = ipv4.map_err(|error| Self::cannot("list the sandbox's ports", &error))?;
        // The kernel may have no IPv6.
        let tables = [ipv4, ipv6.unwrap_or_default()].concat();
        Ok(String::from_utf8_lossy(&tables).lines().filter_map(listening_port).collect())
    }
}

/// Blocks one of Tokio's threads for such work. Unlike `block_on`, it ends with the runtime.
fn wait_for<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    let (sender, outcome) = mpsc::channel();
    tokio::spawn(async move { sender.send(work.await).is_ok() });
    outcome.recv().map_err(|_| io::Error::other("the program is ending"))
}
