//! The connection to the engine, what it can do, and what its errors mean.

use std::{env, error::Error as _, io, iter};

use bollard::{errors::Error, models::SystemInfo};
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::sync::OnceCell;

use crate::discovery::{self, Endpoint};

pub(crate) const UNAVAILABLE: &str = "docker.unavailable";
/// That of Docker 20.10 and Podman 4.
const OLDEST_API: (usize, usize) = (1, 41);

/// Nothing is remembered of a failure, so an engine that starts later is found.
pub(crate) struct Engine {
    host: Option<String>,
    client: OnceCell<Client>,
}

pub(crate) struct Client {
    pub(crate) api: bollard::Docker,
    pub(crate) endpoint: Endpoint,
    /// Such as `Docker 27.1.0`.
    pub(crate) description: String,
    /// As images name it, such as `amd64`.
    pub(crate) architecture: &'static str,
    /// Slow to get, so only when a cap is asked for.
    info: OnceCell<SystemInfo>,
}

impl Engine {
    pub(crate) fn new(host: Option<String>) -> Self {
        Self { host, client: OnceCell::new() }
    }

    pub(crate) async fn client(&self) -> Result<&Client> {
        self.client.get_or_try_init(|| self.connect()).await
    }

    /// Asks the engine anew.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let endpoint = discovery::find(self.host.as_deref())?;
        let failed = |error| explain("report its version", &endpoint, &error);
        let api = bollard::Docker::connect_with_host(&endpoint.address).map_err(failed)?;
        let version = api.version().await.map_err(failed)?;

        let is_podman = version.components.iter().flatten().any(|it| it.name.contains("Podman"));
        let name = if is_podman { "Podman" } else { "Docker" };
        let description = format!("{name} {:.32}", version.version.unwrap_or_default());
        let numbers = version.api_version.as_deref().and_then(|text| text.split_once('.'));
        let numbers = numbers.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        if numbers.is_none_or(|numbers: (usize, usize)| numbers < OLDEST_API) {
            let fix = "upgrade it to Docker 20.10 or Podman 4, or later";
            return Err(unsupported("docker.version", format!("{description} is too old; {fix}")));
        }
        let platform = (version.os.unwrap_or_default(), version.arch.unwrap_or_default());
        let architecture = check_platform(&platform.0, &platform.1)?;
        Ok(Client { api, endpoint, description, architecture, info: OnceCell::new() })
    }
}

impl Client {
    pub(crate) async fn info(&self) -> Result<&SystemInfo> {
        self.info
            .get_or_try_init(|| self.api.info())
            .await
            .map_err(self.cannot("report its system information"))
    }

    /// `action` follows "the engine cannot".
    pub(crate) fn cannot(&self, action: &'static str) -> impl Fn(Error) -> Failure {
        move |error| explain(action, &self.endpoint, &error)
    }
}

/// The init is built for one processor, and must run there.
fn check_platform(system: &str, architecture: &str) -> Result<&'static str> {
    let ours = if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" };
    let message = if system != "linux" {
        format!("the engine runs {system:.16} containers; switch it to Linux containers")
    } else if !sandplug_init::IS_STATIC {
        let target = format!("{}-unknown-linux-musl", env::consts::ARCH);
        let fix = if cfg!(target_os = "linux") {
            "install the static C library, such as `glibc-static`".into()
        } else {
            format!("run `rustup target add {target}`")
        };
        format!("this build of Sandplug has no init for containers; {fix}, and build it again")
    } else if architecture != ours {
        let fix = "use an engine on the same kind of processor";
        format!("the engine runs on {architecture:.16}, but this Sandplug is for {ours}; {fix}")
    } else {
        return Ok(ours);
    };
    Err(unsupported("docker.platform", message))
}

fn unsupported(code: &'static str, message: String) -> Failure {
    Failure::new(FailureKind::Unsupported, code, message)
}

pub(crate) fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// Nothing if the engine has no such thing.
pub(crate) fn unless_missing<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if status(&error) == Some(404) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// What the engine itself has said, if it has answered.
pub(crate) fn engine_message(error: &Error) -> Option<String> {
    let (Error::DockerResponseServerError { message, .. }
    | Error::DockerStreamError { error: message }) = error
    else {
        return None;
    };
    // Plugins read it, and must not learn the engine's paths.
    let is_path = |word: &str| word.trim_start_matches(['"', '\'', '`', '(']).starts_with('/');
    let words = message.split_whitespace().map(|word| if is_path(word) { "…" } else { word });
    Some(format!("{:.400}", words.take(200).collect::<Vec<_>>().join(" ")))
}

fn explain(action: &str, Endpoint { origin, .. }: &Endpoint, error: &Error) -> Failure {
    tracing::debug!(%error, "the engine cannot {action}");
    if let Some(said) = engine_message(error) {
        let message = format!("the container engine cannot {action}: {said}");
        return Failure::new(FailureKind::Failed, "docker.engine", message);
    }
    let causes = iter::successors(error.source(), |cause| (*cause).source());
    let mut kinds = causes.filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
    let (kind, code, message) = match error {
        Error::RequestTimeoutError => {
            let message = format!("the container engine did not {action} in time; restart it");
            (FailureKind::Timeout, "docker.timeout", message)
        }
        Error::UnsupportedURISchemeError { .. } => {
            let fix =
                "use `unix://`, `npipe://` or `tcp://`; over SSH, forward the engine's socket";
            (FailureKind::Invalid, "docker.host", format!("cannot use {origin}; {fix}"))
        }
        Error::JsonDataError { .. } | Error::JsonSerdeError { .. } => {
            let message =
                format!("the server at {origin} is not Docker or Podman; check the address");
            (FailureKind::Unavailable, UNAVAILABLE, message)
        }
        _ if kinds.any(|kind| kind == io::ErrorKind::PermissionDenied) => {
            let fix =
                "add the user to the group `docker` and log in again, or use a rootless engine";
            let message = format!("this user may not use the container engine at {origin}; {fix}");
            (FailureKind::Unauthenticated, "docker.permission", message)
        }
        _ => {
            let fix = "start Docker or `podman system service`, or set DOCKER_HOST";
            let message = format!("no container engine answers at {origin}; {fix}");
            (FailureKind::Unavailable, UNAVAILABLE, message)
        }
    };
    Failure::new(kind, code, message)
}
