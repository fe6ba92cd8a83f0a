//! One client, with instances of its own.

#![allow(deprecated, reason = "MCP is retiring its logging, which clients still use")]

use std::{
    borrow::Cow,
    collections::HashMap,
    io::{Write, stderr},
    pin::pin,
    sync::Arc,
};

use futures::FutureExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, LoggingLevel,
        PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
        SetLevelRequestParams,
    },
    service::RequestContext,
};
use sandplug::{Error, Instance, Report};
use serde_json::Value;
use tokio::{
    sync::{Mutex, MutexGuard, Semaphore, mpsc, watch},
    task::unconstrained,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Server, catalog::Route, liveness::disconnect_of, order::Ticket, relay::Relay, results,
};
use crate::print::escape_controls;

/// Each waiting call holds its arguments.
const MAX_CALLS: usize = 256;

pub(super) struct Client {
    server: Arc<Server>,
    newest_version: ProtocolVersion,
    /// That of its bearer token.
    tenant: Option<String>,
    /// By plugin. An instance starts at its first call, and takes one call at a time.
    instances: Arc<Mutex<HashMap<String, Slot>>>,
    calls: Semaphore,
    log_level: watch::Sender<LoggingLevel>,
    left: CancellationToken,
    _leave: DropGuard,
}

type Slot = Arc<Mutex<Option<Running>>>;

struct Running {
    instance: Instance,
    /// Bounded by `limits.log`, since each call empties it.
    reports: mpsc::UnboundedReceiver<Report>,
}

impl Client {
    pub(super) const ANY_VERSION: ProtocolVersion = ProtocolVersion::LATEST;
    /// Later versions have no sessions, so nothing would tell one HTTP client from another.
    pub(super) const WITH_SESSIONS: ProtocolVersion = ProtocolVersion::LATEST_WITH_INITIALIZE;

    pub(super) fn new(
        server: &Arc<Server>,
        newest_version: ProtocolVersion,
        tenant: Option<String>,
    ) -> Self {
        let (left, instances) = (server.stopping.child_token(), Arc::default());
        server.janitors.spawn(close_when(left.clone(), Arc::clone(&instances)));
        Self {
            server: Arc::clone(server),
            newest_version,
            tenant,
            instances,
            calls: Semaphore::new(MAX_CALLS),
            log_level: watch::Sender::new(LoggingLevel::Info),
            _leave: left.clone().drop_guard(),
            left,
        }
    }

    /// None if it was cancelled before its turn.
    async fn call(
        &self,
        route: &Route,
        input: Value,
        ticket: Option<Ticket>,
        mut relay: Relay<'_>,
        cancel: &CancellationToken,
    ) -> Option<Result<Value, Error>> {
        let slot = Arc::clone(self.instances.lock().await.entry(route.plugin.clone()).or_default());
        let mut slot = cancel.run_until_cancelled(lock_in_order(&slot, ticket)).await?;
        let Running { instance, reports } = match &mut *slot {
            Some(running) => running,
            empty => match start(route, self.tenant.as_deref()).await {
                Ok(running) => empty.insert(running),
                Err(error) => return Some(Err(error)),
            },
        };

        let ended = CancellationToken::new();
        let calling = async {
            let _ending = ended.drop_guard_ref();
            instance.call_until(&route.tool, input, cancel.cancelled()).await
        };
        let relaying = cancel.run_until_cancelled(relay.pass_on(reports, &ended));
        let (outcome, _) = tokio::join!(calling, relaying);
        while reports.try_recv().is_ok() {}
        Some(outcome)
    }
}

/// The mutex is fair, so the next call may follow as soon as this one is in its queue.
async fn lock_in_order<T>(mutex: &Mutex<T>, ticket: Option<Ticket>) -> MutexGuard<'_, T> {
    let Some(ticket) = ticket else { return mutex.lock().await };
    ticket.wait_for_earlier().await;
    let mut locking = pin!(unconstrained(mutex.lock()));
    let at_once = locking.as_mut().now_or_never();
    ticket.leave();
    match at_once {
        Some(guard) => guard,
        None => locking.await,
    }
}

async fn start(route: &Route, tenant: Option<&str>) -> Result<Running, Error> {
    let (sender, reports) = mpsc::unbounded_channel();
    let (start, file) = {
        let launcher = route.launcher.upgrade().ok_or(Error::Ended)?;
        let file = launcher.recording().next_free_file();
        (launcher.recording().apply(launcher.start(tenant), file.as_deref()), file)
    };
    let start = start.on_report(move |report| {
        // Whoever asked for the recording reads the server's stderr, and not the client's logs.
        if let (Some(file), Report::RecordingStopped { message }) = (&file, &report) {
            warn(&format!("{}: {message}", file.display()));
        }
        let _ = sender.send(report);
    });
    Ok(Running { instance: start.await?, reports })
}

async fn close_when(left: CancellationToken, instances: Arc<Mutex<HashMap<String, Slot>>>) {
    left.cancelled().await;
    for slot in instances.lock().await.values() {
        if let Some(running) = slot.lock().await.take()
            && let Err(error) = running.instance.close().await
        {
            warn(&error.to_string());
        }
    }
}

fn warn(message: &str) {
    let _ = writeln!(stderr(), "warning: {}", escape_controls(message));
}

impl ServerHandler for Client {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_logging().enable_tools().build())
            .with_server_info(Implementation::new("sandplug", env!("CARGO_PKG_VERSION")))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&self.newest_version).into()
    }

    async fn set_level(
        &self,
        request: SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.log_level.send_replace(request.level);
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.server.catalog.wait().await.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _place = self.calls.try_acquire().map_err(|_| {
            ErrorData::invalid_request(
                format!("{MAX_CALLS} calls are waiting already; try again when some have finished"),
                None,
            )
        })?;
        let route = self.server.catalog.wait().await.route(&request.name).ok_or_else(|| {
            let message = format!("there is no tool `{:.128}`; list the tools", request.name);
            ErrorData::invalid_params(message, None)
        })?;

        // Since 2026-07-28 a request gets logs only if it asks for them.
        let has_session = context.protocol_version().is_none_or(|it| it <= Self::WITH_SESSIONS);
        let level = context.meta.log_level().or(has_session.then(|| *self.log_level.borrow()));
        let relay = Relay::new(&context, &route.plugin, level);

        let (cancel, disconnect) = (self.left.child_token(), disconnect_of(&context));
        let watching = async {
            context.ct.run_until_cancelled(disconnect.cancelled()).await;
            cancel.cancel();
            std::future::pending().await
        };
        let input = request.arguments.unwrap_or_default().into();
        let outcome = tokio::select! {
            biased;
            never = watching => never,
            outcome = self.call(route, input, Ticket::of(&context), relay, &cancel) => outcome,
        };
        let outcome = outcome.ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        Ok(results::encode(outcome).into())
    }
}
