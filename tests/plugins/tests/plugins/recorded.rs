//! Recording a plugin's run, and replaying it on another host.

use std::path::{Path, PathBuf};

use sandplug::{Host, Start};
use serde_json::Value;
use tempfile::TempDir;

use crate::providers::home;

/// A place for one recording.
pub(crate) struct Recording(TempDir);

impl Recording {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("run.recording")
    }

    pub(crate) fn of(&self, start: Start) -> Start {
        start.record(self.path())
    }
}

/// The result of each call, all of which must have succeeded.
pub(crate) async fn replayed(component: &Path, recording: &Path) -> Vec<Value> {
    let plugin = Host::builder().home(home()).build().unwrap().load(component).await.unwrap();
    let mut replay = plugin.replay(recording, |_| ()).await.unwrap();
    let mut results = Vec::new();
    while let Some(call) = replay.next_call().await.unwrap_or_else(|error| panic!("{error}")) {
        results.push(call.outcome.unwrap());
    }
    assert_eq!(replay.notes(), [""; 0]);
    results
}
