//! The policy's tables for what the provider's account has: templates, secrets, and the rest.

use sandplug_sandbox::{AccountArea, Result};
use serde::Deserialize;

use super::{
    Policy,
    decide::{decide_name, needs_line},
};

/// `[templates]`: building templates, and starting from those. It needs `[processes]` too.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct TemplateGrant {
    /// How many the instance may own at once. Default: 4.
    pub max_live: u32,
    /// The images that it may build on. One that ends with `*` is a prefix. Default: none.
    pub images: Vec<String>,
}

impl Default for TemplateGrant {
    fn default() -> Self {
        Self { max_live: 4, images: Vec::new() }
    }
}

/// `[platform]`: what of the account the plugin's own sandboxes may have. Default: nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PlatformGrant {
    /// The platform's secrets, by name. A host that a sandbox may reach can be sent them.
    pub secrets: Vec<String>,
    /// Whether the provider may be told to add headers to a sandbox's requests.
    pub header_rules: bool,
    /// For whom a sandbox may get workload identity tokens.
    pub audiences: Vec<String>,
    /// The URLs of the proxies that a sandbox's connections may be sent through.
    pub proxies: Vec<String>,
    /// Whether the plugin may have a sandbox's MCP endpoint, with its token.
    pub mcp: bool,
    /// The members that it may add to the vendor's create request. No other rule binds them.
    pub vendor_options: Vec<String>,
}

/// `[account]`: the whole account, whoever made what is in it. Default: nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AccountGrant {
    /// The areas that the plugin may look at.
    pub read: Vec<AccountArea>,
    /// Those that it may change.
    pub write: Vec<AccountArea>,
}

/// What each key of `[platform]` grants.
#[derive(Clone, Copy)]
pub(crate) enum PlatformNeed<'a> {
    Secret(&'a str),
    HeaderRules,
    Audience(&'a str),
    Proxy(&'a str),
    Mcp,
    VendorOption(&'a str),
}

impl Policy {
    pub(super) fn decide_image(&self, image: &str) -> Result<()> {
        let images = self.templates.as_ref().map_or(&[][..], |grant| &grant.images);
        if images
            .iter()
            .filter_map(|it| it.strip_suffix('*'))
            .any(|prefix| image.starts_with(prefix))
        {
            return Ok(());
        }
        decide_name("templates.images", "build on the image", images, image)
    }

    pub(super) fn decide_platform(&self, need: PlatformNeed<'_>) -> Result<()> {
        let grant = &self.platform;
        let switch = |is_on: bool, key, act| {
            is_on.then_some(()).ok_or_else(|| needs_line(key, act, &true.into()))
        };
        match need {
            PlatformNeed::Secret(name) => {
                decide_name("platform.secrets", "use the platform secret", &grant.secrets, name)
            }
            PlatformNeed::HeaderRules => {
                switch(grant.header_rules, "platform.header-rules", "set header rules")
            }
            PlatformNeed::Audience(name) => decide_name(
                "platform.audiences",
                "get an identity token for the audience",
                &grant.audiences,
                name,
            ),
            PlatformNeed::Proxy(url) => {
                decide_name("platform.proxies", "use the proxy", &grant.proxies, url)
            }
            PlatformNeed::Mcp => switch(grant.mcp, "platform.mcp", "open an MCP endpoint"),
            PlatformNeed::VendorOption(name) => decide_name(
                "platform.vendor-options",
                "set the vendor option",
                &grant.vendor_options,
                name,
            ),
        }
    }

    pub(super) fn decide_account(&self, area: AccountArea, writes: bool) -> Result<()> {
        let (key, verb, granted) = if writes {
            ("account.write", "change the account's", &self.account.write)
        } else {
            ("account.read", "read the account's", &self.account.read)
        };
        let name = |area: &AccountArea| area.feature().trim_start_matches("account.").to_owned();
        decide_name(key, verb, &granted.iter().map(name).collect::<Vec<_>>(), &name(&area))
    }
}
