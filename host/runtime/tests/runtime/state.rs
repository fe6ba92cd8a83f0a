use std::sync::{Arc, Mutex};

use anyhow::Result;
use sandplug::{
    MemoryStore, StateStore, StateWrite, Written,
    sandbox::{self, Failure, FailureKind, async_trait},
};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

/// An embedder's own store, which notes the values that it is given and can break down.
#[derive(Clone, Default)]
struct OwnStore {
    content: MemoryStore,
    values: Arc<Mutex<Vec<Vec<u8>>>>,
    is_down: bool,
}

#[async_trait]
impl StateStore for OwnStore {
    async fn get(&self, space: &str, key: &str) -> sandbox::Result<Option<Vec<u8>>> {
        self.content.get(space, key).await
    }

    async fn keys(&self, space: &str, prefix: &str) -> sandbox::Result<Vec<String>> {
        self.content.keys(space, prefix).await
    }

    async fn write(&self, write: StateWrite<'_>) -> sandbox::Result<Written> {
        if self.is_down {
            return Err(Failure::new(FailureKind::Unavailable, "own.down", "the store is down"));
        }
        self.values.lock().unwrap().extend(write.value.map(Vec::from));
        self.content.write(write).await
    }
}

#[tokio::test]
async fn the_embedders_store_is_reached_only_with_the_grant() -> Result<()> {
    let store = OwnStore::default();
    let rig = Rig::with(|host| host.state_store(store.clone())).await?;
    let mut instance = rig.start("").await?;

    for step in ["get", "set", "unset", "swap", "keys"] {
        let error = instance.refused(json!({ "do": step, "key": "k", "value": "no" })).await;
        assert_says(&error, "policy.state", "`[state]`");
    }
    rig.start("[state]").await?.step(json!({ "do": "set", "key": "k", "value": "yes" })).await?;
    assert_eq!(*store.values.lock().unwrap(), [b"yes"]);
    Ok(())
}

#[tokio::test]
async fn a_store_that_is_down_is_an_error_and_nothing_is_kept_off_the_record() -> Result<()> {
    let rig = Rig::with(|host| host.state_store(OwnStore { is_down: true, ..OwnStore::default() }))
        .await?;
    let mut instance =
        rig.with_sandbox("[state]\n[volumes]\n[kept]\nsandboxes = 1\nvolumes = 1").await?;

    for steps in [
        json!({ "do": "set", "key": "k" }),
        json!([{ "do": "claim", "key": "k" }, { "do": "keep" }]),
        json!({ "do": "create-volume", "kept": true }),
    ] {
        instance.assert_fails(steps, "own.down").await;
    }
    instance.close().await?;
    assert_eq!((rig.live().await?.len(), rig.provider.stored().await?), (0, vec![]));
    Ok(())
}

#[tokio::test]
async fn it_outlives_the_instance_and_is_private_to_the_scope() -> Result<()> {
    let rig = Rig::new().await?;
    // No separator can make two scopes one.
    let scopes = [
        ("a", "b"),
        ("a", "c"),
        ("c", "b"),
        ("a/b", "c"),
        ("a", "b/c"),
        ("a:b", "c"),
        ("a", "b:c"),
    ];
    let start = |(name, tenant)| rig.start("[state]").name(name).tenant(tenant);

    for scope in scopes {
        let mut instance = start(scope).await?;
        assert_eq!(instance.step(json!({ "do": "keys" })).await?, json!([]));
        let set = json!({ "do": "set", "key": "k", "value": format!("{scope:?}") });
        assert!(instance.refused(json!([set, { "do": "panic" }])).await.was_reset());
    }
    for scope in scopes {
        assert_eq!(
            start(scope).await?.step(json!({ "do": "get", "key": "k" })).await?,
            format!("{scope:?}")
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_record_of_what_is_kept_is_out_of_its_reach_and_its_quota() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[state]\nmax-keys = 1\n[kept]\nsandboxes = 1").await?;

    let steps = json!([{ "do": "claim", "key": "k" }, { "do": "keep" }, { "do": "set", "key": "k" }, { "do": "keys" }]);
    assert_eq!(instance.step(steps).await?, json!(["k"]));
    assert_eq!(
        instance.step(json!([{ "do": "unset", "key": "k" }, { "do": "kept-keys" }])).await?,
        json!(["k"])
    );
    rig.sweep().await
}

#[tokio::test]
async fn a_key_is_1_to_512_bytes() -> Result<()> {
    let mut instance = Rig::new().await?.start("[state]").await?;

    for step in ["get", "set", "unset", "swap"] {
        for key in [String::new(), "é".repeat(256) + "x"] {
            instance.assert_fails(json!({ "do": step, "key": key }), "state.key").await;
        }
        instance.step(json!({ "do": step, "key": "é".repeat(256) })).await?;
    }
    assert_eq!(instance.step(json!({ "do": "keys", "prefix": "x".repeat(600) })).await?, json!([]));
    assert_eq!(instance.step(json!({ "do": "get", "key": "k" })).await?, Value::Null);
    Ok(())
}
