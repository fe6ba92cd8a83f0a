//! Reads a process's log to its end. After a cut it goes on from the last frame that it has.

use std::{collections::VecDeque, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use reqwest::Method;
use sandplug_remote::{OVERDUE_SILENCE, http::Replay};
use sandplug_sandbox::{Bytes, ExitStatus, Failure, FailureKind, ProcessEvent, Result};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::{
    control::Control,
    wire::{Frame, Record},
};
use crate::sse::{Event, Events};

/// How many streams in a row may bring nothing of what is known to be there.
const MAX_FRUITLESS: u32 = 3;
/// How long a stream may be silent once its command should have been killed.
const LOOK_AFTER: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Follower {
    process: Control,
    /// Of the last frame that was taken.
    cursor: Option<String>,
    ready: VecDeque<Logged>,
    status: Option<ExitStatus>,
    has_all_output: bool,
    stream: Option<Events>,
    /// Whether the byte with which a raw terminal starts is still to come.
    awaits_raw_mode: bool,
    killed_at: Option<Instant>,
    fruitless: u32,
    pause: Duration,
}

pub(super) enum Logged {
    Event(ProcessEvent),
    /// A frame of a channel that only cells have, and the channel's name.
    Other(String, Bytes),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    cursor: String,
}

impl Follower {
    /// From the start of the output, of which `record` may hold the first page.
    pub(super) fn from_start(process: Control, mut record: Record) -> Result<Self> {
        let mut follower = Self::at(process, None);
        (follower.awaits_raw_mode, follower.status) = (record.is_raw(), record.status());
        if let Some(page) = record.logs.take() {
            if page.truncated_head {
                follower.note_loss();
            }
            follower.has_all_output = page.eof;
            page.frames.into_iter().try_for_each(|frame| follower.take_frame(frame))?;
        }
        Ok(follower)
    }

    /// From after `cursor`.
    pub(super) fn at(process: Control, cursor: Option<String>) -> Self {
        Self {
            process,
            cursor,
            ready: VecDeque::new(),
            status: None,
            has_all_output: false,
            stream: None,
            awaits_raw_mode: false,
            killed_at: None,
            fruitless: 0,
            pause: Duration::ZERO,
        }
    }

    /// Makes silence after the command's `timeout` a reason to look.
    pub(super) fn expect_end_in(&mut self, timeout: Duration) {
        self.killed_at = Instant::now().checked_add(timeout);
    }

    /// Returns once input reaches the terminal unchanged.
    pub(super) async fn await_raw_mode(&mut self) -> Result<()> {
        while self.awaits_raw_mode && self.ready.is_empty() && !self.has_all_output {
            self.advance().await?;
        }
        Ok(())
    }

    pub(super) fn into_events(self) -> BoxStream<'static, Result<ProcessEvent>> {
        let events = stream::try_unfold(self, |mut follower| async {
            loop {
                if let Logged::Event(event) = follower.next().await? {
                    return Ok(Some((event, follower)));
                }
            }
        });
        events.boxed()
    }

    pub(super) async fn next(&mut self) -> Result<Logged> {
        loop {
            match (self.ready.pop_front(), self.status) {
                (Some(event), _) => return Ok(event),
                (None, Some(status)) if self.has_all_output => {
                    return Ok(Logged::Event(ProcessEvent::Exited(status)));
                }
                (None, None) if self.has_all_output => {
                    self.status = Some(self.record().await?.status().ok_or_else(lost)?);
                }
                // Most commands never get this far, and should not pay for its size.
                (None, _) => Box::pin(self.advance()).await?,
            }
        }
    }

    /// Takes one event, or makes ready to try again.
    async fn advance(&mut self) -> Result<()> {
        let mut silence = self.process.toolbox.api.timeout;
        if let Some(time) = self.killed_at {
            silence = silence.min(time.saturating_duration_since(Instant::now()) + LOOK_AFTER);
        }
        let failure = match timeout(silence, self.read()).await {
            Ok(Ok(Some(event))) if event.name != "error" => return self.take(&event),
            Ok(Err(failure)) if failure.kind() != FailureKind::Unavailable => return Err(failure),
            Ok(_) => lost,
            Err(_) => stalled,
        };
        let left = self.killed_at.map(|time| time.saturating_duration_since(Instant::now()));
        let time_limit = left.map_or(Duration::MAX, |left| left + OVERDUE_SILENCE + self.pause);
        timeout(time_limit, self.recover(failure)).await.unwrap_or_else(|_| Err(stalled()))
    }

    async fn read(&mut self) -> Result<Option<Event>> {
        if self.stream.is_none() {
            self.stream = self.open().await?;
        }
        match &mut self.stream {
            Some(stream) => stream.next().await,
            None => Ok(None),
        }
    }

    async fn open(&mut self) -> Result<Option<Events>> {
        let Control { toolbox, route, id, .. } = &self.process;
        let request =
            toolbox.transfer(Method::GET, &format!("{route}/logs")).headers(Events::wanted());
        let request = request.query(&[
            ("follow", Some("true")),
            ("encoding", Some("base64")),
            ("cursor", self.cursor.as_deref()),
        ]);
        match toolbox.send(request, Replay::Safe).await {
            Ok(response) => Ok(Some(Events::new(response))),
            Err(error) if error.code() == "PROCESS_NOT_FOUND" => Err(Failure::no_such_process(id)),
            // All that is left is newer than the cursor.
            Err(error) if error.code() == "CURSOR_EXPIRED" && self.cursor.is_some() => {
                self.cursor = None;
                self.note_loss();
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A quiet process is no fault, however long. One whose output does not come is.
    async fn recover(&mut self, failure: fn() -> Failure) -> Result<()> {
        self.stream = None;
        // A request to the sandbox could wake it.
        self.process.toolbox.require_running().await?;
        let has_more = match self.record().await {
            Ok(record) => record.has_ended() || record.last_cursor != self.cursor,
            Err(failure) if failure.kind() == FailureKind::Unavailable => true,
            Err(failure) => return Err(failure),
        };
        self.fruitless = if has_more { self.fruitless + 1 } else { 0 };
        if self.fruitless > MAX_FRUITLESS {
            return Err(failure());
        }
        if !self.pause.is_zero() {
            sleep(self.pause).await;
        }
        self.pause = (self.pause * 2).clamp(Duration::from_millis(50), LONGEST_PAUSE);
        Ok(())
    }

    async fn record(&mut self) -> Result<Record> {
        self.process.record().await?.ok_or_else(|| Failure::no_such_process(&self.process.id))
    }

    fn take(&mut self, event: &Event) -> Result<()> {
        match event.name.as_str() {
            "log" => self.take_frame(event.json()?)?,
            "state" => self.status = event.json::<Record>()?.status().or(self.status),
            "warning" => self.note_loss(),
            "eof" => {
                self.cursor = Some(event.json::<Position>()?.cursor);
                (self.has_all_output, self.stream) = (true, None);
            }
            _ => {}
        }
        Ok(())
    }

    fn take_frame(&mut self, frame: Frame) -> Result<()> {
        let mut bytes = frame.bytes()?;
        (self.cursor, self.fruitless, self.pause) = (Some(frame.cursor), 0, Duration::ZERO);
        let event = match frame.channel.as_str() {
            "stdout" | "pty" => ProcessEvent::Stdout,
            "stderr" => ProcessEvent::Stderr,
            _ => {
                self.ready.push_back(Logged::Other(frame.channel, bytes));
                return Ok(());
            }
        };
        if !bytes.is_empty() && std::mem::take(&mut self.awaits_raw_mode) {
            bytes = bytes.slice(1..);
        }
        self.ready.extend((!bytes.is_empty()).then(|| Logged::Event(event(bytes))));
        Ok(())
    }

    fn note_loss(&mut self) {
        self.awaits_raw_mode = false;
        self.ready.push_back(Logged::Event(ProcessEvent::Interrupted));
    }
}

fn lost() -> Failure {
    let message = "the connection to the process keeps breaking; attach to it again";
    Failure::new(FailureKind::Unavailable, "process.connection-lost", message)
}

fn stalled() -> Failure {
    let message = "the output of the process has stopped arriving; attach to the process again";
    Failure::new(FailureKind::Timeout, "process.stalled", message)
}
