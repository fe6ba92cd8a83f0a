//! The engines that a test can start.

use std::env;

use super::TEST_ENGINE;

/// Which engine, and whether it runs as root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `docker`. It has the runtime `runsc` if this machine does.
    Docker,
    /// `podman`
    Podman,
    /// `rootless-docker`
    RootlessDocker,
    /// `rootless-podman`
    RootlessPodman,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 4] =
        [Self::Docker, Self::Podman, Self::RootlessDocker, Self::RootlessPodman];

    /// The one that [`TEST_ENGINE`] names. Docker, if that is unset or holds an address.
    pub fn chosen() -> Self {
        let Some(name) = env::var(TEST_ENGINE).ok().filter(|it| !it.contains("://")) else {
            return Self::Docker;
        };
        let known = Self::ALL.into_iter().find(|kind| kind.name() == name);
        known.unwrap_or_else(|| {
            panic!("{TEST_ENGINE} must be an address or one of {:?}", Self::ALL.map(Self::name))
        })
    }

    /// As [`TEST_ENGINE`] takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::RootlessDocker => "rootless-docker",
            Self::RootlessPodman => "rootless-podman",
        }
    }

    /// A script that succeeds on a machine where a test can start it.
    pub(super) fn probe(self) -> String {
        let programs = match self {
            Self::Docker => "dockerd",
            Self::Podman => "podman",
            Self::RootlessDocker => "dockerd rootlesskit newuidmap",
            Self::RootlessPodman => "podman newuidmap",
        };
        format!(
            "PATH=$PATH:/usr/sbin:/sbin; [ $(id -u) = 0 ] && \
             for it in {programs} docker curl ip; do command -v $it || exit; done"
        )
    }
}
