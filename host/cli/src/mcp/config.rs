//! Which plugins are served, and with what.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{self, Path, PathBuf},
};

use sandplug::Policy;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::tokens::TokenSource;
use crate::{
    exit::{Result, Stop},
    launch::StartOptions,
    provider,
    record::RecordOptions,
    ship::is_reference,
    toolbox,
};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;
const MAX_PLUGINS: usize = 64;

pub(super) struct Entry {
    /// With none, it is the toolbox.
    pub(super) plugin: Option<PathBuf>,
    pub(super) policy: Policy,
    pub(super) policy_file: Option<PathBuf>,
    pub(super) options: StartOptions,
    /// The only ones to offer.
    pub(super) tools: Option<Vec<String>>,
}

impl Entry {
    pub(super) fn new(
        plugin: Option<PathBuf>,
        policy_file: PathBuf,
        options: StartOptions,
    ) -> Result<Self> {
        let policy = Policy::from_file(&policy_file)?;
        match &plugin {
            Some(reference) if is_reference(reference) => {}
            Some(file) => drop(File::open(file).map_err(|error| unreadable(file, &error))?),
            None => toolbox::check_embedded()?,
        }
        Ok(Self { plugin, policy, policy_file: Some(policy_file), options, tools: None })
    }

    /// The toolbox under its own policy.
    pub(super) fn toolbox(changes: toolbox::Options, options: StartOptions) -> Result<Self> {
        let policy = toolbox::policy(changes)?;
        Ok(Self { plugin: None, policy, policy_file: None, options, tools: None })
    }
}

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    version: Option<u32>,
    #[serde(default)]
    plugins: BTreeMap<String, Table>,
    #[serde(default)]
    tokens: Vec<TokenSource>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Table {
    path: PathBuf,
    digest: Option<String>,
    policy: PathBuf,
    #[serde(default)]
    provider: provider::Name,
    #[serde(default)]
    read_only: Vec<PathBuf>,
    docker_image: Option<String>,
    docker_runtime: Option<String>,
    #[serde(default)]
    folders: BTreeMap<String, PathBuf>,
    #[serde(default)]
    lend: BTreeMap<String, String>,
    #[serde(default)]
    settings: Map<String, Value>,
    tools: Option<Vec<String>>,
    tenant: Option<String>,
    audit: Option<PathBuf>,
    record: Option<PathBuf>,
    max_recording_size: Option<String>,
}

pub(super) fn read(path: &Path) -> Result<(Vec<Entry>, Vec<TokenSource>)> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| unreadable(path, &error))?;
    let Config { plugins, mut tokens, .. } =
        parse(&text).map_err(|reason| Stop::usage(format!("{}{reason}", path.display())))?;

    // A client starts its servers in a folder of its own choice.
    let beside = |relative: PathBuf| path.parent().unwrap_or(path).join(relative);
    let entry = |(name, table): (String, Table)| {
        let read_only = table.read_only.into_iter().map(beside).collect();
        let options = StartOptions {
            dirs: table.folders.into_iter().map(|(name, path)| (name, beside(path))).collect(),
            loans: table.lend.into_iter().collect(),
            settings: table.settings.into_iter().collect(),
            name: Some(name),
            tenant: table.tenant,
            audit: table.audit.map(beside),
            recording: RecordOptions::new(
                table.record.map(beside),
                table.max_recording_size.as_deref(),
            )?,
            provider: provider::ProviderChoice {
                provider: table.provider,
                read_only,
                docker_image: table.docker_image,
                docker_runtime: table.docker_runtime,
            },
        };
        let plugin = if is_reference(&table.path) { table.path } else { beside(table.path) };
        let mut entry = Entry::new(Some(plugin), beside(table.policy), options)?;
        entry.tools = table.tools;
        if let Some(digest) = table.digest {
            let pinned = entry.policy.clone().pin(&digest)?;
            if entry.policy.digest().is_some() && entry.policy != pinned {
                return Err(Stop::usage(
                    "the config and the policy pin different digests; keep one",
                ));
            }
            entry.policy = pinned;
        }
        Ok(entry)
    };
    for token in &mut tokens {
        token.from_file = token.from_file.take().map(beside);
    }
    Ok((plugins.into_iter().map(entry).collect::<Result<_>>()?, tokens))
}

/// The error is to follow the file's name.
fn parse(text: &str) -> std::result::Result<Config, String> {
    if text.len() as u64 > MAX_BYTES {
        return Err(": a config cannot be longer than 1 MiB".into());
    }
    let locate = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let is_pasted = text.lines().nth(line - 1).is_some_and(|it| it.contains('\u{a0}'));
        let hint = if is_pasted { "; the line has a no-break space, so type it again" } else { "" };
        format!(", line {line}: {}{hint}", error.message().replace(" field ", " key "))
    };
    if let Header { version: Some(version) } = toml::from_str(text).map_err(locate)?
        && version != VERSION
    {
        return Err(format!(": this host reads version {VERSION}, not {version}; upgrade it"));
    }
    let config: Config = toml::from_str(text).map_err(locate)?;
    let Config { version, plugins, .. } = &config;
    if version.is_none() {
        return Err(format!(": it has no version; make `version = {VERSION}` its first line"));
    }
    if !(1..=MAX_PLUGINS).contains(&plugins.len()) {
        return Err(format!(": it needs 1 to {MAX_PLUGINS} tables like `[plugins.NAME]`"));
    }
    let is_fit = |name: &str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=32).contains(&name.len()) && name.bytes().all(is_plain)
    };
    match plugins.keys().find(|name| !is_fit(name)) {
        Some(name) => Err(format!(
            ": the plugin name `{name:.64}` must be 1 to 32 letters, digits, `-` and `_`"
        )),
        None => Ok(config),
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> Stop {
    Stop::usage(format!("cannot read {}: {error}", path.display()))
}

/// Clients restart their servers, so a tool that could rewrite these would set its own policy.
pub(super) fn check_out_of_reach(entries: &[Entry], config: Option<&Path>) -> Result {
    let files = entries.iter().flat_map(|entry| [&entry.plugin, &entry.policy_file]);
    let files = files.filter_map(Option::as_deref).chain(config).filter(|file| !is_reference(file));
    let writable = entries.iter().flat_map(|entry| {
        entry.options.dirs.iter().filter(|(name, _)| entry.policy.may_write_folder(name))
    });
    for (name, folder) in writable {
        let folder = folder.canonicalize().map_err(|error| unreadable(folder, &error))?;
        // A link on the way to a file is as good to rewrite as the file.
        let holds = |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with(&folder));
        let can_replace = |step: &Path| step.file_name().and(step.parent()).is_some_and(holds);
        for file in files.clone() {
            let whole = path::absolute(file).map_err(|error| unreadable(file, &error))?;
            if holds(&whole) || whole.ancestors().any(can_replace) {
                return Err(Stop::usage(format!(
                    "a tool could change {} through the writable folder `{name}`; \
                     move the file, or grant a narrower folder",
                    file.display()
                )));
            }
        }
    }
    Ok(())
}

/// Refuses `[[tokens]]` where they would not keep tenants apart.
pub(super) fn check_tokens(entries: &[Entry], tokens: &[TokenSource], is_http: bool) -> Result {
    if tokens.is_empty() {
        return Ok(());
    }
    if !is_http {
        return Err(Stop::usage("the config has `[[tokens]]`, which need `--http`"));
    }
    if entries.iter().any(|entry| entry.options.tenant.is_some()) {
        return Err(Stop::usage(
            "with `[[tokens]]`, each token sets the tenant; remove the plugins' `tenant`",
        ));
    }
    for file in tokens.iter().filter_map(|token| token.from_file.as_ref()?.canonicalize().ok()) {
        let mut folders = entries.iter().flat_map(|entry| &entry.options.dirs);
        let holds = |folder: &Path| folder.canonicalize().is_ok_and(|it| file.starts_with(it));
        if let Some((name, _)) = folders.find(|(_, folder)| holds(folder)) {
            let fix = "move the file, or grant a narrower folder";
            return Err(Stop::usage(format!("the folder `{name}` holds a token's file; {fix}")));
        }
    }
    Ok(())
}
