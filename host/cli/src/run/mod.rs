//! `sandplug run`.

mod calls;
mod console;
pub(crate) mod input;

use std::{collections::BTreeSet, path::PathBuf};

use sandplug::{Host, Instance, JsonLines, Policy};
use serde_json::Value;

pub(crate) use self::console::Console;
use self::input::Source;
use crate::{
    exit::{Result, Stop, both},
    interrupt::Interrupt,
    print, provider,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A WebAssembly component
    plugin: PathBuf,

    /// The tool to call
    #[arg(required_unless_present = "calls")]
    tool: Option<String>,

    /// Its input: JSON, @FILE, or - for stdin
    #[arg(default_value = "{}")]
    input: String,

    /// Answer each line, {"tool": ..., "input": ...}, of a file or - on one instance
    #[arg(long, value_name = "FILE", conflicts_with = "tool")]
    calls: Option<PathBuf>,

    /// What the plugin is granted; `sandplug inspect` suggests one
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,

    /// A host folder, under the name that the policy grants (repeatable)
    #[arg(long = "dir", value_name = "NAME=PATH", value_parser = named_folder)]
    dirs: Vec<(String, PathBuf)>,

    /// A sandbox that the plugin may work in, but not end or change (repeatable)
    #[arg(long = "lend", value_name = "NAME=ID", value_parser = named_sandbox)]
    loans: Vec<(String, String)>,

    /// The plugin's name in its scope [default: the file's stem]
    #[arg(long)]
    name: Option<String>,

    /// On whose behalf it runs
    #[arg(long)]
    tenant: Option<String>,

    /// Append what the policy allowed and denied to a file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,

    /// Show no progress, logs or output from the plugin
    #[arg(long, short)]
    quiet: bool,

    #[command(flatten)]
    provider: provider::Choice,
}

fn named_folder(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    named(text).ok_or("write a name and a path, such as `repo=.`")
}

fn named_sandbox(text: &str) -> std::result::Result<(String, String), &'static str> {
    named(text).ok_or("write a name, `=`, and an id that `sandplug sandbox list` shows")
}

fn named<'a, T: From<&'a str>>(text: &'a str) -> Option<(String, T)> {
    let (name, value) = text.split_once('=')?;
    (!name.is_empty() && !value.is_empty()).then(|| (name.into(), value.into()))
}

fn check_distinct<T>(option: &str, pairs: &[(String, T)]) -> Result {
    let mut names = BTreeSet::new();
    match pairs.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => {
            Err(Stop::usage(format!("`{option}` names `{name}` twice; give each its own name")))
        }
        None => Ok(()),
    }
}

enum Job<'a> {
    One(&'a str, Value),
    Many(Source),
}

pub(crate) async fn run(args: Args, interrupt: &Interrupt) -> Result {
    let console = Console::start();
    let ready = interrupt.cancels(async {
        // Compiling the plugin is the slow part, so a mistake in the rest is reported first.
        let policy = Policy::from_file(&args.policy)?;
        let job = match (&args.calls, &args.tool) {
            (Some(calls), _) => Job::Many(Source::open(calls).await?),
            (None, tool) => {
                Job::One(tool.as_deref().unwrap_or_default(), input::read(&args.input).await?)
            }
        };
        Ok((job, start(&args, policy, &console).await?))
    });
    let (job, mut instance) = ready.await?;

    let work = interrupt.cancels(async {
        match job {
            Job::Many(source) => calls::answer_all(source, &mut instance, &console).await,
            Job::One(tool, input) => {
                let result = instance.call(tool, input).await;
                console.flush().await;
                print::json(&result?).await
            }
        }
    });
    let outcome = work.await;
    let closed = instance.close().await.map_err(Stop::from);
    both(outcome, closed)
}

async fn start(args: &Args, policy: Policy, console: &Console) -> Result<Instance> {
    check_distinct("--dir", &args.dirs)?;
    check_distinct("--lend", &args.loans)?;

    let provider = args.provider.connect()?;
    let mut loans = Vec::new();
    for (name, id) in &args.loans {
        loans.push((name, provider.open(id).await?));
    }

    let mut host = Host::builder().shared_provider(provider);
    if let Some(path) = &args.audit {
        host = host.audit(JsonLines::append(path).map_err(|error| {
            Stop::usage(format!("cannot append to the audit file {}: {error}", path.display()))
        })?);
    }

    let mut start = host.build()?.load(&args.plugin).await?.start(policy);
    for (name, path) in &args.dirs {
        start = start.folder(name, path);
    }
    for (name, sandbox) in loans {
        start = start.lend(name, sandbox);
    }
    if let Some(name) = &args.name {
        start = start.name(name);
    }
    if let Some(tenant) = &args.tenant {
        start = start.tenant(tenant);
    }
    if !args.quiet {
        start = start.on_report(console.listener());
    }
    Ok(start.await?)
}
