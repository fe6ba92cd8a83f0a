//! Running a command to its end.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use model_tools::{Outcome, ResultSize, fitting_items};
use sandplug_guest::{Result, Sandbox, json, supports, tool};

use crate::workspace::{self, Key};

#[json]
pub(crate) struct Executed {
    #[serde(flatten)]
    outcome: Outcome,
    /// What the sandbox was not allowed to reach meanwhile. Only the user can grant it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    network_refusals: Vec<String>,
}

/// Runs a bash command in a Linux sandbox. Long output keeps its start and end.
///
/// Files and background processes last between calls; variables and `cd` do not. In all tools,
/// paths start in /home/user, and `workspace` is optional: a new key starts an empty sandbox that
/// outlasts this run.
#[tool(read_only = false, needs(Processes))]
pub(crate) fn exec(
    /// A script.
    command: String,
    /// Its input.
    stdin: Option<String>,
    /// Its variables.
    env: Option<BTreeMap<String, String>>,
    /// Its folder.
    #[schemars(length(min = 1))]
    cwd: Option<String>,
    /// Kills it after this long, and returns the output so far.
    timeout_ms: Option<NonZeroU32>,
    workspace: Option<Key>,
) -> Result<Executed> {
    let size = ResultSize::as_set()?;
    let start = |sandbox: &Sandbox| {
        let mut command = model_tools::shell(sandbox, command.clone());
        command.envs(env.clone().unwrap_or_default());
        command.timeout(timeout_ms.map(|millis| Duration::from_millis(millis.get().into())));
        if let Some(stdin) = &stdin {
            command.stdin(stdin.as_str());
        }
        if let Some(cwd) = &cwd {
            command.current_dir(cwd);
        }
        Ok(command.spawn()?)
    };
    workspace::begin_with(workspace, start, |sandbox, process| {
        let finished = model_tools::finish(&process, size.bytes())?;
        let refused = fitting_items(&refusals(sandbox), size.bytes() / 4);
        Ok(size.fill(|room| Executed {
            outcome: finished.outcome(room),
            network_refusals: refused.clone(),
        }))
    })
}

/// The command has run, so a failure here must not cost its result.
fn refusals(sandbox: &Sandbox) -> Vec<String> {
    let refusals = supports("network.log").then(|| sandbox.network().refusals().ok()).flatten();
    refusals.into_iter().flatten().map(|refusal| refusal.message).collect()
}
