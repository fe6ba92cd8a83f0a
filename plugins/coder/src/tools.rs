//! What the model can do in the sandbox.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use sandplug_guest::{Failure, FailureKind, Sandbox, Value, json, progress, value};

use crate::{model::Function, repository::ROOT};

const COMMAND_TIME: Duration = Duration::from_mins(5);
const OUTPUT_BYTES: usize = 16 << 10;
const FILE_BYTES: u32 = 4 << 20;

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
             Use it to read and search too. Returns the last 16 KiB of output.",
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
) -> Result<String, Failure> {
    use FailureKind::{Cancelled, Gone, Unauthenticated, Unavailable};

    let step = function.arguments.parse().and_then(|arguments: Value| {
        serde_json::from_value(value!({ "name": function.name, "arguments": arguments }))
    });
    match step.map(|step| take(sandbox, step, written)) {
        Ok(Ok(text)) => Ok(text),
        Ok(Err(it)) if matches!(it.kind(), Cancelled | Gone | Unauthenticated | Unavailable) => {
            Err(it)
        }
        Ok(Err(failure)) => Ok(format!("error: {failure}")),
        Err(error) => Ok(format!("error: the call does not fit any tool: {error}")),
    }
}

fn take(sandbox: &Sandbox, step: Step, written: &mut BTreeSet<PathBuf>) -> Result<String, Failure> {
    let mut within = |path: &str| {
        let path: PathBuf = Path::new(ROOT).join(path).components().collect();
        written.insert(path.clone());
        path.to_string_lossy().into_owned()
    };
    match step {
        Step::Run { command } => run(sandbox, &command),
        Step::WriteFile { path, text } => {
            progress(format!("Writing {path:.200}"));
            sandbox.files().write(&within(&path), text).map(|()| "written".into())
        }
        Step::Edit { path, old_text, new_text } => {
            progress(format!("Editing {path:.200}"));
            edit(sandbox, &within(&path), old_text, new_text)
        }
    }
}

fn run(sandbox: &Sandbox, command: &str) -> Result<String, Failure> {
    progress(format!("Running {command:.200}"));
    // One stream, so that the model reads both in the order in which they came.
    let mut merged = sandbox.shell(format!("exec 2>&1\n{command}"));
    let output = merged.current_dir(ROOT).timeout(COMMAND_TIME).output_live(OUTPUT_BYTES)?;
    let cut = match output.dropped_bytes {
        0 => String::new(),
        bytes => format!("[{bytes} earlier bytes are left out]\n"),
    };
    let end = match output.status.code {
        Some(code) => format!("exit code {code}"),
        None if output.status.timed_out => "timed out".into(),
        None => "killed".into(),
    };
    Ok(format!("{cut}{}{}[{end}]", output.stdout_text(), output.stderr_text()))
}

fn edit(
    sandbox: &Sandbox,
    path: &str,
    mut old: String,
    mut new: String,
) -> Result<String, Failure> {
    let Ok(content) = String::from_utf8(sandbox.files().read_at_most(path, FILE_BYTES)?) else {
        return Ok("error: the file is not UTF-8; change it with `run`".into());
    };
    // A model writes `\n`, whatever the file has.
    if content.contains("\r\n") {
        [old, new] = [old, new].map(|text| text.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    match (content.find(&old), content.rfind(&old)) {
        (None, _) => Ok("error: `old_text` is not in the file".into()),
        (first, last) if first != last => Ok("error: `old_text` occurs more than once".into()),
        _ => sandbox.files().write(path, content.replacen(&old, &new, 1)).map(|()| "edited".into()),
    }
}
