//! Creating a sandbox.

use std::{collections::BTreeMap, sync::Arc};

use sandplug_sandbox::{Mount, SandboxPath};
use serde::Deserialize;
use serde_json::Value;

use super::{
    invalid, read_json,
    values::{self, DEFAULT_SECONDS, WantedSize},
    views,
};
use crate::{
    e2b::{
        Platform, Refusal,
        envd::Feature,
        network::Network,
        sandbox::{Mode, Sandbox, Settings, Size, VolumeMount},
        templates::{DEFAULT_TAG, Name, Template},
    },
    server::{Answer, Call},
};

const BASE_SIZE: Size = Size { cpus: 2, memory_mb: 512 };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<i32>,
    #[serde(flatten)]
    size: WantedSize,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    env_vars: BTreeMap<String, String>,
    #[serde(rename = "allow_internet_access")]
    allow_internet_access: Option<bool>,
    #[serde(default)]
    network: Network,
    #[serde(default)]
    auto_pause: bool,
    auto_pause_memory: Option<bool>,
    auto_resume: Option<AutoResume>,
    paused_retention_seconds: Option<u64>,
    #[serde(default)]
    volume_mounts: Vec<WantedMount>,
    mcp: Option<Value>,
    iam: Option<Value>,
}

#[derive(Deserialize)]
struct AutoResume {
    enabled: bool,
}

#[derive(Deserialize)]
struct WantedMount {
    name: String,
    path: String,
}

pub(super) async fn create(platform: &Arc<Platform>, call: &Call) -> Result<Answer, Refusal> {
    let body: Value = read_json(call).await?;
    platform.create_rate.admit(platform.plan)?;
    let start = async {
        let settings = Request::deserialize(&body).map_err(invalid)?.settings(platform)?;
        Ok(views::connection(&Sandbox::start(platform, settings).await?))
    };
    platform.attempts.once(call, &body, start).await
}

impl Request {
    fn settings(mut self, platform: &Platform) -> Result<Settings, Refusal> {
        if self.mcp.is_some() {
            return Err(Refusal::new(501, "the stand-in has no MCP gateway"));
        }
        let tokens = self.iam.as_ref().and_then(|iam| iam.get("tokens")?.as_object());
        let is_fit = |token: &Value| {
            token.get("audience").is_some()
                && token.get("tokenType").is_some_and(|it| it == "JWT-SVID")
        };
        if !tokens.into_iter().flat_map(|all| all.values()).all(is_fit) {
            return Err(invalid("an identity token needs an audience and a tokenType"));
        }
        let name = Name::parse(&self.template)?;
        let (template, image, size, mut env_vars) = match platform.snapshots.find(&name) {
            Some(it) => (it.template, Some(it.image), it.size, it.env_vars),
            None if let Some((template, image)) = platform.catalogue.image(&name) => {
                (template, Some(image), BASE_SIZE, BTreeMap::new())
            }
            None if let Some(public) = Template::public(&name)
                && name.tag_or_default() == DEFAULT_TAG =>
            {
                (public, None, BASE_SIZE, BTreeMap::new())
            }
            None => return Err(name.not_found()),
        };
        env_vars.extend(self.env_vars);

        let auto_pause = self.auto_pause.then(|| Mode::with_memory(self.auto_pause_memory));
        let auto_resume = self.auto_resume.is_some_and(|auto_resume| auto_resume.enabled);
        if auto_resume && auto_pause != Some(Mode::Full) {
            return Err(Refusal::new(400, "autoResume needs an autoPause that keeps the memory"));
        }
        self.network.allow_internet_access = self.allow_internet_access;
        Ok(Settings {
            template,
            image,
            lifetime: platform.plan.lifetime(self.timeout.unwrap_or(DEFAULT_SECONDS))?,
            size: self.size.or(size)?,
            metadata: self.metadata,
            env_vars,
            network: self.network.checked(platform)?,
            auto_pause,
            auto_resume,
            retention: values::retention(self.paused_retention_seconds)?,
            mounts: mounts(platform, self.volume_mounts)?,
        })
    }
}

/// A missing volume is 400, unlike a missing template.
fn mounts(platform: &Platform, wanted: Vec<WantedMount>) -> Result<Vec<VolumeMount>, Refusal> {
    let (volumes, mut mounts) = (platform.volumes.all(), Vec::<VolumeMount>::new());
    for (index, WantedMount { name, path }) in wanted.into_iter().enumerate() {
        platform.require(Feature::Volumes, "volumes")?;
        let refuse = |reason: String| {
            Refusal::new(400, format!("invalid mounts:\n\t- volume mount #{index}: {reason}"))
        };
        let volume = volumes.iter().find(|volume| volume.name == name);
        let volume = volume.ok_or_else(|| refuse(format!("volume '{name}' not found")))?;
        let clean = SandboxPath::parse(&path).ok().filter(|clean| clean.as_str() == path);
        let path = clean.ok_or_else(|| refuse("path must be absolute and clean".into()))?;
        if mounts.iter().any(|mount| mount.local.path == path) {
            return Err(refuse(format!("path '{path}' is already used")));
        }
        mounts.push(VolumeMount { name, local: Mount::new(&volume.disk.name, path) });
    }
    Ok(mounts)
}
