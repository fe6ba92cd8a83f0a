//! Knowing when to stop waiting for a command's end.

use std::{future::pending, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use sandplug_remote::OVERDUE_SILENCE;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::utility;
use crate::envd::Envd;

/// The pause before each question, in which the end may come by itself.
const GRACE: Duration = Duration::from_millis(250);
/// How long after its timeout a busy sandbox may take to end a command, and to say so.
pub(super) const INQUIRY: Duration = Duration::from_secs(5);

/// Completes when a wrapper's last notices should be on their way, with how long
/// a silence then means that they won't come.
pub(super) type NoticeDeadline = BoxFuture<'static, Duration>;

/// Rings after `deadline`; or, if `was_away`, when the wrapper is found to have ended already.
///
/// envd would not report an end that passed unseen while a child holds the pipes.
pub(super) fn set(
    envd: Envd,
    pid: u32,
    deadline: Option<Instant>,
    was_away: bool,
) -> NoticeDeadline {
    let alarm = async move {
        if was_away && has_ended(&envd, pid).await {
            return Duration::from_secs(2);
        }
        let Some(deadline) = deadline else { return pending().await };
        sleep_until(deadline).await;
        let asking =
            async { while timeout(OVERDUE_SILENCE, has_ended(&envd, pid)).await == Ok(false) {} };
        let _ = timeout(INQUIRY, asking).await;
        Duration::from_millis(500)
    };
    alarm.boxed()
}

async fn has_ended(envd: &Envd, pid: u32) -> bool {
    sleep(GRACE).await;
    envd.let_it_rest().await.is_ok()
        && utility::inspect(envd, [pid].into_iter()).await.is_ok_and(|running| running.is_empty())
}
