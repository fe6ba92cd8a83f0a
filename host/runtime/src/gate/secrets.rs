//! The gate for secrets that enter a sandbox or go to the provider. Each way is a grant of its own.

use sandplug_sandbox::{Failure, ProxyLogin, Result, SecretString, git::Credential};

use super::{SandboxHandle, views::SecretGate};
use crate::policy::{Exposure, Need};

impl SecretGate<'_> {
    /// The value, for a variable.
    pub(crate) async fn for_env(self, name: &str) -> Result<String> {
        self.gate.admit("secrets.env", Need::Secret(name, Exposure::Env), None, &name).await?;
        self.gate.given.secrets.value(name).map(Into::into)
    }

    pub(crate) async fn git_credential(
        self,
        sandbox: &SandboxHandle,
        name: &str,
        is_stored: bool,
    ) -> Result<Credential> {
        let (action, exposure) = if is_stored {
            ("secrets.git-store", Exposure::GitStore)
        } else {
            ("secrets.git", Exposure::Git)
        };
        self.gate.admit(action, Need::Secret(name, exposure), Some(sandbox.id()), &name).await?;
        let git = self.gate.policy.secrets.get(name).and_then(|secret| secret.git.as_ref());
        let git = git.ok_or_else(|| Failure::invalid("git.credential", "it is not for git"))?;
        Credential::new(git.host.clone(), &git.username, self.gate.given.secrets.value(name)?)
    }

    /// The value of a secret of the host's, for the provider to keep.
    pub(crate) async fn for_platform(self, name: &str) -> Result<SecretString> {
        self.gate
            .admit("secrets.platform", Need::Secret(name, Exposure::Platform), None, &name)
            .await?;
        self.gate.given.secrets.value(name).map(Into::into)
    }

    pub(crate) async fn proxy_login(self, name: String) -> Result<ProxyLogin> {
        if self.gate.policy.secrets.contains_key(&name) {
            return self.for_platform(&name).await.map(ProxyLogin::Given);
        }
        Ok(ProxyLogin::PlatformSecret(name))
    }
}
