//! The limits on a guest's memory and processor time. Breaking one is a trap.

use std::{
    fmt::Display,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use sandplug_sandbox::{Failure, FailureKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::ResourceLimiter;

use crate::policy::Size;

/// Each memory reserves gigabytes of address space, however small it is.
pub(crate) const MAX_MEMORIES: u16 = 8;
pub(crate) const MAX_TABLES: u16 = 16;
pub(crate) const MAX_CORE_INSTANCES: u16 = 256;

/// The failure for going past `limits.{key}`, which is set to `value`.
pub(crate) fn limit_exceeded(key: &str, value: impl Display) -> Failure {
    let message = format!("the plugin went past `limits.{key}` ({value})");
    Failure::new(FailureKind::Limit, format!("limit.{key}"), message)
}

/// One budget for all of a guest's memories and tables, and what the host holds on its behalf.
#[derive(Clone)]
pub(crate) struct Memory {
    limit: u64,
    /// In KiB, since a semaphore hands out at most `u32::MAX` at once.
    free: Arc<Semaphore>,
}

/// A share of the budget, which returns when this is dropped.
pub(crate) type Charge = OwnedSemaphorePermit;

impl Memory {
    pub(crate) fn new(limit: u64) -> Self {
        let kib = usize::try_from(limit / 1024).unwrap_or(usize::MAX);
        Self { limit, free: Arc::new(Semaphore::new(kib.min(Semaphore::MAX_PERMITS))) }
    }

    pub(crate) fn charge(&self, bytes: usize) -> wasmtime::Result<Charge> {
        let kib = u32::try_from(bytes.div_ceil(1024)).ok();
        let charge = kib.and_then(|kib| Arc::clone(&self.free).try_acquire_many_owned(kib).ok());
        charge.ok_or_else(|| limit_exceeded("memory", Size(self.limit)).into())
    }

    /// Memories and tables never shrink, so the charge is for good.
    fn grow(&self, units: usize, unit_bytes: usize) -> wasmtime::Result<bool> {
        self.charge(units.saturating_mul(unit_bytes))?.forget();
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        now: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(now), 1)
    }

    fn table_growing(&mut self, now: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(now), size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES.into()
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES.into()
    }

    fn tables(&self) -> usize {
        MAX_TABLES.into()
    }
}

/// Runs a guest until it has kept a thread busy for `limit`. Time spent waiting is free.
pub(crate) async fn within_cpu_time<T>(
    limit: Duration,
    guest: impl Future<Output = wasmtime::Result<T>>,
) -> wasmtime::Result<T> {
    /// From here on, the time that other programs take is worth a system call to leave out.
    const LONG_CALL: Duration = Duration::from_millis(20);
    let mut guest = pin!(guest);
    let mut used = Duration::ZERO;
    // The guest yields at every epoch, so no single poll is long.
    poll_fn(|context| {
        let (started, before) = (Instant::now(), (used > LONG_CALL).then(thread_time).flatten());
        let polled = guest.as_mut().poll(context);
        let on_processor = before.and_then(|before| thread_time()?.checked_sub(before));
        used += on_processor.unwrap_or_else(|| started.elapsed());
        if polled.is_pending() && used > limit {
            return Poll::Ready(Err(
                limit_exceeded("cpu-time", humantime::format_duration(limit)).into()
            ));
        }
        polled
    })
    .await
}

/// The processor time that this thread has had, where the system tells.
fn thread_time() -> Option<Duration> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    return rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().ok();
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    None
}
