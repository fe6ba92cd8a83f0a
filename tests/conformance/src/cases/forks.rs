//! Running copies of a sandbox.

use std::time::Duration;

use sandplug_sandbox::{
    Expiry,
    FailureKind::{Gone, Invalid, NotFound, Unsupported},
    MAX_FORKS, SandboxState, feature,
};

use crate::{
    machine::{Machine, assert_fails, assert_minutes_away, eventually},
    trial::Trial,
};

pub(crate) async fn forks_start_alike_and_then_part_ways(trial: &Trial) {
    let spec = trial.spec().label("colour", "green").env("KEPT", "yes");
    let source = Machine(trial.create(&spec).await.unwrap());
    source.sh("echo source > note").await;
    let forks =
        trial.fork(&source, |spec| (spec.count, spec.lifetime) = (3, Duration::from_mins(20)));
    let forks = forks.await.unwrap();
    assert_eq!(trial.listed(&[]).await.len(), 4);

    for (number, fork) in forks.iter().enumerate() {
        let info = fork.info().await.unwrap();
        assert_eq!((info.state, &info.labels), (SandboxState::Running, &spec.labels));
        assert_minutes_away(fork.expires_at().await, 20);
        fork.sh(&format!("echo {number} $KEPT >> note")).await;
    }
    assert_eq!(source.sh("cat note; rm note").await, "source\n");
    assert_minutes_away(source.expires_at().await, 10);
    source.destroy().await.unwrap();
    for (number, fork) in forks.iter().enumerate() {
        let note = trial.reopen(fork).await.sh("cat note").await;
        assert_eq!(note, format!("source\n{number} yes\n"));
        fork.destroy().await.unwrap();
    }
}

pub(crate) async fn memory_is_left_out_or_refused_as_asked(trial: &Trial) {
    let source = trial.machine().await;
    source.start_sleeper().await;
    for (memory, needs) in [
        (Some(true), feature::SNAPSHOTS_MEMORY),
        (Some(false), feature::FORKS_WITHOUT_MEMORY),
        (None, feature::SNAPSHOTS),
    ] {
        let forked = trial.fork(&source, |spec| spec.memory = memory).await;
        if trial.has(needs) {
            let fork = forked.unwrap().remove(0);
            let has_memory = memory.unwrap_or(trial.has(feature::SNAPSHOTS_MEMORY));
            assert!(has_memory || !fork.has_sleeper().await, "{memory:?}");
        } else {
            assert_fails(forked, Unsupported, needs);
        }
    }
    assert!(source.has_sleeper().await);
}

pub(crate) async fn processes_are_copied_with_the_memory(trial: &Trial) {
    let source = trial.machine().await;
    source.start_sleeper().await;
    for memory in [Some(true), None] {
        let forks = trial.fork(&source, |spec| spec.memory = memory).await.unwrap();
        assert!(forks[0].has_sleeper().await, "{memory:?}");
    }
}

pub(crate) async fn a_fork_is_destroyed_at_its_timeout(trial: &Trial) {
    let source = trial.machine().await;
    let fork = trial.fork(&source, |_| ()).await.unwrap().remove(0);
    fork.set_lifetime(Duration::from_secs(1)).await.unwrap();
    fork.await_end().await;
    assert_eq!(source.state().await, SandboxState::Running);
}

pub(crate) async fn a_fork_of_one_that_would_pause_ends_or_pauses(trial: &Trial) {
    let source = trial.machine_with(|spec| spec.timers.on_timeout = Some(Expiry::Pause)).await;
    let fork = trial.fork(&source, |_| ()).await.unwrap().remove(0);
    fork.set_lifetime(Duration::from_secs(1)).await.unwrap();
    eventually("it runs no more", async || match fork.info().await {
        Ok(info) => info.state == SandboxState::Paused,
        Err(failure) => failure.kind() == Gone,
    })
    .await;
    assert_eq!(source.state().await, SandboxState::Running);
}

pub(crate) async fn a_resting_fork_is_kept_until_its_max_age(trial: &Trial) {
    let source = trial.machine().await;
    let forks = trial.fork(&source, |spec| spec.max_age = Some(Duration::from_hours(2))).await;
    let fork = forks.unwrap().remove(0);
    fork.pause().await;
    assert_minutes_away(fork.expires_at().await, 120);
}

pub(crate) async fn a_refused_fork_leaves_nothing(trial: &Trial) {
    let source = trial.machine().await;
    for count in [0, MAX_FORKS + 1] {
        assert_fails(trial.fork(&source, |spec| spec.count = count).await, Invalid, "fork.count");
    }
    let lifeless = trial.fork(&source, |spec| spec.lifetime = Duration::ZERO).await;
    assert_fails(lifeless, Invalid, "sandbox.lifetime");
    assert_eq!(trial.listed(&[]).await, [source.id()]);

    source.destroy().await.unwrap();
    let failure = trial.fork(&source, |_| ()).await.err().expect("an ended sandbox was forked");
    assert!(matches!(failure.kind(), Gone | NotFound), "{failure}");
}
