//! A policy as TOML.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path, str::FromStr};

use sandplug_sandbox::SandboxPath;
use serde::Deserialize;

use super::{
    AccountGrant, HttpGrant, KeptGrant, Limits, PlatformGrant, Policy, PortGrant, SandboxGrant,
    SecretGrant, SharingGrant, SnapshotGrant, StateGrant, TemplateGrant, VolumeGrant,
};
use crate::{Error, manifest::check_name};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

impl Policy {
    /// Reads a TOML file. An unknown key is an error, with its line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .map_err(|source| Error::Unreadable { path: path.into(), source })?;
        let mut policy =
            parse(&text).map_err(|reason| Error::Policy(format!("{}{reason}", path.display())))?;
        for file in policy.secrets.values_mut().filter_map(|secret| secret.from_file.as_mut()) {
            *file = path.parent().unwrap_or(path).join(&file);
        }
        Ok(policy)
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|reason| Error::Policy(format!("policy{reason}")))
    }
}

/// The error is to follow the file's name.
fn parse(text: &str) -> Result<Policy, String> {
    if text.len() as u64 > MAX_BYTES {
        return Err(": a policy cannot be longer than 1 MiB".into());
    }
    let locate = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let reason = error.message().replace("unknown field", "unknown key");
        // Text that was copied from a web page has them, and no editor shows them.
        let is_pasted = text.lines().nth(line - 1).is_some_and(|it| it.contains('\u{a0}'));
        let hint = if is_pasted { "; the line has a no-break space, so type it again" } else { "" };
        format!(", line {line}: {reason}{hint}")
    };

    // The version comes first: to a later one, this version's "unknown key" would be misleading.
    let Header { version } = toml::from_str(text).map_err(locate)?;
    if let Some(version) = version.filter(|version| *version != VERSION) {
        return Err(format!(": this host reads version {VERSION}, not {version}; upgrade it"));
    }
    let file: PolicyFile = toml::from_str(text).map_err(locate)?;
    if file.version.is_none() {
        return Err(format!(": it has no version; make `version = {VERSION}` its first line"));
    }
    if file.sandboxes.as_ref().is_some_and(|grant| grant.lifetime > Some(grant.max_lifetime)) {
        return Err(": `sandboxes.lifetime` is longer than `max-lifetime`; raise that too".into());
    }
    for name in file.secrets.keys() {
        check_name("secret", name).map_err(|reason| format!(": {reason}"))?;
    }
    let mut functions = file.functions.allow.iter();
    functions.try_for_each(|name| check_name("function", name)).map_err(|it| format!(": {it}"))?;
    let digest = file.digest.as_deref().map(crate::digest::parse).transpose();
    let policy = Policy {
        digest: digest.map_err(|reason| format!(": `digest` {reason}"))?,
        templates: file.templates,
        platform: file.platform,
        account: file.account,
        http: file.http,
        secrets: file.secrets,
        functions: file.functions.allow,
        limits: file.limits,
        sandboxes: file.sandboxes,
        snapshots: file.snapshots,
        volumes: file.volumes,
        ports: file.ports,
        sharing: file.sharing,
        kept: file.kept,
        state: file.state,
        processes: file.processes.is_some(),
        terminals: file.terminals.is_some(),
        file_reads: file.files.read.into_iter().map(|path| path.0).collect(),
        file_writes: file.files.write.into_iter().map(|path| path.0).collect(),
        folder_reads: file.folders.read.into_iter().map(|name| name.0).collect(),
        folder_writes: file.folders.write.into_iter().map(|name| name.0).collect(),
    };
    policy.check_secrets().map_err(|reason| format!(": the secret {reason}")).map(|()| policy)
}

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    version: Option<u32>,
    digest: Option<String>,
    limits: Limits,
    sandboxes: Option<SandboxGrant>,
    snapshots: Option<SnapshotGrant>,
    volumes: Option<VolumeGrant>,
    ports: Option<PortGrant>,
    sharing: Option<SharingGrant>,
    kept: Option<KeptGrant>,
    state: Option<StateGrant>,
    processes: Option<EmptyTable>,
    terminals: Option<EmptyTable>,
    files: Access<Root>,
    folders: Access<FolderName>,
    http: Option<HttpGrant>,
    secrets: BTreeMap<String, SecretGrant>,
    functions: Functions,
    templates: Option<TemplateGrant>,
    platform: PlatformGrant,
    account: AccountGrant,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `allow`")]
struct Functions {
    allow: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with no keys, such as `[processes]`")]
struct EmptyTable {}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `read` and `write`")]
struct Access<T> {
    read: Vec<T>,
    write: Vec<T>,
}

impl<T> Default for Access<T> {
    fn default() -> Self {
        Self { read: Vec::new(), write: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Root(SandboxPath);

impl TryFrom<String> for Root {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A relative path reads like one on the host, and a pattern would match only itself.
        if !text.starts_with('/') || text.contains('*') {
            return Err(format!(
                "`{text:.100}` must be an absolute path in the sandbox, with no `*`: \
                 \"/home/user\" covers all that is under it"
            ));
        }
        SandboxPath::parse(&text).map(Self).map_err(|failure| failure.to_string())
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct FolderName(String);

impl TryFrom<String> for FolderName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        check_name("folder", &name).map_err(|reason| {
            format!("{reason}; give the folder's path separately, as `--dir NAME=PATH`")
        })?;
        Ok(Self(name))
    }
}
