//! Signed URLs for files. E2B has none for ports, and cannot revoke one.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{Failure, Result, SandboxPath, Sharing, SignedUrl, async_trait};

use crate::E2bSandbox;

const MAX_LIFETIME: Duration = Duration::from_hours(7 * 24);

#[async_trait]
impl Sharing for E2bSandbox {
    async fn download_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl> {
        let end = self.end_of(lifetime).await?;
        Ok(SignedUrl::new(self.filesystem().download_url(path, Some(end))?, end))
    }

    async fn upload_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl> {
        let end = self.end_of(lifetime).await?;
        Ok(SignedUrl::new(self.filesystem().upload_url(path, Some(end))?, end))
    }
}

impl E2bSandbox {
    /// Also reads the token to sign with, which a resume may have changed.
    async fn end_of(&self, lifetime: Duration) -> Result<SystemTime> {
        if lifetime.is_zero() || lifetime > MAX_LIFETIME {
            let message = "a signed URL's lifetime must be more than zero, and at most 7 days";
            return Err(Failure::invalid("sharing.lifetime", message));
        }
        self.envd.look().await?;
        Ok(SystemTime::now() + lifetime)
    }
}
