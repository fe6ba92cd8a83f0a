//! Docker, volume pulls, attached secrets, exposed ports, the desktop's further routes, and MCP.

use std::time::Duration;

use reqwest::Method;
use sandplug_remote::http::{Replay, header};
use sandplug_sandbox::{Failure, FailureKind, PortUrl, Result, Sandbox, Service, feature};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{
    DaytonaSandbox,
    account::member,
    http::{self, DAYTONA, without_nulls},
};

const LONGEST_HOLD: Duration = Duration::from_secs(30);
const MCP_TOKEN_SECONDS: u32 = 3600;

pub(crate) async fn serve(sandbox: &DaytonaSandbox, service: &Service) -> Result<Value> {
    let toolbox = &sandbox.toolbox;
    let get = |route: &str| (toolbox.request(Method::GET, route), Replay::Safe);
    let post = |route: &str, body| {
        (toolbox.request(Method::POST, route).json(&without_nulls(body)), Replay::Unsafe)
    };
    let helper = |name, rest| member("/computeruse/process", name).map(|path| path + rest);
    let recording = |id| member("/computeruse/recordings", id);
    let (request, replay) = match service {
        Service::DockerStatus { wait_millis } => {
            let ask = |hold: u128| {
                toolbox
                    .request(Method::GET, "/docker/status")
                    .query(&[("waitMs", hold.to_string())])
            };
            return settled(sandbox, *wait_millis, ask, "state", &["starting", "deferred"]).await;
        }
        Service::PullVolume { volume, request_id, wait_millis } => {
            let route = member("/volumes", volume)? + "/pull";
            let ask =
                |hold: u128| post(&route, json!({ "requestId": request_id, "waitMs": hold })).0;
            return settled(sandbox, *wait_millis, ask, "status", &["pending"]).await;
        }
        Service::ListAttachedSecrets => {
            return Ok(sandbox.call(sandbox.request(Method::GET, "/secrets")?).await?);
        }
        Service::AttachSecrets { names } => return attach(sandbox, names).await,
        Service::ListExposedPorts => {
            let route = member("/sandboxes", sandbox.id())? + "/ports";
            return sandbox.api().all(&route, Vec::new()).await;
        }
        Service::UnexposePort { port } => {
            return Ok(sandbox
                .call(sandbox.request(Method::DELETE, &format!("/ports/{port}"))?)
                .await?);
        }
        Service::ListDesktopHelpers => get("/computeruse/process-status"),
        Service::RestartDesktopHelper { name } => {
            (toolbox.request(Method::POST, &helper(name, "/restart")?), Replay::Unsafe)
        }
        Service::ReadDesktopHelperLog { name, stderr } => {
            get(&helper(name, if *stderr { "/errors" } else { "/logs" })?)
        }
        Service::ReadNodeTree { scope, pid, max_depth } => {
            let request = get("/computeruse/a11y/tree").0.query(&[("scope", scope)]);
            (request.query(&[("pid", pid), ("maxDepth", max_depth)]), Replay::Safe)
        }
        Service::FindNodes { scope, pid, role, name } => {
            let how = name.as_ref().and(Some("substring"));
            post(
                "/computeruse/a11y/find",
                json!({ "scope": scope, "pid": pid, "role": role, "name": name, "nameMatch": how }),
            )
        }
        Service::FocusNode { id } => post("/computeruse/a11y/node/focus", json!({ "id": id })),
        Service::InvokeNode { id, action } => {
            post("/computeruse/a11y/node/invoke", json!({ "id": id, "action": action }))
        }
        Service::SetNodeValue { id, value } => {
            post("/computeruse/a11y/node/value", json!({ "id": id, "value": value }))
        }
        Service::StartRecording { label } => {
            post("/computeruse/recordings/start", json!({ "label": label }))
        }
        Service::StopRecording { id } => post("/computeruse/recordings/stop", json!({ "id": id })),
        Service::ListRecordings => get("/computeruse/recordings"),
        Service::GetRecording { id } => get(&recording(id)?),
        Service::DeleteRecording { id } => {
            (toolbox.request(Method::DELETE, &recording(id)?), Replay::Unsafe)
        }
        _ => return Err(service.unsupported()),
    };
    Ok(toolbox.call(request, replay).await?)
}

/// Asks, with the milliseconds that the server may hold it, until `field` is none of `unsettled`.
async fn settled(
    sandbox: &DaytonaSandbox,
    wait_millis: u32,
    ask: impl Fn(u128) -> reqwest::RequestBuilder,
    field: &str,
    unsettled: &[&str],
) -> Result<Value> {
    let (started, wait) = (tokio::time::Instant::now(), Duration::from_millis(wait_millis.into()));
    loop {
        let hold =
            wait.saturating_sub(started.elapsed()).min(LONGEST_HOLD).min(sandbox.api().timeout / 2);
        let answer: Value =
            sandbox.toolbox.call(ask(hold.as_millis().max(1)), Replay::Safe).await?;
        if started.elapsed() >= wait
            || !unsettled.iter().any(|word| answer.get(field).is_some_and(|it| it == word))
        {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(200).min(hold)).await;
    }
}

async fn attach(sandbox: &DaytonaSandbox, names: &[String]) -> Result<Value> {
    let api = sandbox.api();
    let exchange = async {
        let read = api.send(sandbox.request(Method::GET, "/secrets")?, Replay::Safe).await?;
        let etag =
            header(&read, "etag").ok_or_else(|| DAYTONA.malformed("secrets with no ETag"))?;
        let request = sandbox.request(Method::PUT, "/secrets")?.header("if-match", etag);
        http::json(api.send(request.json(&json!({ "secrets": names })), Replay::Unsafe).await?)
            .await
    };
    DAYTONA.within(api.timeout, exchange).await?
}

pub(crate) async fn mcp(sandbox: &DaytonaSandbox, servers: Option<&Value>) -> Result<PortUrl> {
    if servers.is_some() {
        let message =
            "Daytona's MCP endpoint serves only the sandbox's own tools; leave out the servers";
        return Err(Failure::new(FailureKind::Unsupported, feature::MCP, message));
    }
    sandbox.record().await?.require_running()?;
    let grant = json!({ "operations": ["toolbox:exec", "toolbox:fs"], "ports": [], "ttl_seconds": MCP_TOKEN_SECONDS });
    let token = sandbox.toolbox.mint(&grant).await?.access_token;
    let bearer = ("authorization".into(), format!("Bearer {}", token.expose_secret()));
    Ok(PortUrl::new(sandbox.toolbox.url("/mcp"), vec![bearer]))
}
