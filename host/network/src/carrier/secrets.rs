//! Standing in for the servers that secrets are for. No other server's traffic is ever read.

use std::{io, net::Ipv4Addr, sync::Arc};

use hyper::{
    Method, Request, StatusCode,
    body::Incoming,
    header::{ACCEPT_ENCODING, HOST, HeaderValue, IF_RANGE, RANGE, TE, UPGRADE},
    upgrade,
};
use hyper_util::rt::TokioIo;
use sandplug_sandbox::{Origin, redact::Redactor};
use tokio::{net::TcpStream, sync::Mutex};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    connection::{Connection, ConnectionLimit},
    destination::{Dialer, Target},
    http::{self, Answer, Refusal, Server, Service},
    idle::IdleTimeoutStream,
    inside::{Inside, Listener, Stream},
    substitution,
    tls::Tls,
};
use crate::messages::{Secret, Secrets};

/// Dropping it ends the connections that could use its secrets.
#[derive(Default)]
pub(super) struct SecretServers {
    servers: Vec<Arc<SecretServer>>,
    _in_force: Option<DropGuard>,
}

pub(super) struct SecretServer {
    origin: Origin,
    target: Target,
    tls: Option<Tls>,
    secrets: Vec<Secret>,
    withdrawn: CancellationToken,
}

impl SecretServers {
    pub(super) fn new(mut secrets: Secrets) -> io::Result<Self> {
        let (mut servers, withdrawn) = (Vec::<SecretServer>::new(), CancellationToken::new());
        for secret in std::mem::take(&mut secrets.list) {
            let origin: Origin = secret.origin.parse().map_err(io::Error::other)?;
            let target = Target::of(origin.server()).ok_or(io::ErrorKind::InvalidInput)?;
            match servers.iter_mut().find(|known| known.target == target) {
                Some(known) if known.origin == origin => known.secrets.push(secret),
                Some(_) => {
                    return Err(io::Error::other(format!(
                        "secrets for {target} use both `http://` and `https://`; choose one scheme"
                    )));
                }
                None => {
                    let tls =
                        origin.is_secure().then(|| Tls::new(&target, &secrets)).transpose()?;
                    let (secrets, withdrawn) = (vec![secret], withdrawn.clone());
                    servers.push(SecretServer { origin, target, tls, secrets, withdrawn });
                }
            }
        }
        let servers = servers.into_iter().map(Arc::new).collect();
        Ok(Self { servers, _in_force: Some(withdrawn.drop_guard()) })
    }

    pub(super) fn at(&self, target: &Target) -> Option<Arc<SecretServer>> {
        self.servers.iter().find(|server| server.target == *target).cloned()
    }

    /// Opens an HTTP proxy for the first server inside the sandbox, and returns its port.
    pub(super) async fn open_proxy(
        &self,
        inside: &impl Inside,
        dialer: Arc<Dialer>,
        limit: ConnectionLimit,
    ) -> io::Result<u16> {
        let server = Arc::clone(self.servers.first().ok_or(io::ErrorKind::InvalidInput)?);
        let listener = inside.listen((Ipv4Addr::LOCALHOST, 0).into(), false).await?;
        let (port, withdrawn) = (listener.address()?.port(), server.withdrawn.clone());
        let proxy = Arc::new(SecretProxy { server, dialer });
        let serving = limit.serve(listener, move |client, connection| {
            let serving =
                http::serve(IdleTimeoutStream::new(client), Arc::clone(&proxy), connection);
            proxy.server.withdrawn.clone().run_until_cancelled_owned(serving)
        });
        tokio::spawn(withdrawn.run_until_cancelled_owned(serving));
        Ok(port)
    }
}

impl SecretServer {
    /// Serves one client, whose connection to the real server is `server`.
    pub(super) async fn stand_in(
        self: Arc<Self>,
        client: impl Stream,
        server: TcpStream,
        dialer: Arc<Dialer>,
        connection: Connection,
    ) -> Option<()> {
        let upstream = Mutex::new(Upstream::Connected(server));
        let session = Arc::new(Session { server: Arc::clone(&self), dialer, upstream });
        let serving = async {
            match &self.tls {
                Some(tls) => http::serve(tls.accept(client).await.ok()?, session, connection).await,
                None => http::serve(client, session, connection).await,
            }
            Some(())
        };
        self.withdrawn.run_until_cancelled(serving).await?
    }
}

/// One client's requests to a secret's server.
struct Session {
    server: Arc<SecretServer>,
    dialer: Arc<Dialer>,
    upstream: Mutex<Upstream>,
}

#[derive(Default)]
enum Upstream {
    #[default]
    None,
    Connected(TcpStream),
    Speaking(Server),
}

impl Service for Session {
    async fn answer(
        &self,
        mut request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Answer, Refusal> {
        let sent = self.prepare(&mut request)?;
        let mut upstream = self.upstream.lock().await;
        let mut server = self.ready(std::mem::take(&mut *upstream), connection).await?;
        let answer = http::exchange(request, &mut server, connection).await?;
        *upstream = Upstream::Speaking(server);

        if !sent.is_empty() && substitution::is_encoded(&answer) {
            let message =
                "the server compressed its response, so the secret can't be redacted from it";
            return Err(Refusal(StatusCode::BAD_GATEWAY, message.into()));
        }
        // The server may repeat what an earlier request carried.
        let values = self.server.secrets.iter().map(|secret| &secret.value);
        let logins: Vec<_> = values.clone().flat_map(|it| substitution::in_base64(it)).collect();
        let forms = values.chain(&sent).chain(&logins).map(String::as_str);
        Ok(substitution::redact(answer, Redactor::new(forms)))
    }
}

impl Session {
    /// Returns each form in which the request now holds a secret.
    fn prepare(&self, request: &mut Request<Incoming>) -> Result<Vec<String>, Refusal> {
        let SecretServer { origin, secrets, .. } = &*self.server;
        let refuse = |what| Refusal(StatusCode::FORBIDDEN, format!("{what} can't carry a secret"));
        let is_special = [Method::CONNECT, Method::TRACE].contains(request.method());
        let headers = request.headers_mut();
        let sent = substitution::fill(headers, secrets)?;
        // Another site at the same address must not get the secret.
        headers.insert(HOST, origin.authority().parse().map_err(|_| refuse("this host"))?);
        // Only an answer that is plain and whole can be redacted.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(TE);
        if !sent.is_empty() {
            if is_special || headers.contains_key(UPGRADE) {
                return Err(refuse("a CONNECT, a TRACE or a WebSocket"));
            }
            headers.remove(RANGE);
            headers.remove(IF_RANGE);
        }
        Ok(sent)
    }

    async fn ready(&self, upstream: Upstream, connection: &Connection) -> Result<Server, Refusal> {
        let SecretServer { target, tls, .. } = &*self.server;
        let stream = match upstream {
            Upstream::Connected(stream) => stream,
            Upstream::Speaking(mut server) => match server.ready().await {
                Ok(()) => return Ok(server),
                Err(_) => self.dialer.connect(target, connection).await?,
            },
            Upstream::None => self.dialer.connect(target, connection).await?,
        };
        let stream = IdleTimeoutStream::new(stream);
        let Some(tls) = tls else { return http::handshake(stream, connection).await };
        let secured = tls.connect(stream).await.map_err(|it| Refusal::unreachable(target, &it))?;
        http::handshake(secured, connection).await
    }
}

/// Lets a secret work for the one program that is told of this proxy.
struct SecretProxy {
    server: Arc<SecretServer>,
    dialer: Arc<Dialer>,
}

impl Service for SecretProxy {
    async fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Answer, Refusal> {
        let (secret_server, dialer) = (Arc::clone(&self.server), Arc::clone(&self.dialer));
        let host = request.uri().authority().and_then(|it| it.as_str().rsplit('@').next());
        let host = host.unwrap_or_default();
        let refuse =
            || Refusal(StatusCode::FORBIDDEN, format!("this proxy is for {}", self.server.origin));
        if request.method() != Method::CONNECT {
            if format!("http://{host}").parse().ok().as_ref() != Some(&secret_server.origin) {
                return Err(refuse());
            }
            let session = Session { server: secret_server, dialer, upstream: Mutex::default() };
            return session.answer(request, connection).await;
        }

        let target = host.parse().ok().as_ref().and_then(Target::of).ok_or_else(refuse)?;
        let server = dialer.connect(&target, connection).await?;
        let (client, own) = (upgrade::on(request), connection.clone());
        if target == secret_server.target {
            connection.spawn(async move {
                secret_server.stand_in(TokioIo::new(client.await.ok()?), server, dialer, own).await
            });
        } else {
            // A redirect has led elsewhere.
            connection.spawn(http::join(client, IdleTimeoutStream::new(server)));
        }
        Ok(Answer::default())
    }
}
