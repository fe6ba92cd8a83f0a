//! Systems that have no local sandboxes: everything fails closed.

#![expect(
    clippy::unused_async,
    clippy::unused_self,
    reason = "these mirror the functions for Linux"
)]

use std::sync::Arc;

use sandplug_sandbox::{
    Failure, FailureKind, Result, Sandbox, SandboxInfo, SandboxSpec, Snapshots, Volumes, feature,
};

use crate::{Check, provider::Settings};

const PROBLEM: &str = "local sandboxes need Linux on x86-64 or arm64";

pub(crate) fn supports(_: &str) -> bool {
    false
}

pub(crate) struct Storage;

impl Storage {
    pub(crate) fn new(_: &Arc<Settings>) -> Self {
        Self
    }

    pub(crate) fn snapshots(&self) -> Result<&dyn Snapshots> {
        Err(Failure::unsupported(feature::SNAPSHOTS, PROBLEM))
    }

    pub(crate) fn volumes(&self) -> Result<&dyn Volumes> {
        Err(Failure::unsupported(feature::VOLUMES, PROBLEM))
    }
}

pub(crate) async fn create(_: &Arc<Settings>, _: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
    unavailable()
}

fn unavailable<T>() -> Result<T> {
    let message = format!("{PROBLEM}; run `sandplug doctor` for the fix");
    Err(Failure::new(FailureKind::Unsupported, "local.unavailable", message))
}

pub(crate) async fn open(_: &Arc<Settings>, id: &str) -> Result<Arc<dyn Sandbox>> {
    Err(Failure::no_such_sandbox(id))
}

pub(crate) async fn list(_: &Arc<Settings>) -> Result<Vec<SandboxInfo>> {
    Ok(Vec::new())
}

pub(crate) async fn flush(_: &Arc<Settings>) -> Result<()> {
    Ok(())
}

pub(crate) async fn doctor(_: &Arc<Settings>) -> Vec<Check> {
    let fix = "run Sandplug in a Linux virtual machine (WSL 2 on Windows, Lima on macOS), \
               or use another provider";
    vec![Check::failed("operating system", PROBLEM, fix)]
}

pub(crate) mod images {
    use std::{path::PathBuf, sync::Arc};

    use sandplug_sandbox::{Result, templates::Log};

    use super::unavailable;
    use crate::{ImageInfo, provider::Settings};

    pub(crate) fn template_for(_: &str) -> Result<String> {
        unavailable()
    }

    pub(crate) async fn obtain(_: &Arc<Settings>, _: &str, _: Log<'_>) -> Result<(String, String)> {
        unavailable()
    }

    pub(crate) async fn pull(_: &Arc<Settings>, _: &str, _: Log<'_>) -> Result<ImageInfo> {
        unavailable()
    }

    pub(crate) async fn import(
        _: &Arc<Settings>,
        _: PathBuf,
        _: Option<&str>,
        _: Log<'_>,
    ) -> Result<ImageInfo> {
        unavailable()
    }

    pub(crate) async fn list(_: &Arc<Settings>) -> Result<Vec<ImageInfo>> {
        Ok(Vec::new())
    }

    pub(crate) async fn remove(_: &Arc<Settings>, _: &str) -> Result<()> {
        unavailable()
    }

    pub(crate) async fn prune(_: &Arc<Settings>) -> Result<Vec<ImageInfo>> {
        Ok(Vec::new())
    }
}
