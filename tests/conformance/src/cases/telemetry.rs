//! Metrics and logs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sandplug_sandbox::{MAX_LOG_ENTRIES, feature};

use crate::{
    machine::{assert_minutes_away, eventually},
    trial::Trial,
};

pub(crate) async fn metrics_are_recent_and_possible(trial: &Trial) {
    let machine = trial.machine().await;
    let telemetry = machine.telemetry().unwrap();
    eventually("a sample is taken", async || telemetry.metrics().await.unwrap().is_some()).await;

    let sample = telemetry.metrics().await.unwrap().unwrap();
    assert_minutes_away(sample.taken_at, 0);
    assert!(sample.cpu_load.is_none_or(|load| (0.0..=1.0).contains(&load)), "{sample:?}");
    for (used, total) in [
        (sample.memory_used_bytes, sample.memory_total_bytes),
        (sample.disk_used_bytes, sample.disk_total_bytes),
    ] {
        assert!(total.is_none_or(|total| total > 0 && used <= Some(total)), "{sample:?}");
    }
}

pub(crate) async fn logs_are_in_order_and_within_their_bounds(trial: &Trial) {
    let machine = trial.machine().await;
    if trial.has(feature::LIFECYCLE) {
        machine.pause().await;
        machine.resume().await;
    }
    let logs = async |since, limit| machine.telemetry().unwrap().logs(since, limit).await.unwrap();

    let all = logs(UNIX_EPOCH, u32::MAX).await;
    assert!(all.len() <= MAX_LOG_ENTRIES as usize);
    assert!(all.is_sorted_by_key(|entry| entry.written_at), "{all:?}");
    assert!(logs(UNIX_EPOCH, 0).await.is_empty());
    assert!(logs(SystemTime::now() + Duration::from_hours(1), 10).await.is_empty());
    // What is logged, if anything, is up to the provider.
    if let Some(last) = all.last() {
        assert_minutes_away(last.written_at, 0);
        assert_eq!(logs(UNIX_EPOCH, 1).await, all[..1]);
        let late = logs(last.written_at, MAX_LOG_ENTRIES).await;
        assert!(late.contains(last), "{late:?}");
        assert!(late.iter().all(|entry| entry.written_at >= last.written_at), "{late:?}");
    }
}
