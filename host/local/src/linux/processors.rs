//! The processors that a sandbox runs on.

use std::io;

use rustix::thread::{CpuSet, sched_getaffinity};
use sandplug_sandbox::{Failure, Result, SandboxSpec, feature};

use super::{launch::Refusal, store::random};

/// How many a new sandbox gets, or none for all.
pub(super) fn count(spec: &SandboxSpec) -> Result<Option<u32>> {
    let Some(wanted) = spec.size.cpus.or(spec.max_size.cpus) else { return Ok(None) };
    let allowed = sched_getaffinity(None).map_err(io::Error::from);
    let available = allowed.map_err(Refusal::at("count processors"))?.count();
    if spec.size.cpus.is_some_and(|cpus| cpus > available) {
        let advice = format!("this machine has only {available} processors to give");
        return Err(Failure::unsupported(feature::SANDBOX_CPUS, advice));
    }
    Ok(Some(wanted.min(available)))
}

/// Up to `count` of this process's processors, or none for all.
pub(super) fn choose(count: Option<u32>) -> io::Result<Vec<u32>> {
    let Some(count) = count else { return Ok(Vec::new()) };
    let allowed = sched_getaffinity(None)?;
    let mut processors: Vec<u32> = (0..)
        .zip(0..CpuSet::MAX_CPU)
        .filter(|&(_, at)| allowed.is_set(at))
        .map(|(n, _)| n)
        .collect();
    // Otherwise every small sandbox would share the first processor.
    let first = random()? % u64::from(allowed.count().max(1));
    processors.rotate_left(usize::try_from(first).unwrap_or_default());
    processors.truncate(count as usize);
    Ok(processors)
}
