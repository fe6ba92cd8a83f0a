//! The kinds of thing that can be owned or kept.

/// What a provider holds for an instance or a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A sandbox.
    Sandbox,
    /// A snapshot.
    Snapshot,
    /// A volume.
    Volume,
    /// A template.
    Template,
}

impl Kind {
    /// Its name, in the singular.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox",
            Self::Snapshot => "snapshot",
            Self::Volume => "volume",
            Self::Template => "template",
        }
    }

    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::Sandbox => "sandboxes",
            Self::Snapshot => "snapshots",
            Self::Volume => "volumes",
            Self::Template => "templates",
        }
    }
}
