//! A restored or forked tree, beside its original.

use sandplug_sandbox::{ForkSpec, Provider};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use crate::fixture::{Machine, builder, spec};

/// Takes random steps by the system calls themselves, since `mv` hides a rename that fails. Prints
/// each outcome, and then all that a program can see but for inode numbers and change times.
const WALK: &str = include_str!("random_steps.py");

pub(crate) async fn walk(machine: &Machine, seed: u32, steps: u32, times: bool) -> String {
    machine.sh(&format!("python3 -IB - {seed} {steps} {times} << 'END'\n{WALK}END")).await
}

#[tokio::test]
async fn a_copy_behaves_like_its_original() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let local = builder().build().unwrap();
    let snapshots = local.snapshots().unwrap();
    for seed in [100, 200, 300] {
        let (original, mut copy) = (Machine::on(&local).await, Machine::on(&local).await);
        for round in seed..seed + 4 {
            assert_eq!(
                walk(&copy, round, 150, false).await,
                walk(&original, round, 150, false).await
            );
            let next = if round % 2 == 0 {
                let name = format!("walk-{}", copy.id());
                let id = snapshots.create(copy.id(), &name, None).await.unwrap().id;
                let from_it = spec(|spec| spec.snapshot = Some(id.clone()));
                // The second, so that reading the snapshot has had its chance to change it.
                drop(Machine::with(&local, &from_it).await);
                let restored = Machine::with(&local, &from_it).await;
                snapshots.delete(&id).await.unwrap();
                restored
            } else {
                let forks = snapshots.fork(copy.id(), &ForkSpec::default()).await.unwrap();
                Machine(forks.into_iter().next().unwrap().unwrap())
            };
            assert_eq!(
                walk(&next, 0, 0, true).await,
                walk(&copy, 0, 0, true).await,
                "seed {round}"
            );
            copy = next;
        }
    }
}
