//! The Jupyter gateway of E2B's `code-interpreter-v1` template.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use reqwest::{Method, RequestBuilder, Response};
use sandplug_remote::{OVERDUE_SILENCE, Objects, segment};
use sandplug_sandbox::{
    Failure, FailureKind, Interpreter, Result, SandboxPath, async_trait,
    interpreter::{Context, GRACE, Place, Sink, no_language},
};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    PORT,
    wire::{Event, Record},
};
use crate::{
    E2bSandbox,
    envd::{Envd, Replay},
    http::{E2B, Refusal, SendError, malformed},
    lock,
};

const LANGUAGES: [&str; 6] = ["python", "javascript", "typescript", "r", "java", "bash"];
const MAX_ANSWER_BYTES: usize = 4 << 20;
const CLOSED: &str = "interpreter.unreachable";
const MISSING: &str = "context.not-found";
const EXECUTE: &str = "/execute";

pub(super) struct Service(pub(super) E2bSandbox);

impl Service {
    pub(super) async fn is_there(&self) -> Result<bool> {
        match self.contexts().await {
            Err(failure) if failure.code() == CLOSED => Ok(false),
            listed => listed.map(|_| true),
        }
    }

    async fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        let known = lock(&self.0.service_cache.way).clone();
        let way = match known {
            Some(way) => way,
            None => self.0.way_to(PORT).await?,
        };
        *lock(&self.0.service_cache.way) = Some(way.clone());
        // Over HTTP/1.1, since it is the end of the connection that interrupts a cell.
        let request = self.0.api().config.http.transfers.request(method, way.url + route);
        let token = self.0.envd.access_token();
        let token = token.map(|it| ("x-access-token".into(), it.expose_secret().into()));
        Ok(way
            .headers
            .into_iter()
            .chain(token)
            .fold(request, |it, (name, value)| it.header(name, value)))
    }

    /// `id` is the context that a 404 would be about.
    async fn send(&self, method: Method, route: &str, body: &Value, id: &str) -> Result<Response> {
        let (api, envd) = (self.0.api(), &self.0.envd);
        let replay = if method == Method::POST { Replay::Unsafe } else { Replay::Safe };
        let mut may_be_stale = lock(&self.0.service_cache.way).is_some();
        loop {
            let mut request = self.request(method.clone(), route).await?;
            if !body.is_null() {
                request = request.json(body);
            }
            let is_transient = |refusal: &Refusal| refusal.status == 429;
            let sending = api.config.http.send(request, replay, api.timeout, is_transient);
            // A cell's answer may wait for its turn.
            let time_limit = if route == EXECUTE { Duration::MAX } else { api.timeout };
            let refusal = match E2B.within(time_limit, Box::pin(sending)).await? {
                Ok(response) => return Ok(response),
                Err(SendError::Broken(_)) => return Err(envd.lost().await),
                Err(SendError::Refused(refusal)) => refusal,
            };
            let (kind, code, message) = match refusal.status {
                // A resume changes the tokens. The proxy has then passed nothing on.
                401 | 403 if std::mem::take(&mut may_be_stale) => {
                    *lock(&self.0.service_cache.way) = None;
                    continue;
                }
                404 => return Err(Failure::no_such_context(id)),
                429 => return Err(E2B.rate_limited("the sandbox has too many connections")),
                502 if refusal.message.contains("port is not open") => {
                    (FailureKind::Unavailable, CLOSED, "E2B's interpreter is not running".into())
                }
                status => {
                    envd.require_running().await?;
                    let message = format!("E2B's interpreter answered with HTTP {status}");
                    (FailureKind::Failed, "interpreter.failed", message)
                }
            };
            return Err(Failure::new(kind, code, message));
        }
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, body: &Value) -> Result<T> {
        let response = self.send(method, "/contexts", body, "").await?;
        let reading = self.0.envd.body(response, MAX_ANSWER_BYTES);
        let body = E2B.within(self.0.api().timeout, reading).await??;
        serde_json::from_slice(&body)
            .map_err(|_| malformed("interpreter contexts in an unexpected format"))
    }

    /// E2B does not say which context is the shared one, so this knows only if there is no other.
    async fn shared_context(&self, language: &str) -> Result<String> {
        let mut contexts = self.contexts().await?;
        contexts.retain(|context| context.language == language);
        let [only] = <[Context; 1]>::try_from(contexts).map_err(|_| {
            let message = "the cell was interrupted, but the shared context is still busy; list \
                the contexts to find its id, and restart it";
            Failure::new(FailureKind::Timeout, "interpreter.stuck", message)
        })?;
        Ok(only.id)
    }

    /// Dropping the future hangs up, which interrupts the cell.
    async fn stream(
        &self,
        place: Place<'_>,
        code: &str,
        mut take: impl FnMut(Taken),
    ) -> Result<()> {
        let (body, id) = match place {
            Place::Shared(language) => {
                (json!({ "code": code, "language": check_language(language)? }), "")
            }
            Place::Context(id) => {
                (json!({ "code": code, "context_id": route_of(id).and(Ok(id))? }), id)
            }
        };
        let envd = &self.0.envd;
        let turn = async {
            let body = envd.streamed(self.send(Method::POST, EXECUTE, &body, id).await?);
            Ok::<_, Failure>((envd.chunk(&body, Duration::MAX, Envd::timed_out).await?, body))
        };
        // Until then E2B sends nothing, however long the cells before it take.
        let (mut next, body) = tokio::select! {
            turn = turn => turn?,
            failure = self.until_it_fails() => return Err(failure),
        };
        // Now it sends a line every five seconds, so silence is a fault.
        let silence = envd.request_timeout().max(3 * GRACE);
        let mut objects = Objects::default();
        while let Some(chunk) = next {
            for object in objects.push(&chunk) {
                match object.and_then(|it| serde_json::from_slice(&it).map_err(|_| it.len())) {
                    Ok(Event::EndOfExecution) => return Ok(()),
                    taken => take(taken),
                }
            }
            next = envd.chunk(&body, silence, Envd::timed_out).await?;
        }
        Err(envd.lost().await)
    }

    async fn until_it_fails(&self) -> Failure {
        loop {
            sleep(self.0.envd.request_timeout()).await;
            if let Err(failure) = self.contexts().await {
                return failure;
            }
        }
    }

    async fn run(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        let has_begun = AtomicBool::new(false);
        let take = |taken: Taken| {
            has_begun.store(true, Relaxed);
            match taken {
                Ok(event) => event.deliver(sink),
                Err(length) => sink.dropped(length),
            }
        };
        tokio::select! {
            biased;
            () = sink.interrupted() => {}
            streamed = self.stream(place, code, take) => return streamed,
        }
        // What keeps the context busy is then another caller's cell.
        if !has_begun.load(Relaxed) {
            return Ok(());
        }
        // Only the next cell's turn shows that this one has stopped.
        if let Ok(probed) = timeout(GRACE, self.stream(place, "", take)).await {
            return probed;
        }
        let id = match place {
            Place::Context(id) => id.into(),
            Place::Shared(language) => self.shared_context(language).await?,
        };
        self.restart_context(&id).await.map(|()| sink.lose_state())
    }

    /// E2B's kernels run as root, so `user` could not change what a cell has left in its home.
    async fn give_files_to_user(&self, since: Instant) -> Result<()> {
        let (home, minutes) = (SandboxPath::home(), since.elapsed().as_secs() / 60 + 2);
        let recent = ["find", home.as_str(), "-xdev", "-uid", "0", "-cmin", &format!("-{minutes}")];
        let argv = [&recent[..], &["-exec", "chown", "-h", "user:", "{}", "+"]].concat();
        self.0.envd.let_it_rest().await?;
        self.0.commands().utility(&argv, Some("root")).await.map(drop)
    }
}

/// An event, or the length of one that cannot be used.
type Taken = Result<Event, usize>;

#[async_trait]
impl Interpreter for Service {
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context> {
        let body = json!({ "language": check_language(language)?, "cwd": cwd.as_str() });
        self.call::<Record>(Method::POST, &body).await.map(Into::into)
    }

    async fn contexts(&self) -> Result<Vec<Context>> {
        let records: Vec<Record> = self.call(Method::GET, &Value::Null).await?;
        Ok(records.into_iter().map(Into::into).collect())
    }

    async fn restart_context(&self, id: &str) -> Result<()> {
        self.send(Method::POST, &(route_of(id)? + "/restart"), &Value::Null, id).await.map(drop)
    }

    async fn remove_context(&self, id: &str) -> Result<()> {
        let removing = async { self.send(Method::DELETE, &route_of(id)?, &Value::Null, id).await };
        match removing.await {
            Err(failure) if failure.code() != MISSING => Err(failure),
            _ => Ok(()),
        }
    }

    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        let began = Instant::now();
        self.run(place, code, sink).await?;
        // The cell has run, so a failure here must not cost its result.
        tokio::select! {
            _ = self.give_files_to_user(began) => {}
            () = async { sink.interrupted().await; sleep(OVERDUE_SILENCE).await } => {}
        }
        Ok(())
    }
}

fn check_language(language: &str) -> Result<&str> {
    let is_known = LANGUAGES.contains(&language);
    is_known.then_some(language).ok_or_else(|| no_language(language, &LANGUAGES.join(", ")))
}

fn route_of(id: &str) -> Result<String> {
    Ok(format!("/contexts/{}", segment(id).ok_or_else(|| Failure::no_such_context(id))?))
}
