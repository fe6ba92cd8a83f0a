//! The toolbox and its policy, which a build by `cargo xtask` embeds.

use sandplug::{
    Error, Host, Plugin, Policy,
    sandbox::{Failure, Network},
};
use serde::Deserialize;

use crate::image::template_for;

static COMPONENT: &[u8] = include_bytes!(concat!(env!("SANDPLUG_EMBEDDED"), "/toolbox.wasm"));
static POLICY: &str = include_str!(concat!(env!("SANDPLUG_EMBEDDED"), "/toolbox.toml"));

/// The default name of its instances. They share what is kept with those of a `toolbox.wasm`.
pub const NAME: &str = "toolbox";

/// What can be changed in its policy without writing one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// What its sandboxes start from, as `python:3.13` or `oci://…`. Default: the template `base`.
    pub image: Option<String>,
    /// What they may reach. Default: nothing.
    pub allow: Vec<String>,
    /// The exceptions to `allow`.
    pub deny: Vec<String>,
}

/// Loads it. It is compiled once, and then cached.
pub async fn load(host: &Host) -> Result<Plugin, Error> {
    check_embedded()?;
    host.load_bytes(COMPONENT).await
}

/// Its own policy, with `options` in it.
pub fn policy(options: Options) -> Result<Policy, Error> {
    check_embedded()?;
    let Options { image, allow, deny } = options;
    // Here, since the policy's own error would name a line of a file that the user never saw.
    Network::parse(&allow, &deny).map_err(|error| Error::Setting(error.to_string()))?;
    let template = image.as_deref().map(template_for).transpose();
    let template = template.map_err(|error: Failure| Error::Setting(error.message().into()))?;

    let mut policy: toml::Table = POLICY.parse().unwrap_or_default();
    let Some(sandboxes) = policy.get_mut("sandboxes").and_then(toml::Value::as_table_mut) else {
        return Err(Error::Policy(
            "the built-in toolbox policy is damaged; rebuild Sandplug".into(),
        ));
    };
    if let Some(template) = template {
        sandboxes.insert("templates".into(), vec![template].into());
    }
    sandboxes.insert("network".into(), allow.into());
    sandboxes.insert("network-deny".into(), deny.into());
    policy.to_string().parse()
}

pub(crate) fn check_embedded() -> Result<(), Error> {
    if COMPONENT.is_empty() {
        return Err(Error::Setting(
            "this build does not include the toolbox. In a checkout of Sandplug, run \
             `cargo xtask dist` to build target/plugins/toolbox.wasm and a command that includes \
             it, or `cargo xtask packages` to build the Python and Node packages"
                .into(),
        ));
    }
    Ok(())
}
