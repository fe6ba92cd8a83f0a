//! Sizes and ceilings, in Daytona's terms: it reserves one size, and lets a sandbox grow to another.

use sandplug_sandbox::{Os, SandboxSpec};
use serde_json::{Value, json};

const MAX_CPUS: u32 = 128;
/// What a GPU sandbox reserves unless it is told: processors, memory and disk.
const GPU_RESERVATION: [u32; 3] = [16, 196_608, 524_288];

/// The members of a create's body. Those that are null are left to Daytona.
pub(crate) fn to_wire(spec: &SandboxSpec) -> Value {
    let mut sizes = [spec.size.cpus, spec.size.memory_mib, spec.size.disk_mib];
    if spec.placement.os == Os::MacOs {
        return json!({ "cores": sizes[0], "memory_mib": sizes[1], "disk_mib": sizes[2] });
    }
    let ceilings = [
        spec.max_size.cpus.map(|cpus| cpus.min(MAX_CPUS)),
        spec.max_size.memory_mib,
        // A captured disk keeps its size, which is checked afterwards.
        spec.max_size.disk_mib.filter(|_| spec.snapshot.is_none()),
    ];
    if spec.placement.gpus > 0 {
        for ((size, ceiling), default) in sizes.iter_mut().zip(ceilings).zip(GPU_RESERVATION) {
            *size = size.or(ceiling.map(|ceiling| ceiling.min(default)));
        }
    }
    let cores = |cpus: Option<u32>| cpus.map(|cpus| f64::from(cpus) / 2.0);
    json!({
        "cpu": cores(sizes[0]),
        "cores_max": cores(sizes[0].or(ceilings[0])),
        "memory_mib": sizes[1],
        "memory_max_mib": sizes[1].or(ceilings[1]),
        "disk_mib": sizes[2],
        "disk_max_mib": sizes[2].or(ceilings[2]),
    })
}
