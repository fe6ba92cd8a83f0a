//! `sandplug doctor`.

mod checks;
mod trial;

use sandplug::local::Local;

use crate::{
    exit::{Result, Stop},
    interrupt::Interrupt,
    print,
    provider::{Name, ProviderChoice, docker_advice},
};

#[derive(clap::Args)]
#[command(
    after_help = "A cloud provider is tried in your account, with a few short-lived sandboxes."
)]
pub(crate) struct Args {
    #[command(flatten)]
    choice: ProviderChoice,
}

pub(crate) async fn doctor(Args { choice }: Args, interrupt: &Interrupt) -> Result {
    choice.check()?;
    match choice.provider {
        Name::Local => check_machine(&choice.local()?).await,
        Name::Docker => trial::on_engine(choice.docker()?, interrupt).await,
        Name::E2b | Name::Daytona => trial::in_account(choice.connect()?, interrupt).await,
    }
}

async fn check_machine(local: &Local) -> Result {
    let checks = local.doctor().await;
    for check in &checks {
        let verdict = if check.problem.is_some() { "FAILED" } else { "ok" };
        print::text(&format!("{verdict:8}{}\n", check.name)).await?;
        for line in check.problem.iter().chain(&check.fix).flat_map(|text| text.lines()) {
            print::text(&format!("{:8}{line}\n", "")).await?;
        }
    }
    if checks.iter().any(|check| check.problem.is_some()) {
        let advice = docker_advice().await.map(|it| format!(". {it}")).unwrap_or_default();
        return Err(Stop::failed(format!(
            "this machine cannot run local sandboxes as it is{advice}"
        )));
    }
    Ok(())
}
