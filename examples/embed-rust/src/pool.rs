//! A provider of the embedder's own: it deals sandboxes out over others, such as several regions.
//!
//! Pass it to `HostBuilder::provider`. `tests/examples.rs` runs the conformance suite on it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use sandplug::sandbox::{
    Failure, FailureKind, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, async_trait,
    feature,
};

/// Providers of one kind, which take turns.
pub struct Pool {
    members: Vec<Box<dyn Provider>>,
    turn: AtomicUsize,
}

impl Pool {
    /// Their ids must not clash.
    pub fn new(members: Vec<Box<dyn Provider>>) -> Self {
        Self { members, turn: AtomicUsize::new(0) }
    }
}

#[async_trait]
impl Provider for Pool {
    fn name(&self) -> &'static str {
        "pool"
    }

    fn supports(&self, name: &str) -> bool {
        // A snapshot, a volume, a template or a secret would exist on one member only.
        let is_stored = [feature::SNAPSHOTS, feature::VOLUMES, feature::TEMPLATES, "account."]
            .iter()
            .any(|it| name.starts_with(it));
        // So would an image, which is where local sandboxes have separate users.
        !is_stored
            && name != feature::SEPARATE_USERS
            && self.members.iter().all(|member| member.supports(name))
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        spec.require(|name| self.supports(name))?;
        let turn = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(self.members.len());
        match turn.and_then(|turn| self.members.get(turn)) {
            Some(member) => member.create(spec).await,
            None => Err(Failure::invalid("pool.empty", "the pool has no members")),
        }
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        for member in &self.members {
            match member.open(id).await {
                Err(failure) if failure.kind() == FailureKind::NotFound => {}
                found => return found,
            }
        }
        Err(Failure::no_such_sandbox(id))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        let mut all = Vec::new();
        for member in &self.members {
            all.extend(member.list(labels).await?);
        }
        all.sort_by_key(|sandbox| sandbox.created_at);
        Ok(all)
    }
}
