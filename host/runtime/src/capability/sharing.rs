//! `sharing`: letting others into a sandbox.

use std::time::Duration;

use sandplug_sandbox::{AccessToken, Failure, Result, SandboxPath, SignedUrl, TokenSpec};
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, seconds, unix_millis, wit::sharing as wit};
use crate::gate::{FileAction, SandboxHandle};

pub type TokenDraft = Draft<TokenSpec>;

impl wit::Host for InstanceState {
    async fn download_url(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        path: String,
        lifetime_seconds: u32,
    ) -> HostResult<wit::SignedUrl> {
        let (path, lifetime) = (SandboxPath::parse(&path)?, lifetime(seconds(lifetime_seconds))?);
        let action = FileAction::read("sharing.download-url", &path);
        let sharing =
            self.gate.sharing().share_file(self.table.get(&sandbox)?, action, lifetime).await?;
        Ok(self.gate.wait(sharing.download_url(&path, lifetime)).await?.into())
    }

    async fn upload_url(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        path: String,
        lifetime_seconds: u32,
    ) -> HostResult<wit::SignedUrl> {
        let (path, lifetime) = (SandboxPath::parse(&path)?, lifetime(seconds(lifetime_seconds))?);
        let action = FileAction::write("sharing.upload-url", &path);
        let sharing =
            self.gate.sharing().share_file(self.table.get(&sandbox)?, action, lifetime).await?;
        Ok(self.gate.wait(sharing.upload_url(&path, lifetime)).await?.into())
    }

    async fn signed_port_url(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        port: u16,
        lifetime_seconds: u32,
    ) -> HostResult<wit::SignedUrl> {
        let lifetime = lifetime(seconds(lifetime_seconds))?;
        Ok(self.gate.sharing().share_port(self.table.get(&sandbox)?, port, lifetime).await?.into())
    }

    async fn revoke_urls(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.sharing().revoke_urls(self.table.get(&sandbox)?).await?)
    }

    async fn create_token(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        options: Resource<TokenDraft>,
    ) -> HostResult<wit::AccessToken> {
        let mut spec = self.take(options)?;
        lifetime(spec.lifetime)?;
        spec.ports.sort_unstable();
        spec.ports.dedup();
        let AccessToken { token, url, expires_at, .. } =
            self.gate.sharing().create_token(self.table.get(&sandbox)?, &spec).await?;
        Ok(wit::AccessToken { token, url, expires_at_millis: unix_millis(expires_at) })
    }
}

impl wit::HostTokenOptions for InstanceState {
    async fn new(&mut self, lifetime_seconds: u32) -> wasmtime::Result<Resource<TokenDraft>> {
        let mut spec = TokenSpec::default();
        spec.lifetime = seconds(lifetime_seconds);
        self.draft(spec, 0)
    }

    async fn allow_processes(&mut self, options: Resource<TokenDraft>) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.processes = true)
    }

    async fn allow_files(&mut self, options: Resource<TokenDraft>) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.files = true)
    }

    async fn allow_port(
        &mut self,
        options: Resource<TokenDraft>,
        port: u16,
    ) -> wasmtime::Result<()> {
        self.amend(&options, size_of::<u16>(), |spec| spec.ports.push(port))
    }

    async fn drop(&mut self, options: Resource<TokenDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

/// To some platforms zero means for ever, which would pass any `sharing.max-lifetime`.
fn lifetime(lifetime: Duration) -> Result<Duration> {
    if lifetime.is_zero() {
        return Err(Failure::invalid("sharing.lifetime", "a lifetime must be more than zero"));
    }
    Ok(lifetime)
}

impl From<SignedUrl> for wit::SignedUrl {
    fn from(SignedUrl { url, expires_at, .. }: SignedUrl) -> Self {
        Self { url, expires_at_millis: unix_millis(expires_at) }
    }
}
