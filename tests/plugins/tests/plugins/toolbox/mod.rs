//! The toolbox plugin, under its own policy.

mod edit;
mod exec;
mod files;
mod search;
mod terminals;
mod workspace;

use serde_json::json;

use super::rig::{Rig, policy_in};

async fn start() -> Rig {
    Rig::start(sandplug_test_guests::rust("toolbox"), policy_in("plugins/toolbox"), None).await
}

impl Rig {
    /// The stdout of a command that must succeed.
    async fn sh(&mut self, command: &str) -> String {
        let outcome = self.ok("exec", json!({ "command": command })).await;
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
