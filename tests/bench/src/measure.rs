//! Clocks and scales.

use std::{
    fmt::Display,
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

pub(crate) fn row(measure: &str, result: impl Display, target: impl Display) {
    println!("| {measure} | {result} | {target} |");
}

pub(crate) fn millis(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(Duration, T)> {
    let started = Instant::now();
    let result = work.await?;
    Ok((started.elapsed(), result))
}

/// The user and system time of all of this process's threads, and of none of its children.
#[cfg(unix)]
pub(crate) fn cpu_time() -> Result<Duration> {
    Ok(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into()?)
}

#[cfg(not(unix))]
pub(crate) fn cpu_time() -> Result<Duration> {
    anyhow::bail!("the benchmarks run on Linux")
}

/// The median of what `sample` reports, after a tenth as many rounds to warm up.
pub(crate) async fn median(
    rounds: usize,
    mut sample: impl AsyncFnMut() -> Result<Duration>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..rounds + rounds / 10 {
        times.push(sample().await?);
    }
    middle(times.split_off(rounds / 10))
}

pub(crate) fn middle(mut times: Vec<Duration>) -> Result<Duration> {
    times.sort();
    times.get(times.len() / 2).copied().context("no rounds")
}

/// How far this process's resident memory rose during `work`, in MiB.
pub(crate) async fn peak_growth<T>(work: impl Future<Output = Result<T>>) -> Result<(f64, T)> {
    // This resets the peak to the present.
    fs::write("/proc/self/clear_refs", "5")?;
    let before = status_mib("VmRSS:")?;
    let result = work.await?;
    Ok((status_mib("VmHWM:")? - before, result))
}

pub(crate) fn status_mib(field: &str) -> Result<f64> {
    mib_in("/proc/self/status", field)
}

/// The whole machine's, so that it counts sandboxes and the kernel's share, and other programs.
pub(crate) fn available_mib() -> Result<f64> {
    mib_in("/proc/meminfo", "MemAvailable:")
}

fn mib_in(file: &str, field: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
    Ok(value.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

pub(crate) fn micros(time: Duration) -> String {
    format!("{:.1} µs", time.as_secs_f64() * 1e6)
}

/// The median time of `work`.
pub(crate) async fn typical(
    rounds: usize,
    mut work: impl AsyncFnMut() -> Result<()>,
) -> Result<Duration> {
    median(rounds, async || Ok(timed(work()).await?.0)).await
}

/// A plugin of the workspace, as `cargo xtask bench` built it for release.
pub(crate) fn released(target: &str, name: &str) -> std::path::PathBuf {
    sandplug_test_guests::target_dir()
        .join(target)
        .join("release")
        .join(name)
        .with_extension("wasm")
}
