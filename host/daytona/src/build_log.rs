//! The output of an image's build, a part at a time.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use sandplug_remote::http::{Replay, reason};
use sandplug_sandbox::{BuildLog, Failure, FailureKind, Result};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use crate::{
    DaytonaSandbox,
    api::Api,
    http::{DAYTONA, Error, trusted_url},
    sse::{Event, Events},
};

const FULL_PART_BYTES: usize = 1 << 20;
/// How long what is already written may take to arrive.
const ARRIVAL_TIME: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Discovered {
    url: String,
}

/// The members of the events that the client reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Members {
    data_base64: String,
    dropped_bytes: String,
    status: String,
    reason: String,
    error: Option<String>,
    retryable: bool,
}

pub(crate) async fn read(
    sandbox: &DaytonaSandbox,
    cursor: Option<&str>,
    wait: Duration,
) -> Result<BuildLog> {
    let found = sandbox.call(sandbox.request(Method::GET, "/build-logs-url")?).await;
    read_at(sandbox.api(), found, cursor, wait).await
}

/// The same for an image, by its path.
pub(crate) async fn read_of_image(
    api: &Api,
    image: &str,
    cursor: Option<&str>,
    wait: Duration,
) -> Result<BuildLog> {
    let found = api.call(api.request(Method::GET, &format!("{image}/build-logs-url"))).await;
    read_at(api, found, cursor, wait).await
}

async fn read_at(
    api: &Api,
    found: Result<Discovered, Error>,
    cursor: Option<&str>,
    wait: Duration,
) -> Result<BuildLog> {
    let (mut events, started) = (open(api, found, cursor).await?, Instant::now());
    let mut part = BuildLog::default();
    part.cursor = cursor.map(Into::into);
    while part.bytes.len() < FULL_PART_BYTES && started.elapsed() < wait.max(api.timeout) {
        let left = if part.bytes.is_empty() { wait } else { Duration::ZERO };
        let time_limit = left.saturating_sub(started.elapsed()).max(ARRIVAL_TIME);
        // After a cut, the next call goes on from the cursor.
        let Some(event) = timeout(time_limit, events.next()).await.unwrap_or(Ok(None))? else {
            break;
        };
        if !take(&mut part, event)? {
            break;
        }
    }
    Ok(part)
}

async fn open(api: &Api, found: Result<Discovered, Error>, cursor: Option<&str>) -> Result<Events> {
    let url = match found {
        Ok(Discovered { url }) => trusted_url(&url, &api.config.api_url)?,
        Err(error) if error.is_missing() => return Err(not_built()),
        Err(error) => return Err(error.into()),
    };
    // The API's credential goes there.
    if url.path().rsplit('/').nth(2) != Some("build-logs") {
        return Err(DAYTONA.malformed("a build log URL with an unexpected path"));
    }
    let query = [("follow", Some("true")), ("format", Some("sse")), ("cursor", cursor)];
    let request = api.config.http.transfers.get(url).query(&query).headers(Events::wanted());
    Ok(Events::new(DAYTONA.within(api.timeout, api.send(request, Replay::Safe)).await??))
}

/// Adds an event to a part, and says whether the part takes more.
fn take(part: &mut BuildLog, event: Event) -> Result<bool> {
    let malformed = || DAYTONA.malformed("a build log in an unexpected format");
    let data = || event.json::<Members>();
    match event.name.as_str() {
        "log" => BASE64_STANDARD
            .decode_vec(data()?.data_base64, &mut part.bytes)
            .map_err(|_| malformed())?,
        // It belongs before the bytes, so it starts the next part.
        "gap" if !part.bytes.is_empty() => return Ok(false),
        "gap" => {
            let dropped: u64 = data()?.dropped_bytes.parse().map_err(|_| malformed())?;
            part.dropped_bytes = part.dropped_bytes.saturating_add(dropped);
        }
        "done" => {
            let Members { reason, status, .. } = data()?;
            part.outcome = match reason.as_str() {
                "not_applicable" => return Err(not_built()),
                "deadline" => None,
                _ => Some(format!("{status:.64}")),
            };
            return Ok(false);
        }
        "source_changed" => {
            let message = "the image is being built again; read its log from the start";
            return Err(Failure::new(FailureKind::Conflict, "build.changed", message));
        }
        "error" if data()?.retryable => return Ok(false),
        "error" => {
            let cause = reason(0, data()?.error.as_deref().unwrap_or("it failed"), None);
            let message = format!("Daytona cannot give the build log: {cause}");
            return Err(Failure::new(FailureKind::Failed, "provider.failed", message));
        }
        _ => {}
    }
    part.cursor = event.id.or(part.cursor.take());
    Ok(true)
}

fn not_built() -> Failure {
    let message = "Daytona has no build log for this sandbox's template";
    Failure::new(FailureKind::NotFound, "build.not-found", message)
}

/// Reads an event stream that arrives in small chunks, as a build's log.
#[cfg(fuzzing)]
pub async fn fuzz(bytes: &[u8]) {
    let chunks: Vec<_> = bytes.chunks(7).map(|chunk| Ok(chunk.to_vec().into())).collect();
    let (mut events, mut part) = (Events::of(futures::stream::iter(chunks)), BuildLog::default());
    while let Ok(Some(event)) = events.next().await {
        let _ = take(&mut part, event);
    }
}
