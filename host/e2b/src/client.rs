//! The client: creating, finding and ending an account's sandboxes.

use std::{collections::HashSet, fmt, hash::BuildHasher, sync::Arc, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use reqwest::Method;
use sandplug_sandbox::{
    Failure, FailureKind, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, Size,
    async_trait, feature,
};
use serde_json::json;

use crate::{
    E2bBuilder, E2bSandbox, Filter,
    api::{
        Answer, Api,
        wire::{self, Access, Record},
    },
    http::malformed,
};

/// A listing of more is taken to be endless.
const MAX_PAGES: usize = 10_000;
/// For a listing that is collected, and not streamed.
const MAX_COLLECTED: usize = 100_000;

/// A client for one E2B account and region. Clones share their connections.
#[derive(Clone)]
pub struct E2b {
    pub(crate) api: Api,
}

impl E2b {
    /// A client by the variables that E2B's own SDKs read: `E2B_API_KEY`, `E2B_DOMAIN` and the rest.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// A client with settings of its own, over those variables.
    pub fn builder() -> E2bBuilder {
        E2bBuilder::default()
    }

    /// The same client with another [request timeout](E2bBuilder::request_timeout), for one call or many.
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self { api: Api { timeout, ..self.api.clone() } }
    }

    /// Creates a sandbox. Retries carry one idempotency key, so they never create a second.
    ///
    /// It reaches only what `spec.network` lists (`0.0.0.0/0` is everything), and its ports are
    /// private. Dropping the future can leave it to run until it expires.
    pub async fn create_sandbox(&self, spec: &SandboxSpec) -> Result<E2bSandbox> {
        spec.check()?;
        if spec.size.disk_mib.is_some() {
            return Err(Failure::unsupported(feature::SANDBOX_DISK, "its template sets the disk"));
        }
        let request = self.api.request(Method::POST, "/v2/sandboxes");
        let request =
            request.header("idempotency-key", random_key()?).json(&wire::new_sandbox(spec));
        let access: Access = self
            .api
            .find(request)
            .await?
            .ok_or_else(|| {
                let message =
                    format!("E2B has no template `{:.128}` for this account", spec.template);
                Failure::new(FailureKind::NotFound, "template.not-found", message)
            })?
            .json()?;

        let id = access.id.clone();
        let checked = async {
            let sandbox = E2bSandbox::new(self.clone(), access)?;
            if spec.max_size != Size::default() {
                check_ceilings(sandbox.info().await?.size, spec.max_size)?;
            }
            Ok(sandbox)
        };
        let checked = checked.await;
        if checked.is_err() {
            let _ = self.kill(&id).await;
        }
        checked
    }

    /// Connects to a sandbox, and resumes it if it is paused.
    ///
    /// It then lasts at least `lifetime` from now, which E2B defaults to five minutes.
    /// [`Provider::open`] finds one without changing anything.
    pub async fn connect(&self, id: &str, lifetime: Option<Duration>) -> Result<E2bSandbox> {
        let path = format!("/v2{}/connect", sandbox_path(id)?);
        let body = wire::without_nulls(json!({ "timeout": lifetime.map(wire::seconds) }));
        let answer = self.api.find(self.api.request(Method::POST, &path).json(&body)).await?;
        E2bSandbox::new(self.clone(), answer.ok_or_else(|| Failure::no_such_sandbox(id))?.json()?)
    }

    /// Describes a sandbox.
    pub async fn info(&self, id: &str) -> Result<SandboxInfo> {
        Ok(self.get(id).await?.json::<Record>()?.into())
    }

    /// Destroys a sandbox, running or paused, and returns whether there was one.
    pub async fn kill(&self, id: &str) -> Result<bool> {
        let Ok(path) = sandbox_path(id) else { return Ok(false) };
        Ok(self.api.find(self.api.request(Method::DELETE, &path)).await?.is_some())
    }

    /// The account's sandboxes. Each page is fetched when the stream reaches it.
    pub fn sandboxes(&self, filter: &Filter) -> BoxStream<'static, Result<SandboxInfo>> {
        let start = Pages {
            api: self.api.clone(),
            filter: filter.clone(),
            cursor: None,
            seen: HashSet::new(),
        };
        let pages = stream::try_unfold(Some(start), |pages| async {
            let Some(mut pages) = pages else { return Result::<_>::Ok(None) };
            let page = stream::iter(pages.fetch().await?).map(|record| Ok(record.into()));
            Ok(Some((page, pages.cursor.is_some().then_some(pages))))
        });
        pages.try_flatten().boxed()
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Answer> {
        let answer = self.api.find(self.api.request(Method::GET, &sandbox_path(id)?)).await?;
        answer.ok_or_else(|| Failure::no_such_sandbox(id))
    }
}

#[async_trait]
impl Provider for E2b {
    fn name(&self) -> &'static str {
        "e2b"
    }

    fn supports(&self, name: &str) -> bool {
        matches!(
            name,
            feature::PROCESSES
                | feature::PROCESSES_USER
                | feature::TERMINALS
                | feature::FILES
                | feature::FILES_USER
                | feature::FILES_WATCH
                | feature::SANDBOX_CPUS
                | feature::SANDBOX_MEMORY
                | feature::SANDBOX_NETWORK
        )
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(self.create_sandbox(spec).await?))
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(E2bSandbox::new(self.clone(), self.get(id).await?.json()?)?))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        let mut filter = Filter::default();
        filter.labels.clone_from(labels);
        let mut found: Vec<_> =
            self.sandboxes(&filter).take(MAX_COLLECTED + 1).try_collect().await?;
        if found.len() > MAX_COLLECTED {
            let message = "more than 100,000 sandboxes match; narrow the labels";
            return Err(Failure::new(FailureKind::Limit, "sandbox.too-many", message));
        }
        // Callers destroy what this returns, so a server that ignored the filter must not matter.
        found.retain(|info| info.has_labels(labels));
        Ok(found)
    }
}

impl fmt::Debug for E2b {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("E2b").field("domain", &self.api.config.domain).finish_non_exhaustive()
    }
}

struct Pages {
    api: Api,
    filter: Filter,
    cursor: Option<String>,
    /// Hashes of the cursors so far.
    seen: HashSet<u64>,
}

impl Pages {
    async fn fetch(&mut self) -> Result<Vec<Record>> {
        let mut query = self.filter.query()?;
        if let Some(cursor) = self.cursor.take() {
            if !self.seen.insert(self.seen.hasher().hash_one(&cursor))
                || self.seen.len() > MAX_PAGES
            {
                return Err(malformed("pages that repeat or never end"));
            }
            query.push(("nextToken", cursor));
        }
        let answer =
            self.api.send(self.api.request(Method::GET, "/v2/sandboxes").query(&query)).await?;
        self.cursor.clone_from(&answer.next_token);
        answer.json()
    }
}

/// An id goes into paths, headers and host names, so one that E2B can't have issued goes nowhere.
pub(crate) fn sandbox_path(id: &str) -> Result<String> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    if (1..=64).contains(&id.len()) && id.bytes().all(plain) {
        Ok(format!("/sandboxes/{id}"))
    } else {
        Err(Failure::no_such_sandbox(id))
    }
}

fn random_key() -> Result<String> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| {
        Failure::new(FailureKind::Failed, "provider.random", format!("no randomness: {error}"))
    })?;
    Ok(hex::encode(key))
}

/// A template's size is known only once a sandbox has been made from it.
fn check_ceilings(size: Size, ceilings: Size) -> Result<()> {
    for (what, size, ceiling) in [
        ("processors", size.cpus, ceilings.cpus),
        ("MiB of memory", size.memory_mib, ceilings.memory_mib),
        ("MiB of disk", size.disk_mib, ceilings.disk_mib),
    ] {
        if let Some(ceiling) = ceiling.filter(|&ceiling| size.is_none_or(|size| size > ceiling)) {
            let message = format!(
                "the template has more than {ceiling} {what}; \
                 ask for a size, use a smaller template, or raise the ceiling"
            );
            return Err(Failure::new(FailureKind::Limit, "sandbox.size", message));
        }
    }
    Ok(())
}
