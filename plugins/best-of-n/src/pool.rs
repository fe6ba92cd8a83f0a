//! Keeping several candidates in flight from a single thread.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use model_tools::{Capture, Finished};
use sandplug_guest::{
    Failure, FailureKind, PendingSandbox, Process, Result, Waitable, progress_of, wait_any,
};

use crate::{
    Candidate,
    copies::{self, Scratch},
    verdict::Attempt,
};

/// The most output that is held for all candidates together.
const OUTPUT_BYTES: usize = 8 << 20;
/// The most of one candidate's that is read before the others have their turn.
const CHUNK_BYTES: u32 = 1 << 20;
/// How long after its timeout a sandbox has to report the end of a command.
const GRACE: Duration = Duration::from_secs(10);
/// How long to hold back after a create has met a limit on their rate.
const RATE_PAUSE: Duration = Duration::from_secs(1);
/// A limit that lets nothing start or run for this long is not one that passes.
const RATE_WAIT: Duration = Duration::from_secs(90);

pub(crate) struct Pool<'a> {
    candidates: &'a [Candidate],
    parallel: usize,
    timeout: Duration,
    /// The indexes of those that have not started, or must start again.
    waiting: BTreeSet<usize>,
    /// Once a limit on the rate was met, copies are made one at a time, and none before this.
    next_start: Option<Instant>,
    last_progress: Instant,
    trials: Vec<Trial<'a>>,
    attempts: BTreeMap<usize, Attempt>,
}

/// A candidate in flight.
struct Trial<'a> {
    index: usize,
    candidate: &'a Candidate,
    stage: Stage,
    has_news: Waitable,
}

enum Stage {
    Copying(PendingSandbox),
    Running { process: Process, output: Box<Capture>, since: Instant, sandbox: Scratch },
}

impl<'a> Pool<'a> {
    pub(crate) fn new(candidates: &'a [Candidate], parallel: usize, timeout: Duration) -> Self {
        Self {
            candidates,
            parallel,
            timeout,
            waiting: (0..candidates.len()).collect(),
            next_start: None,
            last_progress: Instant::now(),
            trials: Vec::new(),
            attempts: BTreeMap::new(),
        }
    }

    pub(crate) fn run(mut self) -> Result<Vec<Attempt>> {
        loop {
            self.fill()?;
            let times = self.trials.iter().map(|trial| self.time_left(trial));
            let Some(time_left) = times.chain(self.time_to_next_start()).min() else {
                return Ok(self.attempts.into_values().collect());
            };
            if self.trials.is_empty() {
                thread::sleep(time_left);
                continue;
            }
            let ready = wait_any(self.trials.iter().map(|trial| &trial.has_news), time_left)?;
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
        while self.time_to_next_start() == Some(Duration::ZERO)
            && let Some(index) = self.waiting.pop_first()
            && let Some(candidate) = self.candidates.get(index)
        {
            match copies::start() {
                Ok(pending) => {
                    let has_news = pending.subscribe();
                    let stage = Stage::Copying(pending);
                    self.trials.push(Trial { index, candidate, stage, has_news });
                }
                Err(failure) if is_full(&failure) && !self.trials.is_empty() => {
                    self.parallel = self.trials.len();
                    self.waiting.insert(index);
                }
                Err(failure) => self.retry_or_conclude(index, failure)?,
            }
        }
        Ok(())
    }

    /// None if no candidate can start before one in flight has moved on.
    fn time_to_next_start(&self) -> Option<Duration> {
        let is_copying = self.trials.iter().any(|trial| matches!(trial.stage, Stage::Copying(_)));
        match self.next_start {
            _ if self.waiting.is_empty() || self.trials.len() >= self.parallel => None,
            Some(_) if is_copying => None,
            next => {
                Some(next.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())))
            }
        }
    }

    /// A limit on the rate says nothing of the candidate, which goes back in the queue.
    fn retry_or_conclude(&mut self, index: usize, failure: Failure) -> Result<(), Failure> {
        let is_running =
            self.trials.iter().any(|trial| matches!(trial.stage, Stage::Running { .. }));
        let may_pass = is_running || self.last_progress.elapsed() < RATE_WAIT;
        if failure.code() != "provider.rate-limited" || !may_pass {
            return self.conclude(index, Err(failure));
        }
        self.waiting.insert(index);
        self.next_start = Some(Instant::now() + RATE_PAUSE);
        Ok(())
    }

    fn advance(&mut self, mut trial: Trial<'a>) -> Result<(), Failure> {
        match trial.stage {
            Stage::Copying(pending) => match self.launch(pending, trial.candidate) {
                Ok((sandbox, process)) => {
                    let output = Box::new(Capture::new(OUTPUT_BYTES / self.candidates.len()));
                    trial.has_news = process.subscribe();
                    trial.stage =
                        Stage::Running { process, output, since: Instant::now(), sandbox };
                    self.trials.push(trial);
                    Ok(())
                }
                Err(failure) => self.retry_or_conclude(trial.index, failure),
            },
            Stage::Running { process, mut output, since, sandbox } => {
                self.last_progress = Instant::now();
                let event = process.next_event_timeout(CHUNK_BYTES, Duration::ZERO);
                match event.map(|event| output.record(event?)) {
                    Ok(None) => {
                        trial.stage = Stage::Running { process, output, since, sandbox };
                        self.trials.push(trial);
                        Ok(())
                    }
                    Ok(Some(status)) => self.conclude(
                        trial.index,
                        Ok((Finished { status, output: *output }, since.elapsed())),
                    ),
                    Err(failure) => self.conclude(trial.index, Err(failure)),
                }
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
        let process = sandbox.script(&candidate.command).timeout(self.timeout).spawn()?;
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
        let message = "no exit was reported, even after `timeout_ms`, so its sandbox was destroyed";
        let failure = Failure::new(FailureKind::Timeout, "candidate.unresponsive", message);
        self.conclude(trial.index, Err(failure))
    }

    #[expect(clippy::cast_precision_loss, reason = "there are at most 256 candidates")]
    fn conclude(&mut self, index: usize, attempt: Attempt) -> Result<(), Failure> {
        match attempt {
            Err(failure) if failure.kind() == FailureKind::Cancelled => return Err(failure),
            attempt => self.attempts.insert(index, attempt),
        };
        progress_of("Trying candidates", self.attempts.len() as f64, self.candidates.len() as f64);
        Ok(())
    }
}

fn is_full(failure: &Failure) -> bool {
    matches!(failure.code(), "policy.sandboxes.max-live" | "limit.host-sandboxes")
}
