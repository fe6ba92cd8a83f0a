//! Works out what has become of a sandbox whose container does not run, and removes what has ended.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
};

use bollard::{models::ContainerSummaryStateEnum, query_parameters::ListContainersOptions};
use sandplug_init::{
    container::{BAD_VOLUME, EXITS},
    life::{Cause, Life, Phase, now},
};
use sandplug_sandbox::{Failure, Result};
use tokio::task::spawn_blocking;

use crate::{
    container::{self, NAME_PREFIX, State},
    link::Link,
    record::Record,
    settings::{HOME_LABEL, Settings},
    snapshots,
    store::{Turn, remove_remains},
    volumes,
};

const SWEEP_INTERVAL_MILLIS: u64 = 10_000;

/// The record of a stopped sandbox, or nothing if it runs. One that has ended is removed.
pub(crate) async fn settle(
    link: &Link,
    turn: Turn<Record>,
) -> Result<Option<(Record, Turn<Record>)>> {
    let (mut record, client) = (link.record()?, link.settings().engine.client().await?);
    let (code, at_millis) = match container::state(client, link.id()).await? {
        Some(State::Running) => return Ok(None),
        Some(State::Exited { code, at_millis }) => (code, at_millis),
        None if record.engine != client.endpoint.address => return Err(Failure::gone(link.id())),
        None => return turn.remove().and(Err(Failure::gone(link.id()))),
    };
    let has_changed = record.life.phase != Phase::Stopped;
    if has_changed {
        note_exit(&mut record.life, code, at_millis);
    }
    if record.life.phase == Phase::Ended || record.life.ends_at().is_some_and(|end| end <= now()) {
        remove(link, turn).await?;
        return Err(if code == Some(BAD_VOLUME) {
            volumes::bad_path()
        } else {
            Failure::gone(link.id())
        });
    }
    if has_changed {
        turn.write(&record).await?;
    }
    Ok(Some((record, turn)))
}

/// Brings the life that a host last saw up to the container's exit.
fn note_exit(life: &mut Life, code: Option<u8>, at_millis: u64) {
    let is_first_run = life.events.len() == 1;
    let (phase, cause) = match EXITS.iter().find(|exit| Some(exit.0) == code) {
        Some(&(_, phase, cause)) => (phase, cause),
        None if code == Some(BAD_VOLUME) && is_first_run => (Phase::Ended, Cause::Crash),
        None => (Phase::Stopped, Cause::Crash),
    };
    let was_running = life.phase == Phase::Running;
    // Its idle timer may have paused it unseen, and then its timeout did not count.
    if was_running && cause == Cause::Crash && life.timers.idle.is_some_and(|(time, _)| time > 0) {
        life.enter(Phase::Paused, Cause::Idleness);
    }
    life.enter(phase, cause);
    if was_running {
        life.ran_until = at_millis;
    }
}

/// The record goes last, so that a later sweep finishes what a crash has left.
pub(crate) async fn remove(link: &Link, turn: Turn<Record>) -> Result<()> {
    let settings = link.settings();
    let Some(record) = Record::store(&settings.home).read(link.id())? else { return Ok(()) };
    container::remove(settings.engine.client().await?, &container::name(link.id())).await?;
    turn.remove()?;
    if record.image.has_user {
        snapshots::sweep(settings).await;
    }
    Ok(())
}

/// Returns the ids and records of the sandboxes that may be left.
pub(crate) async fn sweep(settings: &Arc<Settings>) -> Result<Vec<(String, Record)>> {
    let (client, store) = (settings.engine.client().await?, Record::store(&settings.home));
    let mut records = store.all()?;
    let filters = Some(HashMap::from([("label".into(), vec![HOME_LABEL.into()])]));
    let options = ListContainersOptions { all: true, filters, ..Default::default() };
    let containers = client.api.list_containers(Some(options)).await;
    let mut running = HashSet::new();
    for container in containers.map_err(client.cannot("list its containers"))? {
        let name = container.names.iter().flatten().next().map(|name| name.trim_start_matches('/'));
        let Some(id) = name.and_then(|name| name.strip_prefix(NAME_PREFIX)) else { continue };
        let has_expired = |status: &str| status.starts_with(&format!("Exited ({})", EXITS[0].0));
        if container.state == Some(ContainerSummaryStateEnum::RUNNING) {
            running.insert(id.to_owned());
        } else if container.status.as_deref().is_some_and(has_expired) {
            // Only our init exits so. Its home may have been deleted, and then nobody else comes.
            let _ = container::remove(client, &container::name(id)).await;
        }
    }
    for (id, record) in &records {
        let is_resting = record.life.phase == Phase::Stopped
            && record.life.ends_at().is_none_or(|end| now() < end);
        if !running.contains(id)
            && !is_resting
            && let Some(turn) = store.try_turn(id)
        {
            // What can't be removed now is left for later, and must not stop new sandboxes.
            let _ = settle(&Link::to(settings, id), turn).await;
        }
    }
    snapshots::sweep(settings).await;
    let home = settings.home.clone();
    let _ = spawn_blocking(move || remove_remains(&home)).await;
    records.retain(|(id, _)| !matches!(store.read(id), Ok(None)));
    Ok(records)
}

/// So that a create costs the same however much the home holds.
pub(crate) async fn sweep_if_due(settings: &Arc<Settings>) {
    let period = now() / SWEEP_INTERVAL_MILLIS * SWEEP_INTERVAL_MILLIS;
    if settings.swept_at_millis.swap(period, Ordering::Relaxed) != period {
        let _ = sweep(settings).await;
    }
}
