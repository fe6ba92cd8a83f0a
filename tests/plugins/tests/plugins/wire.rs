//! What the plugins make a cloud provider see, and how they take its faults.

use sandplug_standin::e2b::{Fault, Rule};
use serde_json::{Value, json};

use crate::e2b::rig::{Rig, edited_policy, policy_in};

#[tokio::test]
async fn a_new_host_resumes_a_workspace_with_the_lifetime_that_it_was_created_with() {
    let toolbox = || sandplug_test_guests::rust("toolbox");
    let lasting = |time| edited_policy("plugins/toolbox", &[("1h", time)]);
    let chat = json!({ "workspace": "chat-1" });
    let mut first = Rig::start(toolbox(), lasting("1200s"), None).await;
    first.ok("pause", chat.clone()).await;
    let tenant = first.tenant.clone();
    first.leave().await;
    let standin = tenant.standin.as_ref().unwrap();
    standin.take_requests();

    let mut second =
        tenant.start(tenant.load(toolbox()).await, lasting("600s"), |start| start).await;
    second.ok("resume", chat.clone()).await;

    let connects = standin.requests().into_iter().filter(|it| it.path.ends_with("/connect"));
    let bodies = connects.map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    assert_eq!(bodies.map(|body| body["timeout"].clone()).collect::<Value>(), json!([1200]));
    second.ok("reset", chat).await;
    second.close().await;
}

fn no_room() -> Fault {
    Fault::status(429).header("Retry-After", "3600")
}

#[tokio::test]
async fn a_rollback_that_the_provider_refuses_loses_nothing() {
    let toolbox = sandplug_test_guests::rust("toolbox");
    let mut rig = Rig::start(toolbox, policy_in("plugins/toolbox"), None).await;
    let mut checkpoint = rig.ok("checkpoint", json!({ "workspace": "a" })).await;
    checkpoint["workspace"] = "a".into();
    rig.ok("write_file", json!({ "workspace": "a", "path": "work", "text": "precious" })).await;
    let standin = rig.tenant.standin.clone().unwrap();
    standin.inject(Rule::on("POST", "/v2/sandboxes").always(), no_room());

    rig.fails("rollback", checkpoint, "provider.rate-limited").await;

    let work = rig.ok("read_file", json!({ "workspace": "a", "path": "work" })).await;
    assert_eq!(work["text"], "precious");
    rig.ok("reset", json!({ "workspace": "a" })).await;
    rig.close().await;
}

#[tokio::test]
async fn a_copy_that_the_provider_refuses_is_a_fault_and_the_rest_go_on() {
    let best_of_n = sandplug_test_guests::rust("best-of-n");
    let mut rig = Rig::start(best_of_n, policy_in("plugins/best-of-n"), None).await;
    let standin = rig.tenant.standin.clone().unwrap();
    standin.inject(Rule::on("POST", "/v2/sandboxes").skip(2), Fault::status(403));
    // Strikes the third candidate, which only has to wait.
    standin.inject(Rule::on("POST", "/v2/sandboxes").skip(2), no_room());

    let candidates = vec![json!({ "command": "true" }); 3];
    let output = rig.ok("run", json!({ "candidates": candidates, "parallel": 1 })).await;

    let results = &output["results"];
    assert_eq!([0, 1, 2].map(|index| &results[index]["status"]), ["passed", "fault", "passed"]);
    assert_eq!(results[1]["code"], "provider.forbidden");
    rig.close().await;
}
