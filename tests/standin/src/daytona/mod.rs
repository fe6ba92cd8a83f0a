//! A stand-in for Daytona's v2 API: its control plane, its proxy and the toolbox, on one port.

mod api;
mod habits;
mod platform;
mod preview;
mod refusal;
mod routes;
mod sandbox;
mod tokens;
mod toolbox;
mod wire;

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use sandplug_sandbox::Home;

pub use self::routes::routes;
use self::{habits::Habit, platform::Platform, refusal::Refusal};
pub use crate::server::{Fault, Request, Rule};
use crate::{
    Certificate,
    machine::PublicServers,
    server::{Server, lock},
};

/// Serves on 127.0.0.1 from threads of its own. Dropping it destroys its sandboxes.
pub struct StandIn {
    server: Server,
    platform: Arc<Platform>,
}

impl StandIn {
    /// Starts one with the default settings.
    pub fn start() -> io::Result<Self> {
        Self::builder().start()
    }

    /// Starts from the default settings.
    pub fn builder() -> StandInBuilder {
        StandInBuilder::default()
    }

    /// The environment variables that point a client at it, and at nothing else.
    pub fn env(&self) -> BTreeMap<String, String> {
        let url = self.platform.url();
        let variables = [
            ("DAYTONA_API_KEY", self.platform.tokens.api_key.as_str()),
            ("DAYTONA_V0_API_URL", &url),
            ("DAYTONA_V2_API_URL", &url),
            // Under the SDK's own names these would conflict with the key.
            ("SANDPLUG_STANDIN_JWT", &self.platform.tokens.jwt),
            ("SANDPLUG_STANDIN_PROJECT_ID", tokens::PROJECT_ID),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        variables.chain(self.platform.settings.tls.as_ref().map(Certificate::variable)).collect()
    }

    /// The last 4,096 requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.server.traffic.log.read()
    }

    /// Like [`requests`](Self::requests), and forgets them.
    pub fn take_requests(&self) -> Vec<Request> {
        self.server.traffic.log.take()
    }

    /// The sandboxes that have not been deleted.
    pub fn sandbox_ids(&self) -> Vec<String> {
        self.platform.living().iter().map(|sandbox| sandbox.id.clone()).collect()
    }

    /// How many streams and downloads are being answered.
    pub fn open_streams(&self) -> usize {
        self.server.traffic.open_streams()
    }

    /// Brings every timeout, and the expiry of every token and URL, this much nearer.
    pub fn pass_time(&self, time: Duration) {
        self.platform.tokens.pass_time(time);
        for sandbox in self.platform.living() {
            sandbox.update(|state| state.timers.pass_time(time));
        }
    }

    /// Has a sandbox report this status, whatever it really does.
    pub fn set_status(&self, id: &str, status: &str) {
        if let Some(sandbox) = self.platform.sandbox(id) {
            sandbox.set_status(status);
        }
    }

    /// Adds to the log of the build of the image `built`, and ends the build if this is the `last`.
    pub fn write_build_log(&self, bytes: &[u8], last: bool) {
        self.platform.build.send_modify(|build| {
            build.chunks.push(bytes.into());
            build.is_done = last;
        });
    }

    /// Adds a fault. A request suffers the oldest one whose rule strikes it.
    pub fn inject(&self, rule: Rule, fault: Fault) {
        lock(&self.server.traffic.faults).push((rule, fault));
    }

    /// Removes the faults. Answers that are under way keep theirs.
    pub fn clear_faults(&self) {
        lock(&self.server.traffic.faults).clear();
    }
}

/// Settings for a [`StandIn`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StandInBuilder {
    home: Option<Home>,
    seed: u64,
    lacks_search: bool,
    lacks_events: bool,
    lacks_kernel: bool,
    tls: Option<Certificate>,
    max_sandboxes: Option<usize>,
    max_log_bytes: Option<usize>,
    public_servers: PublicServers,
}

impl StandInBuilder {
    /// Where its local sandboxes keep their files. Default: a temporary folder.
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// Decides, a bit for each, the behaviours that Daytona does not publish. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Plays a deployment that has no search index.
    pub fn without_search(mut self) -> Self {
        self.lacks_search = true;
        self
    }

    /// Plays a deployment that has no event socket.
    pub fn without_events(mut self) -> Self {
        self.lacks_events = true;
        self
    }

    /// The project's quota of sandboxes. Default: any number.
    pub fn max_sandboxes(mut self, count: usize) -> Self {
        self.max_sandboxes = Some(count);
        self
    }

    /// How much of a process's output is kept before the oldest is evicted. Default: 256 MiB.
    pub fn max_log_bytes(mut self, bytes: usize) -> Self {
        self.max_log_bytes = Some(bytes);
        self
    }

    /// Has a test's loopback server play a host on the internet: a sandbox reaches it at `address`
    /// if its rules let it reach `public_ip`. With no such server, commands reach nothing.
    pub fn public_server(mut self, address: SocketAddr, public_ip: IpAddr) -> Self {
        self.public_servers.add(address, public_ip);
        self
    }

    /// Plays images without `ipykernel`, in sandboxes that can't download it: every cell fails.
    pub fn without_kernel(mut self) -> Self {
        self.lacks_kernel = true;
        self
    }

    /// Serves HTTPS, with HTTP/2 on offer. Default: plain HTTP.
    pub fn tls(mut self, certificate: Certificate) -> Self {
        self.tls = Some(certificate);
        self
    }

    /// Starts to serve, and raises this process's limit on open files.
    pub fn start(self) -> io::Result<StandIn> {
        let platform = Arc::new(Platform::new(self)?);
        let server = Server::start(
            Arc::clone(&platform),
            platform.shutdown.clone(),
            platform.settings.tls.as_ref(),
        )?;
        platform.address.get_or_init(|| server.address);
        Ok(StandIn { server, platform })
    }
}
