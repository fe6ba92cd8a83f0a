//! A web server on loopback that a test scripts, such as a model's endpoint.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    future::pending,
    io,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response,
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Between two pieces of a body, so that they arrive apart.
const GAP: Duration = Duration::from_millis(50);

/// A request that it had.
#[derive(Clone, Debug)]
pub struct Visit {
    /// Such as `GET`.
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// With their names in lower case. Repeated ones are joined by commas.
    pub headers: BTreeMap<String, String>,
    /// All of its body.
    pub body: Bytes,
}

/// What to answer.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    pieces: Vec<Bytes>,
    stalls: bool,
}

impl Reply {
    /// A status, and the start of the body.
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status: Some(status), ..Self::default() }.piece(body)
    }

    /// Nothing, ever.
    pub fn silence() -> Self {
        Self::default()
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds to the body, a moment later.
    pub fn piece(mut self, piece: impl Into<Bytes>) -> Self {
        self.pieces.push(piece.into());
        self
    }

    /// Never ends the body.
    pub fn then_stall(self) -> Self {
        Self { stalls: true, ..self }
    }

    async fn send(self) -> io::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
        let Some(status) = self.status else { return pending().await };
        let pieces = stream::iter(self.pieces).enumerate().then(|(index, piece)| async move {
            if index > 0 {
                tokio::time::sleep(GAP).await;
            }
            Ok(Frame::data(piece))
        });
        let body = StreamBody::new(pieces.chain(stream::pending().take(self.stalls.into())));
        let head = Response::builder().status(status);
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(body.boxed_unsync()).map_err(io::Error::other)
    }
}

type Script = dyn Fn(&Visit) -> Reply + Send + Sync;

/// The server, which stops when this is dropped.
pub struct Web {
    address: SocketAddr,
    visits: Arc<Mutex<Vec<Visit>>>,
    _running: DropGuard,
}

impl Web {
    /// Starts to serve, on a thread of its own. `script` may block.
    pub fn start(script: impl Fn(&Visit) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        // Not 127.0.0.1, which a sandbox takes for its own.
        let listener = TcpListener::bind("127.0.0.2:0")?;
        listener.set_nonblocking(true)?;
        let (address, stop) = (listener.local_addr()?, CancellationToken::new());
        let visits = Arc::<Mutex<Vec<Visit>>>::default();
        let (log, stopped) = (Arc::clone(&visits), stop.clone());
        let noting = Arc::new(move |visit: &Visit| {
            log.lock().unwrap_or_else(PoisonError::into_inner).push(visit.clone());
            script(visit)
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(stopped.run_until_cancelled(serve(listener, noting)))
        });
        Ok(Self { address, visits, _running: stop.drop_guard() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same as a URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far.
    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

async fn serve(listener: TcpListener, script: Arc<Script>) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (socket, script) = (listener.accept().await?.0, Arc::clone(&script));
        let service = service_fn(move |request| answer(request, Arc::clone(&script)));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    script: Arc<Script>,
) -> io::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
    let (head, body) = request.into_parts();
    let joined = |name| {
        let values =
            head.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_ref()));
        values.collect::<Vec<_>>().join(", ")
    };
    let visit = Visit {
        method: head.method.to_string(),
        target: head.uri.to_string(),
        headers: head.headers.keys().map(|name| (name.to_string(), joined(name))).collect(),
        body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
    };
    tokio::task::spawn_blocking(move || script(&visit)).await?.send().await
}
