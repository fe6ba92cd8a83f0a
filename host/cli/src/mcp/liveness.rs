//! Noticing that an HTTP client has vanished, which MCP itself never says.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderName, Method, StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use rmcp::{
    RoleServer,
    service::RequestContext,
    transport::streamable_http_server::{SessionManager, session::local::LocalSessionManager},
};
use tokio_util::sync::CancellationToken;

use super::order::{Arrivals, Ticket};

pub(super) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// How long a client that hung up on a call has to show that it is still there.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct ClientLiveness {
    sessions: Arc<LocalSessionManager>,
    max_clients: usize,
    activities: Mutex<HashMap<String, Weak<ClientActivity>>>,
}

/// Shared by all of a client's open requests.
struct ClientActivity {
    session: String,
    requests: AtomicU64,
    arrivals: Arrivals,
    sessions: Arc<LocalSessionManager>,
}

/// Lives as long as a request's response.
struct OpenRequest {
    activity: Arc<ClientActivity>,
    disconnect: Disconnect,
    ticket: Ticket,
    awaits_answer: bool,
}

#[derive(Clone, Default)]
struct Disconnect(CancellationToken);

/// Cancelled once nobody reads the answer to this request. Over stdio, never.
pub(super) fn disconnect_of(context: &RequestContext<RoleServer>) -> CancellationToken {
    let parts = context.extensions.get::<Parts>();
    parts.and_then(|parts| parts.extensions.get::<Disconnect>()).cloned().unwrap_or_default().0
}

impl ClientLiveness {
    pub(super) fn new(sessions: Arc<LocalSessionManager>, max_clients: usize) -> Self {
        Self { sessions, max_clients, activities: Mutex::default() }
    }

    fn activity(&self, session: &str) -> Arc<ClientActivity> {
        let mut activities = self.activities.lock().unwrap_or_else(PoisonError::into_inner);
        let activity = activities.get(session).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (requests, sessions) = (AtomicU64::new(0), Arc::clone(&self.sessions));
            let (session, arrivals) = (session.to_owned(), Arrivals::default());
            let activity = Arc::new(ClientActivity { session, requests, arrivals, sessions });
            activities.retain(|_, activity| activity.strong_count() > 0);
            activities.insert(activity.session.clone(), Arc::downgrade(&activity));
            activity
        });
        activity.requests.fetch_add(1, Relaxed);
        activity
    }
}

pub(super) async fn follow(
    State(liveness): State<Arc<ClientLiveness>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(session) = request.headers().get(SESSION).and_then(|id| id.to_str().ok()) else {
        if liveness.sessions.sessions.read().await.len() >= liveness.max_clients {
            let advice = "the server has reached its `--max-clients` limit; try again later\n";
            return (StatusCode::SERVICE_UNAVAILABLE, advice).into_response();
        }
        return next.run(request).await;
    };
    let (activity, disconnect) = (liveness.activity(session), Disconnect::default());
    request.extensions_mut().insert(disconnect.clone());
    let awaits_answer = request.method() == Method::POST;
    // Before its body is read, since a long call would be overtaken by a short one.
    let ticket = activity.arrivals.ticket();
    if awaits_answer {
        request.extensions_mut().insert(ticket.clone());
    } else {
        ticket.leave();
    }
    let mut exchange = OpenRequest { activity, disconnect, ticket, awaits_answer };

    let is_farewell = request.method() == Method::DELETE;
    let mut response = next.run(request).await;
    // The official Python client takes rmcp's 202 for a failure.
    if is_farewell && response.status().is_success() {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    if response.body().size_hint().exact().is_some() {
        exchange.finish();
        return response;
    }
    let end = stream::poll_fn(move |_| {
        exchange.finish();
        Poll::Ready(None)
    });
    response.map(|body| Body::from_stream(body.into_data_stream().chain(end)))
}

impl OpenRequest {
    fn finish(&mut self) {
        self.awaits_answer = false;
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.disconnect.0.cancel();
        self.ticket.leave();
        if self.awaits_answer {
            tokio::spawn(end_if_silent(Arc::clone(&self.activity)));
        }
    }
}

/// Of several that wait for one client, only the last finds itself alone.
async fn end_if_silent(activity: Arc<ClientActivity>) {
    let requests = activity.requests.load(Relaxed);
    tokio::time::sleep(GRACE).await;
    if let Some(ClientActivity { session, requests: since, sessions, .. }) =
        Arc::into_inner(activity)
        && since.into_inner() == requests
    {
        let _ = sessions.close_session(&session.into()).await;
    }
}
