//! The servers in a sandbox, and the way to them through E2B's proxy.

use std::{collections::BTreeSet, time::Duration};

use sandplug_sandbox::{Failure, FailureKind, PortUrl, Ports, Result, Sandbox, async_trait};
use secrecy::{ExposeSecret, SecretString};

use crate::{E2bSandbox, api::Detail, envd, interpreter};

/// envd, the code interpreter and the MCP gateway. Each runs whatever it is sent.
const OWN_PORTS: [u16; 3] = [envd::PORT, interpreter::PORT, 50005];
/// How `/proc/net/tcp` writes the state of a socket that listens.
const LISTENING: &str = "0A";
/// The server's clock is known to a second, and a request takes time too.
const CLOCK_SLACK: Duration = Duration::from_secs(10);

#[async_trait]
impl Ports for E2bSandbox {
    async fn list(&self) -> Result<Vec<u16>> {
        // Without IPv6 there is no second table, so the exit status says nothing.
        let argv = ["cat", "/proc/net/tcp", "/proc/net/tcp6"];
        let tables = self.commands().utility(&argv, None).await?.stdout;
        if tables.is_empty() {
            let message = "cannot list the sandbox's ports; its template needs `cat` and /proc";
            return Err(Failure::new(FailureKind::Failed, "port.list", message));
        }
        let ports: BTreeSet<_> =
            String::from_utf8_lossy(&tables).lines().filter_map(listening_port).collect();
        Ok(ports.into_iter().filter(|port| !OWN_PORTS.contains(port)).collect())
    }

    async fn url(&self, port: u16) -> Result<PortUrl> {
        if port == 0 || OWN_PORTS.contains(&port) {
            let message =
                format!("port {port} is reserved; have the server listen on another port");
            return Err(Failure::invalid("port.reserved", message));
        }
        self.way_to(port).await
    }
}

impl E2bSandbox {
    pub(crate) async fn way_to(&self, port: u16) -> Result<PortUrl> {
        let token = self.traffic_token().await?;
        let (url, mut headers) = match &self.api().config.sandbox_url {
            Some(shared) => (
                shared.as_str().trim_end_matches('/').to_owned(),
                vec![
                    (envd::ID_HEADER.into(), self.id().to_owned()),
                    (envd::PORT_HEADER.into(), port.to_string()),
                ],
            ),
            None => (format!("https://{}", self.host(port)), Vec::new()),
        };
        headers
            .extend(token.map(|it| ("e2b-traffic-access-token".into(), it.expose_secret().into())));
        Ok(PortUrl::new(url, headers))
    }

    /// Today's token, unless its ports are public.
    async fn traffic_token(&self) -> Result<Option<SecretString>> {
        let detail = self.awake().await?;
        if detail.record.network.as_ref().and_then(|it| it.allow_public_traffic) == Some(true) {
            return Ok(None);
        }
        // Only a connect tells it. With a little less than the time that is left, that extends
        // nothing, and does no harm to a sandbox that someone has paused in this instant.
        let lifetime = detail.time_left().saturating_sub(CLOCK_SLACK).max(Duration::from_secs(1));
        let access = self.api().connect(self.id(), Some(lifetime), false).await?;
        let token = access.ok_or_else(|| Failure::gone(self.id()))?.traffic_access_token;
        Ok(token.filter(|token| !token.expose_secret().is_empty()))
    }

    /// Describes it once it runs. One that wakes on request is woken, with E2B's own timeout.
    async fn awake(&self) -> Result<Detail> {
        let mut detail = self.envd.look().await?;
        if detail.record.rests() && detail.record.may_wake() && self.is_running().await? {
            detail = self.envd.look().await?;
        }
        if detail.record.rests() { Err(Failure::not_running(self.id())) } else { Ok(detail) }
    }
}

/// A line is a number, the local and the remote `ADDRESS:PORT`, and a state, all in hex.
fn listening_port(line: &str) -> Option<u16> {
    let mut fields = line.split_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
}
