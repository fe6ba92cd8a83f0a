//! The proxy to a sandbox's own servers, at `PORT-SANDBOX.preview.localhost`.

use super::{Platform, Refusal, tokens::Grant, wire::Outcome};
use crate::server::{Call, forward, scheme};

pub(super) fn url(platform: &Platform, port: u16, name: &str) -> String {
    let scheme = scheme(platform.settings.tls.as_ref());
    format!("{scheme}://{port}-{name}.preview.localhost:{}/", platform.port())
}

/// The port, and the sandbox's id or a signed token.
pub(super) fn addressee(call: &Call) -> Option<(u16, &str)> {
    let (port, name) = call.authority().split_once(".preview.localhost")?.0.split_once('-')?;
    Some((port.parse().ok()?, name))
}

pub(super) async fn serve(platform: &Platform, call: &Call, port: u16, name: &str) -> Outcome {
    let signed_for = match platform.tokens.grant(name) {
        Some(Grant::Preview { id, port: signed }) if signed == port => Some(id),
        _ => None,
    };
    let sandbox = platform.sandbox(signed_for.as_deref().unwrap_or(name));
    let sandbox =
        sandbox.filter(|it| !it.has_ended()).ok_or_else(|| Refusal::missing("sandbox"))?;
    if signed_for.is_none() {
        let exposed = sandbox.read(|state| state.ports.get(&port).copied());
        let is_public = exposed.ok_or_else(|| Refusal::missing("port"))?;
        let token = call.header("x-daytona-preview-token").map(String::from);
        let grant =
            token.or_else(|| call.query("daytona_token")).and_then(|it| platform.tokens.grant(&it));
        let is_granted = matches!(grant, Some(Grant::Sandbox { id, ports, .. })
            if id == sandbox.id && ports.as_ref().is_none_or(|ports| ports.contains(&port)));
        if !is_public && !is_granted {
            return Err(Refusal::unauthorized());
        }
    }
    let (daemon, connection) = sandbox.enter().await?;
    let forwarded = async {
        let socket = daemon.guest.agent.connect(port).await?;
        forward(socket, call.header("host").unwrap_or_default(), call, &connection).await
    };
    let answer = forwarded.await.map_err(|error| Refusal::new(502, "BAD_GATEWAY", error))?;
    Ok(connection.carry(answer))
}
