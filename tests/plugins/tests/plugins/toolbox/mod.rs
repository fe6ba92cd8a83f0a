//! The toolbox plugin, under its own policy.

mod arguments;
mod checkpoints;
mod code;
mod copying;
mod edit;
mod exec;
mod files;
mod git;
mod keys;
mod pausing;
mod preview;
mod search;
mod settings;
mod terminals;
mod workspace;

use sandplug::{Policy, Start};
use serde_json::json;

use super::rig::{Rig, Tenant, edited_policy};

fn policy() -> Policy {
    policy_with(&[])
}

fn policy_with(edits: &[(&str, &str)]) -> Policy {
    edited_policy("plugins/toolbox", edits)
}

async fn start() -> Rig {
    start_with(policy()).await
}

async fn start_with(policy: Policy) -> Rig {
    Rig::start(sandplug_test_guests::rust("toolbox"), policy, None).await
}

/// With another `result-size`.
async fn start_sized(size: &str) -> Rig {
    start_as(|start| start.setting("result-size", size)).await
}

async fn start_as(options: impl FnOnce(Start) -> Start) -> Rig {
    let tenant = Tenant::new();
    tenant.start(tenant.load(sandplug_test_guests::rust("toolbox")).await, policy(), options).await
}

impl Rig {
    /// The stdout of a command that must succeed.
    async fn sh(&mut self, command: &str) -> String {
        self.sh_in(None, command).await
    }

    async fn sh_in(&mut self, key: impl Into<Option<&str>>, command: &str) -> String {
        let outcome = self.ok("exec", json!({ "workspace": key.into(), "command": command })).await;
        assert_eq!(outcome["exit_code"], 0, "{outcome}");
        outcome["stdout"].as_str().unwrap().into()
    }

    async fn write(&mut self, path: &str, text: &str) {
        self.ok("write_file", json!({ "path": path, "text": text })).await;
    }

    async fn read(&mut self, path: &str) -> String {
        self.ok("read_file", json!({ "path": path })).await["text"].as_str().unwrap().into()
    }
}
