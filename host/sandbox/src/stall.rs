//! Telling a service that has stalled from one that is slow.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

use crate::{Failure, FailureKind, Provider, Result};

/// Most work has ended before the first ping.
const PING_PAUSE: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(3);
/// For this long after a stall, one [`PING_PAUSE`] of silence shows that it goes on.
const RECENT: Duration = Duration::from_secs(5);

/// Lets cleaning up take as long as it needs, while the provider still answers.
pub struct StallDetector {
    provider: Arc<dyn Provider>,
    last_stall: Mutex<Option<Instant>>,
}

impl StallDetector {
    /// Sends nothing yet.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, last_stall: Mutex::default() }
    }

    /// Does `work`, or drops it as `provider.timeout` once a ping has had no answer for 3 seconds.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.stalled() => {
                let message = format!("the provider `{}` has stopped answering", self.provider.name());
                Err(Failure::new(FailureKind::Timeout, "provider.timeout", message))
            }
        }
    }

    async fn stalled(&self) {
        let last_stall = || self.last_stall.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            sleep(PING_PAUSE).await;
            let is_recent = last_stall().is_some_and(|at| at.elapsed() < RECENT);
            let silence = if is_recent { PING_PAUSE } else { SILENCE };
            let is_stalled = timeout(silence, self.provider.ping()).await.is_err();
            // A short silence must not renew itself: a distant service could never be heard again.
            if !is_recent || !is_stalled {
                *last_stall() = is_stalled.then(Instant::now);
            }
            if is_stalled {
                return;
            }
        }
    }
}
