//! A sandbox's use of processors and memory, as its init finds it in `/proc`.

use std::time::{Duration, Instant, SystemTime};

use sandplug_sandbox::{Metrics, Result};

use crate::{
    commands::{Init, Replies, unexpected},
    protocol::{Reply, Request},
};

/// The unit of processor time in `/proc`.
const TICK: Duration = Duration::from_millis(10);
/// Load is the difference between two samples.
const SAMPLING_TIME: Duration = Duration::from_millis(100);

struct Sample {
    at: Instant,
    cpu_ticks: u64,
    memory_bytes: u64,
}

/// For a sandbox that has `cpus` processors, and `memory_bytes` in all.
pub async fn measure(init: &impl Init, cpus: u32, memory_bytes: u64) -> Result<Metrics> {
    let first = sample(init).await?;
    tokio::time::sleep(SAMPLING_TIME).await;
    let last = sample(init).await?;

    let ticks = last.cpu_ticks.saturating_sub(first.cpu_ticks).try_into().unwrap_or(u32::MAX);
    let load = (TICK * ticks).div_duration_f64((last.at - first.at) * cpus);
    let mut metrics = Metrics::new(SystemTime::now());
    metrics.cpu_load = Some(load.min(1.0));
    // Pages that processes share are counted for each of them.
    metrics.memory_used_bytes = Some(last.memory_bytes.min(memory_bytes));
    metrics.memory_total_bytes = Some(memory_bytes);
    Ok(metrics)
}

async fn sample<I: Init>(init: &I) -> Result<Sample> {
    match init.send(Request::Measure).await?.reply().await? {
        Reply::Measured { cpu_ticks, memory_bytes } => {
            Ok(Sample { at: Instant::now(), cpu_ticks, memory_bytes })
        }
        other => Err(unexpected(I::PROVIDER, other)),
    }
}
