//! What the model can do in the sandbox.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use model_tools::{ResultSize, shorten};
use sandplug_guest::{Failure, FailureKind, Sandbox, Value, json, progress, value};

use crate::{model::Function, repository::ROOT};

const COMMAND_TIME: Duration = Duration::from_mins(5);

#[json]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Step {
    Run { command: String },
    WriteFile { path: String, text: String },
    Edit { path: String, old_text: String, new_text: String },
}

pub(crate) fn definitions() -> Value {
    let tool = |name: &str, description: &str, texts: &[&str]| {
        let properties: Value =
            texts.iter().map(|&it| (it, value!({ "type": "string" }))).collect();
        let parameters = value!({ "type": "object", "properties": properties, "required": texts });
        let function =
            value!({ "name": name, "description": description, "parameters": parameters });
        value!({ "type": "function", "function": function })
    };
    value!([
        tool(
            "run",
            "Runs a bash command at the top of the repository, for up to 5 minutes. \
             Use it to read and search too. Long output keeps its start and end.",
            &["command"],
        ),
        tool("write_file", "Creates or replaces a file of the repository.", &["path", "text"]),
        tool(
            "edit",
            "Replaces text that occurs exactly once in a file of the repository.",
            &["path", "old_text", "new_text"],
        ),
    ])
}

/// What to tell the model, its own mistakes included. It fails only if the work cannot go on.
///
/// The files that it writes are added to `written`.
pub(crate) fn perform(
    sandbox: &Sandbox,
    function: &Function,
    written: &mut BTreeSet<PathBuf>,
    size: ResultSize,
) -> Result<String, Failure> {
    use FailureKind::{Cancelled, Gone, Unauthenticated, Unavailable};

    let step = function.arguments.parse().and_then(|arguments: Value| {
        serde_json::from_value(value!({ "name": function.name, "arguments": arguments }))
    });
    let room = size.room_beside(&());
    match step.map(|step| take(sandbox, step, written, room)) {
        Ok(Ok(text)) => Ok(text),
        Ok(Err(it)) if matches!(it.kind(), Cancelled | Gone | Unauthenticated | Unavailable) => {
            Err(it)
        }
        Ok(Err(failure)) => Ok(shorten(&format!("error: {failure}"), room)),
        Err(error) => Ok(shorten(&format!("error: the call does not fit any tool: {error}"), room)),
    }
}

fn take(
    sandbox: &Sandbox,
    step: Step,
    written: &mut BTreeSet<PathBuf>,
    room: usize,
) -> Result<String, Failure> {
    let mut within = |path: &str| {
        let path: PathBuf = Path::new(ROOT).join(path).components().collect();
        written.insert(path.clone());
        path.to_string_lossy().into_owned()
    };
    match step {
        Step::Run { command } => run(sandbox, &command, room),
        Step::WriteFile { path, text } => {
            progress(format!("Writing {path:.200}"));
            sandbox.files().write(&within(&path), text).map(|()| "written".into())
        }
        Step::Edit { path, old_text, new_text } => {
            progress(format!("Editing {path:.200}"));
            model_tools::edit(&sandbox.files(), &within(&path), &old_text, &new_text, false)
                .map(|_| "edited".into())
        }
    }
}

fn run(sandbox: &Sandbox, command: &str, room: usize) -> Result<String, Failure> {
    progress(format!("Running {command:.200}"));
    // One stream, so that the model reads both in the order in which they came.
    let mut merged = model_tools::shell(sandbox, format!("exec 2>&1\n{command}"));
    let finished = model_tools::run_live(merged.current_dir(ROOT).timeout(COMMAND_TIME), room)?;
    let outcome = finished.outcome(room);
    Ok(format!("{}{}[{}]", outcome.stdout, outcome.stderr, outcome.ending()))
}
