//! Waiting for several things at once.

use std::time::Duration;

use crate::{Failure, host::waiting, time::millis};

/// Something that becomes ready, made by a `subscribe` method.
///
/// It can be waited for any number of times, and is always ready once its
/// source has ended or been dropped.
#[derive(Debug)]
pub struct Waitable(pub(crate) waiting::Waitable);

/// Waits until one of `items` is ready, and returns the positions of all that are.
///
/// Returns none after `timeout`. With no items it is a sleep that a cancelled call cuts short.
pub fn wait_any<'a>(
    items: impl IntoIterator<Item = &'a Waitable>,
    timeout: Duration,
) -> Result<Vec<usize>, Failure> {
    let items: Vec<_> = items.into_iter().map(|item| &item.0).collect();
    let ready = waiting::wait_any(&items, millis(timeout))?;
    Ok(ready.into_iter().map(|index| index as usize).collect())
}

/// Repeats a bounded wait until it has a result.
pub(crate) fn forever<T>(
    mut wait: impl FnMut(Duration) -> Result<Option<T>, Failure>,
) -> Result<T, Failure> {
    loop {
        if let Some(result) = wait(Duration::MAX)? {
            return Ok(result);
        }
    }
}
