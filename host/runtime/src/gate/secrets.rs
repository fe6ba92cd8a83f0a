//! The gate for secrets that enter a sandbox or go to the provider. Each way is a grant of its own.

use sandplug_sandbox::{
    Failure, Placeholder, ProxyLogin, Result, SecretString, feature, git::Credential,
};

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
        let git = git.ok_or_else(|| {
            Failure::invalid("git.credential", "the secret has no `git` setting in the policy")
        })?;
        let value = self.gate.given.secrets.value(name)?;
        let credential = Credential::new(git.host.clone(), &git.username, value)?;
        if is_stored || !self.gate.sandboxes().supports(feature::OUTBOUND_PLACEHOLDERS) {
            return Ok(credential);
        }
        self.gate.wait(credential.behind_placeholder(sandbox.0.egress()?)).await
    }

    /// What each sandbox of the instance gets: those that are both granted and requested.
    pub(super) fn placeholders(self) -> Vec<Placeholder> {
        let granted = self.gate.policy.secrets.iter().filter_map(|(name, secret)| {
            let grant = secret.placeholder.as_ref()?;
            self.gate.decide(Need::Secret(name, Exposure::Placeholder)).ok()?;
            let value = self.gate.given.secrets.value(name).ok()?;
            Some(Placeholder::new(&grant.variable, grant.host.clone(), &grant.header, value))
        });
        granted.collect()
    }

    /// The same without their values, as they are stored with a kept sandbox.
    pub(super) fn placeholders_as_text(self) -> Vec<String> {
        let describe = |it: Placeholder| format!("{} {} {}", it.variable, it.origin, it.header);
        self.placeholders().into_iter().map(describe).collect()
    }

    /// Replaces a sandbox's placeholders with the instance's.
    pub(super) async fn give_placeholders(self, sandbox: &SandboxHandle) -> Result<()> {
        self.audit_placeholders(Some(sandbox.id()))?;
        sandbox.0.egress()?.set_placeholders(&self.placeholders()).await
    }

    pub(super) fn audit_placeholders(self, sandbox: Option<&str>) -> Result<()> {
        let record =
            |it: &String| self.gate.trail().record("secrets.placeholder", sandbox, it, None);
        self.placeholders_as_text().iter().try_for_each(record)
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
