//! Reading and writing git's settings.

use super::{Git, text};
use crate::Result;

/// The exit status for a key that is not set.
const UNSET: i32 = 1;

/// Which file a setting is in. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigScope {
    /// The repository's.
    Local,
    /// The user's.
    Global,
    /// The machine's.
    System,
}

impl ConfigScope {
    fn option(self) -> &'static str {
        match self {
            Self::Local => "--local",
            Self::Global => "--global",
            Self::System => "--system",
        }
    }
}

impl Git<'_> {
    /// A setting in one scope or, with none, the one in force.
    pub async fn config(&self, key: &str, scope: Option<ConfigScope>) -> Result<Option<String>> {
        let mut words = vec!["config", "--null"];
        words.extend(scope.map(ConfigScope::option).into_iter().chain(["--get", "--", key]));
        Ok(self.settings(&words).await?.pop())
    }

    /// Changes a setting.
    pub async fn set_config(&self, key: &str, value: &str, scope: ConfigScope) -> Result<()> {
        self.run(&["config", scope.option(), "--replace-all", "--", key, value]).await.map(drop)
    }

    /// Sets who commits.
    pub async fn set_user(&self, name: &str, email: &str, scope: ConfigScope) -> Result<()> {
        self.set_config("user.name", name, scope).await?;
        self.set_config("user.email", email, scope).await
    }

    pub(super) async fn settings(&self, words: &[&str]) -> Result<Vec<String>> {
        let output = self.attempt(&self.inside(words)).await?;
        if output.status.code == Some(UNSET) && output.stderr.is_empty() {
            return Ok(Vec::new());
        }
        Ok(text(&self.conclude(output).await?).split_terminator('\0').map(Into::into).collect())
    }
}
