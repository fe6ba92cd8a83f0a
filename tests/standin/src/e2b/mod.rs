//! A stand-in for E2B: its control plane, its proxy and envd, on one port.

mod api;
mod envd;
mod interpreter;
mod network;
mod plan;
mod platform;
mod proxy;
mod refusal;
mod routes;
mod sandbox;
mod templates;
mod volumes;

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use sandplug_sandbox::Home;

pub use self::{plan::Plan, routes::routes, sandbox::Interruption};
use self::{platform::Platform, refusal::Refusal};
pub use crate::server::{Fault, Request, Rule};
use crate::{
    Certificate,
    machine::PublicServers,
    server::{Server, lock, random_name, scheme, timestamp, without},
};

/// Never resolves, so that nothing can fall through to the real service.
const DOMAIN: &str = "sbx.invalid";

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
        let url = format!("{}://{}", scheme(self.platform.tls.as_ref()), self.server.address);
        let variables = [
            ("E2B_API_KEY", self.platform.api_key.as_str()),
            ("E2B_API_URL", &url),
            ("E2B_DOMAIN", DOMAIN),
            ("E2B_SANDBOX_URL", &url),
            ("E2B_VOLUME_API_URL", &url),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        variables.chain(self.platform.tls.as_ref().map(Certificate::variable)).collect()
    }

    /// The last 4,096 requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.server.traffic.log.read()
    }

    /// Like [`requests`](Self::requests), and forgets them.
    pub fn take_requests(&self) -> Vec<Request> {
        self.server.traffic.log.take()
    }

    /// The running and the paused sandboxes.
    pub fn sandbox_ids(&self) -> Vec<String> {
        lock(&self.platform.sandboxes).keys().cloned().collect()
    }

    /// How many streams and downloads are being answered.
    pub fn open_streams(&self) -> usize {
        self.server.traffic.open_streams()
    }

    /// Every pause, snapshot and fork so far, with the streams that it cut.
    pub fn interruptions(&self) -> Vec<Interruption> {
        lock(&self.platform.interruptions).clone()
    }

    /// While this is on, a pause, snapshot or fork cuts its streams and then does not finish.
    pub fn hold_transitions(&self, held: bool) {
        self.platform.transitions_held.send_replace(held);
    }

    /// Brings every timeout, end of a run or a retention, and expiry of a volume token this much nearer.
    pub fn pass_time(&self, time: Duration) {
        self.platform.volumes.pass_time(time);
        for sandbox in self.platform.all_sandboxes() {
            sandbox.pass_time(time);
        }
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
    envd_version: Option<String>,
    max_sandboxes: Option<usize>,
    max_connections: Option<usize>,
    public_servers: PublicServers,
    interprets_everywhere: bool,
    plan: Plan,
    tls: Option<Certificate>,
}

impl StandInBuilder {
    /// Where its local sandboxes keep their files. Default: a temporary folder.
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// The envd that its sandboxes report, and whose features they have. Default: 0.6.13.
    pub fn envd_version(mut self, version: impl Into<String>) -> Self {
        self.envd_version = Some(version.into());
        self
    }

    /// How many sandboxes may run at once. Default: any number.
    pub fn max_sandboxes(mut self, count: usize) -> Self {
        self.max_sandboxes = Some(count);
        self
    }

    /// How many requests the proxy carries to one sandbox at once. Default: any number.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = Some(count);
        self
    }

    /// Has a test's loopback server play a host on the internet: a sandbox reaches it at `address`
    /// if its rules let it reach `public_ip`. With no such server, commands reach nothing.
    pub fn public_server(mut self, address: SocketAddr, public_ip: IpAddr) -> Self {
        self.public_servers.add(address, public_ip);
        self
    }

    /// Gives every template the code interpreter, and not `code-interpreter-v1` alone.
    pub fn interpreter_everywhere(mut self) -> Self {
        self.interprets_everywhere = true;
        self
    }

    /// The project's plan. Default: Pro.
    pub fn plan(mut self, plan: Plan) -> Self {
        self.plan = plan;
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
        let server =
            Server::start(Arc::clone(&platform), platform.shutdown.clone(), platform.tls.as_ref())?;
        Ok(StandIn { server, platform })
    }
}

fn is_sandbox_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}
