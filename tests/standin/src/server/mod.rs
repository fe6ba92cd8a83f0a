//! What every stand-in shares: a loopback HTTP server with a request log and faults.

mod connections;
mod fault;
mod forward;
mod log;
mod message;
mod route;
mod sabotage;
mod socket;
mod spelling;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

pub(crate) use self::{
    connections::{Connection, Connections},
    forward::forward,
    message::{Answer, Body, Call, Chunks},
    route::{Route, find_route},
    socket::{Socket, close_socket, open_socket},
    spelling::{random_name, timestamp, without},
};
pub use self::{
    fault::{Fault, Rule},
    log::Request,
};
use crate::Certificate;

/// A platform's routes.
pub(crate) trait Service: Send + Sync + 'static {
    fn serve(self: Arc<Self>, call: Call) -> impl Future<Output = Answer> + Send;

    /// Removes what is left once the [`Shutdown`]'s work is done.
    fn close(&self) -> impl Future<Output = ()>;
}

/// Lets a service finish work, such as destroying its sandboxes, before the server ends.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    pub(crate) begun: CancellationToken,
    pub(crate) awaited: TaskTracker,
}

/// What tests see and steer.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) log: log::Log,
    pub(crate) faults: Mutex<Vec<(Rule, Fault)>>,
    /// Each streamed answer holds a clone.
    streams: Arc<()>,
}

impl Traffic {
    pub(crate) fn open_streams(&self) -> usize {
        Arc::strong_count(&self.streams) - 1
    }
}

/// Serves on threads of its own until it is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) traffic: Arc<Traffic>,
    shutdown: Shutdown,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(
        service: Arc<impl Service>,
        shutdown: Shutdown,
        tls: Option<&Certificate>,
    ) -> io::Result<Self> {
        let tls = tls.map(Certificate::acceptor).transpose()?;
        let (traffic, (report, bound)) = (Arc::<Traffic>::default(), std::sync::mpsc::channel());
        let (their_traffic, their_shutdown) = (Arc::clone(&traffic), shutdown.clone());
        // The caller may be inside a runtime, where another can be neither entered nor dropped.
        let thread = thread::Builder::new().name("stand-in".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                let served = runtime.block_on(async {
                    let socket = TcpSocket::new_v4()?;
                    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
                    let listener = socket.listen(4096)?;
                    let _ = report.send(listener.local_addr());
                    let Shutdown { begun, awaited } = their_shutdown;
                    let serving = accept(listener, tls, Arc::clone(&service), their_traffic);
                    begun.run_until_cancelled(serving).await;
                    awaited.close();
                    awaited.wait().await;
                    service.close().await;
                    Ok(())
                });
                drop(runtime);
                served
            });
            if let Err(error) = served {
                let _ = report.send(Err(error));
            }
        })?;
        let address = bound.recv().map_err(io::Error::other)??;
        Ok(Self { address, traffic, shutdown, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shutdown.begun.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(crate) fn scheme(tls: Option<&Certificate>) -> &'static str {
    if tls.is_some() { "https" } else { "http" }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    service: Arc<impl Service>,
    traffic: Arc<Traffic>,
) {
    loop {
        let Ok((connection, _)) = listener.accept().await else { continue };
        let _ = connection.set_nodelay(true);
        let (service, traffic, tls) = (Arc::clone(&service), Arc::clone(&traffic), tls.clone());
        tokio::spawn(async move {
            let connection = match tls {
                Some(tls) => Either::Left(tls.accept(connection).await.ok()?),
                None => Either::Right(connection),
            };
            let answer =
                service_fn(|request| exchange(request, Arc::clone(&service), Arc::clone(&traffic)));
            let builder = auto::Builder::new(TokioExecutor::new());
            builder.serve_connection_with_upgrades(TokioIo::new(connection), answer).await.ok()
        });
    }
}

/// An error cuts the connection.
async fn exchange(
    request: hyper::Request<Incoming>,
    service: Arc<impl Service>,
    traffic: Arc<Traffic>,
) -> io::Result<hyper::Response<UnsyncBoxBody<bytes::Bytes, io::Error>>> {
    let call = traffic.log.record(request).await?;
    let fault = lock(&traffic.faults).iter_mut().find_map(|(rule, fault)| {
        rule.applies_to(call.method(), call.path()).then(|| fault.clone())
    });
    // A task of its own, since a server goes on with a request whose client has left.
    let serve = async { tokio::spawn(service.serve(call)).await.map_err(io::Error::other) };
    let answer = match fault {
        Some(fault) => sabotage::apply(fault, serve).await?,
        None => serve.await?,
    };

    let mut response = hyper::Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    let body = match answer.body {
        Body::Whole(bytes) => {
            http_body_util::Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
        }
        Body::Frames(frames) => {
            let counted = Arc::clone(&traffic.streams);
            let frames = frames.inspect(move |_| _ = &counted).or_else(|error| async {
                // Lets hyper send what came before the cut.
                tokio::task::yield_now().await;
                Err(error)
            });
            StreamBody::new(frames.map_ok(Frame::data)).boxed_unsync()
        }
    };
    response.body(body).map_err(io::Error::other)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
