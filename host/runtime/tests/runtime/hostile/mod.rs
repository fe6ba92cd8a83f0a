//! Every function of the WIT, called as no SDK would call it.

mod driver;
mod recorded;

use std::{
    panic,
    sync::{Mutex, Once},
    thread,
};

use anyhow::Result;
use sandplug::{Error, Plugin, Policy, Start, sandbox::FailureKind};
use sandplug_standin::Request;
use sandplug_test_guests::{Manner, Operation, WIT, puppet};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use self::driver::{Puppet, WORD};
use crate::rig::{Rig, Steps};

const PLAIN: Manner = Manner::Saying(WORD);

/// All but the account, which covers other tenants' things by design.
const WIDE: &str = "
[sandboxes]
max-live = 3
[processes]
[terminals]
[files]
read = ['/']
write = ['/']
[folders]
read = ['cat']
write = ['cat']
[snapshots]
[volumes]
[ports]
[templates]
[state]
[kept]
sandboxes = 1000
snapshots = 1000
volumes = 1000
templates = 1000
[sharing]
files = true
ports = true
tokens = true
[functions]
allow = ['cat']
[secrets.cat]
env = true
platform = true
";

/// What `[sandboxes]` alone may bring to the provider.
const OF_SANDBOXES: [&str; 6] =
    ["sandboxes.", "lifecycle.", "network.", "telemetry.", "snapshots.fork", "waiting."];

/// Runs a test on threads of its own, so that a panic in any of the host's tasks fails it.
fn without_panics(test: impl Future<Output = Result<()>>) -> Result<()> {
    static HOOK: Once = Once::new();
    static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if thread::current().name().is_some_and(|name| name.starts_with("sandplug-")) {
                PANICS.lock().unwrap().push(panic.to_string());
            }
            usual(panic);
        }));
    });
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.thread_name("sandplug-hostile").enable_all().build()?.block_on(test)?;
    assert_eq!(*PANICS.lock().unwrap(), [""; 0]);
    Ok(())
}

struct Stage {
    rig: Rig,
    plugin: Plugin,
    folder: TempDir,
}

impl Stage {
    async fn new(rig: Rig) -> Result<Self> {
        Ok(Self { plugin: rig.host.load_bytes(puppet()).await?, rig, folder: tempdir()? })
    }

    async fn enter(&self, policy: &str) -> Result<Puppet> {
        Ok(Puppet::new(self.start(policy)?.await?))
    }

    fn start(&self, policy: &str) -> Result<Start> {
        // A cloud build needs an open network, which on a stand-in leads nowhere.
        let is_local = self.rig.host.provider().name() == "recording";
        let limits = if is_local { "max-live = 3" } else { "max-live = 3\nnetwork = ['*']" };
        let policy: Policy =
            format!("version = 1\n{}", policy.replace("max-live = 3", limits)).parse()?;
        let start =
            self.plugin.start(policy).tenant(&self.rig.tenant).folder(WORD, self.folder.path());
        Ok(start.secret(WORD, "a secret value").function(WORD, async |it| Ok(it)))
    }

    /// Calls each of `operations` in each manner, on an instance of its own.
    async fn play(
        &self,
        policy: &str,
        operations: impl Iterator<Item = &'static Operation>,
        manners: &[Manner<'_>],
    ) -> Result<()> {
        for operation in operations {
            let mut puppet = self.enter(policy).await?;
            for &manner in manners {
                let handles = puppet.handles_for(operation).await;
                if puppet.tug(operation, &handles, manner).await.is_ok() {
                    puppet.use_options(operation).await;
                }
            }
            puppet.instance.close().await?;
        }
        Ok(())
    }
}

fn is_trap(outcome: &Result<serde_json::Value, Error>) -> bool {
    matches!(outcome, Err(Error::Trap { .. }))
}

/// Whatever is not among `granted` is denied, and sends no request.
async fn assert_confined(
    stage: &Stage,
    policy: &str,
    granted: &[&str],
    take_requests: impl Fn() -> Vec<Request>,
) -> Result<()> {
    let mut puppet = stage.enter(policy).await?;
    let mut strays = Vec::new();
    for operation in
        WIT.operations.iter().filter(|it| !granted.iter().any(|name| it.name.starts_with(name)))
    {
        let handles = puppet.handles_for(operation).await;
        // A trap would cost it the sandbox.
        if Puppet::is_forged(&handles) && !granted.is_empty() {
            continue;
        }
        if !granted.is_empty() {
            take_requests();
        }
        // Neither is refused for its form: one is a name, a path and JSON, and one a button.
        let word = if operation.name.starts_with("desktop.") { "left" } else { "1" };
        let outcome = puppet.pull(operation, &handles, Manner::Saying(word)).await;
        puppet.keep_only("sandbox");
        let is_right = match &outcome {
            _ if Puppet::is_forged(&handles) => is_trap(&outcome),
            // The made-up handle in its list.
            _ if operation.name == "waiting.wait-any" => continue,
            Err(error) => error.kind() == FailureKind::Denied,
            Ok(_) => !operation.may_fail,
        };
        let requests: Vec<_> = take_requests().into_iter().map(|it| it.path).collect();
        if !is_right || !requests.is_empty() {
            strays.push(format!("{}: {outcome:?} {requests:?}", operation.name));
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
    Ok(puppet.instance.close().await?)
}

#[test]
fn with_no_grant_or_only_a_sandbox_nothing_else_reaches_a_provider() -> Result<()> {
    without_panics(async {
        let ((e2b, first), (daytona, second)) = (Rig::on_e2b().await?, Rig::on_daytona().await?);
        let (e2b, daytona) = (Stage::new(e2b).await?, Stage::new(daytona).await?);
        for (policy, granted) in [("", &[][..]), ("[sandboxes]", &OF_SANDBOXES)] {
            assert_confined(&e2b, policy, granted, || first.take_requests()).await?;
            assert_confined(&daytona, policy, granted, || second.take_requests()).await?;
            first.take_requests();
            second.take_requests();
        }
        Ok(())
    })
}

#[test]
fn no_function_takes_anothers_ids_or_names() -> Result<()> {
    without_panics(async {
        let (rig, standin) = Rig::on_e2b().await?;
        let stage = Stage::new(rig).await?;
        let victim = stage.rig.start(WIDE).secret(WORD, "a secret value").tenant("victim");
        let mut victim = victim.await?;
        let id = victim.step(json!({ "do": "create" })).await?;
        let all = ["claim", "keep", "release", "snapshot", "create-volume", "set"]
            .map(|step| json!({ "do": step, "key": "theirs", "name": "theirs", "value": "whole" }));
        victim.step(json!(all)).await?;
        let provider = stage.rig.host.provider();
        let (snapshots, volumes) =
            (provider.snapshots()?.list("").await?, provider.volumes()?.list("").await?);
        let secrets = [id.as_str().unwrap(), &snapshots[0].id, &volumes[0].id, &volumes[0].name];
        standin.take_requests();

        let manners = [secrets.as_slice(), &["theirs"]]
            .concat()
            .into_iter()
            .map(Manner::Saying)
            .collect::<Vec<_>>();
        for operation in WIT.operations.iter().filter(|it| it.takes_text()) {
            stage.play(WIDE, [operation].into_iter(), &manners).await?;
            for request in standin.take_requests() {
                // Elsewhere in a request, an id is only the plugin's own text.
                let body: serde_json::Value =
                    serde_json::from_slice(&request.body).unwrap_or_default();
                let aims =
                    [&body["templateID"], &body["fromTemplate"], &body["volumeMounts"][0]["name"]];
                let aims = format!("{} {:?} {aims:?}", request.path, request.headers);
                assert!(!secrets.iter().any(|it| aims.contains(it)), "{}: {aims}", operation.name);
            }
        }

        let mut ask =
            async |step| victim.step(json!({ "do": step, "key": "theirs" })).await.unwrap();
        for listing in ["snapshots", "volumes", "kept-keys"] {
            assert_eq!(ask(listing).await, json!(["theirs"]), "{listing}");
        }
        assert_eq!(
            (ask("get").await, ask("info").await["state"].take()),
            (json!("whole"), json!("running"))
        );
        Ok(victim.close().await?)
    })
}

#[test]
fn a_dropped_handle_traps_and_one_that_outlives_its_sandbox_does_not() -> Result<()> {
    without_panics(async {
        let stage = Stage::new(Rig::new().await?).await?;
        let drop_of = |resource: &str| {
            WIT.operations
                .iter()
                .find(|it| it.name.ends_with(&format!(".{resource}.drop")))
                .unwrap()
        };
        for operation in WIT.operations.iter().filter(|it| !it.handles.is_empty()) {
            let mut puppet = stage.enter(WIDE).await?;
            let handles = puppet.handles_for(operation).await;
            assert!(!Puppet::is_forged(&handles), "no handle is found for {}", operation.name);
            if let Some(sandbox) = puppet.holds("sandbox") {
                puppet.pull(WIT.operation("sandboxes.sandbox.destroy"), &[sandbox], PLAIN).await?;
            }
            let outcome = puppet.tug(operation, &handles, PLAIN).await;
            assert!(!is_trap(&outcome), "{}: {outcome:?}", operation.name);

            let (resource, is_taken) = &operation.handles[0];
            if !is_taken {
                puppet.pull(drop_of(resource), &handles, PLAIN).await?;
            }
            let outcome = puppet.pull(operation, &handles, PLAIN).await;
            assert!(is_trap(&outcome), "{}: {outcome:?}", operation.name);
            puppet.instance.close().await?;
        }
        assert!(stage.rig.live().await?.is_empty());
        stage.rig.sweep().await
    })
}

/// The account too, so that its arguments reach the clients.
async fn play_with_extremes(rig: Rig, manners: &[Manner<'_>]) -> Result<()> {
    let areas = "['secrets', 'events', 'webhooks', 'metrics', 'templates', 'tags']";
    let policy = format!("{WIDE}[account]\nread = {areas}\nwrite = {areas}");
    let stage = Stage::new(rig).await?;
    stage.play(&policy, WIT.operations.iter().filter(|it| it.takes_data()), manners).await?;
    let longest = stage.rig.audit.events.lock().unwrap().iter().map(|it| it.target.len()).max();
    assert!(longest < Some(5000), "{longest:?}");
    stage.rig.sweep().await
}

#[test]
fn huge_arguments_are_survived() -> Result<()> {
    let manners = [Manner::Empty, Manner::Extreme(WORD), Manner::Crowded(WORD), Manner::Huge];
    without_panics(async { play_with_extremes(Rig::new().await?, &manners).await })
}

#[test]
fn extreme_arguments_are_survived_by_the_cloud_clients() -> Result<()> {
    without_panics(async {
        let manners = [Manner::Empty, Manner::Extreme(WORD)];
        let ((e2b, _first), (daytona, _second)) = (Rig::on_e2b().await?, Rig::on_daytona().await?);
        tokio::try_join!(play_with_extremes(e2b, &manners), play_with_extremes(daytona, &manners))
            .map(drop)
    })
}
