//! The streamable HTTP transport, behind bearer tokens.

use std::{
    collections::HashMap,
    io::{Write, stderr},
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension, Json, Router, body,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tokio::net::TcpListener;
use tower::ServiceExt;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use super::{
    Client, Server,
    connections::{self, Authenticated},
    liveness::{self, ClientLiveness, SESSION},
    refusal,
    tokens::{self, Token, TokenSource},
};
use crate::{
    exit::{Result, Stop},
    run::input,
};

/// A client has one for its stream of events, and one for each request in flight.
const CONNECTIONS_PER_CLIENT: usize = 3;
const MIN_CONNECTIONS: usize = 64;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "HTTP")]
pub(super) struct Args {
    /// Listen on a port of loopback, or on IP:PORT. The bearer token is `SANDPLUG_MCP_TOKEN`
    #[arg(long = "http", num_args = 0..=1, default_missing_value = "7587", value_parser = address)]
    pub(super) address: Option<SocketAddr>,

    /// An origin whose web pages may call the server, such as `https://app.example.com` (repeatable)
    #[arg(long, value_name = "ORIGIN", requires = "address", value_parser = origin)]
    allow_origin: Vec<Uri>,

    /// How long a client may have no connection before its session is closed
    #[arg(long, value_name = "TIME", requires = "address", default_value = "10m")]
    idle_timeout: humantime::Duration,

    /// The maximum number of clients at once, for each token
    #[arg(long, value_name = "COUNT", requires = "address", default_value = "256")]
    max_clients: NonZeroUsize,
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.replace("localhost", "127.0.0.1").parse())
        .map_err(|_| "write a port, or an IP address and a port, such as `127.0.0.1:7587`")
}

fn origin(text: &str) -> std::result::Result<Uri, &'static str> {
    let is_origin = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.path_and_query().is_none_or(|rest| rest == "/")
            && !text.contains(['*', '@'])
    };
    let uri = text.to_lowercase().parse().ok();
    uri.filter(is_origin).ok_or("write a scheme and a host, such as `https://app.example.com`")
}

pub(super) async fn serve(
    server: &Arc<Server>,
    address: SocketAddr,
    args: &Args,
    tokens: &[TokenSource],
) -> Result {
    if args.idle_timeout.is_zero() {
        return Err(Stop::usage(
            "an `--idle-timeout` of zero would end every session at once; raise it",
        ));
    }
    let unable = |error| Stop::usage(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(unable)?;
    let address = listener.local_addr().map_err(unable)?;
    let tokens = tokens::gather(tokens)?;
    if !address.ip().is_loopback() {
        let _ = writeln!(stderr(), "warning: this is plain HTTP; put a TLS proxy in front of it");
    }
    let _ = writeln!(stderr(), "Listening on http://{address}/mcp");

    let most = args.max_clients.get().saturating_mul(CONNECTIONS_PER_CLIENT * tokens.len());
    let service = |Token { digest, tenant }| (digest, service(server, address, args, tenant));
    let services: HashMap<_, _> = tokens.into_iter().map(service).collect();
    let routes = Router::new().fallback(dispatch).with_state(Arc::new(services)).layer(cors(args));
    match connections::serve(listener, routes, most.max(MIN_CONNECTIONS)).await {}
}

/// Each token has its own sessions, so another's id is simply unknown to it.
fn service(
    server: &Arc<Server>,
    address: SocketAddr,
    args: &Args,
    tenant: Option<String>,
) -> Router {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(Duration::from(args.idle_timeout));
    // A call whose stream is cut is cancelled, so there is nothing to resume.
    sessions.session_config.sse_retry = None;
    let sessions = Arc::new(sessions);
    let liveness = ClientLiveness::new(Arc::clone(&sessions), args.max_clients.get());

    let server = Arc::clone(server);
    let new_client = move || Ok(Client::new(&server, Client::WITH_SESSIONS, tenant.clone()));
    Router::new()
        .route_service(
            "/mcp",
            StreamableHttpService::new(new_client, sessions, config(address, args)),
        )
        .layer(middleware::from_fn(refuse_large_trees))
        .layer(middleware::from_fn_with_state(Arc::new(liveness), liveness::follow))
}

async fn dispatch(
    State(services): State<Arc<HashMap<[u8; 32], Router>>>,
    Extension(connection): Extension<Authenticated>,
    request: Request,
) -> Response {
    let Some(service) = tokens::presented(request.headers()).and_then(|it| services.get(&it))
    else {
        let advice = "send the server's token as `Authorization: Bearer TOKEN`\n";
        let headers = [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONNECTION, "close")];
        return (StatusCode::UNAUTHORIZED, headers, advice).into_response();
    };
    connection.set();
    service.clone().oneshot(request).await.into_response()
}

async fn refuse_large_trees(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let Ok(message) = body::to_bytes(body, input::MAX_BYTES).await else {
        return (StatusCode::PAYLOAD_TOO_LARGE, "a message may be at most 64 MiB\n")
            .into_response();
    };
    match refusal::if_too_large(&message) {
        // With any other status, clients would not read the answer.
        Some(refusal) => Json(refusal).into_response(),
        None => next.run(Request::from_parts(head, message.into())).await,
    }
}

fn config(address: SocketAddr, args: &Args) -> StreamableHttpServerConfig {
    // To rmcp, an origin with no port means every port.
    let with_port = |uri: &Uri| {
        let scheme = uri.scheme_str().unwrap_or_default();
        let port = uri.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
        format!("{scheme}://{}:{port}", uri.host().unwrap_or_default())
    };
    let config = StreamableHttpServerConfig::default()
        .with_sse_retry(None)
        .with_max_request_body_bytes(input::MAX_BYTES)
        .with_allowed_origins(args.allow_origin.iter().map(with_port))
        .enforce_origin_validation();
    if address.ip().is_loopback() {
        config.with_allowed_hosts(["localhost".into(), address.ip().to_string()])
    } else {
        config.disable_allowed_hosts()
    }
}

fn cors(args: &Args) -> CorsLayer {
    let as_header = |uri: &Uri| HeaderValue::from_str(uri.to_string().trim_end_matches('/')).ok();
    CorsLayer::new()
        .allow_origin(args.allow_origin.iter().filter_map(as_header).collect::<Vec<_>>())
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([SESSION])
}
