//! Memory that is reserved for instances ahead of time, so that they start without mapping any.

use std::{
    process,
    sync::{Arc, OnceLock},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::{
    Enabled, PoolingAllocationConfig,
    component::{Component, Linker},
};

use crate::{
    capability::{self, InstanceState},
    engine,
    limits::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES},
};

/// They take about 1 TiB of address space, of the 128 that a process has on x86-64.
const SHARED_SLOTS: u32 = 256;
/// The most that the memory in a slot can grow to.
pub(crate) const SLOT_BYTES: u64 = 4 << 30;

pub(crate) struct Pool {
    pub(crate) linker: Linker<InstanceState>,
    /// Counted only where an instance that finds no slot starts outside the pool.
    free_slots: Option<Arc<Semaphore>>,
}

/// An instance's place in a pool. It must outlive the instance's store.
pub(crate) struct Slots {
    _held: Option<OwnedSemaphorePermit>,
}

impl Pool {
    /// A pool that refuses an instance when it is full.
    pub(crate) fn fixed(slots: u32, is_quick: bool) -> wasmtime::Result<Self> {
        let engine = engine::new(None, Some(config(slots)), is_quick)?;
        Ok(Self { linker: capability::linker(&engine)?, free_slots: None })
    }

    /// The default, if the machine allows it. All hosts of a process share it, since a pool for
    /// each could use up the address space.
    pub(crate) fn shared() -> Option<Arc<Self>> {
        static SHARED: OnceLock<(u32, Option<Arc<Pool>>)> = OnceLock::new();
        let (owner, pool) = SHARED.get_or_init(|| {
            // Other systems may count what is reserved as memory in use.
            let pool = cfg!(target_os = "linux").then(|| Self::fixed(SHARED_SLOTS, false));
            let refused = |error: &_| tracing::debug!(%error, "instances start without a pool");
            let pool = pool.and_then(|pool| pool.inspect_err(refused).ok());
            let free_slots = Some(Arc::new(Semaphore::new(SHARED_SLOTS as usize)));
            (process::id(), pool.map(|pool| Arc::new(Self { free_slots, ..pool })))
        });
        // After a fork, a thread that no longer exists may hold one of its locks.
        pool.clone().filter(|_| *owner == process::id())
    }

    /// How many slots an instance of the component takes.
    pub(crate) fn slots_for(component: &Component) -> u32 {
        component.resources_required().map_or(1, |needs| needs.num_memories.max(1))
    }

    pub(crate) fn take(&self, count: u32) -> Option<Slots> {
        let free = self.free_slots.clone();
        let held = free.map(|free| free.try_acquire_many_owned(count)).transpose().ok()?;
        Some(Slots { _held: held })
    }
}

/// Only memories can run out: the rest has room for the most that an instance may have.
fn config(slots: u32) -> PoolingAllocationConfig {
    /// Up to this, clearing a page by hand costs less than having the kernel map a new one.
    const KEEP_RESIDENT: usize = 256 << 10;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_memories(slots)
        .total_stacks(slots)
        .total_core_instances(slots.saturating_mul(MAX_CORE_INSTANCES.into()))
        .total_tables(slots.saturating_mul(MAX_TABLES.into()))
        .max_memories_per_module(MAX_MEMORIES.into())
        .max_tables_per_module(MAX_TABLES.into())
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(16 << 20)
        .table_elements(1 << 17)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
