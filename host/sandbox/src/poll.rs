//! Waiting for what a provider does not announce.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Asks at least once, and ever less often. `false` if the answer is still no after `time`.
pub async fn poll_until<F>(time: Duration, mut is_done: impl FnMut() -> F) -> Result<bool>
where
    F: Future<Output = Result<bool>>,
{
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    while !is_done().await? {
        let left = time.saturating_sub(started.elapsed());
        if left.is_zero() {
            return Ok(false);
        }
        sleep(pause.min(left)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(true)
}
