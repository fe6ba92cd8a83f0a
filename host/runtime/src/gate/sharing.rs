//! The gate for signed URLs and tokens. The trail records what each opens, never the credential.

use std::time::Duration;

use humantime::format_duration;
use sandplug_sandbox::{AccessToken, Result, SandboxPath, Sharing, SignedUrl, TokenSpec};

use super::{FileAction, SandboxHandle, views::SharingGate};
use crate::policy::{Credential, Need};

impl SharingGate<'_> {
    /// The way to sign a URL that does `action` for `lifetime`.
    pub(crate) async fn share_file<'a>(
        self,
        sandbox: &'a SandboxHandle,
        action: FileAction<'_>,
        lifetime: Duration,
    ) -> Result<&'a dyn Sharing> {
        let needs = [Need::Share(Credential::FileUrl, lifetime)];
        let mut decision = self.decide_sharing(sandbox, &needs).await?;
        if decision.is_ok() {
            decision = self.gate.files().decide_file(sandbox, None, action).await?;
        }
        let target = format!("{} for {}", action.path, format_duration(lifetime));
        self.gate.conclude(action.name, decision, Some(sandbox.id()), &target).await?;
        sandbox.0.sharing()
    }

    pub(crate) async fn share_port(
        self,
        sandbox: &SandboxHandle,
        port: u16,
        lifetime: Duration,
    ) -> Result<SignedUrl> {
        let needs = [Need::Share(Credential::PortUrl, lifetime), Need::Ports];
        let decision = self.decide_sharing(sandbox, &needs).await?;
        let target = format!("{port} for {}", format_duration(lifetime));
        self.gate.conclude("sharing.port-url", decision, Some(sandbox.id()), &target).await?;
        self.gate.wait(sandbox.0.sharing()?.port_url(port, lifetime)).await
    }

    pub(crate) async fn revoke_urls(self, sandbox: &SandboxHandle) -> Result<()> {
        self.gate.admit_change("sharing.revoke", Need::Sharing, sandbox, "").await?;
        self.gate.wait(sandbox.0.sharing()?.revoke_urls()).await
    }

    /// No rule of the policy binds a token, so the plugin must have all that one allows.
    pub(crate) async fn create_token(
        self,
        sandbox: &SandboxHandle,
        spec: &TokenSpec,
    ) -> Result<AccessToken> {
        let root = SandboxPath::root();
        let mut needs = vec![Need::Share(Credential::Token, spec.lifetime)];
        let mut scopes = Vec::new();
        if spec.processes {
            needs.extend([Need::Processes, Need::Terminals]);
            scopes.push("processes".into());
        }
        if spec.files {
            needs.extend([Need::ReadFile(&root), Need::WriteFile(&root)]);
            scopes.push("files".into());
        }
        if !spec.ports.is_empty() {
            needs.push(Need::Ports);
            scopes.extend(spec.ports.iter().map(|port| format!("port {port}")));
        }
        let decision = self.decide_sharing(sandbox, &needs).await?;
        let target = format!("[{}] for {}", scopes.join(", "), format_duration(spec.lifetime));
        self.gate.conclude("sharing.token", decision, Some(sandbox.id()), &target).await?;
        self.gate.wait(sandbox.0.sharing()?.access_token(spec)).await
    }

    /// Fails itself if the sandbox is no longer the instance's.
    async fn decide_sharing(
        self,
        sandbox: &SandboxHandle,
        needs: &[Need<'_>],
    ) -> Result<Result<()>> {
        let is_ours = self.gate.ownership(sandbox).await?.refuse_lent();
        Ok(is_ours.and_then(|()| needs.iter().try_for_each(|&need| self.gate.decide(need))))
    }
}
