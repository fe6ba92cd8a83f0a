//! Listing and searching, with an index that lags or with none.

use futures::{StreamExt, TryStreamExt};
use sandplug_daytona::Filter;
use sandplug_sandbox::{FailureKind::Failed, Labels, Provider, Sandbox, SandboxSpec};
use sandplug_standin::daytona::{Fault, Rule, StandIn};
use serde_json::json;

use crate::rig::{Rig, assert_fails, eventually, refusal};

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

#[tokio::test]
async fn listings_go_by_the_index_where_their_own_routes_are_retired() {
    let rig = Rig::new();
    let id = rig.sandbox().await.id().to_owned();
    let gone = || refusal(410, "GONE", "use the search route");
    eventually(async || rig.daytona.sandboxes(&Filter::default()).count().await == 1).await;

    rig.standin.inject(Rule::on("GET", "/sandboxes"), gone());
    assert_eq!(rig.daytona.list(&Labels::new()).await.unwrap()[0].id, id);

    let page = json!({ "volumes": [{ "id": "vol_1", "name": "data", "status": "ready" }] });
    rig.standin.inject(Rule::on("GET", "/volumes"), gone());
    rig.standin
        .inject(Rule::on("GET", "/volumes/search"), Fault::status(200).body(page.to_string()));
    assert_eq!(rig.daytona.volumes().unwrap().list("").await.unwrap()[0].name, "data");
}
