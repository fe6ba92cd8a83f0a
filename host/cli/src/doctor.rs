//! `sandplug doctor`.

use sandplug::local::Local;

use crate::{
    exit::{Result, Stop},
    print,
};

pub(crate) async fn doctor() -> Result {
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
