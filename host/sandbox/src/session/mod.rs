//! Shell sessions: commands that share a working folder, variables and functions.
//!
//! Where a provider has none of its own, a session is a folder in the sandbox's memory, and
//! each command is a new bash that takes up the state which the last one left there.

use std::{collections::BTreeMap, future::ready, mem::take};

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Attachment, Command, Failure, FailureKind, ProcessEvent, Processes, Program, Result,
    SandboxPath,
};

const SCRIPT: &str = include_str!("session.sh");
/// The `$0` by which a listing knows a session's command.
const NAME: &str = "sandplug-session";

/// Settings for a new shell session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionSpec {
    /// Where it starts. Default: `/home/user`.
    pub cwd: SandboxPath,
    /// Environment variables, over the sandbox's own.
    pub env: BTreeMap<String, String>,
}

impl Default for SessionSpec {
    fn default() -> Self {
        Self { cwd: SandboxPath::home(), env: BTreeMap::new() }
    }
}

pub(crate) async fn open(
    processes: &(impl Processes + ?Sized),
    spec: &SessionSpec,
) -> Result<String> {
    let mut command = call(&["open"]).cwd(spec.cwd.clone());
    command.env.clone_from(&spec.env);
    let output = processes.run(&command).await?;
    let id = String::from_utf8(output.stdout).ok().filter(|id| is_id(id));
    id.filter(|_| output.status.success()).ok_or_else(|| {
        let message = "cannot open a session; the template needs bash, flock and /dev/shm";
        Failure::new(FailureKind::Failed, "session.start", message)
    })
}

pub(crate) async fn start(
    processes: &(impl Processes + ?Sized),
    id: &str,
    command: &Command,
) -> Result<Attachment> {
    let (Program::Shell { script, .. }, true) = (&command.program, is_id(id)) else {
        return Err(Failure::no_such_session(id));
    };
    let mut queued = call(&["run", id, script]);
    (queued.timeout, queued.retain) = (command.timeout, command.retain);
    let mut attachment = processes.start(&queued).await?;
    let first = attachment.events.next().await.transpose()?;
    if matches!(first, Some(ProcessEvent::Exited(status)) if status.code.is_some()) {
        return Err(Failure::no_such_session(id));
    }
    // The script's stderr can overtake the mark.
    let mut has_mark = true;
    let events = stream::iter(first.map(Ok)).chain(attachment.events);
    let unmarked = events.try_filter_map(move |event| {
        ready(Ok(match event {
            ProcessEvent::Stdout(bytes) if !bytes.is_empty() && take(&mut has_mark) => {
                (bytes.len() > 1).then(|| ProcessEvent::Stdout(bytes.slice(1..)))
            }
            event => Some(event),
        }))
    });
    attachment.events = unmarked.boxed();
    Ok(attachment)
}

pub(crate) async fn close(processes: &(impl Processes + ?Sized), id: &str) -> Result<()> {
    if !is_id(id) {
        return Ok(());
    }
    processes.run(&call(&["close", id])).await?;
    for process in processes.list().await? {
        if process.session.as_deref() == Some(id) {
            processes.kill(&process.id).await?;
        }
    }
    Ok(())
}

/// The session and the script, if this is the `argv` of a command in one.
pub(crate) fn recognise(argv: &[String]) -> Option<(&str, &str)> {
    match argv {
        [_, _, _, name, verb, id, script] if name == NAME && verb == "run" => Some((id, script)),
        _ => None,
    }
}

/// `-p` keeps the shell from reading `BASH_ENV`, and from importing functions.
fn call(arguments: &[&str]) -> Command {
    Command::new(["/bin/bash", "-pc", SCRIPT, NAME].iter().chain(arguments).copied())
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
