//! A host that changes one workspace until it is killed, and prints a line for each success.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use sandplug::{Error, Host, Instance, Policy, sandbox::Home};
use serde_json::{Value, json};

pub(crate) const ROLE: &str = "--writer";
pub(crate) const BLOB_BYTES: usize = 300_000;

/// The toolbox, under its own policy, with room in a result for a whole blob.
pub(crate) struct Toolbox(pub(crate) Instance);

impl Toolbox {
    pub(crate) async fn start(home: &Path, plugin: &Path) -> Result<Self> {
        let policy = sandplug_test_guests::workspace().join("plugins/toolbox/policy.toml");
        let plugin = Host::builder().home(Home::at(home)).build()?.load(plugin).await?;
        Ok(Self(plugin.start(Policy::from_file(policy)?).setting("result-size", "1MiB").await?))
    }

    pub(crate) async fn call(&mut self, tool: &str, mut input: Value) -> Result<Value, Error> {
        input["workspace"] = "desk".into();
        self.0.call(tool, input).await
    }

    /// The output of a script that must succeed.
    pub(crate) async fn sh(&mut self, script: &str) -> Result<String> {
        let outcome = self.call("exec", json!({ "command": script })).await?;
        ensure!(outcome["exit_code"] == 0, "{script}: {outcome}");
        Ok(outcome["stdout"].as_str().unwrap().into())
    }

    /// Raises the count in the writer's own line of the shared file, and returns it.
    async fn count_up(&mut self, number: &str) -> Result<u64> {
        let line = self.sh(&format!("grep '^<{number} ' shared")).await?;
        let count =
            line.trim_end_matches(['>', '\n']).rsplit(' ').next().unwrap().parse::<u64>()? + 1;
        let new = format!("<{number} {count}>\n");
        self.call("edit", json!({ "path": "shared", "old_text": line, "new_text": new })).await?;
        Ok(count)
    }
}

pub(crate) fn run(orders: &[String]) -> Result<()> {
    let [home, plugin, number, seed] = orders else { bail!("the orders are unfit") };
    let mut rng = Rng::with_seed(seed.parse()?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut toolbox = Toolbox::start(home.as_ref(), plugin.as_ref()).await?;
        loop {
            let done = match rng.u8(..4) {
                0 => {
                    let note = rng.u64(..);
                    let script = format!("echo {note} > notes/{note} && sync notes/{note} notes");
                    toolbox.sh(&script).await.map(|_| format!("synced {note}"))
                }
                1 => {
                    let (path, text) =
                        (rng.choice(["blob", "linked"]), rng.lowercase().to_string());
                    let input = json!({ "path": path, "text": text.repeat(BLOB_BYTES) });
                    toolbox
                        .call("write_file", input)
                        .await
                        .map(|_| "wrote".into())
                        .map_err(Into::into)
                }
                _ => toolbox.count_up(number).await.map(|count| format!("edited {number} {count}")),
            };
            println!("{}", done.unwrap_or_else(|error| format!("failed {:?}", error.to_string())));
        }
    })
}
