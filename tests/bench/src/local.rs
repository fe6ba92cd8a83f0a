//! Plugins on the local provider, with their policies and limits switched on.

use std::{fs, process::Command, sync::Arc};

use anyhow::{Result, ensure};
use sandplug::{Host, Instance, Policy, sandbox::Home};
use sandplug_test_guests::{rust, workspace};
use serde_json::json;

use crate::measure::{median, millis, peak_growth, row, status_mib, timed};

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let host = Host::builder().home(Home::at(&home)).build()?;
    let policy = Arc::new(Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?);
    commands(&host, &policy).await?;
    streams(&host, &policy).await?;
    churn(&host, &policy).await
}

pub(crate) async fn exec_true(toolbox: &mut Instance) -> Result<()> {
    let output = toolbox.call("exec", json!({ "command": "true" })).await?;
    ensure!(output.get("exit_code") == Some(&json!(0)), "{output}");
    Ok(())
}

async fn commands(host: &Host, policy: &Arc<Policy>) -> Result<()> {
    let toolbox = host.load(rust("toolbox")).await?;
    let bash = async || {
        // The same bash, and as small an environment, as in the sandbox.
        let mut bash = Command::new("/bin/bash");
        bash.args(["-c", "true"]).env_clear().env("LANG", "C.UTF-8");
        Ok(timed(async { Ok(bash.output()?) }).await?.0)
    };
    let create = async || {
        let mut instance = toolbox.start(Arc::clone(policy)).await?;
        let (time, ()) = timed(exec_true(&mut instance)).await?;
        instance.close().await?;
        Ok(time)
    };

    row("First sandbox in an empty `SANDPLUG_HOME`", millis(create().await?), "");
    let plain = median(500, bash).await?;
    row("Plain `bash -c true`", millis(plain), "");
    let target = plain * 4 + std::time::Duration::from_millis(10);
    let ours = median(100, create).await?;
    row("Create and first command", millis(ours), millis(target));
    #[cfg(unix)]
    {
        let runc = crate::runc::create_and_run().await?;
        let result = format!("{}: {:.1} times ours", millis(runc), runc.div_duration_f64(ours));
        row("The same with runc", result, "8 times");
        crate::chart::compare("Create a local sandbox and run a command", "runc", ours, runc)?;
    }

    let mut instance = toolbox.start(Arc::clone(policy)).await?;
    let later = median(500, async || Ok(timed(exec_true(&mut instance)).await?.0)).await?;
    row("A later command", millis(later), millis(plain * 2 + std::time::Duration::from_millis(1)));
    Ok(instance.close().await?)
}

async fn streams(host: &Host, policy: &Arc<Policy>) -> Result<()> {
    let mut instance = host.load(rust("sdk-rust")).await?.start(Arc::clone(policy)).await?;
    let file = async { Ok(instance.call("big_file", json!({ "mib": 1024 })).await?) };
    let (growth, (time, result)) = peak_growth(timed(file)).await?;
    ensure!(result.get("intact") == Some(&json!(true)), "{result}");
    let result = format!("host grows {growth:.1} MiB, in {:.2} s", time.as_secs_f64());
    row("1 GiB written and read back as streams", result, "32 MiB");
    instance.close().await?;

    let mut instance = host.load(rust("toolbox")).await?.start(Arc::clone(policy)).await?;
    let flood = json!({ "command": "head -c 1073741824 /dev/zero" });
    let (growth, (time, result)) =
        peak_growth(timed(async { Ok(instance.call("exec", flood).await?) })).await?;
    let dropped = result.get("dropped_bytes").and_then(serde_json::Value::as_u64);
    ensure!(dropped.is_some_and(|it| it > (1 << 30) - (32 << 10)), "32 KiB are to be kept");
    let result = format!("host grows {growth:.1} MiB, in {:.2} s", time.as_secs_f64());
    row("1 GiB of command output, its ends kept", result, "64 MiB");
    Ok(instance.close().await?)
}

async fn churn(host: &Host, policy: &Arc<Policy>) -> Result<()> {
    let probe = rust("probe");
    let rounds = async |count: u32| {
        for _ in 0..count {
            let mut instance = host.load(&probe).await?.start(Arc::clone(policy)).await?;
            instance.call("steps", json!([])).await?;
        }
        let [fds, threads] = ["fd", "task"].map(|part| fs::read_dir(format!("/proc/self/{part}")));
        anyhow::Ok((status_mib("VmRSS:")?, fds?.count(), threads?.count()))
    };
    let (before, after) = (rounds(500).await?, rounds(4500).await?);
    let result = format!(
        "{:+.1} MiB; descriptors {} to {}; threads {} to {}",
        after.0 - before.0,
        before.1,
        after.1,
        before.2,
        after.2
    );
    row("Load, call and drop: round 500 to 5,000", result, "20 MiB; the same");
    Ok(())
}
