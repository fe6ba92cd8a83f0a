//! envd, the server inside each sandbox.

mod connect;
mod extras;
mod files;
mod filesystem;
mod go;
mod process;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use semver::Version;
use tokio_util::sync::CancellationToken;

use self::connect::{Code, RpcError};
pub(super) use self::{files::is_signed_for, filesystem::Watchers, process::Processes};
use super::{Refusal, routes};
use crate::{
    machine::{Guest, User},
    server::{Answer, Call},
};

/// A build that ends as root leaves this.
pub(super) const ROOT_MARK: &str = "/etc/standin-default-root";

/// One boot of a sandbox. It lasts through a pause that keeps the memory.
pub(super) struct Envd {
    pub(super) sandbox_id: String,
    pub(super) version: Version,
    /// An envd too old to check a token gets none.
    pub(super) access_token: Option<String>,
    pub(super) variables: BTreeMap<String, String>,
    /// The last `USER` of its template's build.
    pub(super) default_user: User,
    /// For each of the interpreter's contexts, the right to run a cell.
    pub(super) cell_turns: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
    pub(super) guest: Guest,
    pub(super) processes: Processes,
    pub(super) watchers: Watchers,
    /// Comes before its processes die, so that nobody hears of their deaths.
    pub(super) ending: CancellationToken,
}

impl Envd {
    fn has(&self, feature: Feature) -> bool {
        feature.is_in(&self.version)
    }

    pub(super) fn has_died(&self) -> bool {
        self.guest.agent.ended().now_or_never().is_some()
    }
}

/// What an older envd lacks. It ignores the fields and headers that it does not know.
#[derive(Clone, Copy)]
pub(super) enum Feature {
    RecursiveWatch,
    Token,
    ClosedStdin,
    DefaultUser,
    Snapshots,
    CloseStdin,
    /// Octet-stream uploads, and gzip.
    Encodings,
    NetworkRules,
    Volumes,
    Metadata,
    WatchEntries,
    IsSymlink,
}

impl Feature {
    pub(super) fn is_in(self, version: &Version) -> bool {
        let since = match self {
            Self::RecursiveWatch => (0, 1, 4),
            Self::Token => (0, 2, 0),
            Self::ClosedStdin => (0, 3, 0),
            Self::DefaultUser => (0, 4, 0),
            Self::Snapshots => (0, 5, 0),
            Self::CloseStdin => (0, 5, 2),
            Self::Encodings => (0, 5, 7),
            Self::NetworkRules => (0, 5, 13),
            Self::Volumes => (0, 5, 14),
            Self::Metadata => (0, 6, 2),
            Self::WatchEntries => (0, 6, 3),
            Self::IsSymlink => (0, 6, 14),
        };
        (version.major, version.minor, version.patch) >= since
    }
}

pub(super) async fn serve(envd: &Arc<Envd>, call: &Call) -> Answer {
    match (call.method(), call.path()) {
        ("GET", "/health") => Answer::empty(204),
        ("GET" | "POST", "/files") => files::serve(envd, call).await.unwrap_or_else(Answer::from),
        _ if !has_token(envd, call) => {
            Refusal::new(401, "unauthorized access, please provide a valid access token").into()
        }
        ("GET", "/envs" | "/metrics") | ("POST", "/files/compose") => {
            extras::serve(envd, call).await.unwrap_or_else(Answer::from)
        }
        (_, path) => {
            let answer = match path.rsplit_once('/').filter(|_| routes::has("POST", path)) {
                Some(("/process.Process", method)) => process::serve(envd, method, call).await,
                Some(("/filesystem.Filesystem", method)) => {
                    filesystem::serve(envd, method, call).await
                }
                _ => None,
            };
            answer.unwrap_or_else(|| Answer::plain(404, "404 page not found\n"))
        }
    }
}

fn has_token(envd: &Envd, call: &Call) -> bool {
    let token = envd.access_token.as_deref();
    token.is_none() || call.header("x-access-token") == token
}

/// The user that an RPC names, if it names one.
fn named_user(call: &Call) -> Result<Option<User>, RpcError> {
    let name = call.header("authorization").and_then(|header| {
        let credentials = BASE64_STANDARD.decode(header.strip_prefix("Basic ")?).ok()?;
        Some(String::from_utf8_lossy(&credentials).split_once(':')?.0.to_owned())
    });
    let unknown = |name| Code::Unauthenticated.because(format!("invalid username: '{name}'"));
    name.map(|name| User::named(&name).ok_or_else(|| unknown(name))).transpose()
}

/// The user that an RPC acts for.
fn user(envd: &Envd, call: &Call) -> Result<User, RpcError> {
    let user = named_user(call)?.or(envd.has(Feature::DefaultUser).then_some(envd.default_user));
    user.ok_or_else(|| Code::Unauthenticated.because("no user specified"))
}

/// Makes a path absolute. All that is not starts at the user's home, even the empty path.
fn resolve(path: &str, user: User) -> Result<String, &'static str> {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => Ok(go::join(user.home(), rest)),
        Some(_) => Err("cannot expand user-specific home dir"),
        None if path.starts_with('/') => Ok(path.into()),
        None => Ok(go::join(user.home(), path)),
    }
}
