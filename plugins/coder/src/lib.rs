//! A coding agent. Its whole loop runs in the plugin, which never sees the model's key.

mod model;
mod repository;
mod tools;

use std::{
    collections::BTreeSet,
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use model_tools::{ResultSize, fitting_items, shorten};
use sandplug_guest::{Failure, Result, Sandbox, json, plugin, progress, progress_of, tool};

use crate::{
    model::Conversation,
    repository::{Changes, Checkout, Source},
};

plugin! {
    tools: [solve],
    capabilities: [Sandboxes, Processes, FilesRead, FilesWrite, FoldersRead, Http, Secrets],
    settings: model_tools::Settings,
}

const DEFAULT_STEPS: u16 = 30;
const DEFAULT_TIMEOUT_MS: u32 = 300_000;

const INSTRUCTIONS: &str = "\
You are a software engineer, working alone in a git repository in a Linux sandbox. \
Look before you change anything, make the smallest change that does the task, and run the tests. \
Every file that git does not ignore becomes part of your patch, so remove scratch files. \
When you are done, answer with a short summary and no tool call.";

#[json]
struct Solution {
    /// All that changed, for `git apply`. Empty if nothing did.
    patch: String,
    /// Whether the model said that it was done. If not, it ran out of steps or there is an `error`.
    finished: bool,
    /// The model's last words.
    summary: String,
    /// How many times the model was asked.
    steps: u16,
    /// Present if the endpoint failed after the model had changed something: its code and message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Present if stashes or branches of the model's conflict with its files, and are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conflicting: Vec<String>,
}

/// Has a model do a task on a copy of a repository, in a sandbox, and returns the patch.
///
/// The repository itself never changes, and nothing is kept afterwards.
#[tool(destructive = false, needs(Processes, Http))]
fn solve(
    /// What to do, such as "make the failing test pass".
    task: String,
    /// Where the code is. Default: the granted folder `repo`.
    repository: Option<Source>,
    /// The base URL of an OpenAI-compatible API, such as `https://api.openai.com/v1`.
    endpoint: String,
    /// The model's name there. It must be able to call tools.
    model: String,
    /// The most times that the model is asked. Default: 30.
    max_steps: Option<NonZeroU16>,
    /// Gives up if the endpoint is silent for this many milliseconds. Default: 300,000.
    model_timeout_ms: Option<NonZeroU32>,
) -> Result<Solution> {
    let size = ResultSize::as_set()?;
    let budget = max_steps.map_or(DEFAULT_STEPS, NonZeroU16::get);
    let timeout = model_timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get);
    let mut chat = Conversation::new(&endpoint, model, Duration::from_millis(timeout.into()));
    chat.say("system", INSTRUCTIONS);
    chat.say("user", &task);

    Sandbox::options().with_sandbox(|sandbox| {
        progress("Fetching the repository");
        let checkout = Checkout::new(sandbox, repository.unwrap_or_default())?;
        let (mut steps, mut finished, mut summary) = (0, false, String::new());
        let (mut written, mut failure) = (BTreeSet::new(), None);
        while !finished && steps < budget {
            progress_of("Asking the model", steps.into(), f64::from(budget));
            let reply = match chat.ask(&tools::definitions()) {
                Ok(reply) => reply,
                Err(error) => {
                    failure = Some(Failure::from(error));
                    break;
                }
            };
            for call in &reply.calls {
                chat.answer(call, &tools::perform(sandbox, &call.function, &mut written, size)?);
            }
            (steps, finished, summary) = (steps + 1, reply.calls.is_empty(), reply.text);
        }
        // The work so far is worth more than the failure, if there is any.
        match (checkout.changes(&written), failure) {
            (changes, Some(failure)) if changes.as_ref().map_or(true, |it| it.patch.is_empty()) => {
                Err(failure.into())
            }
            (changes, failure) => {
                let Changes { patch, conflicting } = changes?;
                let error = failure.map(|it| format!("{}: {}", it.code(), it.message()));
                // The patch is never cut, and the rest share the room.
                let quarter = size.bytes() / 4;
                let (summary, conflicting) =
                    (shorten(&summary, quarter), fitting_items(&conflicting, quarter));
                let error = error.map(|error| shorten(&error, quarter));
                Ok(Solution { patch, finished, summary, steps, error, conflicting })
            }
        }
    })
}
