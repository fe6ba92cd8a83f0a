//! The proxy to a sandbox's toolbox, and the toolbox's own routes.

mod desktop;
mod desktop_extras;
mod files;
mod finding;
mod interpreter;
mod log;
mod output;
mod process;
mod processes;
mod session;
mod start;
mod system;

use std::sync::{Arc, Mutex};

use self::process::Process;
use super::{
    Platform, Refusal, routes,
    sandbox::Sandbox,
    tokens::{Grant, bearer},
    wire::Outcome,
};
use crate::{
    machine::Guest,
    server::{Call, Connection, find_route},
};

/// The toolbox of one boot.
pub(super) struct Daemon {
    pub(super) guest: Guest,
    /// Oldest first. The ended ones stay.
    processes: Mutex<Vec<Arc<Process>>>,
    contexts: interpreter::Contexts,
    recordings: Mutex<Vec<serde_json::Value>>,
}

impl Daemon {
    pub(super) fn new(guest: Guest) -> Self {
        Self {
            guest,
            processes: Mutex::default(),
            contexts: interpreter::Contexts::default(),
            recordings: Mutex::default(),
        }
    }
}

/// A request that the proxy has let through.
struct ToolboxRequest<'a> {
    call: &'a Call,
    sandbox: Arc<Sandbox>,
    daemon: Arc<Daemon>,
    connection: Connection,
}

pub(super) async fn serve(platform: &Platform, call: &Call) -> Outcome {
    let route = find_route(routes::TOOLBOX, call.method(), call.path());
    let route = route.ok_or_else(|| Refusal::missing("route"))?;
    let pattern = route.pattern.trim_start_matches("/toolbox/{id}");
    let entered = async {
        admit(platform, call, route.value(0), pattern)?;
        let sandbox = platform.sandbox(route.value(0)).filter(|sandbox| !sandbox.has_ended());
        let sandbox = sandbox.ok_or_else(|| Refusal::missing("sandbox"))?;
        let (daemon, connection) = sandbox.enter().await?;
        Ok(ToolboxRequest { call, sandbox, daemon, connection })
    };
    let visit = entered.await.map_err(|refusal: Refusal| refusal.said_by("DAYTONA_PROXY"))?;
    tokio::select! {
        biased;
        () = visit.connection.cut() => {
            Err(Refusal::new(502, "BAD_GATEWAY", "the sandbox went away").said_by("DAYTONA_PROXY"))
        }
        outcome = dispatch(&visit, pattern, route.value(1)) => match outcome {
            Ok(answer) => Ok(visit.connection.clone().carry(answer)),
            Err(refusal) => Err(refusal.said_by("DAYTONA_DAEMON")),
        },
    }
}

/// The API key is no credential here.
fn admit(platform: &Platform, call: &Call, sandbox: &str, pattern: &str) -> Outcome<()> {
    let needed = if pattern.starts_with("/files") { "toolbox:fs" } else { "toolbox:exec" };
    let signature = call.query("signature");
    match platform.tokens.grant(signature.as_deref().unwrap_or(bearer(call))) {
        Some(Grant::Sandbox { id, operations, .. }) if id == sandbox => {
            let allows =
                |names: Vec<String>| names.iter().any(|it| it == needed || it == "toolbox");
            let forbidden = || Refusal::new(403, "FORBIDDEN", format!("the token lacks {needed}"));
            operations.is_none_or(allows).then_some(()).ok_or_else(forbidden)
        }
        Some(Grant::File { id, method, path, expires })
            if (id.as_str(), method.as_str()) == (sandbox, call.method())
                && matches!(pattern, "/files/download" | "/files/upload")
                && call.query("path").as_ref() == Some(&path)
                && call.query("expires").as_ref() == Some(&expires) =>
        {
            Ok(())
        }
        _ => Err(Refusal::unauthorized()),
    }
}

async fn dispatch(visit: &ToolboxRequest<'_>, pattern: &str, process: &str) -> Outcome {
    match (visit.call.method(), pattern) {
        (_, "/env") => system::update_env(visit).await,
        (_, "/system/metrics") => system::metrics(visit).await,
        (_, "/docker/status") => {
            super::wire::ok(serde_json::json!({ "state": "not_present", "owner": "none" }))
        }
        (_, "/volumes/{volume}/pull") => system::pull(visit).await,
        _ if let Some(route) = pattern.strip_prefix("/computeruse/") => {
            desktop::serve(visit, route, process).await
        }
        (_, "/port") => system::ports(visit).await,
        ("POST", "/processes") => start::start(visit).await,
        (_, "/processes") => processes::list(visit),
        ("POST", "/sessions") => interpreter::create(visit).await,
        (_, "/sessions") => interpreter::list(visit).await,
        (_, "/sessions/{session}") => interpreter::delete(visit, process).await,
        (_, "/files/download") => files::download(visit).await,
        (_, "/files/upload") => files::upload(visit).await,
        (_, "/files/bulk-download") => files::bulk_download(visit).await,
        (_, "/files/bulk-upload") => files::bulk_upload(visit).await,
        (_, "/files/folder") => files::make_folder(visit).await,
        (_, "/files/find") => finding::find(visit).await,
        (_, "/files/search") => finding::search(visit).await,
        (_, "/files/replace") => finding::replace(visit).await,
        (_, "/files/watch") => finding::watch(visit).await,
        _ => {
            processes::serve(visit, process, pattern.trim_start_matches("/processes/{process}"))
                .await
        }
    }
}
