//! Listing and searching, with an index that lags or with none.

use futures::TryStreamExt;
use sandplug_daytona::Filter;
use sandplug_sandbox::{FailureKind::Failed, Labels, Provider, Sandbox, SandboxSpec};
use sandplug_standin::daytona::{Fault, Rule, StandIn};
use serde_json::json;

use crate::rig::{Rig, assert_fails, eventually};

#[tokio::test]
async fn a_search_leaves_out_the_deleted_and_works_with_no_index() {
    for standin in [StandIn::builder(), StandIn::builder().without_search()] {
        let rig = Rig::with(standin, |client| client);
        let mut ids = Vec::new();
        for (job, region) in [("a", "eu"), ("a", "us"), ("b", "eu"), ("a", "eu")] {
            let mut spec = SandboxSpec::default().label("job", job);
            spec.placement.region = Some(region.into());
            ids.push(rig.daytona.create_sandbox(&spec).await.unwrap().id().to_owned());
        }
        rig.daytona.get(&ids[0]).await.unwrap().destroy().await.unwrap();

        let listed = rig.daytona.list(&Labels::from([("job".into(), "a".into())])).await.unwrap();
        assert_eq!(listed.len(), 2, "a listing does not lag");
        let filter = Filter::default().label("job", "a").region("eu");
        eventually(async || {
            let found = rig.daytona.sandboxes(&filter).map_ok(|info| info.id);
            found.try_collect::<Vec<_>>().await.unwrap() == ids[3..]
        })
        .await;
    }
}

#[tokio::test]
async fn pages_that_go_round_in_a_circle_end_in_a_failure() {
    let rig = Rig::new();
    let page = json!({ "sandboxes": [], "next_cursor": "again" }).to_string();
    rig.standin.inject(Rule::on("GET", "/sandboxes").always(), Fault::status(200).body(page));

    assert_fails(rig.daytona.list(&Labels::new()).await, Failed, "provider.bad-answer");
}
