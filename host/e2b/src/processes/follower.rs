//! Following a process to its end, through streams that may break.

use std::{collections::VecDeque, future::pending, time::Duration};

use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use sandplug_sandbox::{ExitStatus, Failure, FailureKind, ProcessEvent, Result};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    alarm::{self, INQUIRY, NoticeDeadline},
    feed::{Feed, lost},
    notices::{NoticeFilter, TIMED_OUT},
    wire::{End, Event},
};
use crate::envd::{BUSY, Envd, EnvdError};

/// The pauses before each try at a new stream. An event on one starts the count again.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(3)];
/// What a try gets however late it is. The reader may have been slow.
const LAST_TRY: Duration = Duration::from_secs(2);
/// How long the response may take to end after the command has, before it is dropped.
const LINGER: Duration = Duration::from_millis(100);
/// How long a byte is held back as the possible start of a notice.
const DOUBT: Duration = Duration::from_millis(250);
/// How long output may go on arriving after the alarm. Time spent on a slow reader doesn't count.
const NOTICE_WAIT: Duration = Duration::from_secs(10);
/// The signal that a wrapper ends with after a timeout.
const SIGALRM: i32 = 14;

pub(super) struct Follower {
    envd: Envd,
    feed: Feed,
    wrapped: bool,
    terminal: bool,
    stdout: NoticeFilter,
    stderr: NoticeFilter,
    ready: VecDeque<Result<ProcessEvent>>,
    ended: CancellationToken,
    /// When the command's timeout kills it.
    deadline: Option<Instant>,
    alarm: NoticeDeadline,
    /// Set by the alarm.
    max_silence: Option<Duration>,
    /// What is left of [`NOTICE_WAIT`].
    time_limit: Duration,
    tries: usize,
}

impl Follower {
    /// `token` is the wrapper's, if there is one. `ended` is cancelled at the process's end.
    pub(super) fn new(
        envd: Envd,
        feed: Feed,
        token: Option<&str>,
        terminal: bool,
        ended: CancellationToken,
    ) -> Self {
        Self {
            envd,
            feed,
            wrapped: token.is_some(),
            terminal,
            stdout: NoticeFilter::new(token),
            stderr: NoticeFilter::new(token),
            ready: VecDeque::new(),
            ended,
            deadline: None,
            alarm: pending().boxed(),
            max_silence: None,
            time_limit: NOTICE_WAIT,
            tries: 0,
        }
    }

    /// Waits for a new wrapper's first notice: before it, a signal or a raw key would go astray.
    pub(super) async fn begin(&mut self, limit: Option<Duration>) {
        self.deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        self.set_alarm(false);
        while !self.advance().await {}
    }

    /// `was_away` says that the process ran with this client not listening.
    pub(super) fn set_alarm(&mut self, was_away: bool) {
        let was_away = was_away && self.wrapped;
        self.alarm = alarm::set(self.envd.clone(), self.feed.pid, self.deadline, was_away);
        (self.max_silence, self.time_limit) = (None, NOTICE_WAIT);
    }

    pub(super) fn into_events(self) -> BoxStream<'static, Result<ProcessEvent>> {
        let events = stream::unfold(Some(self), |follower| async {
            let mut follower = follower?;
            loop {
                if let Some(event) = follower.ready.pop_front() {
                    let last = matches!(event, Ok(ProcessEvent::Exited(_)) | Err(_));
                    return Some((event, (!last).then_some(follower)));
                }
                follower.advance().await;
            }
        });
        events.boxed()
    }

    /// Takes one step, and returns whether anything but a keepalive came of it.
    async fn advance(&mut self) -> bool {
        let in_doubt = self.stdout.is_in_doubt() || self.stderr.is_in_doubt();
        let since = Instant::now();
        let event = tokio::select! {
            biased;
            silence = &mut self.alarm, if self.max_silence.is_none() => {
                self.max_silence = Some(silence);
                return false;
            }
            event = self.feed.next(), if !self.time_limit.is_zero() => event,
            () = after(self.max_silence) => {
                self.give_up(lost());
                return true;
            }
            () = after(in_doubt.then_some(DOUBT)) => {
                self.release();
                return true;
            }
        };
        if self.max_silence.is_some() {
            self.time_limit = self.time_limit.saturating_sub(since.elapsed());
        }
        match event {
            Ok(event) => return self.take(event).await,
            Err(EnvdError::Failed(failure)) if !is_transient(&failure) => self.give_up(failure),
            Err(_) => {
                if let Err(failure) = self.reattach().await {
                    self.give_up(failure);
                }
            }
        }
        true
    }

    async fn take(&mut self, event: Event) -> bool {
        self.tries = 0;
        let eventful = event.data.is_some() || event.end.is_some();
        if let Some(data) = event.data {
            let ready = &mut self.ready;
            self.stdout.push(data.stdout, |bytes| ready.push_back(Ok(ProcessEvent::Stdout(bytes))));
            self.stderr.push(data.stderr, |bytes| ready.push_back(Ok(ProcessEvent::Stderr(bytes))));
        }
        let noticed = self.stdout.ending.filter(|_| self.terminal || self.stderr.ending.is_some());
        if let Some(status) = noticed.or_else(|| Some(self.status_at(&event.end?))) {
            self.finish(status);
            let _ = timeout(LINGER, self.feed.drain()).await;
        }
        eventful
    }

    fn noticed(&self) -> Option<ExitStatus> {
        self.stdout.ending.or(self.stderr.ending)
    }

    fn status_at(&self, end: &End) -> ExitStatus {
        let status = end.status();
        let timed_out = self.wrapped && status.signal == Some(SIGALRM);
        self.noticed().unwrap_or(if timed_out { TIMED_OUT } else { status })
    }

    async fn reattach(&mut self) -> Result<()> {
        let cutoff = self.deadline.and_then(|deadline| deadline.checked_add(INQUIRY));
        while let Some(&pause) = PAUSES.get(self.tries) {
            self.tries += 1;
            let left = cutoff.map(|cutoff| cutoff.duration_since(Instant::now()).max(LAST_TRY));
            let connecting = sleep(pause).then(|()| Feed::reconnect(&self.envd, self.feed.pid));
            match timeout(left.unwrap_or(Duration::MAX), connecting).await {
                Ok(Ok(Some(feed))) => {
                    self.feed = feed;
                    self.release();
                    self.ready.push_back(Ok(ProcessEvent::Interrupted));
                    self.set_alarm(true);
                    return Ok(());
                }
                Err(_) | Ok(Ok(None)) => break,
                Ok(Err(failure)) if !is_transient(&failure) => return Err(failure),
                Ok(Err(_)) => {}
            }
        }
        Err(lost())
    }

    fn release(&mut self) {
        self.ready.extend(self.stdout.release().map(ProcessEvent::Stdout).map(Ok));
        self.ready.extend(self.stderr.release().map(ProcessEvent::Stderr).map(Ok));
    }

    fn finish(&mut self, status: ExitStatus) {
        self.release();
        self.ended.cancel();
        self.ready.push_back(Ok(ProcessEvent::Exited(status)));
    }

    fn give_up(&mut self, mut failure: Failure) {
        self.release();
        if let Some(status) = self.noticed() {
            // One stream told how it ended, but the other's last bytes may be missing.
            self.ready.push_back(Ok(ProcessEvent::Interrupted));
            return self.finish(status);
        }
        if is_transient(&failure) && self.deadline.is_some_and(|at| at <= Instant::now()) {
            let message =
                "the command's timeout has passed, but E2B has not reported that it ended";
            failure = Failure::new(FailureKind::Timeout, "process.stalled", message);
        }
        self.ready.push_back(Err(failure));
    }
}

fn is_transient(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Unavailable | FailureKind::Timeout)
        || failure.code() == BUSY
}

async fn after(delay: Option<Duration>) {
    match delay {
        Some(delay) => sleep(delay).await,
        None => pending().await,
    }
}
