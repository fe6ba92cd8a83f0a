//! Host calls, on the sandbox that was last created or opened.

use std::{cell::RefCell, mem::forget};

use serde_json::{Value, json};

use crate::{
    bindings::sandplug::host::{
        failures::Failure,
        files::{Filesystem, NewFile},
        folders::{self, CopyOptions},
        processes::{self, Command},
        sandboxes::{self, Sandbox, SandboxOptions},
        terminals::{self, TerminalOptions},
        waiting,
    },
    number, text,
};

type Outcome = Result<Value, Failure>;

thread_local! {
    static SANDBOX: RefCell<Option<Sandbox>> = const { RefCell::new(None) };
}

pub(crate) fn perform(step: &Value) -> Outcome {
    let keep = |sandbox: Sandbox| {
        let id = sandbox.id();
        forget(SANDBOX.replace(Some(sandbox)));
        id.into()
    };
    Ok(match text(step, "do") {
        "create" => keep(sandboxes::create(options(step))?),
        "open" => keep(sandboxes::open(text(step, "id"))?),
        "create-many" => {
            let starts =
                (0..number(step, "times", 0)).map(|_| sandboxes::start_create(options(step)));
            let created = starts.collect::<Vec<_>>().into_iter().map(|pending| {
                let pending = pending?;
                assert_eq!(waiting::wait_any(&[&pending.subscribe()], 60_000)?, [0]);
                pending.finish()
            });
            created
                .map(|created| created.map_or_else(|failure| failure.code, |_| "ok".into()))
                .collect()
        }
        "list" => sandboxes::list_sandboxes(&pairs(step, "labels"))?
            .iter()
            .map(|info| json!({ "id": info.id(), "labels": info.labels(), "cpus": info.cpus() }))
            .collect(),
        "wait" => waiting::wait_any(&[], number(step, "millis", 0))?.into(),
        "supports" => json!([sandboxes::provider(), sandboxes::supports(text(step, "feature"))]),
        "folder-read" => {
            lossy(&folders::open(text(step, "name"))?.read(text(step, "path"), 1 << 20)?)
        }
        "folder-write" => {
            folders::open(text(step, "name"))?.write(text(step, "path"), &content(step))?.into()
        }
        _ => return SANDBOX.with_borrow(|sandbox| in_sandbox(step, sandbox.as_ref().unwrap())),
    })
}

fn in_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome {
    Ok(match text(step, "do") {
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
        _ => return on_files(step, &Filesystem::new(sandbox)),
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

fn options(step: &Value) -> SandboxOptions {
    let options = SandboxOptions::new();
    step["template"].as_str().inspect(|template| options.set_template(template));
    for (name, value) in pairs(step, "labels") {
        options.set_label(&name, &value);
    }
    let given = |key| step[key].is_number().then(|| number(step, key, 0));
    given("seconds").inspect(|seconds| options.set_lifetime_seconds(*seconds));
    given("cpus").inspect(|count| options.set_cpus(*count));
    given("memory").inspect(|mib| options.set_memory_mib(*mib));
    given("disk").inspect(|mib| options.set_disk_mib(*mib));
    options
}

fn command(step: &Value) -> Command {
    let command = Command::shell(text(step, "script"));
    for (name, value) in pairs(step, "env") {
        command.set_env(&name, &value);
    }
    step["cwd"].as_str().inspect(|cwd| command.set_cwd(cwd));
    step["stdin"].as_str().inspect(|stdin| command.set_stdin(stdin.as_bytes()));
    command.set_max_output_bytes(number(step, "keep", u32::MAX));
    command
}

fn describe(output: &processes::Output) -> Value {
    json!({ "code": output.status.code, "stdout": lossy(&output.stdout), "dropped": output.dropped_bytes })
}

fn content(step: &Value) -> Vec<u8> {
    text(step, "text").repeat(number(step, "times", 1) as usize).into()
}

fn pairs(step: &Value, key: &str) -> Vec<(String, String)> {
    let entries = step[key].as_object().into_iter().flatten();
    entries.map(|(name, value)| (name.clone(), value.as_str().unwrap().into())).collect()
}

fn lossy(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}
