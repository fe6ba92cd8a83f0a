//! Host calls, on the sandbox that was last created or opened.

use std::{cell::RefCell, mem::forget};

use serde_json::{Value, json};

use crate::{
    Outcome, account, agents,
    bindings::sandplug::host::{
        files::{Filesystem, NewFile},
        folders::{self, CopyOptions},
        functions,
        processes::{self, Command},
        sandboxes::{self, Sandbox, SandboxInfo},
        terminals::{self, TerminalOptions},
        volumes, waiting,
    },
    lasting, lossy, number, options, pairs, platform, text,
};

thread_local! {
    static SANDBOX: RefCell<Option<Sandbox>> = const { RefCell::new(None) };
}

/// Makes it the sandbox of later steps, and returns its id.
pub(crate) fn enter(sandbox: Sandbox) -> Value {
    let id = sandbox.id();
    forget(SANDBOX.replace(Some(sandbox)));
    id.into()
}

pub(crate) fn with_sandbox(work: impl FnOnce(&Sandbox) -> Outcome) -> Outcome {
    SANDBOX.with_borrow(|sandbox| work(sandbox.as_ref().unwrap()))
}

pub(crate) fn perform(step: &Value) -> Outcome {
    if let Some(name) = step["volume"].as_str() {
        return on_files(step, &volumes::volume_files(name)?);
    }
    Ok(match text(step, "do") {
        "create" => enter(sandboxes::create(options::sandbox(step))?),
        "open" => enter(sandboxes::open(text(step, "id"))?),
        "create-many" => {
            let starts = (0..number(step, "times", 0))
                .map(|_| sandboxes::start_create(options::sandbox(step)));
            let created = starts.collect::<Vec<_>>().into_iter().map(|pending| {
                let pending = pending?;
                assert_eq!(waiting::wait_any(&[&pending.subscribe()], 60_000)?, [0]);
                pending.finish()
            });
            created
                .map(|created| created.map_or_else(|failure| failure.code, |_| "ok".into()))
                .collect()
        }
        "lent" => sandboxes::lent(text(step, "name"))?.map(enter).into(),
        "list" => sandboxes::search(options::query(step))?.sandboxes.iter().map(facts).collect(),
        "search" => {
            let page = sandboxes::search(options::query(step))?;
            let ids: Vec<_> = page.sandboxes.iter().map(SandboxInfo::id).collect();
            json!({ "ids": ids, "next": page.next })
        }
        "http" => agents::request(step)?,
        "functions" => functions::list_functions().into(),
        "call" => functions::call_function(text(step, "name"), text(step, "text"))?.into(),
        "wait" => waiting::wait_any(&[], number(step, "millis", 0))?.into(),
        "supports" => json!([sandboxes::provider(), sandboxes::supports(text(step, "feature"))]),
        "folder-read" => {
            lossy(&folders::open(text(step, "name"))?.read(text(step, "path"), 1 << 20)?)
        }
        "folder-write" => {
            folders::open(text(step, "name"))?.write(text(step, "path"), &content(step))?.into()
        }
        _ if let Some(result) = account::in_scope(step)? => result,
        _ => match lasting::in_scope(step)? {
            Some(result) => result,
            None => with_sandbox(|sandbox| in_sandbox(step, sandbox))?,
        },
    })
}

fn in_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome {
    Ok(match text(step, "do") {
        "id" => sandbox.id().into(),
        "info" => facts(&sandbox.info()?),
        "destroy" => sandbox.destroy()?.into(),
        "lifetime" => sandbox.set_lifetime_seconds(number(step, "seconds", 0))?.into(),
        "run" => describe(&processes::run(sandbox, command(step))?),
        "spawn" => {
            let process = processes::spawn(sandbox, command(step))?;
            let id = process.id();
            if step["hold"] == true {
                forget(process);
            }
            id.into()
        }
        "attach" => processes::attach(sandbox, text(step, "id"))?.id().into(),
        "processes" => processes::list_processes(sandbox)?.into_iter().map(|p| p.id).collect(),
        "terminal" => describe(
            &terminals::open(sandbox, command(step), TerminalOptions::new(24, 80))?.finish()?,
        ),
        "attach-terminal" => terminals::attach(sandbox, text(step, "id"))?.id().into(),
        _ if let Some(result) = lasting::on_sandbox(step, sandbox)? => result,
        _ if let Some(result) = platform::on_sandbox(step, sandbox)? => result,
        _ if let Some(result) = agents::on_sandbox(step, sandbox)? => result,
        _ if let Some(result) = account::on_sandbox(step, sandbox)? => result,
        _ => on_files(step, &Filesystem::new(sandbox))?,
    })
}

fn on_files(step: &Value, files: &Filesystem) -> Outcome {
    let (path, to) = (text(step, "path"), text(step, "to"));
    Ok(match text(step, "do") {
        "read" => lossy(&files.read(path, u32::MAX)?),
        "read-many" => files.read_many(&[path.into()], u32::MAX)?.len().into(),
        "read-stream" => lossy(&files.open_reader(path)?.read(1 << 20)?),
        "list-dir" => files.list_dir(path, 1)?.into_iter().map(|entry| entry.name).collect(),
        "stat" => files.stat(path)?.size.into(),
        "exists" => files.exists(path)?.into(),
        "watch" => files.watch(path, false)?.read(1, 0)?.len().into(),
        "find-text" => files
            .find_text(path, text(step, "text"), u32::MAX)?
            .into_iter()
            .map(|it| it.path)
            .collect(),
        "find-names" => files.find_names(path, text(step, "text"))?.into(),
        "replace" => files
            .replace_text(&[path.into(), to.into()], "old", "new")?
            .into_iter()
            .collect::<Result<(), _>>()?
            .into(),
        "write" => files.write(path, &content(step))?.into(),
        "write-many" => {
            let new = ["first", path].map(|path| NewFile {
                path: path.into(),
                content: content(step),
                mode: None,
            });
            files.write_many(&new)?.into_iter().collect::<Result<(), _>>()?.into()
        }
        "write-stream" => {
            let writer = files.open_writer(path)?;
            writer.write(&content(step))?;
            writer.finish()?.into()
        }
        "make-dir" => files.make_dir(path)?.into(),
        "rename" => files.rename(path, to)?.into(),
        "remove" => files.remove(path, true)?.into(),
        "chmod" => files.chmod(path, 0o700)?.into(),
        "copy-in" => {
            let folder = folders::open(text(step, "name"))?;
            folder.copy_to_sandbox(".", files, path, CopyOptions::new())?.files.into()
        }
        "copy-out" => {
            let folder = folders::open(text(step, "name"))?;
            folder.copy_from_sandbox(files, path, to, CopyOptions::new())?.files.into()
        }
        other => panic!("no step `{other}`"),
    })
}

fn command(step: &Value) -> Command {
    let command = Command::shell(text(step, "script"));
    for (name, value) in pairs(step, "env") {
        command.set_env(&name, &value);
    }
    for (name, secret) in pairs(step, "secrets") {
        command.set_secret_env(&name, &secret);
    }
    step["cwd"].as_str().inspect(|cwd| command.set_cwd(cwd));
    step["session"].as_str().inspect(|id| command.set_session(id));
    step["stdin"].as_str().inspect(|stdin| command.set_stdin(stdin.as_bytes()));
    command.set_max_output_bytes(number(step, "keep", u32::MAX));
    command
}

fn facts(info: &SandboxInfo) -> Value {
    json!({
        "id": info.id(),
        "template": info.template(),
        "state": info.state(),
        "labels": info.labels(),
        "cpus": info.cpus(),
        "placement": { "region": info.region(), "gpus": info.gpus(), "os": info.os() },
        "created": info.created_at_millis(),
        "expires": info.expires_at_millis(),
    })
}

fn describe(output: &processes::Output) -> Value {
    json!({ "code": output.status.code, "stdout": lossy(&output.stdout), "dropped": output.dropped_bytes })
}

fn content(step: &Value) -> Vec<u8> {
    text(step, "text").repeat(number(step, "times", 1) as usize).into()
}
