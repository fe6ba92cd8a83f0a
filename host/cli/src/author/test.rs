//! `sandplug test`: the author's cases, on the real component in real sandboxes or recordings.

use std::{path::PathBuf, sync::Arc};

use sandplug::{Instance, Plugin, Policy, Start};
use sandplug_build::Project;

use super::{
    build_and_load,
    cases::{self, Case},
    recorded, watch,
};
use crate::{
    compiler,
    exit::{Result, Stop, both, failure_of},
    interrupt::Interrupt,
    print, provider,
    record::{self, RecordOptions},
    replay,
    run::Console,
};

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// The project, or a folder in it
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// Run only the cases whose name contains this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,

    /// Run the cases again whenever a file of the project is saved
    #[arg(long, conflicts_with = "record")]
    watch: bool,

    #[command(flatten)]
    recording: RecordOptions,

    #[command(flatten)]
    provider: provider::ProviderChoice,
}

pub(crate) async fn test(args: TestArgs, interrupt: &Interrupt) -> Result {
    let project = Project::open(&args.folder)?;
    if !args.watch {
        return run_cases(&project, &args, interrupt).await;
    }
    loop {
        let saved = watch::next_save(&project, interrupt.cancels(outputs(&project)).await?);
        if let Err(stop) = run_cases(&project, &args, interrupt).await {
            stop.report();
        }
        let waiting = async {
            print::text("\nWaiting for a change. Press Ctrl-C to stop.\n\n").await?;
            saved.await;
            Ok(())
        };
        interrupt.cancels(waiting).await?;
    }
}

/// The folders that the cases themselves may change.
async fn outputs(project: &Project) -> Result<Vec<PathBuf>> {
    let policy = Policy::from_file(project.folder().join("policy.toml")).unwrap_or_default();
    let cases = cases::read(&project.folder().join("tests.json")).await.unwrap_or_default();
    let folders = cases.into_iter().flat_map(|case| case.folders);
    let writable = folders.filter(|(name, _)| policy.may_write_folder(name));
    Ok(writable.filter_map(|(_, path)| project.folder().join(path).canonicalize().ok()).collect())
}

async fn run_cases(project: &Project, args: &TestArgs, interrupt: &Interrupt) -> Result {
    let folder = project.folder();
    // Building is the slow part, so a mistake in the rest is reported first.
    let cases = interrupt.cancels(cases::read(&folder.join("tests.json"))).await?;
    let cases = plan(cases, args)?;
    let (policy, provider) = if cases.iter().all(|(_, way)| matches!(way, Way::Replay(_))) {
        args.provider.check()?;
        (Policy::new(), None)
    } else {
        (Policy::from_file(folder.join("policy.toml"))?, Some(args.provider.connect()?))
    };
    let host = || match &provider {
        Some(provider) => compiler::host().shared_provider(Arc::clone(provider)),
        None => replay::host(),
    };
    let plugin = interrupt.cancels(build_and_load(project, host)).await?;

    let (policy, console, mut failed) = (Arc::new(policy), Console::start(), 0);
    for (case, way) in &cases {
        let mut report = async |fault: Option<String>| {
            failed += usize::from(fault.is_some());
            let name = &case.name;
            print::text(&fault.map_or_else(
                || format!("ok      {name}\n"),
                |fault| format!("FAILED  {name}\n        {}\n", fault.replace('\n', "\n        ")),
            ))
            .await
        };
        match way {
            Way::Replay(file) => {
                let file = folder.join(file);
                let fault = recorded::first_fault(&plugin, &file, case, &console);
                interrupt.cancels(async { report(fault.await).await }).await?;
            }
            Way::Run { record_to } => {
                let start = start(&plugin, &policy, project, case).on_report(console.listener());
                let start = args.recording.apply(start, record_to.as_deref());
                let mut instance = interrupt.cancels(async { Ok(start.await?) }).await?;
                let fault = first_fault(&mut instance, case, &console);
                let ran = interrupt.cancels(async { report(fault.await).await }).await;
                both(ran, instance.close().await.map_err(Stop::from))?;
            }
        }
    }
    print::text(&format!("\n{} passed, {failed} failed\n", cases.len() - failed)).await?;
    if failed == 0 { Ok(()) } else { Err(Stop::silent(1)) }
}

enum Way {
    Replay(PathBuf),
    Run { record_to: Option<PathBuf> },
}

/// The chosen cases. With `--record` each runs in a sandbox, which is how a recording is remade.
fn plan(cases: Vec<Case>, args: &TestArgs) -> Result<Vec<(Case, Way)>> {
    let is_chosen = |case: &Case| args.only.as_ref().is_none_or(|text| case.name.contains(text));
    let chosen: Vec<_> = (1..).zip(cases).filter(|(_, case)| is_chosen(case)).collect();
    if chosen.is_empty() {
        return Err(Stop::usage("tests.json has no case to run; add one, or change `--only`"));
    }
    args.recording.file().map(record::check_place).transpose()?;
    let are_several = chosen.len() > 1;
    let with_way = |(number, case): (usize, Case)| {
        let Some(file) = args.recording.file() else {
            let way = case.recording.clone().map_or(Way::Run { record_to: None }, Way::Replay);
            return Ok((case, way));
        };
        if case.calls.is_empty() {
            return Err(Stop::usage(format!(
                "`{}` has no `calls` to record; add them, or leave it out with `--only`",
                case.name
            )));
        }
        let file = if are_several { record::numbered(file, number) } else { file.into() };
        record::check_new(&file)?;
        Ok((case, Way::Run { record_to: Some(file) }))
    };
    chosen.into_iter().map(with_way).collect()
}

fn start(plugin: &Plugin, policy: &Arc<Policy>, project: &Project, case: &Case) -> Start {
    let start = plugin.start(Arc::clone(policy)).name(project.name());
    let start =
        case.settings.iter().fold(start, |start, (name, it)| start.setting(name, it.clone()));
    case.folders
        .iter()
        .fold(start, |start, (name, path)| start.folder(name, project.folder().join(path)))
}

async fn first_fault(instance: &mut Instance, case: &Case, console: &Console) -> Option<String> {
    for (number, call) in (1..).zip(&case.calls) {
        let outcome = instance.call(&call.tool, call.input.clone()).await;
        console.flush().await;
        if let Some(fault) = call.fault(outcome.map_err(|error| failure_of(&error))) {
            return Some(format!("call {number}, `{}`: {fault}", call.tool));
        }
    }
    None
}
