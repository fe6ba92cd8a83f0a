//! The grants that a sandbox goes on using after its creation.
//!
//! They are stored with what is kept, so that a later policy can decide on them again.

use serde::{Deserialize, Serialize};

use super::{Need, PlatformNeed};
use crate::ownership::Kind;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LastingGrant {
    Template(String),
    /// One that the plugin has built.
    BuiltTemplate,
    PublicPorts,
    WakeOnRequest,
    Volumes,
    PlatformSecret(String),
    HeaderRules,
    Audience(String),
    Proxy(String),
    VendorOption(String),
}

pub(crate) type LastingGrants = std::collections::BTreeSet<LastingGrant>;

impl LastingGrant {
    pub(crate) fn need(&self) -> Need<'_> {
        match self {
            Self::Template(name) => Need::Template(name),
            Self::BuiltTemplate => Need::Use(Kind::Template),
            Self::PublicPorts => Need::PublicPorts,
            Self::WakeOnRequest => Need::WakeOnRequest,
            Self::Volumes => Need::Use(Kind::Volume),
            Self::PlatformSecret(name) => Need::Platform(PlatformNeed::Secret(name)),
            Self::HeaderRules => Need::Platform(PlatformNeed::HeaderRules),
            Self::Audience(name) => Need::Platform(PlatformNeed::Audience(name)),
            Self::Proxy(url) => Need::Platform(PlatformNeed::Proxy(url)),
            Self::VendorOption(name) => Need::Platform(PlatformNeed::VendorOption(name)),
        }
    }

    /// Whether it is for the sandbox's files, and so passes on to a snapshot.
    pub(crate) fn is_for_files(&self) -> bool {
        matches!(self, Self::Template(_) | Self::BuiltTemplate)
    }
}
