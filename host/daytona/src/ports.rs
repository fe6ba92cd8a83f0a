//! The servers in a sandbox, and the way to them through Daytona's proxy.

use reqwest::Method;
use sandplug_remote::http::Replay;
use sandplug_sandbox::{Failure, PortUrl, Ports, Result, async_trait};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use crate::{DaytonaSandbox, labels};

/// The toolbox, its terminal and SSH.
const OWN_PORTS: [u16; 3] = [2280, 2281, 22220];
/// The longest that Daytona gives by default.
const TOKEN_SECONDS: u32 = 24 * 60 * 60;

#[derive(Deserialize)]
struct Listening {
    ports: Vec<u16>,
}

#[derive(Deserialize)]
struct Exposed {
    public: bool,
    url: String,
}

#[async_trait]
impl Ports for DaytonaSandbox {
    async fn list(&self) -> Result<Vec<u16>> {
        let request = self.toolbox.request(Method::GET, "/port");
        let Listening { mut ports } = self.toolbox.call(request, Replay::Safe).await?;
        ports.retain(|port| !OWN_PORTS.contains(port));
        ports.sort_unstable();
        ports.dedup();
        Ok(ports)
    }

    async fn url(&self, port: u16) -> Result<PortUrl> {
        let Exposed { public, url } = self.expose(port).await?;
        let mut headers = vec![("x-daytona-skip-preview-warning".into(), "true".into())];
        if !public {
            // It opens this port, and nothing else of the sandbox.
            let grant = json!({ "operations": [], "ports": [port], "ttl_seconds": TOKEN_SECONDS });
            let token = self.toolbox.mint(&grant).await?.access_token;
            headers.push(("x-daytona-preview-token".into(), token.expose_secret().into()));
        }
        Ok(PortUrl::new(url.trim_end_matches('/'), headers))
    }
}

impl DaytonaSandbox {
    /// Has the proxy carry a port. One that it carries already stays as public as it is.
    async fn expose(&self, port: u16) -> Result<Exposed> {
        let route = format!("/ports/{}", check_port(port)?);
        match self.call(self.request(Method::GET, &route)?).await {
            Err(error) if error.is_missing() => {
                let body =
                    json!({ "public": self.record().await?.has_label(labels::PUBLIC_PORTS) });
                Ok(self.call(self.request(Method::PUT, &route)?.json(&body)).await?)
            }
            exposed => Ok(exposed?),
        }
    }
}

pub(crate) fn check_port(port: u16) -> Result<u16> {
    if port == 0 || OWN_PORTS.contains(&port) {
        let message = format!("port {port} is reserved; have the server listen on another port");
        return Err(Failure::invalid("port.reserved", message));
    }
    Ok(port)
}
