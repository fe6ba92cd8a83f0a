//! A stand-in for E2B: its control plane, its proxy and envd, on one port.

mod api;
mod envd;
mod proxy;
mod routes;
mod sandbox;

use std::{
    collections::BTreeMap,
    io, iter,
    sync::{Arc, Mutex},
};

use sandplug_sandbox::Home;
use semver::Version;
use serde_json::json;

pub use self::routes::routes;
use self::sandbox::Sandbox;
pub use crate::server::{Fault, Request, Rule};
use crate::{
    machine::Machines,
    server::{Answer, Call, Server, Service, Shutdown, lock},
};

/// Never resolves, so that nothing can fall through to the real service.
const DOMAIN: &str = "sbx.invalid";
const ENVD_VERSION: &str = "0.6.13";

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
        let url = format!("http://{}", self.server.address);
        let variables = [
            ("E2B_API_KEY", self.platform.api_key.as_str()),
            ("E2B_API_URL", &url),
            ("E2B_DOMAIN", DOMAIN),
            ("E2B_SANDBOX_URL", &url),
            ("E2B_VOLUME_API_URL", &url),
        ];
        variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The last 4,096 requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.server.traffic.log.read()
    }

    /// Like [`requests`](Self::requests), and forgets them.
    pub fn take_requests(&self) -> Vec<Request> {
        self.server.traffic.log.take()
    }

    /// The running sandboxes.
    pub fn sandbox_ids(&self) -> Vec<String> {
        lock(&self.platform.sandboxes).keys().cloned().collect()
    }

    /// How many streams and downloads are being answered.
    pub fn open_streams(&self) -> usize {
        self.server.traffic.open_streams()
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

    /// Starts to serve, and raises this process's limit on open files.
    pub fn start(self) -> io::Result<StandIn> {
        let version = self.envd_version.as_deref().unwrap_or(ENVD_VERSION);
        let platform = Arc::new(Platform {
            api_key: format!("e2b_{:040x}", fastrand::u128(..)),
            envd_version: Version::parse(version).map_err(io::Error::other)?,
            machines: Machines::new(self.home)?,
            sandboxes: Mutex::default(),
            attempts: api::Attempts::default(),
            shutdown: Shutdown::default(),
        });
        let server = Server::start(Arc::clone(&platform), platform.shutdown.clone())?;
        Ok(StandIn { server, platform })
    }
}

/// One project's share of E2B.
struct Platform {
    api_key: String,
    envd_version: Version,
    machines: Machines,
    sandboxes: Mutex<BTreeMap<String, Arc<Sandbox>>>,
    attempts: api::Attempts,
    shutdown: Shutdown,
}

impl Platform {
    fn sandbox(&self, id: &str) -> Option<Arc<Sandbox>> {
        lock(&self.sandboxes).get(id).cloned()
    }
}

impl Service for Platform {
    async fn serve(self: Arc<Self>, call: Call) -> Answer {
        if proxy::claims(&call) {
            proxy::serve(&self, &call).await
        } else {
            api::serve(&self, &call).await.unwrap_or_else(Answer::from)
        }
    }
}

/// A failure of the control plane or of `/files`, whose code is a number.
struct Refusal {
    status: u16,
    message: String,
    error_code: Option<&'static str>,
}

impl Refusal {
    fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), error_code: None }
    }

    fn coded(self, error_code: &'static str) -> Self {
        Self { error_code: Some(error_code), ..self }
    }
}

impl From<Refusal> for Answer {
    fn from(Refusal { status, message, error_code }: Refusal) -> Self {
        let body = json!({ "code": status, "message": message, "error_code": error_code });
        Self::json(status, &without(body, serde_json::Value::is_null))
    }
}

/// Drops an object's fields whose values are `unwanted`.
fn without(
    mut object: serde_json::Value,
    unwanted: impl Fn(&serde_json::Value) -> bool,
) -> serde_json::Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !unwanted(value));
    }
    object
}

/// Lower-case letters and digits.
fn random_name(length: usize) -> String {
    iter::repeat_with(|| fastrand::digit(36)).take(length).collect()
}

fn is_sandbox_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}
