//! What each version of envd can do. A sandbox has the one that its template was built with.

use sandplug_sandbox::{Failure, FailureKind, Result};
use semver::Version;

use super::Envd;
use crate::http::malformed;

const OLDEST: Version = Version::new(0, 1, 0);

#[derive(Clone, Copy)]
pub(crate) enum Feature {
    ClosedStdin,
    CloseStdin,
    OctetStream,
    Metadata,
}

impl Feature {
    fn since(self) -> (Version, &'static str) {
        match self {
            Self::ClosedStdin => (Version::new(0, 3, 0), "a command with no stdin"),
            Self::CloseStdin => (Version::new(0, 5, 2), "closing stdin"),
            Self::OctetStream => (Version::new(0, 5, 7), "a raw or compressed upload"),
            Self::Metadata => (Version::new(0, 6, 2), "file metadata"),
        }
    }
}

impl Envd {
    pub(crate) fn version(&self) -> &Version {
        &self.shared.version
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        *self.version() >= feature.since().0
    }

    pub(crate) fn require(&self, feature: Feature) -> Result<()> {
        let (needed, what) = feature.since();
        if self.has(feature) { Ok(()) } else { Err(too_old(what, &needed, self.version())) }
    }
}

pub(super) fn parse(text: &str) -> Result<Version> {
    let version =
        Version::parse(text).map_err(|_| malformed("an envd version in an unexpected format"))?;
    if version < OLDEST { Err(too_old("this client", &OLDEST, &version)) } else { Ok(version) }
}

fn too_old(what: &str, needed: &Version, has: &Version) -> Failure {
    let message =
        format!("{what} needs envd {needed}, but the sandbox has {has}; rebuild its template");
    Failure::new(FailureKind::Unsupported, "envd.too-old", message)
}
