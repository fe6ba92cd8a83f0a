//! Running a command to its end.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use sandplug_guest::{Output, Result, Sandbox, json, supports, tool};

use crate::{
    text::split_unfinished,
    workspace::{self, Key},
};

#[json]
pub(crate) struct Outcome {
    /// Null if the command was killed.
    exit_code: Option<i32>,
    /// Whether `timeout_ms` killed it.
    timed_out: bool,
    stdout: String,
    stderr: String,
    /// How much output was cut from the end. To see it all, send it to a file and read parts.
    dropped_bytes: u64,
    /// Present if the connection to the sandbox broke, so that output may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    /// What the sandbox was not allowed to reach meanwhile. Only the user can grant it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    refused: Vec<String>,
}

/// Runs a bash command in a Linux sandbox, and returns its exit code and output.
///
/// Files and background processes last between calls; variables and the working folder do not.
/// Long output is cut, and `dropped_bytes` says by how much. For a program that asks
/// questions or needs watching, use `terminal_open`.
#[tool]
pub(crate) fn exec(
    /// The command, or a whole script.
    command: String,
    /// Text for its standard input. Default: none.
    stdin: Option<String>,
    /// Environment variables for this command.
    env: Option<BTreeMap<String, String>>,
    /// The working folder. Default: `/home/user`.
    cwd: Option<String>,
    /// Kills it and its children after this many milliseconds, and returns the output so far.
    timeout_ms: Option<NonZeroU32>,
    workspace: Option<Key>,
) -> Result<Outcome> {
    workspace::with(workspace, |sandbox| {
        let mut command = sandbox.shell(command);
        command.envs(env.unwrap_or_default());
        command.timeout(timeout_ms.map(|millis| Duration::from_millis(millis.get().into())));
        if let Some(stdin) = stdin {
            command.stdin(stdin);
        }
        if let Some(cwd) = cwd {
            command.current_dir(cwd);
        }
        Ok(outcome(command.output()?, refusals(sandbox)))
    })
}

/// The command has run, so a failure here must not cost its result.
fn refusals(sandbox: &Sandbox) -> Vec<String> {
    let refusals = supports("network.log").then(|| sandbox.network().refusals().ok()).flatten();
    refusals.into_iter().flatten().map(|refusal| refusal.message).collect()
}

fn outcome(mut output: Output, refused: Vec<String>) -> Outcome {
    if output.dropped_bytes > 0 {
        for stream in [&mut output.stdout, &mut output.stderr] {
            let (whole, unfinished) = split_unfinished(stream);
            output.dropped_bytes += unfinished.len() as u64;
            stream.truncate(whole.len());
        }
    }
    Outcome {
        exit_code: output.status.code,
        timed_out: output.status.timed_out,
        stdout: output.stdout_text(),
        stderr: output.stderr_text(),
        dropped_bytes: output.dropped_bytes,
        interrupted: output.interrupted,
        refused,
    }
}
