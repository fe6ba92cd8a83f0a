//! Saving a sandbox, and starting others from what was saved.

use std::time::Duration;

use sandplug_sandbox::{
    Expiry,
    FailureKind::{Conflict, NotFound, Unsupported},
    Result, Stored, feature,
};

use crate::{
    machine::{Machine, assert_fails, assert_minutes_away, once_free},
    trial::Trial,
};

async fn restore(trial: &Trial, id: &str) -> Result<Machine> {
    trial.try_machine(|spec| spec.snapshot = Some(id.into())).await
}

async fn listed(trial: &Trial, ending: &str) -> Vec<Stored> {
    let mut found = trial.provider.snapshots().unwrap().list(&trial.name(ending)).await.unwrap();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

pub(crate) async fn a_snapshot_holds_one_moment_and_outlives_its_source(trial: &Trial) {
    let source = trial.machine().await;
    source.sh("echo then > note; chmod 750 note; ln -s note link; mkdir empty").await;
    let snapshot = trial.snapshot(&source, "a", None).await.unwrap();
    source.sh("echo now > note; touch later").await;
    source.destroy().await.unwrap();

    for _ in 0..2 {
        let restored = restore(trial, &snapshot.id).await.unwrap();
        let script = "test -d empty -a ! -e later && cat note && stat -c %a note && readlink link";
        assert_eq!(restored.sh(script).await, "then\n750\nnote\n");
        restored.sh("echo mine > note; touch later").await;
    }
}

pub(crate) async fn a_snapshot_of_a_restored_sandbox_keeps_its_removals(trial: &Trial) {
    let mut machine = trial.machine().await;
    for (name, script) in [
        ("a", "mkdir -p work/emptied; touch work/{kept,removed,emptied/old}"),
        ("b", "rm -r work/removed work/emptied; mkdir work/emptied; touch work/emptied/new"),
    ] {
        machine.sh(script).await;
        let snapshot = trial.snapshot(&machine, name, None).await.unwrap();
        machine = restore(trial, &snapshot.id).await.unwrap();
    }
    assert_eq!(machine.sh("cd work; echo * */*").await, "emptied kept emptied/new\n");
}

pub(crate) async fn a_restored_sandbox_has_its_own_settings(trial: &Trial) {
    let mut spec = trial.spec().label("source", "yes").lifetime(Duration::from_mins(30));
    spec.timers.on_timeout = trial.has(feature::LIFECYCLE).then_some(Expiry::Pause);
    let source = Machine(trial.create(&spec).await.unwrap());
    let snapshot = trial.snapshot(&source, "a", None).await.unwrap();

    let restored = restore(trial, &snapshot.id).await.unwrap();
    assert_eq!(restored.info().await.unwrap().labels, trial.labels);
    assert_minutes_away(restored.expires_at().await, 10);
    restored.set_lifetime(Duration::from_secs(1)).await.unwrap();
    restored.await_end().await;
}

pub(crate) async fn memory_is_left_out_or_refused_as_asked(trial: &Trial) {
    let can = trial.has(feature::SNAPSHOTS_MEMORY);
    let source = trial.machine().await;
    source.start_sleeper().await;
    for (name, memory) in [("with", Some(true)), ("files", Some(false)), ("default", None)] {
        let saved = trial.snapshot(&source, name, memory).await;
        if memory == Some(true) && !can {
            assert_fails(saved, Unsupported, feature::SNAPSHOTS_MEMORY);
            assert_eq!(listed(trial, name).await, []);
        } else {
            let restored = restore(trial, &saved.unwrap().id).await.unwrap();
            assert!(memory.unwrap_or(can) || !restored.has_sleeper().await, "{name}");
        }
        assert!(source.has_sleeper().await, "the source lost its processes: {name}");
    }
}

pub(crate) async fn processes_come_back_with_the_memory(trial: &Trial) {
    let source = trial.machine().await;
    source.start_sleeper().await;
    for (name, memory) in [("with", Some(true)), ("default", None)] {
        let saved = trial.snapshot(&source, name, memory).await.unwrap();
        assert!(restore(trial, &saved.id).await.unwrap().has_sleeper().await, "{name}");
    }
}

pub(crate) async fn snapshots_are_listed_by_prefix_and_deleted_alone(trial: &Trial) {
    let snapshots = trial.provider.snapshots().unwrap();
    let source = trial.machine().await;
    let mut all = Vec::new();
    for name in ["a", "a-2", "b"] {
        all.push(trial.snapshot(&source, name, None).await.unwrap());
    }
    assert_eq!(all[0].name, trial.name("a"));
    assert_eq!(listed(trial, "").await, all);
    assert_eq!(listed(trial, "a").await, all[..2]);

    let (first, lookalike) = (&all[0].id, format!("x/../{}", all[1].id));
    for id in [first, first, &lookalike, source.id(), "", ".", ".."] {
        once_free(async || snapshots.delete(id).await).await.unwrap();
    }
    assert_eq!(listed(trial, "").await, all[1..]);
    assert_fails(restore(trial, first).await, NotFound, "snapshot.not-found");
    source.sh("true").await;
}

pub(crate) async fn deleting_a_snapshot_never_breaks_a_sandbox(trial: &Trial) {
    let snapshots = trial.provider.snapshots().unwrap();
    let source = trial.machine().await;
    source.sh("echo saved > note").await;
    let snapshot = trial.snapshot(&source, "a", None).await.unwrap();
    let restored = restore(trial, &snapshot.id).await.unwrap();
    source.destroy().await.unwrap();

    match snapshots.delete(&snapshot.id).await {
        Ok(()) => assert_eq!(listed(trial, "").await, []),
        refused => assert_fails(refused, Conflict, "snapshot.in-use"),
    }
    if trial.has(feature::LIFECYCLE) {
        restored.stop().await;
        restored.resume().await;
    }
    assert_eq!(restored.sh("cat note").await, "saved\n");

    restored.destroy().await.unwrap();
    once_free(async || snapshots.delete(&snapshot.id).await).await.unwrap();
    assert_eq!(listed(trial, "").await, []);
}

pub(crate) async fn an_unknown_snapshot_creates_nothing(trial: &Trial) {
    for id in [&trial.name("unknown"), "base", "", "..", "a b?c#d", "a\0b"] {
        assert_fails(restore(trial, id).await, NotFound, "snapshot.not-found");
    }
    assert!(trial.listed(&[]).await.is_empty());
}

pub(crate) async fn a_resting_source_is_refused(trial: &Trial) {
    let source = trial.machine().await;
    source.pause().await;
    assert_fails(trial.snapshot(&source, "a", None).await, Conflict, "sandbox.not-running");
    assert_fails(trial.fork(&source, |_| ()).await, Conflict, "sandbox.not-running");
    assert_eq!(listed(trial, "").await, []);
    assert_eq!(trial.listed(&[]).await, [source.id()]);
}
