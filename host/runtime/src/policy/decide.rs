//! Whether a policy grants something and, if not, which line would.

use std::{fmt::Display, time::Duration};

use humantime::format_duration;
use sandplug_sandbox::{Failure, FailureKind, Result, SandboxPath, SandboxSpec};
use toml::Value;

use super::{Policy, SandboxGrant};
use crate::Capability;

/// What an action needs from the policy.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    Sandboxes,
    /// One more sandbox beside `live` others.
    NewSandbox {
        spec: &'a SandboxSpec,
        live: usize,
    },
    /// A sandbox that lasts this long from its creation.
    Lifetime(Duration),
    Processes,
    Terminals,
    ReadFile(&'a SandboxPath),
    WriteFile(&'a SandboxPath),
    ReadFolder(&'a str),
    WriteFolder(&'a str),
}

impl Need<'_> {
    /// What the plugin must also have requested.
    pub(crate) fn capability(self) -> Capability {
        match self {
            Self::Sandboxes | Self::NewSandbox { .. } | Self::Lifetime(_) => Capability::Sandboxes,
            Self::Processes => Capability::Processes,
            Self::Terminals => Capability::Terminals,
            Self::ReadFile(_) => Capability::ReadFiles,
            Self::WriteFile(_) => Capability::WriteFiles,
            Self::ReadFolder(name) => Capability::ReadFolder(Some(name.into())),
            Self::WriteFolder(name) => Capability::WriteFolder(Some(name.into())),
        }
    }
}

impl Policy {
    pub(crate) fn decide(&self, need: Need<'_>) -> Result<()> {
        let sandboxes =
            || self.sandboxes.as_ref().ok_or_else(|| absent("sandboxes", "use sandboxes"));
        match need {
            Need::Sandboxes => sandboxes().map(drop),
            Need::NewSandbox { spec, live } => sandboxes()?.decide(spec, live),
            Need::Lifetime(lifetime) => sandboxes()?.decide_lifetime(lifetime),
            Need::Processes if self.processes => Ok(()),
            Need::Processes => Err(absent("processes", "run commands")),
            Need::Terminals if self.terminals => Ok(()),
            Need::Terminals => Err(absent("terminals", "use terminals")),
            Need::ReadFile(path) => decide_path("files.read", "read", &self.file_reads, path),
            Need::WriteFile(path) => decide_path("files.write", "write", &self.file_writes, path),
            Need::ReadFolder(name) => {
                decide_name("folders.read", "read the folder", &self.folder_reads, name)
            }
            Need::WriteFolder(name) => {
                decide_name("folders.write", "write to the folder", &self.folder_writes, name)
            }
        }
    }
}

impl SandboxGrant {
    fn decide(&self, spec: &SandboxSpec, live: usize) -> Result<()> {
        decide_name("sandboxes.templates", "use the template", &self.templates, &spec.template)?;
        self.decide_lifetime(spec.lifetime)?;
        let sizes = [
            ("sandboxes.max-cpus", spec.size.cpus, self.max_cpus, None),
            ("sandboxes.max-memory", spec.size.memory_mib, self.max_memory_mib, Some("MiB")),
            ("sandboxes.max-disk", spec.size.disk_mib, self.max_disk_mib, Some("MiB")),
        ];
        for (key, asked, most, unit) in sizes {
            if let Some(asked) = asked.filter(|asked| *asked > most.unwrap_or(0)) {
                let value = unit.map_or(asked.into(), |unit| format!("{asked}{unit}").into());
                return Err(needs_line(key, "create a sandbox of that size", &value));
            }
        }
        if live >= self.max_live as usize {
            let act = format!("create a sandbox beside its {live} live ones");
            return Err(needs_line(
                "sandboxes.max-live",
                act,
                &self.max_live.saturating_add(1).into(),
            ));
        }
        Ok(())
    }

    fn decide_lifetime(&self, lifetime: Duration) -> Result<()> {
        if lifetime <= self.max_lifetime {
            return Ok(());
        }
        let act = format!("keep a sandbox for more than {}", format_duration(self.max_lifetime));
        Err(needs_line(
            "sandboxes.max-lifetime",
            act,
            &format_duration(lifetime).to_string().into(),
        ))
    }
}

fn decide_path(key: &str, verb: &str, roots: &[SandboxPath], path: &SandboxPath) -> Result<()> {
    if roots.iter().any(|root| path.relative_to(root).is_some()) {
        return Ok(());
    }
    let wanted: Vec<_> = roots.iter().chain([path]).map(SandboxPath::as_str).collect();
    Err(needs_line(key, format_args!("{verb} {path}"), &wanted.into()))
}

fn decide_name(key: &str, verb: &str, granted: &[String], name: &str) -> Result<()> {
    if granted.iter().any(|granted| granted == name) {
        return Ok(());
    }
    let name = format!("{name:.200}");
    let wanted: Vec<_> = granted.iter().chain([&name]).map(String::as_str).collect();
    Err(needs_line(key, format_args!("{verb} `{name}`"), &wanted.into()))
}

fn absent(table: &str, act: &str) -> Failure {
    let message = format!("may not {act}: the policy needs the line `[{table}]`");
    Failure::new(FailureKind::Denied, format!("policy.{table}"), message)
}

fn needs_line(key: &str, act: impl Display, value: &Value) -> Failure {
    let (table, name) = key.split_once('.').unwrap_or_default();
    let message = format!(
        "may not {act}: `{key}` does not allow it; the policy needs `{name} = {value}` under `[{table}]`"
    );
    Failure::new(FailureKind::Denied, format!("policy.{key}"), message)
}
