//! Trying a provider in the user's own account or engine, for a table that is fit for a bug report.

use std::{
    fmt::Write as _,
    io::{Write, stderr},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::join_all};
use sandplug::{
    docker::Docker,
    labels::OWNER,
    sandbox::{self, Failure, FailureKind, Labels, Provider, Sandbox, SandboxSpec, StallDetector},
};
use tokio::time::timeout;

use super::checks::{CHECKS, Subject};
use crate::{
    exit::{Result, Stop, both},
    image::show_progress,
    interrupt::Interrupt,
    print,
};

/// Whatever can't be cleaned up ends after this.
pub(super) const LIFETIME: Duration = Duration::from_mins(10);
const STEP_TIME: Duration = Duration::from_secs(90);
const LABEL: &str = "sandplug.doctor";

/// What all that a trial makes is known by, so that even what is cut short can be found again.
pub(super) struct Trial {
    pub(super) provider: Arc<dyn Provider>,
    /// Starts the names of its snapshots and volumes.
    pub(super) name: String,
}

impl Trial {
    pub(super) fn spec(&self) -> SandboxSpec {
        let mut spec = SandboxSpec::default().lifetime(LIFETIME);
        spec.max_age =
            self.provider.supports(sandbox::feature::LIFECYCLE_RETENTION).then_some(LIFETIME);
        spec.label(OWNER, "sandplug").label(LABEL, &self.name)
    }

    async fn sandboxes(&self) -> sandbox::Result<Vec<String>> {
        let found = self.provider.list(&Labels::from([(LABEL.into(), self.name.clone())])).await?;
        Ok(found.into_iter().map(|info| info.id).collect())
    }

    /// `known` ones too, since a listing can lag.
    async fn clean_up(&self, known: Vec<Arc<dyn Sandbox>>) -> sandbox::Result<()> {
        let destroyed = join_all(known.iter().map(|sandbox| sandbox.destroy())).await;
        for id in self.sandboxes().await? {
            match self.provider.open(&id).await {
                Err(failure) if failure.kind() == FailureKind::NotFound => {}
                sandbox => sandbox?.destroy().await?,
            }
        }
        let (snapshots, volumes) = (self.provider.snapshots()?, self.provider.volumes()?);
        for snapshot in snapshots.list(&self.name).await? {
            snapshots.delete(&snapshot.id).await?;
        }
        for volume in unless_refused(volumes.list(&self.name).await)? {
            volumes.delete(&volume.id).await?;
        }
        destroyed.into_iter().collect()
    }
}

/// An account that may not list them has made none.
fn unless_refused<T: Default>(listed: sandbox::Result<T>) -> sandbox::Result<T> {
    match listed {
        Err(failure) if failure.kind() == FailureKind::Unauthenticated => Ok(T::default()),
        listed => listed,
    }
}

#[derive(Default)]
struct Table {
    failures: usize,
}

impl Table {
    /// Prints a step's row, and returns its result if it has one.
    async fn row<T>(
        &mut self,
        name: &str,
        step: impl Future<Output = sandbox::Result<T>>,
    ) -> Option<T> {
        let late = |_| {
            Failure::new(FailureKind::Timeout, "doctor.timeout", "the check took over 90 seconds")
        };
        let started = Instant::now();
        let outcome = timeout(STEP_TIME, step).await.map_err(late).flatten();
        let verdict = match &outcome {
            Ok(_) => "ok",
            Err(failure) if failure.kind() == FailureKind::Unsupported => "absent",
            Err(_) => "FAILED",
        };
        self.failures += usize::from(verdict == "FAILED");
        let mut row = format!("{verdict:8}{name:28}{:>6} ms\n", started.elapsed().as_millis());
        if let Err(failure) = &outcome {
            let _ = writeln!(row, "{:8}{}: {:.600}", "", failure.code(), failure.message());
        }
        // A reader that has gone must not stop the clean-up.
        let _ = print::text(&print::escape_controls(&row)).await;
        outcome.ok()
    }
}

pub(super) async fn in_account(provider: Arc<dyn Provider>, interrupt: &Interrupt) -> Result {
    let name = provider.name().to_owned();
    let (trial, mut table) =
        begin(provider, &format!("your {name} account, and may cost a little")).await?;
    if interrupt.cancels(table.row("key", trial.sandboxes()).map(Ok)).await?.is_none() {
        return Err(Stop::failed(format!("cannot use the {name} account")));
    }
    try_features(trial, table, interrupt).await
}

pub(super) async fn on_engine(docker: Docker, interrupt: &Interrupt) -> Result {
    let (trial, mut table) = begin(Arc::new(docker.clone()), "your container engine").await?;
    let Some(engine) = interrupt.cancels(table.row("engine", docker.ping_engine()).map(Ok)).await?
    else {
        return Err(Stop::failed("cannot use the container engine"));
    };
    print::text(&print::escape_controls(&format!("{:8}{engine}\n", ""))).await?;
    // Not a row, since a pull may rightly take longer than a step is given.
    interrupt.cancels(async { Ok(docker.prepare("base", &show_progress).await?) }).await?;
    try_features(trial, table, interrupt).await
}

/// Says what is about to be used, and prints the table's heading.
async fn begin(provider: Arc<dyn Provider>, used: &str) -> Result<(Trial, Table)> {
    let _ = writeln!(
        stderr(),
        "This uses {used}: it runs up to three sandboxes for about a minute, makes a snapshot and \
         a volume, and then removes them."
    );
    let (version, os, arch) =
        (env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    print::text(&format!("sandplug {version} on {os} {arch}, provider {}\n", provider.name()))
        .await?;
    let suffix = getrandom::u64()
        .map_err(|error| Stop::failed(format!("cannot get random bytes: {error}")))?;
    Ok((Trial { provider, name: format!("doctor-{suffix:016x}") }, Table::default()))
}

async fn try_features(trial: Trial, mut table: Table, interrupt: &Interrupt) -> Result {
    let stalls = StallDetector::new(Arc::clone(&trial.provider));
    // A step that was cancelled could leave something that no listing shows yet, so each one ends.
    let sandbox = table.row("create", stalls.watch(trial.provider.create(&trial.spec()))).await;
    let subject = sandbox.map(|sandbox| Subject::new(&trial, sandbox));
    let checking = async {
        let Some(subject) = &subject else { return Ok(()) };
        for (name, check) in CHECKS {
            interrupt.cancels(async { Ok(()) }).await?;
            table.row(name, stalls.watch(check(subject))).await;
        }
        Ok(())
    };
    let checked = checking.await;

    let known = subject.map(Subject::into_sandboxes).unwrap_or_default();
    let ids = known.iter().map(|it| it.id()).collect::<Vec<_>>().join(", ");
    let outcome = match table.row("clean up", stalls.watch(trial.clean_up(known))).await {
        None => Err(Stop::failed(format!(
            "cannot clean up. The sandboxes ({ids}) expire in 10 minutes; \
             remove any snapshot or volume whose name starts with {}",
            trial.name
        ))),
        Some(()) if table.failures > 0 => Err(Stop::failed(format!(
            "{} of the checks failed; please report this table, which holds no secret",
            table.failures
        ))),
        Some(()) => Ok(()),
    };
    both(checked, outcome)
}
