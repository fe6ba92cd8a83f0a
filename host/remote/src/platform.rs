//! The failures and checks that are the same on every platform, but for its name.

use std::{fmt, time::Duration};

use futures::TryFutureExt;
use sandplug_sandbox::{Failure, FailureKind, Result, Size};
use tokio::time::timeout;

use crate::http::escape;

const MAX_ID_BYTES: usize = 256;
/// How long a platform may be silent about a command whose timeout has passed.
pub const OVERDUE_SILENCE: Duration = Duration::from_secs(3);

/// A sandbox platform, by the name that messages call it.
#[derive(Clone, Copy)]
pub struct Platform(pub &'static str);

impl Platform {
    /// Waits for one step.
    pub fn within<T>(
        self,
        time_limit: Duration,
        step: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T>> {
        // An `async fn` would hold the step twice over.
        timeout(time_limit, step).map_err(move |_| self.timed_out(time_limit))
    }

    /// Waits for a command's start, but not for much longer than the whole command may take.
    pub async fn start_in_time<T>(
        self,
        limit: Option<Duration>,
        start: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = limit.unwrap_or(Duration::MAX).saturating_add(OVERDUE_SILENCE);
        timeout(limit, start).await.unwrap_or_else(|_| {
            let message = format!(
                "the command's timeout has passed with no answer from {self}; it may have started"
            );
            Err(Failure::new(FailureKind::Timeout, "process.stalled", message))
        })
    }

    /// `provider.timeout`.
    pub fn timed_out(self, time_limit: Duration) -> Failure {
        let message =
            format!("{self} did not answer within {}", humantime::format_duration(time_limit));
        Failure::new(FailureKind::Timeout, "provider.timeout", message)
    }

    /// `provider.rate-limited`.
    pub fn rate_limited(self, reason: &str) -> Failure {
        let message =
            format!("{self}'s rate or concurrency limit was reached: {reason}; try again later");
        Failure::new(FailureKind::Limit, "provider.rate-limited", message)
    }

    /// `provider.unreachable`.
    pub fn unreachable(self, reason: &str) -> Failure {
        let message = format!("cannot reach {self}: {reason}");
        Failure::new(FailureKind::Unavailable, "provider.unreachable", message)
    }

    /// `provider.bad-answer`. It never quotes the answer, or the parser, which would.
    pub fn malformed(self, what: &str) -> Failure {
        let message = format!("{self} sent {what}; check that the configured URLs point to {self}");
        Failure::new(FailureKind::Failed, "provider.bad-answer", message)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// An id as one segment of a path, unless no platform can have issued it.
pub fn segment(id: &str) -> Option<String> {
    // Escaping doesn't keep `..` from climbing.
    (id.len() <= MAX_ID_BYTES && id.starts_with(|c: char| c.is_ascii_alphanumeric()))
        .then(|| escape(id))
}

/// A new key, which makes a create safe to repeat.
pub fn idempotency_key() -> Result<String> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| {
        Failure::new(
            FailureKind::Failed,
            "provider.random",
            format!("cannot get random bytes from the operating system: {error}"),
        )
    })?;
    Ok(hex::encode(key))
}

/// Refuses a lifetime of zero.
pub fn check_lifetime(lifetime: Duration) -> Result<()> {
    if lifetime.is_zero() {
        return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
    }
    Ok(())
}

/// A lifetime in seconds, rounded up. Zero is invalid.
pub fn whole_seconds(lifetime: Duration) -> Result<u64> {
    check_lifetime(lifetime)?;
    Ok(lifetime.as_secs().saturating_add(u64::from(lifetime.subsec_nanos() > 0)))
}

/// Refuses a sandbox whose size, which came with its template, is over a ceiling or unknown.
pub fn check_ceilings(size: Size, ceilings: Size) -> Result<()> {
    for (what, size, ceiling) in [
        ("processors", size.cpus, ceilings.cpus),
        ("MiB of memory", size.memory_mib, ceilings.memory_mib),
        ("MiB of disk", size.disk_mib, ceilings.disk_mib),
    ] {
        if let Some(ceiling) = ceiling.filter(|&ceiling| size.is_none_or(|size| size > ceiling)) {
            let cause = match size {
                Some(_) => format!("the template has more than {ceiling} {what}"),
                None => format!("the provider does not say how many {what} the template has"),
            };
            let message = format!(
                "{cause}; set the sandbox's size, use a smaller template, or raise the limit"
            );
            return Err(Failure::new(FailureKind::Limit, "sandbox.size", message));
        }
    }
    Ok(())
}
