//! A handle to one sandbox.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{
    Egress, Failure, FailureKind, Files, Ports, Processes, Result, Sandbox, SandboxInfo,
    async_trait,
};

use super::{
    TEMPLATE, blocking,
    files::LocalFiles,
    link::{Link, PATIENCE, unexpected},
    namespace::Namespace,
    network::Networking,
    protocol::{Description, Reply, Request},
    store::Slot,
};

#[derive(Clone)]
pub(super) struct LocalSandbox {
    slot: Slot,
    pub(super) link: Arc<Link>,
    pub(super) env: Arc<[(String, String)]>,
    pub(super) network: Arc<Networking>,
}

impl LocalSandbox {
    pub(super) fn new(slot: Slot, link: Link, env: Vec<(String, String)>) -> Self {
        let link = Arc::new(link);
        let network = Arc::new(Networking::new(Namespace::new(Arc::clone(&link))));
        Self { slot, link, env: env.into(), network }
    }

    /// Blocks until its processes and its folder are gone.
    pub(super) fn end(&self) -> io::Result<()> {
        self.link.kill()?;
        if !self.link.ends_within(PATIENCE) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.slot.remove()
    }
}

#[async_trait]
impl Sandbox for LocalSandbox {
    fn id(&self) -> &str {
        self.link.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        match self.link.send(&Request::Describe).await?.reply().await? {
            Reply::Described { description } => Ok(info(self.id(), &description)),
            other => Err(unexpected(other)),
        }
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        if lifetime.is_zero() {
            return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
        }
        self.link.order(&Request::Expire { at_millis: millis_from_now(lifetime) }).await.map(drop)
    }

    async fn destroy(&self) -> Result<()> {
        let sandbox = self.clone();
        blocking(move || sandbox.end()).await.map_err(|error| {
            let message = format!("cannot destroy sandbox {}: {error}", self.id());
            Failure::new(FailureKind::Failed, "local.destroy", message)
        })?;
        self.network.sandbox_ended();
        Ok(())
    }

    fn egress(&self) -> Result<&dyn Egress> {
        Ok(&*self.network)
    }

    fn ports(&self) -> Result<&dyn Ports> {
        Ok(&*self.network)
    }

    fn processes(&self) -> Result<&dyn Processes> {
        Ok(self)
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        user_name(user)?;
        Ok(Arc::new(LocalFiles::new(Arc::clone(&self.link))))
    }
}

/// The two users differ in name only.
pub(super) fn user_name(user: Option<&str>) -> Result<&str> {
    match user.unwrap_or("user") {
        name @ ("user" | "root") => Ok(name),
        name => {
            let message = format!("there is no user `{name:.64}`; use `user` or `root`");
            Err(Failure::invalid("user.unknown", message))
        }
    }
}

pub(super) fn info(id: &str, description: &Description) -> SandboxInfo {
    let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let (created_at, expires_at) =
        (time(description.created_at_millis), time(description.expires_at_millis));
    let mut info = SandboxInfo::new(id, TEMPLATE, created_at, expires_at);
    info.labels = description.labels.iter().cloned().collect();
    info.size.cpus = description.cpus;
    info
}

pub(super) fn millis_from_now(delay: Duration) -> u64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(delay))
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
