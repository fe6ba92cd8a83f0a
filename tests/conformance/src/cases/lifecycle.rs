//! Creating, finding and ending sandboxes.

use std::time::Duration;

use futures::future::join_all;
use sandplug_sandbox::{
    Command,
    FailureKind::{Gone, Invalid, NotFound, Unsupported},
    SandboxState, Size, feature,
};

use crate::{
    machine::{MAX_WAIT, Machine, assert_fails, assert_minutes_away, eventually, path},
    trial::Trial,
};

pub(crate) async fn a_new_sandbox_describes_itself(trial: &Trial) {
    let name = trial.provider.name();
    assert!(!name.is_empty() && name == name.to_lowercase(), "the provider is called {name:?}");

    let sandbox = trial.create(&trial.spec().label("colour", "green")).await.unwrap();
    let info = sandbox.info().await.unwrap();
    assert_eq!(info.id, sandbox.id());
    assert_eq!(info.template, "base");
    assert_eq!(info.state, SandboxState::Running);
    assert_eq!(info.labels, trial.spec().label("colour", "green").labels);
    assert_minutes_away(info.created_at, 0);
    assert_minutes_away(info.expires_at.unwrap(), 10);
}

pub(crate) async fn list_matches_all_labels_exactly(trial: &Trial) {
    let awkward = "a b&c=d%20,\"é\"/+";
    let first = trial.create(&trial.spec().label("k", awkward).label("n", "1")).await.unwrap();
    let second = trial.create(&trial.spec().label("k", "a").label("n", "1")).await.unwrap();

    assert_eq!(trial.listed(&[("n", "1")]).await.len(), 2);
    assert_eq!(trial.listed(&[("k", awkward), ("n", "1")]).await, [first.id()]);
    assert_eq!(trial.listed(&[("k", "a")]).await, [second.id()]);
    assert!(trial.listed(&[("k", "a"), ("n", "2")]).await.is_empty());
    assert_eq!(first.info().await.unwrap().labels["k"], awkward);
}

pub(crate) async fn simultaneous_creates_give_separate_sandboxes(trial: &Trial) {
    let machines = join_all((0..3).map(|_| trial.machine())).await;
    let mut ids: Vec<_> = machines.iter().map(|machine| machine.id()).collect();
    ids.sort_unstable();
    assert_eq!(trial.listed(&[]).await, ids);

    machines[0].fs().write(&path("mine"), "x".into()).await.unwrap();
    assert!(!machines[1].fs().exists(&path("mine")).await.unwrap());
    machines[1].destroy().await.unwrap();
    assert!(machines[0].fs().exists(&path("mine")).await.unwrap());
}

pub(crate) async fn a_sandbox_outlives_its_handle(trial: &Trial) {
    let spec = trial.spec().env("KEPT", "yes").lifetime(Duration::from_mins(20));
    let machine = Machine(trial.create(&spec).await.unwrap());
    machine.sh("echo kept > note").await;
    let id = machine.id().to_owned();
    drop(machine);

    let machine = Machine(trial.provider.open(&id).await.unwrap());
    assert_eq!(machine.id(), id);
    assert_eq!(machine.sh("cat note; echo $KEPT").await, "kept\nyes\n");
    assert_minutes_away(machine.info().await.unwrap().expires_at.unwrap(), 20);
}

pub(crate) async fn an_unknown_or_malformed_id_is_not_found(trial: &Trial) {
    let machine = trial.machine().await;
    let lookalikes = [format!("{}/", machine.id()), format!("x/../{}", machine.id())];
    let unknown = ["nosuchsandbox0", "", ".", "..", "a b?c#d", "a\0b", &"x".repeat(5000)];
    for id in unknown.into_iter().chain(lookalikes.iter().map(String::as_str)) {
        assert_fails(trial.provider.open(id).await, NotFound, "sandbox.not-found");
    }
}

pub(crate) async fn a_refused_create_leaves_nothing(trial: &Trial) {
    let unknown = trial.spec().template("no-such-template-0");
    assert_fails(trial.create(&unknown).await, NotFound, "template.not-found");

    let mut no_cpus = trial.spec();
    no_cpus.size.cpus = Some(0);
    for (spec, code) in [
        (trial.spec().lifetime(Duration::ZERO), "sandbox.lifetime"),
        (trial.spec().env("A=B", "c"), "env.invalid"),
        (trial.spec().label("", "nameless"), "sandbox.labels"),
        (no_cpus, "sandbox.size"),
    ] {
        assert_fails(trial.create(&spec).await, Invalid, code);
    }
    assert!(trial.listed(&[]).await.is_empty());
}

type Dimension = fn(&mut Size) -> &mut Option<u32>;

const SIZES: [(&str, Dimension, u32); 3] = [
    (feature::SANDBOX_CPUS, |size| &mut size.cpus, 1),
    (feature::SANDBOX_MEMORY, |size| &mut size.memory_mib, 1024),
    (feature::SANDBOX_DISK, |size| &mut size.disk_mib, 3072),
];

pub(crate) async fn a_size_is_honoured_or_refused(trial: &Trial) {
    for (feature, dimension, amount) in SIZES {
        let mut spec = trial.spec();
        *dimension(&mut spec.size) = Some(amount);
        match trial.create(&spec).await {
            Ok(sandbox) => {
                assert_eq!(*dimension(&mut sandbox.info().await.unwrap().size), Some(amount));
                sandbox.destroy().await.unwrap();
            }
            Err(failure) if trial.has(feature) => panic!("{feature}: {failure}"),
            refused => assert_fails(refused, Unsupported, feature),
        }
    }
}

pub(crate) async fn a_ceiling_is_kept_or_refused(trial: &Trial) {
    for (feature, dimension, ceiling) in SIZES {
        let mut spec = trial.spec();
        *dimension(&mut spec.max_size) = Some(ceiling);
        match trial.create(&spec).await {
            Ok(sandbox) => {
                let size = *dimension(&mut sandbox.info().await.unwrap().size);
                assert!(size.is_some_and(|size| size <= ceiling), "{feature} is {size:?}");
                sandbox.destroy().await.unwrap();
            }
            Err(_) => {
                eventually("none is left", async || trial.listed(&[]).await.is_empty()).await;
            }
        }
    }
}

pub(crate) async fn a_lifetime_can_grow_and_shrink(trial: &Trial) {
    let machine = trial.machine().await;
    for minutes in [30, 5] {
        machine.set_lifetime(Duration::from_mins(minutes)).await.unwrap();
        assert_minutes_away(machine.info().await.unwrap().expires_at.unwrap(), minutes);
    }
}

pub(crate) async fn a_sandbox_ends_at_its_lifetime(trial: &Trial) {
    let machine = trial.machine().await;
    machine.set_lifetime(Duration::from_secs(1)).await.unwrap();
    machine.await_end().await;
    assert_has_ended(trial, &machine).await;
}

pub(crate) async fn a_sandbox_destroyed_elsewhere_is_gone(trial: &Trial) {
    let machine = trial.machine().await;
    trial.provider.open(machine.id()).await.unwrap().destroy().await.unwrap();
    assert_has_ended(trial, &machine).await;
}

pub(crate) async fn destroy_ends_a_wait_for_a_process(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::new(["sleep", "900"])).await;
    machine.destroy().await.unwrap();
    match process.wait().await {
        Ok(status) => assert!(status.code.is_none() && !status.timed_out, "{status:?}"),
        failed => assert_fails(failed, Gone, "sandbox.gone"),
    }
    assert_has_ended(trial, &machine).await;
}

pub(super) async fn assert_has_ended(trial: &Trial, machine: &Machine) {
    assert_fails(machine.info().await, Gone, "sandbox.gone");
    assert_fails(machine.set_lifetime(Duration::from_mins(1)).await, Gone, "sandbox.gone");
    if trial.has(feature::PROCESSES) {
        assert_fails(machine.try_run(Command::new(["true"])).await, Gone, "sandbox.gone");
        assert_fails(async { machine.processes()?.list().await }.await, Gone, "sandbox.gone");
    }
    if trial.has(feature::FILES) {
        let exists = async { machine.files(None)?.exists(&path("nope")).await };
        assert_fails(exists.await, Gone, "sandbox.gone");
    }
    if trial.has(feature::LIFECYCLE) {
        assert_fails(async { machine.lifecycle()?.pause().await }.await, Gone, "sandbox.gone");
        let resumed = async { machine.lifecycle()?.resume(Duration::from_mins(1)).await };
        assert_fails(resumed.await, Gone, "sandbox.gone");
    }
    if trial.has(feature::SANDBOX_NETWORK) {
        assert_fails(async { machine.egress()?.rules().await }.await, Gone, "sandbox.gone");
    }
    if trial.has(feature::PORTS) {
        assert_fails(async { machine.ports()?.list().await }.await, Gone, "sandbox.gone");
    }
    assert_fails(machine.wait_for(&SandboxState::Running, MAX_WAIT).await, Gone, "sandbox.gone");
    assert_fails(trial.provider.open(machine.id()).await, NotFound, "sandbox.not-found");
    machine.destroy().await.unwrap();
    eventually("it is not listed", async || trial.listed(&[]).await.is_empty()).await;
}
