//! What becomes of a sandbox that nobody attends to.

use std::time::Duration;

use sandplug_sandbox::{
    Expiry, Failure,
    FailureKind::{Invalid, Unsupported},
    Result,
    SandboxState::{Paused, Running, Stopped},
    Timers, feature,
};

use crate::{
    machine::{MAX_WAIT, Machine, assert_fails, assert_minutes_away},
    trial::Trial,
};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

async fn change(machine: &Machine, adjust: impl FnOnce(&mut Timers)) -> Result<()> {
    let mut timers = Timers::default();
    adjust(&mut timers);
    machine.lifecycle()?.set_timers(&timers).await
}

#[track_caller]
fn assert_too_short(failure: &Failure, feature: &str) {
    assert!(matches!(failure.kind(), Invalid | Unsupported), "{failure}");
    assert_eq!(failure.code(), feature, "{failure}");
}

pub(crate) async fn every_timeout_pauses_it_if_asked(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.timers.on_timeout = Some(Expiry::Pause)).await;
    machine.sh("printf k > note").await;
    machine.start_sleeper().await;
    for _ in 0..2 {
        machine.time_out_into(Paused).await;
        machine.resume().await;
        assert_eq!(machine.sh("cat note").await, "k");
    }
    assert!(machine.has_sleeper().await);
}

pub(crate) async fn a_timeout_stops_it_if_asked(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.timers.on_timeout = Some(Expiry::Stop)).await;
    machine.sh("printf k > note").await;
    machine.start_sleeper().await;
    machine.time_out_into(Stopped).await;
    machine.resume().await;
    assert_eq!(machine.sh("cat note").await, "k");
    assert!(!machine.has_sleeper().await);
}

pub(crate) async fn timers_change_together_or_not_at_all(trial: &Trial) {
    let retains = trial.has(feature::LIFECYCLE_RETENTION);
    let machine = trial.machine_with(|spec| spec.timers.retention = retains.then_some(HOUR)).await;
    let changed = change(&machine, |timers| {
        timers.on_timeout = Some(Expiry::Pause);
        timers.retention = retains.then_some(2 * HOUR);
    });
    let minutes = if trial.has(feature::LIFECYCLE_CHANGE) {
        changed.await.unwrap();
        // What is absent stays as it is.
        change(&machine, |_| ()).await.unwrap();
        machine.time_out_into(Paused).await;
        120
    } else {
        assert_fails(changed.await, Unsupported, feature::LIFECYCLE_CHANGE);
        machine.pause().await;
        60
    };
    if retains {
        assert_minutes_away(machine.expires_at().await, minutes);
    }

    machine.resume().await;
    if !retains {
        trial.assert_unsupported(change(&machine, |timers| timers.retention = Some(HOUR)).await);
    }
    if !trial.has(feature::LIFECYCLE_IDLE) {
        let idle = Some((HOUR, Expiry::Pause));
        trial.assert_unsupported(change(&machine, |timers| timers.idle = idle).await);
    }
    if !trial.has(feature::LIFECYCLE_WAKE) || !trial.has(feature::LIFECYCLE_CHANGE) {
        trial.assert_unsupported(
            change(&machine, |timers| timers.wake_on_request = Some(true)).await,
        );
    }
}

pub(crate) async fn a_retention_counts_from_each_rest(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.timers.retention = Some(2 * HOUR)).await;
    machine.pause().await;
    assert_minutes_away(machine.expires_at().await, 120);
    machine.resume().await;
    assert_minutes_away(machine.expires_at().await, 10);

    change(&machine, |timers| timers.retention = Some(3 * HOUR)).await.unwrap();
    let none = change(&machine, |timers| timers.retention = Some(Duration::ZERO)).await;
    assert_fails(none, Invalid, "lifecycle.retention");
    machine.stop().await;
    assert_minutes_away(machine.expires_at().await, 180);
}

pub(crate) async fn a_short_retention_is_honoured_or_refused(trial: &Trial) {
    match trial.try_machine(|spec| spec.timers.retention = Some(SECOND)).await {
        Ok(machine) => {
            machine.pause().await;
            machine.await_end().await;
        }
        Err(failure) => assert_too_short(&failure, feature::LIFECYCLE_RETENTION),
    }
    assert!(trial.listed(&[]).await.is_empty());
}

pub(crate) async fn a_resting_sandbox_is_kept_until_its_max_age(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.max_age = Some(2 * HOUR)).await;
    machine.pause().await;
    assert_minutes_away(machine.expires_at().await, 120);
}

pub(crate) async fn a_short_idle_time_is_honoured_or_refused(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.timers.idle = Some((HOUR, Expiry::Destroy))).await;
    machine.lifecycle().unwrap().reset_idle_timer().await.unwrap();
    match change(&machine, |timers| timers.idle = Some((SECOND, Expiry::Pause))).await {
        Ok(()) => assert!(machine.wait_for(&Paused, MAX_WAIT).await.unwrap()),
        Err(failure) => assert_too_short(&failure, feature::LIFECYCLE_IDLE),
    }
}

pub(crate) async fn a_request_wakes_it_if_asked(trial: &Trial) {
    let machine = trial
        .machine_with(|spec| {
            spec.timers.on_timeout = Some(Expiry::Pause);
            spec.timers.wake_on_request = Some(true);
        })
        .await;
    machine.sh("printf k > note").await;
    machine.pause().await;
    assert_eq!(trial.reopen(&machine).await.state().await, Paused);
    assert_eq!(machine.sh("cat note").await, "k");
    assert_eq!(machine.state().await, Running);
}
