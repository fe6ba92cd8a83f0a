//! `sandplug test --watch`.

use std::{path::PathBuf, time::Duration};

use sandplug_build::Project;
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_millis(200);

/// Notes how a project's files are now, and returns what waits for the next save.
///
/// It polls, which sees a save on any filesystem and by any editor.
pub(super) fn next_save(project: &Project, excluded: Vec<PathBuf>) -> impl Future<Output = ()> {
    let before = project.revision(&excluded);
    async move {
        let mut last = project.revision(&excluded);
        loop {
            sleep(INTERVAL).await;
            let now = project.revision(&excluded);
            // An editor may save several files, so wait until it has finished.
            if now != before && now == last {
                return;
            }
            last = now;
        }
    }
}
