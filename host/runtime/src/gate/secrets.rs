//! The gate for secrets that enter a sandbox. Each way in is a grant of its own.

use sandplug_sandbox::{Failure, Result, git::Credential};

use super::{Gate, SandboxHandle};
use crate::policy::{Exposure, Need};

impl Gate {
    /// The value, for a variable.
    pub(crate) async fn secret_for_env(&self, name: &str) -> Result<String> {
        self.admit("secrets.env", Need::Secret(name, Exposure::Env), None, &name).await?;
        self.given.secrets.value(name).map(Into::into)
    }

    pub(crate) async fn git_credential(
        &self,
        sandbox: &SandboxHandle,
        name: &str,
        is_stored: bool,
    ) -> Result<Credential> {
        let (action, exposure) = if is_stored {
            ("secrets.git-store", Exposure::GitStore)
        } else {
            ("secrets.git", Exposure::Git)
        };
        self.admit(action, Need::Secret(name, exposure), Some(sandbox.id()), &name).await?;
        let git = self.policy.secrets.get(name).and_then(|secret| secret.git.as_ref());
        let git = git.ok_or_else(|| Failure::invalid("git.credential", "it is not for git"))?;
        Credential::new(git.host.clone(), &git.username, self.given.secrets.value(name)?)
    }
}
