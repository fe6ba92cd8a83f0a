//! Changing a sandbox's environment.

use std::collections::BTreeMap;

use sandplug_sandbox::{FailureKind::Invalid, Result};

use crate::{
    machine::{Machine, assert_fails},
    trial::Trial,
};

async fn update(machine: &Machine, changes: &[(&str, Option<&str>)]) -> Result<()> {
    let changes = changes.iter().map(|&(name, value)| (name.into(), value.map(Into::into)));
    machine.update_env(&changes.collect::<BTreeMap<_, _>>()).await
}

pub(crate) async fn changes_reach_later_commands_of_every_handle(trial: &Trial) {
    let spec = trial.spec().env("KEPT", "1").env("CHANGED", "2").env("REMOVED", "3");
    let machine = Machine(trial.create(&spec).await.unwrap());
    let other = trial.reopen(&machine).await;
    let changes =
        [("CHANGED", Some("'$x y\"")), ("REMOVED", None), ("NEW", Some("")), ("NO", None)];
    update(&machine, &changes).await.unwrap();
    let refused = update(&machine, &[("A=B", Some("c")), ("KEPT", None)]).await;
    assert_fails(refused, Invalid, "env.invalid");

    for handle in [machine, other] {
        let shown = handle.sh(r#"echo "$KEPT|$CHANGED|${REMOVED-unset}|${NEW-unset}""#).await;
        assert_eq!(shown, "1|'$x y\"|unset|\n");
    }
}

pub(crate) async fn changes_survive_a_rest(trial: &Trial) {
    let machine = trial.machine().await;
    update(&machine, &[("NEW", Some("yes"))]).await.unwrap();
    machine.pause().await;
    machine.resume().await;
    assert_eq!(machine.sh("echo $NEW").await, "yes\n");
}
