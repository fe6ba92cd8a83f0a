//! How a plugin is loaded and started, for `run` and `mcp` alike.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandplug::{
    HostBuilder, JsonLines, Plugin, Policy, Start,
    sandbox::{Provider, Sandbox},
};
use sandplug_build::Project;
use serde_json::Value;

use crate::{
    author, compiler,
    exit::{Result, Stop},
    provider,
    record::{self, RecordOptions},
    toolbox,
};

#[derive(clap::Args)]
pub(crate) struct StartOptions {
    /// A host folder, under the name that the policy grants (repeatable)
    #[arg(long = "dir", value_name = "NAME=PATH", value_parser = named_folder)]
    pub(crate) dirs: Vec<(String, PathBuf)>,

    /// An existing sandbox that the plugin may use, but not destroy or reconfigure (repeatable)
    #[arg(long = "lend", value_name = "NAME=ID", value_parser = named_sandbox)]
    pub(crate) loans: Vec<(String, String)>,

    /// One of the settings that `sandplug inspect` shows (repeatable)
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named_setting)]
    pub(crate) settings: Vec<(String, Value)>,

    /// The name under which the plugin's state and kept sandboxes are stored [default: the file's stem]
    #[arg(long)]
    pub(crate) name: Option<String>,

    /// The customer or user that the plugin runs for; each has its own state and sandboxes
    #[arg(long)]
    pub(crate) tenant: Option<String>,

    /// Append what the policy allowed and denied to a file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub(crate) audit: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) recording: RecordOptions,

    #[command(flatten)]
    pub(crate) provider: provider::ProviderChoice,
}

fn named_folder(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    named(text).ok_or("write a name and a path, such as `repo=.`")
}

fn named_sandbox(text: &str) -> std::result::Result<(String, String), &'static str> {
    named(text).ok_or("write a name, `=`, and an id that `sandplug sandbox list` shows")
}

fn named_setting(text: &str) -> std::result::Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, `=` and a value")?;
    Ok((name.into(), value.into()))
}

fn named<'a, T: From<&'a str>>(text: &'a str) -> Option<(String, T)> {
    let (name, value) = text.split_once('=')?;
    (!name.is_empty() && !value.is_empty()).then(|| (name.into(), value.into()))
}

fn check_distinct<T>(option: &str, pairs: &[(String, T)]) -> Result {
    let mut names = BTreeSet::new();
    match pairs.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => {
            Err(Stop::usage(format!("`{option}` names `{name}` twice; give each its own name")))
        }
        None => Ok(()),
    }
}

/// A plugin that is not compiled yet, with all else that could be wrong already checked.
pub(crate) struct Prepared {
    provider: Arc<dyn Provider>,
    audit: Option<Arc<JsonLines>>,
    /// With none, it is the toolbox.
    path: Option<PathBuf>,
    grants: Grants,
    is_for_one_instance: bool,
}

/// A plugin, and all that its instances start with.
pub(crate) struct Launcher {
    pub(crate) plugin: Plugin,
    grants: Grants,
}

struct Grants {
    policy: Arc<Policy>,
    loans: Vec<(String, Arc<dyn Sandbox>)>,
    options: StartOptions,
}

impl StartOptions {
    pub(crate) async fn prepare(self, plugin: Option<&Path>, policy: Policy) -> Result<Prepared> {
        check_distinct("--dir", &self.dirs)?;
        check_distinct("--lend", &self.loans)?;
        check_distinct("--set", &self.settings)?;
        self.recording.file().map(record::check_place).transpose()?;

        let provider = self.provider.connect()?;
        let mut loans = Vec::new();
        for (name, id) in &self.loans {
            loans.push((name.clone(), provider.open(id).await?));
        }

        let open = |path: &PathBuf| {
            JsonLines::append(path).map(Arc::new).map_err(|error| {
                Stop::usage(format!("cannot append to the audit file {}: {error}", path.display()))
            })
        };
        let audit = self.audit.as_ref().map(open).transpose()?;
        let grants = Grants { policy: policy.into(), loans, options: self };
        Ok(Prepared {
            provider,
            audit,
            path: plugin.map(Into::into),
            grants,
            is_for_one_instance: false,
        })
    }
}

impl Prepared {
    /// Leaves out the pool, which takes longer to reserve than one start gains from it.
    pub(crate) fn for_one_instance(self) -> Self {
        Self { is_for_one_instance: true, ..self }
    }

    pub(crate) async fn load(mut self) -> Result<Launcher> {
        let host = self.host().build()?;
        let plugin = if let Some(path) = self.path {
            host.load_pinned(path, self.grants.policy.digest()).await?
        } else {
            self.grants.options.name.get_or_insert_with(|| toolbox::NAME.into());
            toolbox::load(&host).await?
        };
        Ok(Launcher { plugin, grants: self.grants })
    }

    /// For a project's folder in place of a plugin.
    pub(crate) async fn build_and_load(mut self, project: &Project) -> Result<Launcher> {
        let plugin = author::build_and_load(project, || self.host()).await?;
        self.grants.options.name.get_or_insert_with(|| project.name().into());
        Ok(Launcher { plugin, grants: self.grants })
    }

    fn host(&self) -> HostBuilder {
        let host = compiler::host().shared_provider(Arc::clone(&self.provider));
        let host = if self.is_for_one_instance { host.pool(0) } else { host };
        self.audit.iter().cloned().fold(host, HostBuilder::audit)
    }
}

impl Launcher {
    pub(crate) fn policy(&self) -> &Policy {
        &self.grants.policy
    }

    pub(crate) fn recording(&self) -> &RecordOptions {
        &self.grants.options.recording
    }

    /// `tenant` is in place of the options' own. The caller chooses a recording's file.
    pub(crate) fn start(&self, tenant: Option<&str>) -> Start {
        let Grants { policy, loans, options } = &self.grants;
        let mut start = self.plugin.start(Arc::clone(policy));
        for (name, path) in &options.dirs {
            start = start.folder(name, path);
        }
        for (name, value) in &options.settings {
            start = start.setting(name, value.clone());
        }
        for (name, sandbox) in loans {
            start = start.lend(name, Arc::clone(sandbox));
        }
        if let Some(name) = &options.name {
            start = start.name(name);
        }
        if let Some(tenant) = tenant.or(options.tenant.as_deref()) {
            start = start.tenant(tenant);
        }
        start
    }
}
