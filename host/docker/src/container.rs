//! What the engine does to one sandbox's container.

use std::{collections::HashMap, io, time::SystemTime};

use bollard::{
    body_full,
    models::{
        ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
        MountVolumeOptions,
    },
    query_parameters::{CreateContainerOptions, RemoveContainerOptions, UploadToContainerOptions},
};
use sandplug_init::{
    codec,
    container::{ContainerLaunch, LAUNCH_FILE, PROGRAM_FILE},
    life::{millis, now},
};
use sandplug_sandbox::{Failure, Result, feature, poll_until};

use crate::{
    engine::{Client, status, unless_missing},
    link::INIT_TIMEOUT,
    record::Record,
    settings::Settings,
    store::unusable,
};

pub(crate) const NAME_PREFIX: &str = "sandplug-";
const DEFAULT_MAX_PROCESSES: u32 = 1024;
/// The init and the relays count too, and the runtime's threads while it starts one.
const OWN_PROCESSES: i64 = 16;
const DEFAULT_SHARED_MEMORY_BYTES: i64 = 1 << 30;

/// What commands may have, as `APT_CAPABILITIES` in the init.
const FOR_COMMANDS: [&str; 7] =
    ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"];
/// To drop the others for a command and to divert its connections.
const FOR_INIT: [&str; 3] = ["SETPCAP", "NET_ADMIN", "NET_RAW"];

pub(crate) enum State {
    Running,
    /// Also one that has never been started.
    Exited {
        code: Option<u8>,
        at_millis: u64,
    },
}

pub(crate) fn name(id: &str) -> String {
    format!("{NAME_PREFIX}{id}")
}

pub(crate) async fn create(settings: &Settings, id: &str, record: &Record) -> Result<()> {
    let client = settings.engine.client().await?;
    let options = CreateContainerOptions { name: Some(name(id)), ..Default::default() };
    let body = ContainerCreateBody {
        image: Some(record.image.id.clone()),
        entrypoint: Some(vec![PROGRAM_FILE.into()]),
        cmd: Some(vec!["container".into()]),
        user: Some("0:0".into()),
        working_dir: Some("/".into()),
        hostname: Some("sandbox".into()),
        labels: Some(settings.labels()),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        // The init has nothing to save, so an engine that shuts down need not wait for it.
        stop_signal: Some("SIGKILL".into()),
        host_config: Some(host_config(settings, record)),
        ..Default::default()
    };
    let created = client.api.create_container(Some(options), body).await;
    created.map_err(client.cannot("create a container"))?;
    check_kept(client, settings, id, record).await
}

/// Podman's service takes a runtime and ignores it. Rootless on cgroups v1, it does so with the
/// limits too, though it reports that it has them.
async fn check_kept(client: &Client, settings: &Settings, id: &str, record: &Record) -> Result<()> {
    let has_limit = record.memory_mib.or(record.cpus).or(settings.max_processes).is_some();
    if !has_limit && settings.runtime.is_none() {
        return Ok(());
    }
    let found = client.api.inspect_container(&name(id), None).await;
    let kept =
        found.map_err(client.cannot("describe a container"))?.host_config.unwrap_or_default();

    for (wanted, limit, setting, controller) in [
        (record.memory_mib, kept.memory, feature::SANDBOX_MEMORY, "memory"),
        (record.cpus, kept.nano_cpus.max(kept.cpu_quota), feature::SANDBOX_CPUS, "cpu"),
        (settings.max_processes, kept.pids_limit, "docker.max-processes", "pids"),
    ] {
        if wanted.is_some() && limit.is_none_or(|limit| limit <= 0) {
            return Err(unenforceable(setting, controller));
        }
    }
    match &settings.runtime {
        Some(wanted) if kept.runtime.as_ref() != Some(wanted) => {
            let fix =
                format!("make `{wanted:.64}` the engine's default, and leave this setting out");
            Err(Failure::unsupported("docker.runtime", fix))
        }
        _ => Ok(()),
    }
}

pub(crate) fn unenforceable(setting: &'static str, controller: &str) -> Failure {
    let fix = "a rootless engine needs cgroups v2, with that controller delegated to its user";
    Failure::unsupported(setting, format!("the engine has no `{controller}` cgroup; {fix}"))
}

fn host_config(settings: &Settings, record: &Record) -> HostConfig {
    let memory = record.memory_mib.map(|mib| i64::from(mib) << 20);
    let processes = settings.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES);
    let mount = |(volume, path): &(String, String)| Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume.clone()),
        target: Some(path.clone()),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    };
    HostConfig {
        network_mode: Some("none".into()),
        ipc_mode: Some("private".into()),
        init: Some(false),
        runtime: settings.runtime.clone(),
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(FOR_COMMANDS.into_iter().chain(FOR_INIT).map(Into::into).collect()),
        // Root has no power over the network, yet servers in images expect port 80.
        sysctls: Some(HashMap::from([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())])),
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        nano_cpus: record.cpus.map(|cpus| i64::from(cpus) * 1_000_000_000),
        memory,
        memory_swap: memory,
        // No kill frees these files, so they must leave room for the command that removes them.
        shm_size: Some(memory.map_or(DEFAULT_SHARED_MEMORY_BYTES, |bytes| bytes / 2)),
        pids_limit: Some(i64::from(processes) + OWN_PROCESSES),
        mounts: Some(record.volumes.iter().map(mount).collect()),
        ..Default::default()
    }
}

/// The init is put in anew each time, since the sandbox could have left anything at its path.
pub(crate) async fn start(
    client: &Client,
    id: &str,
    record: &Record,
    is_first: bool,
) -> Result<()> {
    let launch = ContainerLaunch {
        life: record.life.clone(),
        sent_at: now(),
        is_first_start: is_first,
        needs_user: is_first && !record.image.has_user,
        keeps_program: record.is_gvisor,
        memory_bytes: record.memory_bytes(),
        volumes: record.volumes.iter().map(|(_, path)| path.clone()).collect(),
    };
    let archive = archive(&codec::encode(&launch)).map_err(unusable)?;
    let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    let name = name(id);
    let uploaded = client.api.upload_to_container(&name, Some(options), body_full(archive.into()));
    uploaded.await.map_err(client.cannot("copy Sandplug's init program into a container"))?;
    client
        .api
        .start_container(&name, None)
        .await
        .map(drop)
        .map_err(client.cannot("start a container"))
}

fn archive(launch: &[u8]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in [(PROGRAM_FILE, sandplug_init::PROGRAM), (LAUNCH_FILE, launch)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path.trim_start_matches('/'), content)?;
    }
    archive.into_inner()
}

/// Nothing if the engine has no such container.
pub(crate) async fn state(client: &Client, id: &str) -> Result<Option<State>> {
    let found = unless_missing(client.api.inspect_container(&name(id), None).await);
    let found = found.map_err(client.cannot("describe a container"))?;
    Ok(found.and_then(|container| container.state).map(|state| {
        if state.running == Some(true) || state.paused == Some(true) {
            return State::Running;
        }
        let finished = state.finished_at.and_then(|text| humantime::parse_rfc3339(&text).ok());
        let since_epoch = finished.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        let code = state.exit_code.and_then(|code| code.try_into().ok());
        State::Exited { code, at_millis: since_epoch.map_or_else(now, millis) }
    }))
}

/// Kills it too. Succeeds if there is none.
pub(crate) async fn remove(client: &Client, name: &str) -> Result<()> {
    let attempt = || {
        // `v` takes only volumes that have no name, such as an image asks for.
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        async { unless_missing(client.api.remove_container(name, Some(options)).await) }
    };
    let removed = poll_until(INIT_TIMEOUT, || async {
        match attempt().await {
            // Another removal is under way.
            Err(error) if status(&error) == Some(409) => Ok(false),
            outcome => outcome.map(|_| true).map_err(client.cannot("remove a container")),
        }
    });
    if removed.await? {
        return Ok(());
    }
    attempt().await.map(drop).map_err(client.cannot("remove a container"))
}
