//! A plugin's reports, as notifications.

#![allow(deprecated, reason = "MCP is retiring its logging, which clients still use")]

use rmcp::{
    RoleServer,
    model::{LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam},
    service::RequestContext,
};
use sandplug::{Level, Report};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::decoder::Decoder;

/// MCP's progress must rise, also where a plugin says only what it is doing.
const NUDGE: f64 = 1.0 / 1024.0;

/// Serves one call. A notification that cannot be sent is no reason to fail it.
pub(super) struct Relay<'a> {
    context: &'a RequestContext<RoleServer>,
    logger: &'a str,
    least_level: Option<LoggingLevel>,
    progress: Option<f64>,
    stdout: Decoder,
    stderr: Decoder,
}

impl<'a> Relay<'a> {
    pub(super) fn new(
        context: &'a RequestContext<RoleServer>,
        logger: &'a str,
        least_level: Option<LoggingLevel>,
    ) -> Self {
        let (stdout, stderr) = Default::default();
        Self { context, logger, least_level, progress: None, stdout, stderr }
    }

    /// Returns once the call has ended and all that it reported is sent.
    pub(super) async fn pass_on(
        &mut self,
        reports: &mut UnboundedReceiver<Report>,
        ended: &CancellationToken,
    ) {
        while let Some(Some(report)) = ended.run_until_cancelled(reports.recv()).await {
            self.send(report).await;
        }
        while let Ok(report) = reports.try_recv() {
            self.send(report).await;
        }
        let rest = self.stdout.finish() + &self.stderr.finish();
        self.log(Level::Info, rest).await;
    }

    async fn send(&mut self, report: Report) {
        let (level, text) = match report {
            Report::Progress { message, done, total } => {
                return self.advance(message, done, total).await;
            }
            Report::Log { level, message } => (level, message),
            Report::RecordingStopped { message } => (Level::Warn, message),
            Report::Stdout(bytes) => (Level::Info, self.stdout.push(&bytes)),
            Report::Stderr(bytes) => (Level::Info, self.stderr.push(&bytes)),
            _ => return,
        };
        self.log(level, text).await;
    }

    async fn advance(&mut self, message: String, done: Option<f64>, total: Option<f64>) {
        let Some(token) = self.context.meta.get_progress_token() else { return };
        let done = done.filter(|done| done.is_finite() && self.progress < Some(*done));
        let progress = done.unwrap_or(self.progress.map_or(0.0, |last| last + NUDGE));
        self.progress = Some(progress);
        let mut step = ProgressNotificationParam::new(token, progress).with_message(message);
        step.total = total.filter(|total| total.is_finite());
        let _ = self.context.peer.notify_progress(step).await;
    }

    async fn log(&self, level: Level, text: String) {
        let level = match level {
            Level::Debug => LoggingLevel::Debug,
            Level::Info => LoggingLevel::Info,
            Level::Warn => LoggingLevel::Warning,
            Level::Error => LoggingLevel::Error,
        };
        if !text.is_empty() && self.least_level.is_some_and(|least| least as u8 <= level as u8) {
            let line = LoggingMessageNotificationParam::new(level, text.into());
            let _ = self.context.peer.notify_logging_message(line.with_logger(self.logger)).await;
        }
    }
}
