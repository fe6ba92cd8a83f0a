//! The rest of what envd does, and the MCP gateway.

use std::time::Duration;

use reqwest::Method;
use sandplug_remote::idempotency_key;
use sandplug_sandbox::{
    Command, Failure, FailureKind, PortUrl, Processes, Result, Sandbox, SandboxPath, Service,
};
use serde_json::{Value, json};

use crate::{
    E2bSandbox,
    envd::Replay,
    http::{E2B, malformed},
};

const MAX_ANSWER_BYTES: usize = 4 << 20;
const GATEWAY_PORT: u16 = 50005;
const TOKEN_FILE: &str = "/etc/mcp-gateway/.token";
const GATEWAY_TIME: Duration = Duration::from_mins(10);

pub(crate) async fn serve(sandbox: &E2bSandbox, service: &Service) -> Result<Value> {
    let (envd, api) = (&sandbox.envd, sandbox.api());
    let (request, replay) = match service {
        Service::Refresh { seconds } => {
            let refreshed =
                sandbox.change(Method::POST, "refreshes", &json!({ "duration": seconds })).await;
            return refreshed.map(|()| Value::Null);
        }
        Service::ListVariables => (envd.request(Method::GET, "/envs"), Replay::Safe),
        Service::Measure => (envd.request(Method::GET, "/metrics"), Replay::Safe),
        Service::Concatenate { sources, destination } => {
            let whole = |path: &String| SandboxPath::parse(path).map(|path| path.to_string());
            let sources = sources.iter().map(whole).collect::<Result<Vec<_>>>()?;
            let body = json!({ "source_paths": sources, "destination": whole(destination)?, "username": "user" });
            (envd.request(Method::POST, "/files/compose").json(&body), Replay::Unsafe)
        }
        _ => return Err(service.unsupported()),
    };
    let exchange = async {
        let response = envd.send(request, replay).await?;
        serde_json::from_slice(&envd.body(response, MAX_ANSWER_BYTES).await?)
            .map_err(|_| malformed("a response in an unexpected format"))
    };
    E2B.within(api.timeout, Box::pin(exchange)).await?
}

pub(crate) async fn mcp(sandbox: &E2bSandbox, servers: Option<&Value>) -> Result<PortUrl> {
    let token = match servers {
        Some(servers) => start_gateway(sandbox, servers).await?,
        None => match sandbox.files(Some("root"))?.read(&TOKEN_FILE.parse()?, 4096).await {
            Err(failure) if failure.code() == "file.not-found" => {
                let message =
                    "the sandbox has no MCP gateway yet; pass the MCP servers to start it";
                return Err(Failure::new(FailureKind::NotFound, "mcp.not-started", message));
            }
            read => String::from_utf8_lossy(&read?).trim().into(),
        },
    };
    let mut way = sandbox.way_to(GATEWAY_PORT).await?;
    way.url += "/mcp";
    way.headers.push(("authorization".into(), format!("Bearer {token}")));
    Ok(way)
}

async fn start_gateway(sandbox: &E2bSandbox, servers: &Value) -> Result<String> {
    let token = idempotency_key()?;
    let command = Command::new(["mcp-gateway", "--config", &servers.to_string()]).user("root");
    let output = sandbox
        .commands()
        .run(&command.env("GATEWAY_ACCESS_TOKEN", &token).timeout(GATEWAY_TIME))
        .await?;
    let cause = match output.status.code {
        Some(0) => return Ok(token),
        Some(127) => "it is not installed in the sandbox; use the template `mcp-gateway`".into(),
        _ => String::from_utf8_lossy(&output.stderr),
    };
    let message = format!("the MCP gateway did not start: {:.1000}", cause.trim());
    Err(Failure::new(FailureKind::Failed, "mcp.failed", message).without(&token))
}
