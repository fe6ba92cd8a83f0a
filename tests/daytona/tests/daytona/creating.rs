//! Creating: retries, quotas, lost answers and settings.

use std::time::{Duration, Instant};

use sandplug_sandbox::{
    FailureKind::{Conflict, Failed, Invalid, Limit, NotFound, Unsupported},
    Lifecycle, Os, Sandbox, SandboxSpec,
};
use sandplug_standin::daytona::{Fault, Rule, StandIn};
use serde_json::json;

use crate::rig::{Rig, assert_fails, refusal, sh};

fn creates() -> Rule {
    Rule::on("POST", "/sandboxes")
}

fn slow_down() -> Fault {
    refusal(429, "RATE_LIMITED", "slow down").header("Retry-After", "1")
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_with_one_key() {
    let (rig, started) = (Rig::new(), Instant::now());
    rig.standin.inject(creates().times(2), slow_down());

    rig.sandbox().await;

    let sent = rig.sent("POST", "/sandboxes");
    assert_eq!((sent.len(), rig.standin.sandbox_ids().len()), (3, 1));
    assert!(
        sent.iter().all(|it| it.headers["idempotency-key"] == sent[0].headers["idempotency-key"])
    );
    assert!(started.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_rate_limit_that_stays_is_a_limit_in_the_servers_words() {
    let rig = Rig::with(StandIn::builder(), |it| it.request_timeout(Duration::from_millis(1900)));
    rig.standin.inject(creates().always(), slow_down());

    let created = rig.daytona.create_sandbox(&SandboxSpec::default()).await;

    assert!(assert_fails(created, Limit, "provider.rate-limited").message().contains("slow down"));
    assert!(rig.standin.sandbox_ids().is_empty());
}

#[tokio::test]
async fn a_quota_is_never_retried() {
    let rig = Rig::with(StandIn::builder().max_sandboxes(0), |client| client);

    let created = rig.daytona.create_sandbox(&SandboxSpec::default()).await;

    assert!(assert_fails(created, Limit, "provider.quota").message().contains("limit is reached"));
    assert_eq!(rig.standin.requests().len(), 1);
}

#[tokio::test]
async fn a_lost_answer_makes_no_second_sandbox_and_its_token_is_minted() {
    let rig = Rig::new();
    rig.standin.inject(creates(), Fault::DropAnswer);

    let sandbox = rig.sandbox().await;

    assert_eq!(rig.standin.sandbox_ids(), [sandbox.id()]);
    assert_eq!(sh(&sandbox, "echo hi").await, "hi\n");
    assert_eq!(rig.sent("POST", "/access-token").len(), 1);
}

#[tokio::test]
async fn a_success_that_has_failed_is_a_failure_and_is_deleted() {
    let rig = Rig::new();
    let id = rig.sandbox().await.id().to_owned();
    rig.standin.set_status(&id, "failed");
    let url = format!("{}/toolbox", rig.standin.env()["DAYTONA_V2_API_URL"]);
    let answer = json!({ "id": id, "status": "failed", "toolbox_proxy_url": url });
    rig.standin.inject(creates(), Fault::status(201).body(answer.to_string()));

    let created = rig.daytona.create_sandbox(&SandboxSpec::default()).await;

    assert_fails(created, Failed, "sandbox.failed");
    assert!(rig.standin.sandbox_ids().is_empty());
}

#[tokio::test]
async fn each_class_and_placement_comes_back_as_it_was_asked_for() {
    let rig = Rig::new();
    let placements: [fn(&mut SandboxSpec); 4] = [
        |spec| spec.placement.spot = true,
        |spec| spec.placement.ephemeral = true,
        |spec| spec.placement.os = Os::MacOs,
        |spec| {
            (spec.placement.gpus, spec.placement.gpu_type) = (2, Some("a100".into()));
            (spec.template, spec.placement.ephemeral) = ("built".into(), true);
        },
    ];
    for place in placements {
        let mut spec = SandboxSpec::default();
        (spec.placement.region, spec.size.cpus) = (Some("eu".into()), Some(3));
        place(&mut spec);
        let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();

        let info = sandbox.info().await.unwrap();
        assert_eq!((&info.placement, info.size.cpus), (&spec.placement, Some(3)));
        if spec.placement.ephemeral {
            assert_fails(sandbox.pause().await, Conflict, "sandbox.ephemeral");
        }
    }
}

#[tokio::test]
async fn a_ceiling_is_kept_whatever_daytonas_own_defaults_and_limits() {
    let rig = Rig::new();
    for (gpus, cpus) in [(0, 1000), (1, 4)] {
        let mut spec = SandboxSpec::default().template("built");
        spec.placement.gpus = gpus;
        (spec.max_size.cpus, spec.max_size.memory_mib) = (Some(cpus), Some(8192));
        spec.max_size.disk_mib = Some(10_000);

        let size = rig.daytona.create_sandbox(&spec).await.unwrap().info().await.unwrap().size;

        assert_eq!(
            [size.cpus, size.memory_mib, size.disk_mib],
            [cpus.min(128), 8192, 10_000].map(Some)
        );
    }
}

#[tokio::test]
async fn a_handle_with_an_old_address_or_none_finds_the_sandbox_again() {
    let (rig, former) = (Rig::new(), Rig::new());
    let id = rig.sandbox().await.id().to_owned();
    for url in
        [json!(null), json!(format!("{}/toolbox", former.standin.env()["DAYTONA_V2_API_URL"]))]
    {
        let saved = json!({ "version": 1, "id": id, "toolbox_proxy_url": url });
        let sandbox = rig.daytona.restore(&serde_json::from_value(saved).unwrap()).unwrap();

        assert!(sandplug_sandbox::Ports::list(&sandbox).await.is_err());
        assert_eq!(sh(&sandbox, "echo hi").await, "hi\n");
    }
}

#[tokio::test]
async fn what_daytona_cannot_give_creates_nothing() {
    let rig = Rig::new();
    let create = async |adjust: fn(&mut SandboxSpec)| {
        let mut spec = SandboxSpec::default();
        adjust(&mut spec);
        rig.daytona.create_sandbox(&spec).await
    };

    let unregistered = create(|spec| spec.template = "debian:12".into()).await;
    assert!(
        assert_fails(unregistered, NotFound, "template.not-found").message().contains("register")
    );
    assert_fails(create(|spec| spec.placement.gpus = 1).await, Invalid, "sandbox.template");
    let both = create(|spec| (spec.placement.spot, spec.placement.os) = (true, Os::MacOs)).await;
    assert_fails(both, Unsupported, "sandbox.placement");
    let header = create(|spec| spec.placement.region = Some("eu\r\nx: y".into())).await;
    assert_fails(header, Invalid, "sandbox.placement");
    let nowhere = create(|spec| spec.placement.region = Some("mars".into())).await;
    assert!(assert_fails(nowhere, NotFound, "provider.not-found").message().contains("mars"));
    assert!(rig.standin.sandbox_ids().is_empty());
}
