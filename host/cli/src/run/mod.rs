//! `sandplug run`.

mod calls;
mod console;
pub(crate) mod input;

use std::path::PathBuf;

use sandplug::{Policy, Report};
use sandplug_build::Project;
use serde_json::Value;

use self::input::Source;
pub(crate) use self::{calls::Answer, console::Console};
use crate::{
    exit::{Result, Stop, both},
    interrupt::Interrupt,
    launch::StartOptions,
    print, record,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A WebAssembly component, its `oci://` reference, or a project's folder to build
    plugin: PathBuf,

    /// The tool to call
    #[arg(required_unless_present = "calls")]
    tool: Option<String>,

    /// Its input: JSON, @FILE, or - for stdin
    #[arg(default_value = "{}")]
    input: String,

    /// Make many calls on one instance, one {"tool": ..., "input": ...} per line; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "tool")]
    calls: Option<PathBuf>,

    /// What the plugin is granted; `sandplug inspect` suggests one [default: a project's own]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Show no progress, logs or output from the plugin
    #[arg(long, short)]
    quiet: bool,

    #[command(flatten)]
    options: StartOptions,
}

enum Job<'a> {
    One(&'a str, Value),
    Many(Source),
}

pub(crate) async fn run(args: Args, interrupt: &Interrupt) -> Result {
    let console = Console::start();
    let ready = interrupt.cancels(async {
        // Compiling the plugin is the slow part, so a mistake in the rest is reported first.
        let project = args.plugin.is_dir().then(|| Project::open(&args.plugin)).transpose()?;
        let policy = args.policy.or_else(|| Some(project.as_ref()?.folder().join("policy.toml")));
        let advice = "give `--policy FILE`; `sandplug inspect` suggests one";
        let policy = Policy::from_file(policy.ok_or_else(|| Stop::usage(advice))?)?;
        let job = match (&args.calls, &args.tool) {
            (Some(calls), _) => Job::Many(Source::open(calls).await?),
            (None, tool) => {
                Job::One(tool.as_deref().unwrap_or_default(), input::read(&args.input).await?)
            }
        };
        args.options.recording.file().map(record::check_new).transpose()?;
        let prepared = args.options.prepare(Some(&args.plugin), policy).await?.for_one_instance();
        let launcher = match &project {
            Some(project) => prepared.build_and_load(project).await?,
            None => prepared.load().await?,
        };
        let (recording, start) = (launcher.recording(), launcher.start(None));
        let start = match (args.quiet, recording.file()) {
            (false, _) => start.on_report(console.listener()),
            (true, Some(_)) => {
                let is_shown = |it: &Report| matches!(it, Report::RecordingStopped { .. });
                start.on_report(console.listener_for(is_shown))
            }
            (true, None) => start,
        };
        let start = recording.apply(start, recording.file());
        Ok((job, start.await?))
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
