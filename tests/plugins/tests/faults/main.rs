//! Plugin lifecycles under traps, cancels, deadlines, faults of the provider and `kill -9`; and then
//! one workspace under concurrent writers, full disks and power cuts.
//!
//! `SANDPLUG_LIFECYCLES` is how many, and `SANDPLUG_SEED` picks their steps and faults. It does not
//! fix their timing. `SANDPLUG_FAULTS_ON` names the one provider to try.
//!
//! The hosts are copies of this program, so it has no test harness.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "tests")]

#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../plugins/providers.rs"]
mod providers;
#[cfg(target_os = "linux")]
mod trial;
#[cfg(target_os = "linux")]
mod workspace;
#[cfg(target_os = "linux")]
mod writer;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let mut filters = args.iter().filter(|arg| !arg.starts_with('-')).peekable();
    let setting = |name, usual| std::env::var(name).map_or(Ok(usual), |text| text.parse::<u64>());
    let (count, seed) = (setting("SANDPLUG_LIFECYCLES", 90)?, setting("SANDPLUG_SEED", 1)?);
    match args.as_slice() {
        [role, orders @ ..] if role == writer::ROLE => writer::run(orders),
        [role] if role == workspace::ROLE => workspace::run(count / 15, seed),
        [role, orders @ ..] if role == host::ROLE => host::run(orders),
        _ if args.iter().any(|arg| arg == "--list" || arg == "--ignored") => Ok(()),
        _ if filters.peek().is_none() || filters.any(|word| "faults".contains(word)) => {
            let only = std::env::var("SANDPLUG_FAULTS_ON").ok();
            trial::run(count, seed, only.as_deref())?;
            if only.is_none_or(|name| name == "local") { workspace::launch() } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
