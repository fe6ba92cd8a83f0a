//! What a plugin says of itself. None of it is trusted.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{json, schema::portable};

const MAX_BYTES: usize = 1 << 20;
const MAX_TOOLS: usize = 256;

/// A plugin's description of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// What it calls itself. Ownership goes by the name that the embedder gives it instead.
    pub name: String,
    /// Its version.
    pub version: String,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// What it asks to be granted.
    pub capabilities: Vec<Capability>,
    /// Its tools.
    pub tools: Vec<Tool>,
    /// The JSON Schema of an object, whose `properties` are the settings that it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_schema: Option<Value>,
}

/// A named function of a plugin, with JSON in and out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tool {
    /// Up to 64 letters, digits, `_` and `-`, which every model's API accepts.
    pub name: String,
    /// What it does.
    #[serde(default)]
    pub description: String,
    /// The JSON Schema (2020-12) that its input is checked against.
    pub input_schema: Value,
    /// The JSON Schema that it says its result fits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// What it says of its effects.
    #[serde(default)]
    pub annotations: Annotations,
    /// What it says that it cannot work without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Capability>,
}

impl Tool {
    /// Its input's schema, in the part of JSON Schema that the models' APIs have in common.
    ///
    /// An optional field can be null, and a map is a list of `name` and `value`. A call takes its
    /// input in either form.
    pub fn portable_input_schema(&self) -> Value {
        portable::input_schema(&self.input_schema)
    }
}

/// A tool's effects, as MCP describes them. They are hints: only the policy is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Annotations {
    /// Whether it changes nothing.
    #[serde(rename = "readOnlyHint", skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// Whether it may overwrite or remove something, and not only add.
    #[serde(rename = "destructiveHint", skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// Whether a second call with the same input changes nothing more.
    #[serde(rename = "idempotentHint", skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// Whether it may reach beyond its own sandboxes and folders, such as to the web.
    #[serde(rename = "openWorldHint", skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

/// Something that a plugin requests and a policy grants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Capability {
    /// `sandboxes`: creating and ending sandboxes.
    Sandboxes,
    /// `processes`: running commands.
    Processes,
    /// `terminals`: running commands on a terminal.
    Terminals,
    /// `snapshots`: saving sandboxes, and starting from what was saved.
    Snapshots,
    /// `volumes`: creating, mounting and filling volumes.
    Volumes,
    /// `ports`: reaching a sandbox's servers.
    Ports,
    /// `sharing`: letting others into a sandbox, by signed URLs and tokens.
    Sharing,
    /// `kept`: keeping sandboxes, snapshots and volumes beyond the instance.
    Kept,
    /// `state`: a key-value store that outlives the instance.
    State,
    /// `files.read`: reading a sandbox's files.
    FilesRead,
    /// `files.write`: changing a sandbox's files.
    FilesWrite,
    /// `folders.read`, or `folders.read:NAME` for just one: reading a host folder.
    FoldersRead(Option<String>),
    /// `folders.write`, or `folders.write:NAME` for just one: changing a host folder.
    FoldersWrite(Option<String>),
    /// `templates`: building templates.
    Templates,
    /// `platform`: giving its sandboxes the account's secrets, identities and proxies, and the like.
    Platform,
    /// `account`: acting on the whole account.
    Account,
    /// `http`: sending requests of its own.
    Http,
    /// `secrets`, or `secrets:NAME` for just one: using a secret by its name.
    Secrets(Option<String>),
    /// `functions`, or `functions:NAME` for just one: calling the embedder.
    Functions(Option<String>),
}

impl Capability {
    /// The policy's table or key that grants it.
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Sandboxes => "sandboxes",
            Self::Processes => "processes",
            Self::Terminals => "terminals",
            Self::Snapshots => "snapshots",
            Self::Volumes => "volumes",
            Self::Ports => "ports",
            Self::Sharing => "sharing",
            Self::Kept => "kept",
            Self::State => "state",
            Self::FilesRead => "files.read",
            Self::FilesWrite => "files.write",
            Self::FoldersRead(_) => "folders.read",
            Self::FoldersWrite(_) => "folders.write",
            Self::Http => "http",
            Self::Templates => "templates",
            Self::Platform => "platform",
            Self::Account => "account",
            Self::Secrets(_) => "secrets",
            Self::Functions(_) => "functions",
        }
    }

    /// The one folder, secret or function that it is limited to.
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::FoldersRead(name)
            | Self::FoldersWrite(name)
            | Self::Secrets(name)
            | Self::Functions(name) => name.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn covers(&self, needed: &Self) -> bool {
        self.key() == needed.key() && (self.name().is_none() || self.name() == needed.name())
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())?;
        self.name().map_or(Ok(()), |name| write!(f, ":{name}"))
    }
}

impl From<Capability> for String {
    fn from(capability: Capability) -> Self {
        capability.to_string()
    }
}

impl TryFrom<String> for Capability {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (key, name) = text.split_once(':').map_or((&*text, None), |(k, f)| (k, Some(f)));
        let what = key.split_once('.').map_or(key, |(table, _)| table).trim_end_matches('s');
        name.map_or(Ok(()), |name| check_name(&format!("{what:.64}"), name))?;
        Ok(match (key, name.map(String::from)) {
            ("sandboxes", None) => Self::Sandboxes,
            ("processes", None) => Self::Processes,
            ("terminals", None) => Self::Terminals,
            ("snapshots", None) => Self::Snapshots,
            ("volumes", None) => Self::Volumes,
            ("ports", None) => Self::Ports,
            ("sharing", None) => Self::Sharing,
            ("kept", None) => Self::Kept,
            ("state", None) => Self::State,
            ("files.read", None) => Self::FilesRead,
            ("files.write", None) => Self::FilesWrite,
            ("http", None) => Self::Http,
            ("templates", None) => Self::Templates,
            ("platform", None) => Self::Platform,
            ("account", None) => Self::Account,
            ("folders.read", name) => Self::FoldersRead(name),
            ("folders.write", name) => Self::FoldersWrite(name),
            ("secrets", name) => Self::Secrets(name),
            ("functions", name) => Self::Functions(name),
            _ => {
                return Err(format!(
                    "this host knows no capability `{text:.64}`; correct it, or upgrade the host"
                ));
            }
        })
    }
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("its manifest is longer than 1 MiB".into());
        }
        json::check_size(text).map_err(|excess| format!("its manifest {excess}"))?;
        let manifest: Self = serde_json::from_str(text)
            .map_err(|error| format!("its manifest is malformed: {error}"))?;
        if manifest.tools.len().max(manifest.capabilities.len()) > MAX_TOOLS {
            return Err(format!("it has more than {MAX_TOOLS} tools or capabilities"));
        }
        let mut names = HashSet::new();
        for Tool { name, .. } in &manifest.tools {
            check_name("tool", name)?;
            if !names.insert(name) {
                return Err(format!("it has two tools named `{name}`"));
            }
        }
        manifest.settings().try_for_each(|(name, _)| check_name("setting", name))?;
        Ok(manifest)
    }

    /// The name and the schema of each setting.
    pub fn settings(&self) -> impl Iterator<Item = (&String, &Value)> {
        let properties = self.settings_schema.as_ref().and_then(|it| it.get("properties"));
        properties.and_then(Value::as_object).into_iter().flatten()
    }
}

/// Checks the name of a tool, a folder, a secret or a function.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if (1..=64).contains(&name.len()) && name.bytes().all(plain) {
        return Ok(());
    }
    Err(format!(
        "`{name:.64}` is not a valid {what} name: use 1 to 64 letters, digits, `_` and `-`"
    ))
}
