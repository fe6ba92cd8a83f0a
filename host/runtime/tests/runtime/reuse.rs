//! A kept sandbox under a policy other than the one that made it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

const REST: &str = "[processes]\n[snapshots]\n[kept]\nsandboxes = 1\nsnapshots = 1\nvolumes = 1";
const WIDE: &str = "network = ['a.invalid']";

fn policy(sandboxes: &str) -> String {
    format!("[sandboxes]\nmax-live = 2\n{sandboxes}\n{REST}")
}

fn open(then: &Value) -> Value {
    json!([{ "do": "claim", "key": "k", "millis": 60_000 }, { "do": "existing" }, { "do": "release" }, then])
}

fn run(script: &str) -> Value {
    json!({ "do": "run", "script": script })
}

async fn keep(rig: &Rig, sandboxes: &str, steps: Value) -> Result<()> {
    let mut maker = rig.start(&policy(sandboxes)).await?;
    maker.step(steps).await?;
    maker
        .step(json!([run("echo kept > note"), { "do": "claim", "key": "k" }, { "do": "keep" }]))
        .await?;
    Ok(maker.close().await?)
}

async fn allowed(rig: &Rig) -> Result<usize> {
    let sandbox = rig.host.provider().open(&rig.live().await?[0].id).await?;
    Ok(sandbox.egress()?.rules().await?.allow.len())
}

#[tokio::test]
async fn one_that_a_stricter_policy_would_not_create_is_denied_and_left_whole() -> Result<()> {
    let create = json!({ "do": "create" });
    let mounting = json!([
        { "do": "create-volume", "name": "v", "kept": true },
        { "do": "create", "mounts": { "/mnt/v": "v" } },
    ]);
    let waking = json!([create, { "do": "set-timers", "timers": { "wake": true } }]);
    for (generous, steps, strict, code) in [
        ("", create.clone(), "templates = ['other']", "policy.sandboxes.templates"),
        ("", create.clone(), "max-cpus = 1", "policy.sandboxes.max-cpus"),
        (
            "[ports]\npublic = true",
            json!({ "do": "create", "public": true }),
            "[ports]",
            "policy.ports.public",
        ),
        ("wake-on-request = true", waking, "", "policy.sandboxes.wake-on-request"),
        ("[volumes]", mounting, "", "policy.volumes"),
        (
            "",
            json!([create, { "do": "wait", "millis": 2000 }]),
            "max-lifetime = '1s'",
            "policy.sandboxes.max-lifetime",
        ),
    ] {
        let rig = Rig::new().await?;
        keep(&rig, generous, steps).await?;
        let mut instance = rig.start(&policy(strict)).await?;

        instance.assert_fails(open(&json!({ "do": "fork" })), code).await;
        instance.assert_fails(json!({ "do": "open", "id": rig.live().await?[0].id }), code).await;

        let read = rig.start(&policy(generous)).await?.step(open(&run("cat note"))).await?;
        assert_eq!(read["stdout"], "kept\n", "{code}");
        rig.sweep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_snapshot_needs_the_template_that_its_files_came_from() -> Result<()> {
    let rig = Rig::new().await?;
    let steps = json!([
        { "do": "create" },
        { "do": "snapshot", "name": "first" },
        { "do": "create", "snapshot": "first" },
        { "do": "snapshot", "name": "second", "kept": true },
    ]);
    keep(&rig, "", steps).await?;
    let restore = json!({ "do": "create", "snapshot": "second" });

    let mut strict = rig.start(&policy("templates = ['other']")).await?;
    assert_says(&strict.refused(restore.clone()).await, "policy.sandboxes.templates", "`base`");
    rig.start(&policy("")).await?.step(restore).await?;
    rig.sweep().await
}

#[tokio::test]
async fn a_disposable_one_is_not_durable_and_cannot_be_kept() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(&policy("")).await?;
    let keep = json!([{ "do": "claim", "key": "k" }, { "do": "keep" }]);

    let forks =
        instance.step(json!([{ "do": "create", "disposable": true }, { "do": "fork" }])).await?;
    instance.assert_fails(keep.clone(), "sandbox.disposable").await;
    instance.step(json!([{ "do": "destroy" }, { "do": "open", "id": forks[0] }])).await?;
    instance.assert_fails(keep.clone(), "sandbox.disposable").await;
    assert_eq!(rig.provider.count("flush"), 0);

    instance.step(json!({ "do": "create" })).await?;
    instance.step(keep).await?;
    assert_eq!(rig.provider.count("flush"), 1);
    rig.with_sandbox("").await?.close().await?;
    let durable: Vec<_> = rig.provider.specs.lock().unwrap().iter().map(|it| it.durable).collect();
    assert_eq!(durable, [false, true, false]);
    instance.close().await?;
    rig.sweep().await
}

#[tokio::test]
async fn rules_are_not_widened_while_a_narrower_instance_is_at_work() -> Result<()> {
    let rig = Rig::new().await?;
    keep(&rig, "", json!({ "do": "create" })).await?;
    let (mut narrow, mut wide) = (rig.start(&policy("")).await?, rig.start(&policy(WIDE)).await?);

    // Between two commands, where no process shows that it is there.
    let work = open(&json!({ "do": "log" })).as_array().unwrap().clone();
    let work = [work, vec![json!({ "do": "wait", "millis": 600_000 })]].concat();
    let meanwhile = async {
        rig.reported().await;
        let error = wide.refused(open(&run("true"))).await;
        assert_says(&error, "network.in-use", "an instance with narrower rules");
    };
    narrow.call_until("steps", work.into(), meanwhile).await.unwrap_err();
    assert_eq!(allowed(&rig).await?, 0);

    narrow.step(run("sleep 600 &")).await?;
    assert_says(&wide.refused(open(&run("true"))).await, "network.in-use", "sandbox stop");
    narrow.step(json!({ "do": "stop" })).await?;
    wide.step(open(&json!({ "do": "resume" }))).await?;
    assert_eq!(allowed(&rig).await?, 1);

    // Its old handle is no way around that.
    narrow.step(run("true")).await?;
    assert_eq!(allowed(&rig).await?, 0);
    narrow.step(run("sleep 600 &")).await?;
    wide.assert_fails(json!({ "do": "set-rules" }), "network.in-use").await;
    rig.sweep().await
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_instances_never_give_a_command_wider_rules_than_its_own() -> Result<()> {
    let rig = Rig::new().await?;
    keep(&rig, "", json!({ "do": "create" })).await?;
    let by_id = json!({ "do": "open", "id": rig.live().await?[0].id });

    let narrow = async {
        for _ in 0..12 {
            let mut instance = rig.start(&policy("")).await?;
            let rules = instance.step(json!([by_id, run("sleep 0.05"), { "do": "rules" }])).await?;
            assert_eq!(rules["allow"], json!([]));
            instance.close().await?;
        }
        anyhow::Ok(())
    };
    let wide = async {
        loop {
            let mut instance = rig.start(&policy(WIDE)).await.unwrap();
            if let Err(error) = instance.step(by_id.clone()).await {
                assert_eq!(error.code(), "network.in-use");
            }
            instance.close().await.unwrap();
        }
    };
    tokio::select! {
        outcome = narrow => outcome?,
        () = wide => {}
    }
    rig.sweep().await
}
