//! `sandplug doctor`.

mod checks;
mod trial;

use sandplug::local::Local;

use crate::{
    exit::{Result, Stop},
    interrupt::Interrupt,
    print,
    provider::{Name, ProviderChoice},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to check. A cloud provider is tried in your account, with a few short-lived sandboxes
    #[arg(long, value_name = "NAME", default_value = "local")]
    provider: Name,
}

pub(crate) async fn doctor(Args { provider }: Args, interrupt: &Interrupt) -> Result {
    match provider {
        Name::Local => check_machine().await,
        provider => {
            trial::run(ProviderChoice { provider, read_only: Vec::new() }.connect()?, interrupt)
                .await
        }
    }
}

async fn check_machine() -> Result {
    let checks = Local::new()?.doctor().await;
    for check in &checks {
        let verdict = if check.problem.is_some() { "FAILED" } else { "ok" };
        print::text(&format!("{verdict:8}{}\n", check.name)).await?;
        for line in check.problem.iter().chain(&check.fix).flat_map(|text| text.lines()) {
            print::text(&format!("{:8}{line}\n", "")).await?;
        }
    }
    if checks.iter().any(|check| check.problem.is_some()) {
        return Err(Stop::failed("this machine cannot run local sandboxes as it is"));
    }
    Ok(())
}
