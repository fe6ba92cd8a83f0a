//! Runs a plugin against a recording, with no provider, policy or waiting.

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug_sandbox::{Failure, redact::Redactor};
use serde_json::Value as Json;
use tokio::time::sleep;

use super::{
    Exit, Header, Interceptor, Reader, Step,
    player::{Halt, Player},
    value::Name,
};
use crate::{
    Limits, Plugin, Report,
    instance::{Guest, gate_without_grants},
    json, lock,
    report::Reporter,
};

/// A recording is untrusted, so its limits hold only up to these.
const MAX_MEMORY: u64 = 2 << 30;
const MAX_CPU_TIME: Duration = Duration::from_mins(10);
const MAX_LOG: u64 = 64 << 20;
const MAX_HANDLES: u32 = 100_000;
/// How often it looks whether a plugin that only computes has come to where it was interrupted.
const INTERRUPT_PAUSE: Duration = Duration::from_millis(20);

/// Why a replay can't go on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The file is no recording, is damaged, is from a newer release, or is of another plugin.
    #[error("{0}")]
    Unusable(String),
    /// The plugin did something else than it did then.
    #[error(
        "the plugin differs from its recording, in `{tool}`\n  recorded: {recorded}\n  replayed: {replayed}"
    )]
    Differs {
        /// The call in which it did. It is empty for the instance's start.
        tool: String,
        /// What it did then, on one line.
        recorded: String,
        /// What it did now.
        replayed: String,
    },
}

/// A call in which the plugin has done what it did before.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayedCall {
    /// The tool's name.
    pub tool: String,
    /// What it was given.
    pub input: Json,
    /// What it returned. A cancel, a deadline or a trap is the failure that was recorded.
    pub outcome: Result<Json, Failure>,
}

/// A plugin that runs against a recording. Made by [`Plugin::replay`].
///
/// Only its logs, stdio, clocks and randomness reach the host. All else is answered from the file.
pub struct Replay {
    /// None after the end, or an error.
    guest: Option<Guest>,
    player: Arc<Mutex<Player>>,
}

impl Plugin {
    /// Opens a recording of this plugin, or of another build of it.
    ///
    /// `on_report` gets what it logs and prints this time.
    pub async fn replay(
        &self,
        recording: impl AsRef<Path>,
        on_report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Replay, ReplayError> {
        let reader = Reader::open(&recording)?;
        let (Header { plugin: recorded, memory, cpu_time, log, handles, .. }, name) =
            (reader.header(), &self.manifest().name);
        if recorded != name {
            let (file, recorded) = (recording.as_ref().display(), Name(recorded));
            return Err(ReplayError::Unusable(format!(
                "{file} is a recording of the plugin `{recorded}`, not of `{name}`; \
                 replay it with a build of `{recorded}`"
            )));
        }
        let limits = Limits {
            memory: MAX_MEMORY.min(*memory),
            cpu_time: MAX_CPU_TIME.min(*cpu_time),
            log: MAX_LOG.min(*log),
            handles: MAX_HANDLES.min(*handles),
            ..Limits::default()
        };
        let forwarder =
            self.forwarder().await.map_err(|it| ReplayError::Unusable(it.to_string()))?;
        let (code, player) = (&self.0.code, Arc::new(Mutex::new(Player::new(reader))));
        let reporter = Arc::new(Reporter::new(Some(Arc::new(on_report)), Redactor::default()));
        let mut guest = Guest::new(Arc::clone(code), gate_without_grants(code, limits), reporter);
        guest.interceptor = Some(Interceptor::replaying(forwarder, Arc::clone(&player)));
        Ok(Replay { guest: Some(guest), player })
    }
}

impl Replay {
    /// Runs the next recorded call. It gives nothing after the last whole one, or after an error.
    pub async fn next_call(&mut self) -> Result<Option<ReplayedCall>, ReplayError> {
        let Some(mut guest) = self.guest.take() else { return Ok(None) };
        loop {
            let call = self.play(&mut guest).await?;
            // The instance's start is no call of a tool.
            if call.as_ref().is_none_or(|call| !call.tool.is_empty()) {
                self.guest = call.is_some().then_some(guest);
                return Ok(call);
            }
        }
    }

    /// What to know of the part so far: that a secret was redacted, or that the recording is cut.
    pub fn notes(&self) -> Vec<String> {
        lock(&self.player).notes.clone()
    }

    async fn play(&self, guest: &mut Guest) -> Result<Option<ReplayedCall>, ReplayError> {
        let first = lock(&self.player).take()?;
        let (tool, input) = match first {
            Some(Step::Call { tool, input }) => (tool, input),
            Some(_) => return Err(lock(&self.player).damaged()),
            None => return Ok(None),
        };
        lock(&self.player).tool.clone_from(&tool);
        lock(&self.player).note_if_redacted(&input);
        let interruption = async {
            while {
                sleep(INTERRUPT_PAUSE).await;
                !lock(&self.player).is_at_interruption()
            } {}
        };
        let exit = tokio::select! {
            biased;
            exit = guest.replay(&tool, &input) => exit,
            () = interruption => Exit::Interrupted,
        };

        let mut player = lock(&self.player);
        let is_halted = match player.halt.take() {
            Some(Halt::Failed(error)) => return Err(error),
            halt => halt.is_some(),
        };
        let recorded = player.take()?;
        if let Some(recorded) = &recorded {
            if let Step::Return(Exit::Returned(Ok(result))) = recorded {
                player.note_if_redacted(result);
            }
            if !is_halted {
                player.check_exit(recorded, &exit)?;
            }
        }
        let (recorded, error) = match (recorded, player.take()?) {
            (Some(Step::Return(recorded)), Some(Step::End { error })) => (recorded, error),
            (_, Some(_)) => return Err(player.damaged()),
            (_, None) => {
                player.note(&format!("the recording ends in the middle of `{}`", Name(&tool)));
                return Ok(None);
            }
        };
        if !matches!(recorded, Exit::Returned(_)) {
            guest.reset();
        }
        let outcome = match (error, recorded) {
            (Some(failure), _) => Err(failure),
            (None, Exit::Returned(Ok(result))) => Ok(parse(&result)),
            (None, _) => return Err(player.damaged()),
        };
        Ok(Some(ReplayedCall { tool, input: parse(&input), outcome }))
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}

/// A redaction can spoil JSON, which then stands as text.
fn parse(text: &str) -> Json {
    let parsed = json::check_size(text).ok().and_then(|_| serde_json::from_str(text).ok());
    parsed.unwrap_or_else(|| text.into())
}
