//! The changes under a folder. The program waits while they are not read.

use futures::{StreamExt, stream};
use sandplug_init::files::{Answer, Event};
use sandplug_sandbox::{Change, ChangeKind, ChangeStream, Result, SandboxPath, is_draft};

use super::program::{Answers, check_relative, senseless};

pub(super) fn changes(answers: Answers, folder: SandboxPath) -> ChangeStream {
    let changes = stream::try_unfold((answers, folder), |(mut answers, folder)| async {
        Ok(Some((next_change(&mut answers, &folder).await?, (answers, folder))))
    });
    changes.boxed()
}

async fn next_change(answers: &mut Answers, folder: &SandboxPath) -> Result<Change> {
    loop {
        let Some(Answer::Changed { path, event }) = answers.about(folder).await? else {
            return Err(senseless());
        };
        let kind = match event {
            Event::Created => ChangeKind::Created,
            Event::Written => ChangeKind::Written,
            Event::Removed => ChangeKind::Removed,
            Event::Renamed => ChangeKind::Renamed,
            Event::Attributes => ChangeKind::Attributes,
            Event::Overflow => {
                return Ok(Change { kind: ChangeKind::Overflow, path: String::new() });
            }
        };
        check_relative(&path)?;
        if !is_draft(&path) {
            return Ok(Change { kind, path });
        }
    }
}
