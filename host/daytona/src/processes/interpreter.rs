//! Daytona's code interpreter: a context is a session, and a cell is a process in it.

use std::{collections::BTreeMap, pin::pin};

use reqwest::Method;
use sandplug_remote::{Objects, http::Replay, idempotency_key, segment};
use sandplug_sandbox::{
    Failure, FailureKind, Interpreter, ProcessControl, ProcessEvent, Result, SandboxPath, Signal,
    async_trait,
    interpreter::{CellError, CellResult, Context, GRACE, Place, Sink, no_language},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    DaytonaProcesses, HOLD,
    control::Control,
    follower::{Follower, Logged},
};
use crate::http::Error;

const ROUTE: &str = "/sessions";
const LANGUAGES: [&str; 3] = ["python", "javascript", "typescript"];
pub(crate) const NO_KERNEL: &str = "interpreter.failed";
const MAX_SETUP_BYTES: usize = 500;

#[derive(Deserialize)]
struct Session {
    id: String,
    kernel: String,
    cwd: String,
    active: bool,
}

#[derive(Deserialize)]
struct Listing {
    items: Vec<Session>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exception {
    ename: String,
    evalue: String,
    traceback: Vec<String>,
}

impl From<Session> for Context {
    fn from(Session { id, kernel, cwd, .. }: Session) -> Self {
        Self::new(id, kernel, cwd)
    }
}

#[async_trait]
impl Interpreter for DaytonaProcesses {
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context> {
        Ok(self.create_session(&idempotency_key()?, language, cwd.as_str()).await?.into())
    }

    async fn contexts(&self) -> Result<Vec<Context>> {
        Ok(self.sessions().await?.into_iter().map(Into::into).collect())
    }

    async fn restart_context(&self, id: &str) -> Result<()> {
        self.replace(&self.session(id).await?.ok_or_else(|| Failure::no_such_context(id))?).await
    }

    async fn remove_context(&self, id: &str) -> Result<()> {
        // The same route would end a shell session.
        match self.session(id).await? {
            Some(session) => self.delete_session(&session.id).await,
            None => Ok(()),
        }
    }

    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        let session = match place {
            Place::Shared(language) => self.shared_session(language).await?,
            Place::Context(id) => {
                self.session(id).await?.ok_or_else(|| Failure::no_such_context(id))?
            }
        };
        // Daytona takes empty code for none.
        let code = if code.is_empty() { " " } else { code };
        let body = json!({ "kind": "code", "code": code, "language": session.kernel, "sessionId": session.id });
        let (process, record) = match self.post(body, HOLD).await {
            Err(error) if error.code() == "SESSION_ENDED" => {
                return self.replace(&session).await.and(Err(Failure::state_lost()));
            }
            Err(error) if error.code() == "SESSION_NOT_FOUND" => {
                return Err(Failure::no_such_context(&session.id));
            }
            started => started?,
        };
        let mut relaying =
            pin!(relay(&process, Follower::from_start(process.clone(), record)?, sink));
        let is_sound = tokio::select! {
            biased;
            relayed = &mut relaying => relayed?,
            () = sink.interrupted() => {
                process.signal(Signal::Interrupt).await?;
                let Ok(relayed) = timeout(GRACE, relaying).await else {
                    return self.replace(&session).await.map(|()| sink.lose_state());
                };
                relayed?
            }
        };
        if !is_sound {
            match self.session(&session.id).await? {
                Some(session) if session.active => {}
                Some(session) => self.replace(&session).await.map(|()| sink.lose_state())?,
                None => sink.lose_state(),
            }
        }
        Ok(())
    }
}

impl DaytonaProcesses {
    async fn sessions(&self) -> Result<Vec<Session>> {
        let request = self.toolbox.request(Method::GET, ROUTE);
        let Listing { mut items } = self.toolbox.call(request, Replay::Safe).await?;
        items.retain(|session| session.kernel != "shell");
        Ok(items)
    }

    async fn session(&self, id: &str) -> Result<Option<Session>> {
        Ok(self.sessions().await?.into_iter().find(|session| session.id == id))
    }

    /// Daytona's own shared context would replace a dead kernel without a word.
    async fn shared_session(&self, language: &str) -> Result<Session> {
        let id = shared_context(language);
        if let Some(session) = self.session(&id).await? {
            return Ok(session);
        }
        match self.create_session(&id, language, SandboxPath::home().as_str()).await {
            // Another cell may have been quicker.
            Err(error) if error.refusal().is_some() => self.session(&id).await?.ok_or(error.into()),
            created => Ok(created?),
        }
    }

    async fn create_session(&self, id: &str, kernel: &str, cwd: &str) -> Result<Session, Error> {
        if !LANGUAGES.contains(&kernel) {
            return Err(no_language(kernel, &LANGUAGES.join(", ")).into());
        }
        let body = json!({ "kernel": kernel, "id": id, "cwd": cwd });
        let request = self.toolbox.request(Method::POST, ROUTE).json(&body);
        match self.toolbox.call(request, Replay::Unsafe).await {
            Err(Error::Refused(refusal)) if refusal.code == "KERNEL_UNAVAILABLE" => {
                Err(no_kernel(&refusal.message).into())
            }
            created => created,
        }
    }

    async fn delete_session(&self, id: &str) -> Result<()> {
        let name = segment(id).ok_or_else(|| Failure::no_such_context(id))?;
        let request = self.toolbox.request(Method::DELETE, &format!("{ROUTE}/{name}"));
        match self.toolbox.call::<IgnoredAny>(request, Replay::Safe).await {
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Daytona has no restart.
    async fn replace(&self, Session { id, kernel, cwd, .. }: &Session) -> Result<()> {
        self.delete_session(id).await?;
        Ok(self.create_session(id, kernel, cwd).await.map(drop)?)
    }
}

pub(crate) fn shared_context(language: &str) -> String {
    format!("sandplug-{language}")
}

/// Returns whether the cell's end shows that its kernel has come through it.
async fn relay(process: &Control, mut follower: Follower, sink: &Sink) -> Result<bool> {
    let mut channels = BTreeMap::from(
        ["display", "execute_result", "error"].map(|name| (name, Objects::default())),
    );
    let mut setup = String::new();
    let status = loop {
        match follower.next().await? {
            Logged::Event(ProcessEvent::Stdout(bytes)) => sink.stdout(&bytes),
            Logged::Event(ProcessEvent::Stderr(bytes)) => sink.stderr(&bytes),
            Logged::Event(ProcessEvent::Exited(status)) => break status,
            Logged::Event(ProcessEvent::Dropped(_) | ProcessEvent::Interrupted) => {
                let _ = process.signal(Signal::Interrupt).await;
                let message = "the cell wrote faster than Daytona keeps output, and some was lost";
                return Err(Failure::new(
                    FailureKind::Unavailable,
                    "cell.connection-lost",
                    message,
                ));
            }
            Logged::Other(channel, bytes) if channel == "setup" => {
                setup = format!("{:.MAX_SETUP_BYTES$}", String::from_utf8_lossy(&bytes).trim());
            }
            Logged::Other(channel, bytes) => {
                let objects = channels.get_mut(channel.as_str()).map(|it| it.push(&bytes));
                for object in objects.into_iter().flatten() {
                    let delivered =
                        object.and_then(|it| deliver(&channel, &it, sink).ok_or(it.len()));
                    delivered.unwrap_or_else(|length| sink.dropped(length));
                }
            }
        }
    };
    if status.success() {
        return Ok(true);
    }
    match process.record().await?.and_then(|record| record.reason).as_deref() {
        Some("failed") => Err(no_kernel(&setup)),
        Some("lost") => {
            sink.lose_state();
            Ok(false)
        }
        reason => Ok(reason == Some("exited")),
    }
}

fn deliver(channel: &str, object: &[u8], sink: &Sink) -> Option<()> {
    if channel == "error" {
        let Exception { ename, evalue, traceback } = serde_json::from_slice(object).ok()?;
        sink.error(CellError::new(&ename, &evalue, &traceback.join("\n")));
        return Some(());
    }
    let mut fields: Map<_, _> = serde_json::from_slice(object).ok()?;
    let bundle = match (fields.remove("data"), fields.get("mime")) {
        (None, _) => fields,
        (Some(Value::Object(bundle)), _) => bundle,
        (Some(content), media_type) => Map::from_iter([(media_type?.as_str()?.into(), content)]),
    };
    sink.result(CellResult::from_bundle(channel == "execute_result", bundle));
    Some(())
}

fn no_kernel(reason: &str) -> Failure {
    let message = format!(
        "Daytona could not run the code ({reason}); it installs a kernel at first use, so the \
         image must have `ipykernel` or `deno`, or the sandbox must reach their downloads"
    );
    Failure::new(FailureKind::Unavailable, NO_KERNEL, message)
}
