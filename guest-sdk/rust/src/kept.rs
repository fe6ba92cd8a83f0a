//! Sandboxes that outlive the instance, and are found again by key.

use std::time::Duration;

use crate::{Failure, Sandbox, SandboxOptions, host::kept, time::millis};

impl Sandbox {
    /// The keys that its scope keeps sandboxes under, in order, those of lost ones included.
    pub fn keys() -> Result<Vec<String>, Failure> {
        Ok(kept::list_keys()?)
    }
}

impl SandboxOptions {
    /// Resumes the sandbox that is kept under `key`, or creates one, runs `setup` and keeps it.
    ///
    /// However many callers race, one creates it, and none sees it before `setup` has succeeded.
    /// One that has ended fails as `sandbox.lost`, until [`Claim::forget`].
    ///
    /// ```no_run
    /// # use sandplug_guest::{Result, Sandbox};
    /// # fn main() -> Result<()> {
    /// let sandbox = Sandbox::options()
    ///     .get_or_create("chat-1", |new| Ok(new.files().write("notes.md", "# Notes")?))?;
    /// # Ok(()) }
    /// ```
    pub fn get_or_create(
        &self,
        key: &str,
        setup: impl FnOnce(&Sandbox) -> crate::Result<()>,
    ) -> Result<Sandbox, Failure> {
        let claim = Claim::new(key)?;
        if let Some(sandbox) = claim.existing()? {
            sandbox.resume()?;
            return Ok(sandbox);
        }
        let sandbox = self.create()?;
        if let Err(failure) =
            setup(&sandbox).map_err(Failure::from).and_then(|()| claim.keep(&sandbox))
        {
            // The first failure is the one to report, and the instance's end destroys it anyway.
            let _ = sandbox.destroy();
            return Err(failure);
        }
        Ok(sandbox)
    }
}

/// The sole right to a key, among all instances and processes that share the state store.
///
/// Keys are private to the scope: the plugin's name and the tenant. A claim ends when it is
/// dropped, and at the end of the tool call.
#[derive(Debug)]
pub struct Claim(kept::Claim);

impl Claim {
    /// Claims a key of up to 128 bytes, waiting for as long as the call may take.
    pub fn new(key: &str) -> Result<Self, Failure> {
        Self::within(key, Duration::MAX)
    }

    /// Claims a key. If another holds it after `timeout`, or this instance does: `claim.held`.
    pub fn within(key: &str, timeout: Duration) -> Result<Self, Failure> {
        Ok(Self(kept::claim_key(key, millis(timeout))?))
    }

    /// The sandbox under the key, if there is one. It may be resting.
    ///
    /// One that has ended fails as `sandbox.lost`, until it is forgotten or replaced.
    pub fn existing(&self) -> Result<Option<Sandbox>, Failure> {
        Ok(self.0.existing()?.map(Sandbox::new))
    }

    /// Keeps one of the instance's own sandboxes under the key, and destroys what was there.
    pub fn keep(&self, sandbox: &Sandbox) -> Result<(), Failure> {
        Ok(self.0.keep(&sandbox.0)?)
    }

    /// Destroys the sandbox under the key, if there is one, and frees the key.
    pub fn forget(&self) -> Result<(), Failure> {
        Ok(self.0.forget()?)
    }
}
