//! `sandplug test`: the author's cases, on the real component in real sandboxes.

use std::{path::PathBuf, sync::Arc};

use sandplug::{Instance, Plugin, Policy};
use sandplug_build::Project;

use super::{
    build_and_load,
    cases::{self, Case},
    watch,
};
use crate::{
    compiler,
    exit::{Result, Stop, both},
    interrupt::Interrupt,
    print, provider,
    run::Console,
};

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// The project, or a folder in it
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// Run only the cases whose name holds this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,

    /// Run the cases again whenever a file of the project is saved
    #[arg(long)]
    watch: bool,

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
            print::text("\nWaiting for a change. Ctrl-C ends this.\n\n").await?;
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
    let policy = Arc::new(Policy::from_file(folder.join("policy.toml"))?);
    let mut cases = interrupt.cancels(cases::read(&folder.join("tests.json"))).await?;
    cases.retain(|case| args.only.as_ref().is_none_or(|text| case.name.contains(text)));
    if cases.is_empty() {
        return Err(Stop::usage("tests.json has no case to run; add one, or change `--only`"));
    }
    let provider = args.provider.connect()?;
    let host = || compiler::host().shared_provider(Arc::clone(&provider));
    let plugin = interrupt.cancels(build_and_load(project, host)).await?;

    let (console, mut failed) = (Console::start(), 0);
    for case in &cases {
        let mut instance =
            interrupt.cancels(start(&plugin, &policy, project, case, &console)).await?;
        let ran = interrupt.cancels(async {
            let fault = first_fault(&mut instance, case, &console).await;
            failed += usize::from(fault.is_some());
            let name = &case.name;
            print::text(&fault.map_or_else(
                || format!("ok      {name}\n"),
                |fault| format!("FAILED  {name}\n        {}\n", fault.replace('\n', "\n        ")),
            ))
            .await
        });
        both(ran.await, instance.close().await.map_err(Stop::from))?;
    }
    print::text(&format!("\n{} passed, {failed} failed\n", cases.len() - failed)).await?;
    if failed == 0 { Ok(()) } else { Err(Stop::silent(1)) }
}

async fn start(
    plugin: &Plugin,
    policy: &Arc<Policy>,
    project: &Project,
    case: &Case,
    console: &Console,
) -> Result<Instance> {
    let start = plugin.start(Arc::clone(policy)).name(project.name()).on_report(console.listener());
    let start =
        case.settings.iter().fold(start, |start, (name, it)| start.setting(name, it.clone()));
    Ok(case
        .folders
        .iter()
        .fold(start, |start, (name, path)| start.folder(name, project.folder().join(path)))
        .await?)
}

async fn first_fault(instance: &mut Instance, case: &Case, console: &Console) -> Option<String> {
    for (number, call) in (1..).zip(&case.calls) {
        let outcome = instance.call(&call.tool, call.input.clone()).await;
        console.flush().await;
        if let Some(fault) = call.fault(outcome) {
            return Some(format!("call {number}, `{}`: {fault}", call.tool));
        }
    }
    None
}
