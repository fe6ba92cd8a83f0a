//! The cases that name a recording, and so need no provider.

use std::path::Path;

use sandplug::{
    Plugin,
    recording::{Replay, ReplayedCall},
};

use super::cases::{Call, Case};
use crate::{replay::show_notes, run::Console};

/// What is wrong with the case, if anything.
pub(super) async fn first_fault(
    plugin: &Plugin,
    recording: &Path,
    case: &Case,
    console: &Console,
) -> Option<String> {
    let mut replay = match plugin.replay(recording, console.listener()).await {
        Ok(replay) => replay,
        Err(error) => return Some(error.to_string()),
    };
    let checked = check(&mut replay, case, console).await;
    show_notes(&replay);
    checked.err()
}

async fn check(replay: &mut Replay, case: &Case, console: &Console) -> Result<(), String> {
    let mut count = 0;
    loop {
        let next = replay.next_call().await;
        console.flush().await;
        let next = next.map_err(|error| format!("call {}: {error}", count + 1))?;
        let Some(ReplayedCall { tool, input, outcome, .. }) = next else { break };
        let expected = case.calls.get(count);
        count += 1;
        let fault =
            |call: &Call| call.fault_in_recorded(&tool, &input).or_else(|| call.fault(outcome));
        if let Some(fault) = expected.and_then(fault) {
            return Err(format!("call {count}, `{tool}`: {fault}"));
        }
    }
    if count < case.calls.len().max(1) {
        return Err(format!("call {} is not in the recording; record it again", count + 1));
    }
    Ok(())
}
