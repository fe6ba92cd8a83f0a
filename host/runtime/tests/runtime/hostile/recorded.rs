//! Every function of the WIT, recorded and replayed.

use anyhow::Result;
use sandplug::recording::{Reader, Step};
use sandplug_test_guests::{Manner, WIT};

use super::{PLAIN, Stage, WIDE, driver::Puppet, without_panics};
use crate::{replay::replay, rig::Rig};

/// From `sandplug:host/files#[method]filesystem.read` to `files.filesystem.read`.
fn short(function: &str) -> String {
    let name = function.replace("sandplug:host/", "").replace('#', ".");
    match name.split_once("[constructor]") {
        Some((interface, resource)) => format!("{interface}{resource}.new"),
        None => name.replace("[method]", "").replace("[static]", ""),
    }
}

#[test]
fn every_function_is_recorded_and_replays() -> Result<()> {
    without_panics(async {
        let (stage, folder) = (Stage::new(Rig::new().await?).await?, tempfile::tempdir()?);
        let mut missing = Vec::new();
        for operation in
            WIT.operations.iter().filter(|it| it.name.rsplit('.').next() != Some("drop"))
        {
            let file = folder.path().join(&operation.name);
            let mut puppet = Puppet::new(stage.start(WIDE)?.record(&file).await?);
            let handles = puppet.handles_for(operation).await;
            // The puppet can put no real handle in a list.
            let manner = if operation.name == "waiting.wait-any" { Manner::Empty } else { PLAIN };
            let outcome = puppet.tug(operation, &handles, manner).await;
            puppet.instance.close().await?;

            let (mut reader, mut is_recorded) = (Reader::open(&file)?, false);
            while let Some(event) = reader.next_event()? {
                is_recorded |= matches!(event.step, Step::Import { function, .. } if short(&function) == operation.name);
            }
            missing.extend((!is_recorded).then_some(&operation.name));
            let replayed = replay(&stage.plugin, &file).await?.0.pop();
            assert_eq!(
                replayed,
                Some(outcome.map_err(|it| it.code().into())),
                "{}",
                operation.name
            );
        }
        assert!(missing.is_empty(), "these were not recorded: {missing:?}");
        stage.rig.sweep().await
    })
}
