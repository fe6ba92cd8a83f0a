//! Get-or-create, when instances and hosts race for one key.

use futures::future::join_all;
use serde_json::json;

use super::rig::{Rig, Tenant, policy_in};

async fn eight_race_in(hosts: usize) {
    let tenant = Tenant::new();
    let plugins = (0..hosts).map(|_| tenant.load(sandplug_test_guests::rust("sdk-rust")));
    let plugins = join_all(plugins).await.into_iter().cycle().take(8);
    let policy = || policy_in("tests/guests/sdk-rust");
    let mut rigs =
        join_all(plugins.map(|plugin| tenant.start(plugin, policy(), |start| start))).await;
    let key = json!({ "key": "chat-1" });

    let answers = join_all(rigs.iter_mut().map(|rig| rig.ok("workspace", key.clone()))).await;

    let sandboxes = tenant.sandboxes().await;
    assert_eq!(sandboxes.len(), 1);
    assert!(answers.iter().all(|answer| answer["id"] == sandboxes[0].id()), "{answers:?}");
    if let Some(standin) = &tenant.standin {
        assert_eq!(standin.creates(), 1);
    }
    let mut last = rigs.remove(0);
    join_all(rigs.into_iter().map(Rig::leave)).await;
    assert_eq!(last.ok("workspace", key.clone()).await["log"], "suuuuuuuuu", "one setup, first");
    last.ok("forget", key).await;
    last.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_instances_at_once_get_one_sandbox_that_was_set_up_once() {
    eight_race_in(1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_do_those_of_two_hosts_that_share_a_home() {
    eight_race_in(2).await;
}
