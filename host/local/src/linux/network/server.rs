//! Serving HTTP in the background, within bounds.

use std::{
    convert::Infallible,
    future::pending,
    io,
    mem::ManuallyDrop,
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::Duration,
};

use futures::future::select_all;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Handle},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    idle::IdleTimeoutStream,
    lock,
    relay::{Answer, MAX_HEAD_BYTES, Refusal},
};

/// For each direction of each sandbox. More wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 128;
pub(super) const BACKLOG: u32 = 1024;
const HEAD_TIME: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A connection takes two descriptors, so all sandboxes together get half of the process's.
static PROCESS_ROOM: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 16);
    Arc::new(Semaphore::new(usize::try_from(descriptors / 4).unwrap_or(MAX_CONNECTIONS)))
});

/// A thread of its own, started at first need, since the caller's runtime may block or end.
pub(super) fn background() -> io::Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = lock(&STARTED);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    // If no thread starts, dropping a runtime inside the caller's would panic.
    let runtime = ManuallyDrop::new(runtime);
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("sandplug-net".into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(started.insert(handle).clone())
}

/// What answers requests.
pub(super) trait Service: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> impl Future<Output = Result<Answer, Refusal>> + Send;
}

/// Listeners that share a limit on their connections, and end together with those.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) ended: CancellationToken,
    room: Arc<Semaphore>,
}

/// One connection. It counts against the limits until the last of its tasks has ended.
#[derive(Clone)]
pub(super) struct Connection {
    ended: CancellationToken,
    _places: Arc<[OwnedSemaphorePermit; 2]>,
}

impl Server {
    pub(super) fn new() -> Self {
        Self { ended: CancellationToken::new(), room: Arc::new(Semaphore::new(MAX_CONNECTIONS)) }
    }

    /// Serves until it is ended, on the runtime that has been entered.
    pub(super) fn spawn(&self, listeners: Vec<TcpListener>, service: impl Service) {
        let (server, service) = (self.clone(), Arc::new(service));
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            loop {
                match server.admit(&listeners).await {
                    Some((stream, connection)) => {
                        connection.spawn(serve_http(
                            stream,
                            Arc::clone(&service),
                            connection.clone(),
                        ));
                    }
                    // Most likely there is no descriptor to be had just now.
                    None => sleep(ACCEPT_PAUSE).await,
                }
            }
        }));
    }

    async fn admit(&self, listeners: &[TcpListener]) -> Option<(TcpStream, Connection)> {
        let accepts = listeners.iter().map(|listener| Box::pin(listener.accept()));
        let (stream, _) = select_all(accepts).await.0.ok()?;
        let here = Arc::clone(&self.room).acquire_owned().await.ok()?;
        let overall = Arc::clone(&PROCESS_ROOM).acquire_owned().await.ok()?;
        Some((stream, Connection { ended: self.ended.clone(), _places: Arc::new([here, overall]) }))
    }
}

impl Connection {
    pub(super) fn spawn(&self, work: impl Future + Send + 'static) {
        let connection = self.clone();
        tokio::spawn(async move {
            connection.ended.run_until_cancelled(work).await;
            drop(connection);
        });
    }
}

async fn serve_http(stream: TcpStream, service: Arc<impl Service>, connection: Connection) {
    let (service, connection) = (&*service, &connection);
    let answer = service_fn(|request| async move {
        Ok::<_, Infallible>(service.answer(request, connection).await.unwrap_or_else(Answer::from))
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(IdleTimeoutStream::new(stream)), answer);
    // A broken connection concerns only its client, who has noticed.
    let _ = serving.with_upgrades().await;
}
