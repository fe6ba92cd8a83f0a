//! What became of a candidate.

use std::time::Duration;

use model_tools::{Finished, Outcome, shorten};
use sandplug_guest::{Failure, json};

/// A candidate's command and how long it ran, or why it could not be tried.
pub(crate) type Attempt = Result<(Finished, Duration), Failure>;

#[json]
#[serde(tag = "status", rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// Its command exited with 0.
    Passed(TimedOutcome),
    /// Its command did not, or timed out.
    Failed(TimedOutcome),
    /// It could not be tried, or its result could not be learnt.
    Fault {
        /// The broad class, such as `unavailable` or `limit`.
        kind: String,
        /// The exact cause, such as `sandbox.gone`.
        code: String,
        message: String,
    },
}

#[json]
pub(crate) struct TimedOutcome {
    /// Roughly how long it ran.
    duration_ms: u64,
    #[serde(flatten)]
    outcome: Outcome,
}

/// One for each attempt. Their output and messages share `room`.
pub(crate) fn verdicts(attempts: &[Attempt], room: usize) -> Vec<Verdict> {
    let finished: Vec<_> = attempts.iter().flatten().map(|(finished, _)| finished).collect();
    let share = room / attempts.len();
    let mut outcomes = Finished::outcomes(&finished, share * finished.len()).into_iter();
    let verdict = |attempt: &Attempt| match attempt {
        Ok((finished, duration)) => {
            let duration_ms = duration.as_millis().try_into().unwrap_or(u64::MAX);
            let kind = if finished.status.success() { Verdict::Passed } else { Verdict::Failed };
            outcomes.next().map(|outcome| kind(TimedOutcome { duration_ms, outcome }))
        }
        Err(failure) => Some(Verdict::Fault {
            kind: failure.kind().to_string(),
            code: failure.code().into(),
            message: shorten(failure.message(), share),
        }),
    };
    attempts.iter().filter_map(verdict).collect()
}
