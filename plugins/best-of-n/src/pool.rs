//! Keeping several candidates in flight from a single thread.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use sandplug_guest::{
    Failure, FailureKind, PendingSandbox, Process, Result, Waitable, progress_of, wait_any,
};

use crate::{
    Candidate,
    copies::{self, Scratch},
    verdict::Verdict,
};

/// The output of all candidates together. Even with every byte escaped, it fits a tool's result.
const OUTPUT_BYTES: usize = 8 << 20;
/// How long after its timeout a sandbox has to report the end of a command.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Pool<'a> {
    candidates: &'a [Candidate],
    parallel: usize,
    timeout: Duration,
    trials: Vec<Trial<'a>>,
    verdicts: BTreeMap<usize, Verdict>,
}

/// A candidate in flight.
struct Trial<'a> {
    index: usize,
    candidate: &'a Candidate,
    stage: Stage,
    stage_ends: Waitable,
}

enum Stage {
    Copying(PendingSandbox),
    Running { process: Process, since: Instant, _sandbox: Scratch },
}

impl<'a> Pool<'a> {
    pub(crate) fn new(candidates: &'a [Candidate], parallel: usize, timeout: Duration) -> Self {
        Self { candidates, parallel, timeout, trials: Vec::new(), verdicts: BTreeMap::new() }
    }

    pub(crate) fn run(mut self) -> Result<Vec<Verdict>> {
        loop {
            self.fill()?;
            let Some(time_left) = self.trials.iter().map(|trial| self.time_left(trial)).min()
            else {
                return Ok(self.verdicts.into_values().collect());
            };
            let ready = wait_any(self.trials.iter().map(|trial| &trial.stage_ends), time_left)?;
            // One at a time: each step takes a while, in which the others move on.
            if let Some(&position) = ready.first() {
                let trial = self.trials.remove(position);
                self.advance(trial)?;
            } else {
                self.abandon_overdue()?;
            }
        }
    }

    /// Starts candidates until there are `parallel` in flight, or as many as there is room for.
    fn fill(&mut self) -> Result<(), Failure> {
        let started = self.trials.len() + self.verdicts.len();
        for (index, candidate) in self.candidates.iter().enumerate().skip(started) {
            if self.trials.len() >= self.parallel {
                break;
            }
            match copies::start() {
                Ok(pending) => {
                    let stage_ends = pending.subscribe();
                    let stage = Stage::Copying(pending);
                    self.trials.push(Trial { index, candidate, stage, stage_ends });
                }
                Err(failure) if is_full(&failure) && !self.trials.is_empty() => {
                    self.parallel = self.trials.len();
                }
                Err(failure) => self.conclude(index, Err(failure))?,
            }
        }
        Ok(())
    }

    fn advance(&mut self, mut trial: Trial<'a>) -> Result<(), Failure> {
        match trial.stage {
            Stage::Copying(pending) => match self.launch(pending, trial.candidate) {
                Ok((sandbox, process)) => {
                    trial.stage_ends = process.subscribe_exit();
                    trial.stage =
                        Stage::Running { process, since: Instant::now(), _sandbox: sandbox };
                    self.trials.push(trial);
                    Ok(())
                }
                Err(failure) => self.conclude(trial.index, Err(failure)),
            },
            Stage::Running { ref mut process, since, .. } => {
                let verdict =
                    process.wait_with_output().map(|it| Verdict::new(&it, since.elapsed()));
                self.conclude(trial.index, verdict)
            }
        }
    }

    fn launch(
        &self,
        pending: PendingSandbox,
        candidate: &Candidate,
    ) -> Result<(Scratch, Process), Failure> {
        let sandbox = Scratch(pending.finish()?);
        sandbox.write(&candidate.files)?;
        let share = (OUTPUT_BYTES / self.candidates.len()).try_into().unwrap_or(u32::MAX);
        let process =
            sandbox.script(&candidate.command).timeout(self.timeout).max_output(share).spawn()?;
        Ok((sandbox, process))
    }

    /// How much longer a trial is waited for.
    fn time_left(&self, trial: &Trial) -> Duration {
        match trial.stage {
            Stage::Copying(_) => Duration::MAX,
            Stage::Running { since, .. } => (self.timeout + GRACE).saturating_sub(since.elapsed()),
        }
    }

    /// Destroys a sandbox that has not enforced the timeout, or has stopped answering.
    fn abandon_overdue(&mut self) -> Result<(), Failure> {
        let overdue = self.trials.iter().position(|trial| self.time_left(trial).is_zero());
        let Some(trial) = overdue.map(|position| self.trials.remove(position)) else {
            return Ok(());
        };
        let message = "its sandbox reported no end, even after `timeout_ms`, and was destroyed";
        let failure = Failure::new(FailureKind::Timeout, "candidate.unresponsive", message);
        self.conclude(trial.index, Err(failure))
    }

    #[expect(clippy::cast_precision_loss, reason = "there are at most 256 candidates")]
    fn conclude(&mut self, index: usize, result: Result<Verdict, Failure>) -> Result<(), Failure> {
        let verdict = match result {
            Err(failure) if failure.kind() == FailureKind::Cancelled => return Err(failure),
            result => result.unwrap_or_else(|failure| Verdict::fault(&failure)),
        };
        self.verdicts.insert(index, verdict);
        progress_of("Trying candidates", self.verdicts.len() as f64, self.candidates.len() as f64);
        Ok(())
    }
}

fn is_full(failure: &Failure) -> bool {
    matches!(failure.code(), "policy.sandboxes.max-live" | "limit.host-sandboxes")
}
