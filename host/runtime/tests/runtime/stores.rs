//! The stores that come with the runtime, each through a plugin's `state`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;
use futures::future::try_join_all;
use sandplug::{MemoryStore, SqliteStore, StateStore, sandbox::FailureKind};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::rig::{Rig, Steps, assert_says};

async fn on(store: impl StateStore) -> Result<Rig> {
    let mut rig = Rig::with(|host| host.state_store(store)).await?;
    rig.tenant = "shared".into();
    Ok(rig)
}

async fn on_sqlite(file: &Path) -> Result<Rig> {
    on(SqliteStore::at(file)).await
}

/// One store of each kind.
struct Stores {
    memory: MemoryStore,
    folder: TempDir,
    #[cfg(feature = "postgres")]
    postgres: Option<sandplug_standin::Postgres>,
}

impl Stores {
    fn new() -> Result<Self> {
        Ok(Self {
            memory: MemoryStore::default(),
            folder: tempdir()?,
            #[cfg(feature = "postgres")]
            postgres: crate::postgres::start(),
        })
    }

    /// A new host on each.
    async fn hosts(&self) -> Result<Vec<Rig>> {
        let rigs =
            [on(self.memory.clone()).await?, on_sqlite(&self.folder.path().join("db")).await?];
        #[cfg(feature = "postgres")]
        if let Some(postgres) = &self.postgres {
            let last = on(sandplug::PostgresStore::new(&postgres.url())?).await?;
            return Ok(rigs.into_iter().chain([last]).collect());
        }
        Ok(rigs.into())
    }
}

fn set(key: &str, value: &str) -> Value {
    json!({ "do": "set", "key": key, "value": value })
}

#[tokio::test]
async fn a_swap_tells_an_absent_value_from_an_empty_one() -> Result<()> {
    let stores = Stores::new()?;
    for rig in stores.hosts().await? {
        let mut instance = rig.start("[state]").await?;
        for (expected, value, swapped, now) in [
            (Some(""), Some("a"), false, None),
            (None, None, true, None),
            (None, Some(""), true, Some("")),
            (None, Some("a"), false, Some("")),
            (Some(""), Some("a\0b"), true, Some("a\0b")),
            (Some("a"), None, false, Some("a\0b")),
            (Some("a\0b"), None, true, None),
        ] {
            let swap = json!({ "do": "swap", "key": "k", "expected": expected, "value": value });
            assert_eq!(instance.step(swap.clone()).await?, swapped, "{swap}");
            assert_eq!(
                instance.step(json!({ "do": "get", "key": "k" })).await?,
                json!(now),
                "{swap}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn keys_and_prefixes_stay_text_and_come_in_order() -> Result<()> {
    let keys = [
        "%",
        "'; --",
        "007",
        "7",
        "A",
        "_",
        "a",
        "a\0",
        "a\0b",
        "a%",
        "a*",
        "ab",
        "é",
        "\u{10ffff}",
        "\u{10ffff}x",
    ];
    let stores = Stores::new()?;
    for rig in stores.hosts().await? {
        let mut instance = rig.start("[state]").await?;
        instance.step(keys.iter().rev().map(|key| set(key, "")).collect()).await?;
        rig.start("[state]").name("probf").await?.step(set("a-strangers", "")).await?;

        for prefix in keys.into_iter().chain(["", "b"]) {
            let expected: Value = keys.into_iter().filter(|key| key.starts_with(prefix)).collect();
            assert_eq!(instance.step(json!({ "do": "keys", "prefix": prefix })).await?, expected);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_write_past_a_quota_changes_nothing_and_one_that_shrinks_always_passes() -> Result<()> {
    let stores = Stores::new()?;
    for rig in stores.hosts().await? {
        let mut instance = rig.start("[state]\nmax-size = '10B'\nmax-keys = 2").await?;
        instance.step(json!([set("a", "1234"), set("b", "")])).await?;
        for (step, key) in [(set("c", ""), "max-keys"), (set("b", "12345"), "max-size")] {
            let error = instance.refused(step).await;
            assert_says(&error, "limit.state", key);
            assert_eq!(error.kind(), FailureKind::Limit);
        }
        assert_eq!(instance.step(json!({ "do": "get", "key": "b" })).await?, "");
        instance
            .step(json!([set("b", "1234"), { "do": "unset", "key": "a" }, set("c", "1234")]))
            .await?;

        let mut lowered = rig.start("[state]\nmax-size = '2B'\nmax-keys = 1").await?;
        lowered
            .step(json!([set("b", "4321"), set("b", "1"), { "do": "unset", "key": "c" }]))
            .await?;
        lowered.assert_fails(set("b", "12"), "limit.state").await;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_swaps_lose_no_update_and_racing_writes_keep_to_the_quota() -> Result<()> {
    let stores = Stores::new()?;
    for (one, other) in stores.hosts().await?.iter().zip(&stores.hosts().await?) {
        let rigs = [one, other];
        let racers = rigs.repeat(2).into_iter().enumerate().map(async |(index, rig)| {
            let increment = json!({ "do": "increment", "key": "n", "times": 10 });
            let own = json!({ "do": "set", "key": index.to_string(), "try": true });
            rig.start("[state]\nmax-keys = 3").await?.step(json!([increment, own])).await
        });
        let outcomes = try_join_all(racers).await?;
        assert_eq!(outcomes.iter().filter(|code| *code == "limit.state").count(), 2);
        assert_eq!(
            rigs[0].start("[state]").await?.step(json!({ "do": "get", "key": "n" })).await?,
            "40"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_file_is_made_at_first_use_once_and_for_this_user_alone() -> Result<()> {
    let folder = tempdir()?;
    let state = folder.path().join("new");
    let stores: Vec<_> = (0..16).map(|_| SqliteStore::at(state.join("db"))).collect();
    assert!(!state.exists());

    try_join_all(stores.iter().map(|store| store.get("space", "key"))).await?;
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(&state)?.map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!((mode(&state), modes), (0o700, vec![0o600; 3]), "the file and its two logs");
    Ok(())
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_left_alone_and_its_path_is_not_told() -> Result<()> {
    /// Where the format keeps the last byte of the version.
    const VERSION_AT: usize = 63;

    let folder = tempdir()?;
    let file = folder.path().join("db");
    SqliteStore::at(&file).get("space", "key").await?;
    let mut later = fs::read(&file)?;
    later[VERSION_AT] += 1;

    for (content, path, code, words) in [
        (later, file.clone(), "state.version", "upgrade the host"),
        (vec![b'x'; 4096], file.clone(), "state.store", "damaged"),
        (Vec::new(), file.join("below"), "state.store", "not a directory"),
    ] {
        fs::write(&file, &content)?;
        let error = on_sqlite(&path).await?.start("[state]").await?.refused(set("k", "v")).await;
        assert_says(&error, code, words);
        assert!(!error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
        assert!(fs::read(&file)? == content);
    }
    Ok(())
}
