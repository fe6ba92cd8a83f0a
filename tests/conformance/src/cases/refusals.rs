//! What a provider lacks is refused, and never ignored.

use std::{collections::BTreeMap, time::Duration};

use sandplug_sandbox::{
    AccountRequest, Command, Expiry, FailureKind::Unsupported, HeaderRule, Mount, Os, Placeholder,
    Proxy, SandboxSpec, Service, SessionSpec, Terminal, TokenSpec, feature,
};

use crate::{
    machine::{assert_fails, path},
    trial::Trial,
};

const HOUR: Duration = Duration::from_hours(1);

type Setting = fn(&mut SandboxSpec);

const SETTINGS: [(&str, Setting); 21] = [
    (feature::OUTBOUND_HEADERS, |spec| spec.outbound.headers.push(HeaderRule::new("a", "b", "c"))),
    (feature::OUTBOUND_IDENTITY, |spec| {
        spec.outbound.identities.extend([("a".into(), "b".into())]);
    }),
    (feature::OUTBOUND_SECRETS, |spec| spec.outbound.secrets.extend([("A".into(), "b".into())])),
    (feature::OUTBOUND_PROXY, |spec| {
        spec.outbound.proxy = Some(Proxy::new("http://a.invalid", None));
    }),
    (feature::VENDOR_OPTIONS, |spec| spec.vendor_options.extend([("any".into(), true.into())])),
    (feature::SANDBOX_REGION, |spec| spec.placement.region = Some("any".into())),
    (feature::SANDBOX_SPOT, |spec| spec.placement.spot = true),
    (feature::SANDBOX_EPHEMERAL, |spec| spec.placement.ephemeral = true),
    (feature::SANDBOX_GPUS, |spec| spec.placement.gpus = 1),
    (feature::SANDBOX_MACOS, |spec| spec.placement.os = Os::MacOs),
    (feature::SANDBOX_NETWORK, |spec| spec.network.allow = vec!["host.invalid".parse().unwrap()]),
    (feature::LIFECYCLE, |spec| spec.timers.on_timeout = Some(Expiry::Pause)),
    (feature::LIFECYCLE, |spec| spec.timers.on_timeout = Some(Expiry::Stop)),
    (feature::LIFECYCLE_RETENTION, |spec| spec.timers.retention = Some(HOUR)),
    (feature::LIFECYCLE_RETENTION, |spec| spec.max_age = Some(HOUR)),
    (feature::LIFECYCLE_IDLE, |spec| spec.timers.idle = Some((HOUR, Expiry::Destroy))),
    (feature::LIFECYCLE_WAKE, |spec| {
        spec.timers.on_timeout = Some(Expiry::Pause);
        spec.timers.wake_on_request = Some(true);
    }),
    (feature::SNAPSHOTS, |spec| spec.snapshot = Some("any".into())),
    (feature::VOLUMES, |spec| spec.volumes = vec![Mount::new("any", path("/mnt/any"))]),
    (feature::OUTBOUND_PLACEHOLDERS, |spec| spec.outbound.placeholders = vec![placeholder()]),
    (feature::PORTS, |spec| spec.public_ports = true),
];

fn placeholder() -> Placeholder {
    Placeholder::new("TOKEN", "host.invalid".parse().unwrap(), "Authorization", "value")
}

pub(crate) async fn a_setting_for_a_missing_feature_creates_nothing(trial: &Trial) {
    for (_, setting) in SETTINGS.into_iter().filter(|(feature, _)| !trial.has(feature)) {
        trial.assert_unsupported(trial.try_machine(setting).await);
    }
    assert!(trial.listed(&[]).await.is_empty());
}

pub(crate) async fn a_call_works_exactly_if_its_feature_is_supported(trial: &Trial) {
    let machine = trial.machine().await;
    let changes = BTreeMap::from([("A".into(), Some("b".into()))]);
    let mut calls = vec![
        (feature::SNAPSHOTS, trial.provider.snapshots().map(drop)),
        (feature::VOLUMES, trial.provider.volumes().map(drop)),
        (feature::LIFECYCLE, machine.lifecycle().map(drop)),
        (feature::SANDBOX_NETWORK, machine.egress().map(drop)),
        (
            feature::NETWORK_LOG,
            async { machine.egress()?.take_connections().await.map(drop) }.await,
        ),
        (
            feature::OUTBOUND_PLACEHOLDERS,
            async { machine.egress()?.set_placeholders(&[placeholder()]).await }.await,
        ),
        (feature::PORTS, machine.ports().map(drop)),
        (feature::TELEMETRY, machine.telemetry().map(drop)),
        (feature::SANDBOX_RELABEL, machine.set_labels(&trial.labels).await),
        (feature::SANDBOX_UPDATE_ENV, machine.update_env(&changes).await),
        (feature::INTERPRETER, machine.interpreter().map(drop)),
        (feature::SHARING, machine.sharing().map(drop)),
        (feature::TEMPLATES, trial.provider.templates().map(drop)),
        (feature::DESKTOP, machine.desktop().map(drop)),
    ];
    for service in [
        Service::DockerStatus { wait_millis: 0 },
        Service::ListVariables,
        Service::ListAttachedSecrets,
    ] {
        calls.push((service.feature(), machine.service(&service).await.map(drop)));
    }
    for request in
        [AccountRequest::ListSecrets, AccountRequest::ListTemplates, AccountRequest::ListWebhooks]
    {
        calls.push((request.area().feature(), trial.provider.account(&request).await.map(drop)));
    }
    if let Ok(processes) = machine.processes() {
        let retained = processes.run(&Command::new(["true"]).retain()).await;
        calls.extend([
            (feature::SESSIONS, processes.open_session(&SessionSpec::default()).await.map(drop)),
            (feature::PROCESSES_REPLAY, retained.map(drop)),
            (feature::PROCESSES_REPLAY, processes.forget("none").await),
        ]);
    }
    if let Ok(sharing) = machine.sharing() {
        calls.extend([
            (feature::SHARING_PORTS, sharing.port_url(8000, HOUR).await.map(drop)),
            (feature::SHARING_REVOKE, sharing.revoke_urls().await),
            (feature::SHARING_TOKENS, sharing.access_token(&TokenSpec::default()).await.map(drop)),
        ]);
    }
    if let Ok(telemetry) = machine.telemetry() {
        let built = match telemetry.build_log(None, Duration::ZERO).await {
            Err(failure) if failure.code() == "build.not-found" => Ok(()),
            outcome => outcome.map(drop),
        };
        calls.push((feature::TELEMETRY_BUILD, built));
        calls.push((feature::TELEMETRY_ENTRYPOINT, telemetry.entrypoint_log(1).await.map(drop)));
    }
    if let Ok(lifecycle) = machine.lifecycle() {
        calls.push((feature::LIFECYCLE_IDLE, lifecycle.reset_idle_timer().await));
    }
    if let Ok(volumes) = trial.provider.volumes() {
        let volume = trial.volume("a").await.unwrap();
        calls.push((feature::VOLUMES_FILES, volumes.files(&volume.id).await.map(drop)));
    }
    for (feature, outcome) in calls {
        if trial.has(feature) {
            outcome.expect(feature);
        } else {
            assert_fails(outcome, Unsupported, feature);
        }
    }
}

pub(crate) async fn missing_parts_of_commands_and_files_are_refused(trial: &Trial) {
    let lacks = |feature| !trial.has(feature);
    assert!(lacks("no.such.feature") && lacks(""));

    let machine = trial.machine().await;
    if lacks(feature::PROCESSES) {
        assert_fails(machine.processes(), Unsupported, feature::PROCESSES);
    } else {
        if lacks(feature::TERMINALS) {
            let command = Command::new(["true"]).terminal(Terminal::new(24, 80));
            assert_fails(machine.try_run(command).await, Unsupported, feature::TERMINALS);
        }
        if lacks(feature::PROCESSES_USER) {
            let command = Command::new(["true"]).user("root");
            assert_fails(machine.try_run(command).await, Unsupported, feature::PROCESSES_USER);
        }
    }
    if lacks(feature::FILES) {
        assert_fails(machine.files(None), Unsupported, feature::FILES);
    } else {
        if lacks(feature::FILES_WATCH) {
            let watched = machine.fs().watch(&path("."), false).await;
            assert_fails(watched, Unsupported, feature::FILES_WATCH);
        }
        if lacks(feature::FILES_USER) {
            let as_root = async { machine.files(Some("root"))?.stat(&path("/")).await };
            assert_fails(as_root.await, Unsupported, feature::FILES_USER);
        }
    }
}
