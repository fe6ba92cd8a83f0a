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

pub(super) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// How long a client that hung up on a call has to show that it is still there.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Presence {
    sessions: Arc<LocalSessionManager>,
    max_clients: usize,
    contacts: Mutex<HashMap<String, Weak<Contact>>>,
}

/// Shared by all of a client's open requests.
struct Contact {
    session: String,
    requests: AtomicU64,
    sessions: Arc<LocalSessionManager>,
}

/// Lives as long as a request's response.
struct Exchange {
    contact: Arc<Contact>,
    hang_up: HangUp,
    awaits_answer: bool,
}

#[derive(Clone, Default)]
struct HangUp(CancellationToken);

/// Cancelled once nobody reads the answer to this request. Over stdio, never.
pub(super) fn hang_up_of(context: &RequestContext<RoleServer>) -> CancellationToken {
    let parts = context.extensions.get::<Parts>();
    parts.and_then(|parts| parts.extensions.get::<HangUp>()).cloned().unwrap_or_default().0
}

impl Presence {
    pub(super) fn new(sessions: Arc<LocalSessionManager>, max_clients: usize) -> Self {
        Self { sessions, max_clients, contacts: Mutex::default() }
    }

    fn contact(&self, session: &str) -> Arc<Contact> {
        let mut contacts = self.contacts.lock().unwrap_or_else(PoisonError::into_inner);
        let contact = contacts.get(session).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (requests, sessions) = (AtomicU64::new(0), Arc::clone(&self.sessions));
            let contact = Arc::new(Contact { session: session.into(), requests, sessions });
            contacts.retain(|_, contact| contact.strong_count() > 0);
            contacts.insert(session.into(), Arc::downgrade(&contact));
            contact
        });
        contact.requests.fetch_add(1, Relaxed);
        contact
    }
}

pub(super) async fn follow(
    State(presence): State<Arc<Presence>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(session) = request.headers().get(SESSION).and_then(|id| id.to_str().ok()) else {
        if presence.sessions.sessions.read().await.len() >= presence.max_clients {
            let advice = "the server has its `--max-clients`; try again later\n";
            return (StatusCode::SERVICE_UNAVAILABLE, advice).into_response();
        }
        return next.run(request).await;
    };
    let (contact, hang_up) = (presence.contact(session), HangUp::default());
    request.extensions_mut().insert(hang_up.clone());
    let awaits_answer = request.method() == Method::POST;
    let mut exchange = Exchange { contact, hang_up, awaits_answer };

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

impl Exchange {
    fn finish(&mut self) {
        self.awaits_answer = false;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.hang_up.0.cancel();
        if self.awaits_answer {
            tokio::spawn(end_if_silent(Arc::clone(&self.contact)));
        }
    }
}

/// Of several that wait for one client, only the last finds itself alone.
async fn end_if_silent(contact: Arc<Contact>) {
    let requests = contact.requests.load(Relaxed);
    tokio::time::sleep(GRACE).await;
    if let Some(Contact { session, requests: since, sessions }) = Arc::into_inner(contact)
        && since.into_inner() == requests
    {
        let _ = sessions.close_session(&session.into()).await;
    }
}
