//! Paths inside a sandbox.

use std::{fmt, str::FromStr};

use crate::{Failure, Result};

const HOME: &str = "/home/user";
const MAX_BYTES: usize = 4095;

/// An absolute path inside a sandbox, with no `.`, `..` or doubled slash.
///
/// A policy and a provider both see this form, so they cannot disagree about
/// which path was meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SandboxPath(String);

impl SandboxPath {
    /// Normalises a path. A relative one, or one that starts with `~/`, is under the home folder.
    ///
    /// An empty path is refused: some providers would take it for the home folder.
    pub fn parse(text: &str) -> Result<Self> {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                Self::home().join(&format!(".{rest}"))
            }
            _ => Self::home().join(text),
        }
    }

    /// `/`.
    pub fn root() -> Self {
        Self("/".into())
    }

    /// `/home/user`, where commands start.
    pub fn home() -> Self {
        Self(HOME.into())
    }

    /// Resolves `text` against this path. It may be absolute, or climb with `..`.
    pub fn join(&self, text: &str) -> Result<Self> {
        let refuse = |reason: &str| Err(Failure::invalid("path.invalid", reason));
        if text.is_empty() {
            return refuse("the path is empty; write `.` for the home folder");
        }
        if text.contains('\0') {
            return refuse("a path cannot hold a NUL byte");
        }
        let base = if text.starts_with('/') { "" } else { self.0.trim_end_matches('/') };
        if base.len() + text.len() > MAX_BYTES {
            return refuse("a path cannot be longer than 4,095 bytes");
        }

        let mut path = base.to_owned();
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                name => path.extend(["/", name]),
            }
        }
        Ok(if path.is_empty() { Self::root() } else { Self(path) })
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The last part, which is empty for `/`.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that holds it, which `/` lacks.
    pub fn parent(&self) -> Option<Self> {
        match self.0.rsplit_once('/')? {
            (_, "") => None,
            ("", _) => Some(Self::root()),
            (parent, _) => Some(Self(parent.into())),
        }
    }

    /// What follows `base`, if this is `base` or lies under it.
    pub fn relative_to(&self, base: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(base.0.trim_end_matches('/'))?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl FromStr for SandboxPath {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for SandboxPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
