//! A lock in the state store, which ends even if its holder is killed.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug_sandbox::Result;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{SharedHostState, ids::random_id};
use crate::{
    Written,
    store::namespace::{Namespace, decode, encode},
};

/// How long the lock of a killed host stands, where its end can't be seen: on another machine.
const TERM: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Holder {
    nonce: String,
    mark: Option<String>,
    until: SystemTime,
}

pub(crate) struct Lease {
    host: Arc<SharedHostState>,
    space: Namespace,
    key: String,
    /// What we last wrote.
    ours: Option<Vec<u8>>,
}

impl Lease {
    pub(crate) fn new(host: Arc<SharedHostState>, space: Namespace, key: String) -> Self {
        Self { host, space, key, ours: None }
    }

    /// Tells whether it was acquired within `wait`, and if so holds it until `end`.
    pub(crate) async fn take(
        mut self,
        wait: Duration,
        end: &CancellationToken,
        tell: oneshot::Sender<Result<bool>>,
    ) {
        let outcome = self.acquire(wait, end).await;
        let is_held = matches!(outcome, Ok(true));
        // If nobody is listening, nobody would ever end it.
        if tell.send(outcome).is_err() || !is_held {
            end.cancel();
        }
        if is_held {
            self.hold(end).await;
        }
    }

    /// Tries at least once, then until `wait` has passed or `end` is cancelled.
    async fn acquire(&mut self, wait: Duration, end: &CancellationToken) -> Result<bool> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let theirs = self.space.get(&self.key).await?;
            if self.is_free(theirs.as_deref()).await? && self.replace(theirs.as_deref()).await? {
                return Ok(true);
            }
            let left = wait.saturating_sub(started.elapsed());
            if left.is_zero() || end.run_until_cancelled(sleep(pause.min(left))).await.is_none() {
                return Ok(false);
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Renews it until `end`, and then releases it. If another has taken it, cancels `end`.
    async fn hold(mut self, end: &CancellationToken) {
        while end.run_until_cancelled(sleep(RENEWAL)).await.is_some() {
            let ours = self.ours.clone();
            if self.replace(ours.as_deref()).await.is_ok_and(|renewed| !renewed) {
                end.cancel();
            }
        }
        if let Err(failure) = self.space.swap(&self.key, self.ours.as_deref(), None).await {
            tracing::warn!(%failure, "cannot release a claim; it is left to run out");
        }
    }

    /// Whether anyone holds it. The record of a holder that has ended is removed.
    pub(crate) async fn is_held(&self) -> Result<bool> {
        let theirs = self.space.get(&self.key).await?;
        if !self.is_free(theirs.as_deref()).await? {
            return Ok(true);
        }
        Ok(self.space.swap(&self.key, theirs.as_deref(), None).await? == Written::Mismatch)
    }

    async fn is_free(&self, value: Option<&[u8]>) -> Result<bool> {
        let Some(Holder { mark, until, .. }) = value.map(decode).transpose()? else {
            return Ok(true);
        };
        let mark = mark.unwrap_or_default();
        Ok(until < SystemTime::now() || self.host.liveness.has_ended(&mark).await.unwrap_or(false))
    }

    async fn replace(&mut self, expected: Option<&[u8]>) -> Result<bool> {
        let mark = self.host.liveness.mark().await.map(Into::into);
        let value =
            encode(&Holder { nonce: random_id(32), mark, until: SystemTime::now() + TERM })?;
        let won =
            matches!(self.space.swap(&self.key, expected, Some(&value)).await?, Written::Done);
        if won {
            self.ours = Some(value);
        }
        Ok(won)
    }
}
