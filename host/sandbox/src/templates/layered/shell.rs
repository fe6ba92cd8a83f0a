//! Who runs a template's scripts, where, and with which variables.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Command, Failure, FailureKind, Result, Sandbox, SandboxPath,
    templates::{Step, expand},
};

const READY_TIME: Duration = Duration::from_mins(1);
const START_LOG: &str = "/tmp/sandplug-start.log";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Shell {
    user: String,
    folder: String,
    pub(super) env: BTreeMap<String, String>,
}

impl Default for Shell {
    fn default() -> Self {
        Self { user: "user".into(), folder: SandboxPath::home().to_string(), env: BTreeMap::new() }
    }
}

impl Shell {
    /// Takes what a step changes besides files. `usual` are the variables of every command.
    pub(super) fn note(&mut self, step: &Step, usual: &BTreeMap<String, String>) -> Result<()> {
        match step {
            Step::User(name) => self.user.clone_from(name),
            Step::Workdir(path) => self.folder = path.to_string(),
            Step::Env(name, value) => {
                let value = expand(value, |name, default| {
                    let known = self.env.get(name).or(usual.get(name)).map(String::as_str);
                    Some(known.or(default).unwrap_or_default().into())
                });
                let too_long = || {
                    Failure::invalid(
                        "env.invalid",
                        "a variable's value is longer than 64 KiB once expanded",
                    )
                };
                self.env.insert(name.clone(), value.ok_or_else(too_long)?);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn user(&self) -> &str {
        &self.user
    }

    pub(super) fn command(&self, script: &str) -> Result<Command> {
        let mut command =
            Command::new(["/bin/sh", "-c", script]).user(&self.user).cwd(self.folder.parse()?);
        command.env.clone_from(&self.env);
        Ok(command)
    }

    /// A snapshot holds no processes, so each sandbox starts them afresh.
    pub(super) async fn boot(
        &self,
        sandbox: &dyn Sandbox,
        start: Option<&str>,
        ready: Option<&str>,
    ) -> Result<()> {
        let processes = sandbox.processes()?;
        if let Some(start) = start {
            let script = format!(r#"/bin/sh -c "$SANDPLUG_SCRIPT" </dev/null >{START_LOG} 2>&1 &"#);
            processes.run(&self.command(&script)?.env("SANDPLUG_SCRIPT", start)).await?;
        }
        let Some(ready) = ready else { return Ok(()) };
        let script = r#"until /bin/sh -c "$SANDPLUG_SCRIPT" >/dev/null 2>&1; do sleep 0.05; done"#;
        let waiting = self.command(script)?.env("SANDPLUG_SCRIPT", ready).timeout(READY_TIME);
        if processes.run(&waiting).await?.status.success() {
            return Ok(());
        }
        let said = processes.run(&Command::new(["tail", "-c", "2000", START_LOG])).await?.stdout;
        let message =
            format!("the template was not ready in a minute\n{}", String::from_utf8_lossy(&said));
        Err(Failure::new(FailureKind::Timeout, "template.not-ready", message.trim_end()))
    }
}
