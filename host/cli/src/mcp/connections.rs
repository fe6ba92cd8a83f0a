//! Accepting connections, so that those with no token can neither stay nor crowd the others out.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;
use tower::Layer;

/// For a request's headers, counted from the connection's start or from its last answer.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// Whether a connection has shown a token. Each of its requests has this as an extension.
#[derive(Clone, Default)]
pub(super) struct Authenticated(Arc<AtomicBool>);

impl Authenticated {
    pub(super) fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

struct Connection {
    authenticated: Authenticated,
    task: AbortOnDropHandle<()>,
}

/// At `max_connections`, the oldest that has shown no token makes way. If all have, none is let in.
pub(super) async fn serve(
    listener: TcpListener,
    routes: Router,
    max_connections: usize,
) -> Infallible {
    let mut open = VecDeque::<Connection>::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        // An error here is mostly a lack of descriptors.
        if accepted.is_err() || open.len() >= max_connections {
            let stranger = open.iter().position(|it| !it.authenticated.0.load(Relaxed));
            drop(stranger.and_then(|place| open.remove(place)));
        }
        match accepted {
            Ok((stream, _)) if open.len() < max_connections => {
                open.push_back(start(stream, &routes));
            }
            Ok(_) => {}
            Err(_) => sleep(PAUSE_AFTER_ERROR).await,
        }
    }
}

fn start(stream: TcpStream, routes: &Router) -> Connection {
    let authenticated = Authenticated::default();
    let service = TowerToHyperService::new(Extension(authenticated.clone()).layer(routes.clone()));
    let _ = stream.set_nodelay(true);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES);
    let serving = http.serve_connection(TokioIo::new(stream), service);
    Connection {
        authenticated,
        task: AbortOnDropHandle::new(tokio::spawn(async { drop(serving.await) })),
    }
}
