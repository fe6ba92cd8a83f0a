//! What a cloud provider is asked to create and to delete, seen from its side.

use std::time::Duration;

use sandplug::{Host, Instance, labels, sandbox::Labels};
use sandplug_standin::{Fault, Rule};
use serde_json::json;

use super::BACKEND;
use crate::providers::{StandIn, client, home};

async fn probe() -> (Host, Instance, StandIn) {
    let standin = BACKEND.start_standin(None);
    let host =
        Host::builder().shared_provider(client(standin.as_ref())).home(home()).build().unwrap();
    let plugin = host.load(sandplug_test_guests::rust("probe")).await.unwrap();
    let policy: sandplug::Policy = "version = 1\n[sandboxes]\n[processes]".parse().unwrap();
    (host, plugin.start(policy).await.unwrap(), standin.unwrap())
}

#[track_caller]
fn assert_one_came_and_went(standin: &StandIn) {
    let requests = standin.requests();
    let deletes = requests.iter().filter(|r| r.method == "DELETE");
    assert_eq!((standin.creates(), deletes.count(), standin.sandbox_ids().len()), (1, 1, 0));
}

#[tokio::test]
async fn a_trap_a_failed_set_up_and_a_cancel_each_leave_nothing() {
    for last in [
        json!({ "do": "panic" }),
        json!({ "do": "run", "script": "exit 1" }),
        json!({ "do": "run", "script": "sleep 600" }),
    ] {
        let (_, mut instance, standin) = probe().await;
        instance.call("steps", json!([{ "do": "create" }])).await.unwrap();
        let cancel = tokio::time::sleep(Duration::from_secs(1));
        let ended = instance.call_until("steps", json!([last]), cancel).await;
        assert!(ended.is_err() || ended.unwrap()["code"] == 1);

        instance.close().await.unwrap();
        assert_one_came_and_went(&standin);
    }
}

#[tokio::test]
async fn a_sandbox_whose_id_arrives_after_the_cancel_is_labelled_and_deleted() {
    let (host, mut instance, standin) = probe().await;
    standin.inject(Rule::on("POST", standin.create_route()), Fault::Delay(Duration::from_secs(5)));
    let ours = Labels::from([(labels::OWNER.into(), "sandplug".into())]);
    let a_sweep_would_find_it = async {
        while host.provider().list(&ours).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };

    let create = instance.call_until("steps", json!([{ "do": "create" }]), a_sweep_would_find_it);
    assert_eq!(create.await.unwrap_err().code(), "call.cancelled");
    instance.close().await.unwrap();
    assert_one_came_and_went(&standin);
}

#[tokio::test]
async fn a_sandbox_whose_answer_never_arrives_is_found_and_deleted() {
    let (_, mut instance, standin) = probe().await;
    standin.inject(Rule::on("POST", standin.create_route()).always(), Fault::DropAnswer);

    for _ in 0..2 {
        let lost = instance.call("steps", json!([{ "do": "create" }])).await.unwrap_err();
        assert_eq!((lost.code(), standin.sandbox_ids().len()), ("provider.unreachable", 1));
    }
    instance.close().await.unwrap();
    assert!(standin.sandbox_ids().is_empty());
}

#[tokio::test]
async fn a_create_whose_answer_is_cut_is_repeated_and_makes_one_sandbox() {
    let (_, mut instance, standin) = probe().await;
    let cut = Fault::Truncate { after_bytes: 5, cleanly: false };
    standin.inject(Rule::on("POST", standin.create_route()), cut);

    instance.call("steps", json!([{ "do": "create" }])).await.unwrap();
    assert_eq!((standin.creates(), standin.sandbox_ids().len()), (2, 1));
    instance.close().await.unwrap();
    assert!(standin.sandbox_ids().is_empty());
}

#[test]
fn an_instance_that_is_open_when_the_runtime_ends_leaves_nothing() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_, mut instance, standin) = runtime.block_on(probe());
    runtime.block_on(instance.call("steps", json!([{ "do": "create" }]))).unwrap();

    drop(runtime);
    assert_one_came_and_went(&standin);
}
