//! Ctrl-C and its kin, which stop the work but not the clean-up.

#[cfg(unix)]
use std::io::IsTerminal;
use std::{io, process, time::Duration};

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::{sync::watch, time::Instant};

use crate::exit::{Result, Stop};

/// A supervisor often signals both a process and its group. That is not the user insisting.
const ECHO: Duration = Duration::from_secs(2);

/// Holds the exit status of the first signal, once there has been one.
pub(crate) struct Interrupt(watch::Receiver<Option<u8>>);

impl Interrupt {
    pub(crate) fn listen() -> Result<Self> {
        let mut signals = Signals::new()
            .map_err(|error| Stop::failed(format!("cannot handle signals: {error}")))?;
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            sender.send_replace(Some(signals.next().await));
            let first = Instant::now();
            loop {
                let status = signals.next().await;
                if first.elapsed() > ECHO {
                    process::exit(status.into());
                }
            }
        });
        Ok(Self(receiver))
    }

    /// Does `work`, or drops it at a signal.
    pub(crate) async fn cancels<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut receiver = self.0.clone();
        let signalled = async { *receiver.wait_for(Option::is_some).await.ok()? };
        tokio::select! {
            biased;
            Some(status) = signalled => Err(Stop::silent(status)),
            outcome = work => outcome,
        }
    }
}

#[cfg(unix)]
struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        // `nohup` takes both outputs off the terminal, and a handler would undo its work.
        let on_terminal = io::stdout().is_terminal() || io::stderr().is_terminal();
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: on_terminal.then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// 128 plus the number of the next signal.
    async fn next(&mut self) -> u8 {
        tokio::select! {
            Some(()) = async { self.hangup.as_mut()?.recv().await } => 129,
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> u8 {
        self.0.recv().await;
        130
    }
}
