//! What a plugin says while it works, live on stderr.

use std::{
    io::{self, Write},
    sync::mpsc,
    thread,
};

use sandplug::{Level, Report};
use tokio::sync::oneshot;

use crate::{decoder::Decoder, print::escape_controls};

enum Message {
    Report(Report),
    Flush(oneshot::Sender<()>),
}

/// Writes on a thread of its own, so that a stalled stderr holds up neither a limit nor Ctrl-C.
///
/// The queue is bounded by `limits.log`, as long as each call is followed by a flush.
pub(crate) struct Console(mpsc::Sender<Message>);

impl Console {
    pub(crate) fn start() -> Self {
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut screen = Screen::default();
            for message in messages {
                match message {
                    Message::Report(report) => screen.show(report),
                    Message::Flush(done) => {
                        screen.finish();
                        let _ = done.send(());
                    }
                }
            }
        });
        Self(sender)
    }

    pub(crate) fn listener(&self) -> impl Fn(Report) + Send + Sync + 'static {
        self.listener_for(|_| true)
    }

    pub(crate) fn listener_for(
        &self,
        is_shown: impl Fn(&Report) -> bool + Send + Sync + 'static,
    ) -> impl Fn(Report) + Send + Sync + 'static {
        let sender = self.0.clone();
        move |report| {
            if is_shown(&report) {
                let _ = sender.send(Message::Report(report));
            }
        }
    }

    /// Waits until everything so far is shown, and its last line is ended.
    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.0.send(Message::Flush(done));
        let _ = flushed.await;
    }
}

#[derive(Default)]
struct Screen {
    stdout: Decoder,
    stderr: Decoder,
    is_mid_line: bool,
}

impl Screen {
    fn show(&mut self, report: Report) {
        let text = match report {
            Report::Stdout(bytes) => self.stdout.push(&bytes),
            Report::Stderr(bytes) => self.stderr.push(&bytes),
            Report::Log { level, message } => {
                let label = match level {
                    Level::Debug => "debug",
                    Level::Info => "info",
                    Level::Warn => "warning",
                    Level::Error => "error",
                };
                self.end_line();
                format!("[{label}] {message}\n")
            }
            Report::RecordingStopped { message } => {
                return self.show(Report::Log { level: Level::Warn, message });
            }
            Report::Progress { message, done, total } => {
                self.end_line();
                match (done, total) {
                    (Some(done), Some(total)) => format!("[{done}/{total}] {message}\n"),
                    (Some(done), None) => format!("[{done}] {message}\n"),
                    (None, _) => format!("[...] {message}\n"),
                }
            }
            _ => return,
        };
        self.write(&text);
    }

    fn finish(&mut self) {
        let rest = self.stdout.finish() + &self.stderr.finish();
        self.write(&rest);
        self.end_line();
    }

    fn end_line(&mut self) {
        if self.is_mid_line {
            self.write("\n");
        }
    }

    fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
            // The work matters more than the commentary on it.
            let _ = io::stderr().write_all(escape_controls(text).as_bytes());
        }
    }
}
