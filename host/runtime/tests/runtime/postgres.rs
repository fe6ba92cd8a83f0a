//! What is particular to PostgreSQL as a store. `stores` has what all of them must do.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use futures::future::try_join_all;
use sandplug::{
    MemoryStore, PostgresStore, StateStore, StateWrite, Written,
    sandbox::{self, Failure, FailureKind, async_trait},
};
use sandplug_standin::{Certificate, Postgres};
use serde_json::json;

use crate::rig::{Rig, Steps};

pub(crate) fn start() -> Option<Postgres> {
    sandplug_test_guests::machine_has(Postgres::PROBE).then(|| Postgres::start().unwrap())
}

async fn read(url: &str) -> sandbox::Result<Option<Vec<u8>>> {
    PostgresStore::new(url).unwrap().get("space", "key").await
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: sandbox::Result<T>, code: &str, words: &str) {
    let failure = outcome.unwrap_err();
    assert!(failure.code() == code && failure.message().contains(words), "{failure:?}");
    assert!(!format!("{failure:?}").contains("hunter2"), "{failure:?}");
}

#[tokio::test]
async fn racing_hosts_make_the_tables_once_and_leave_a_newer_schema_alone() -> Result<()> {
    let Some(postgres) = start() else { return Ok(()) };
    let (url, running) = (postgres.url(), PostgresStore::new(&postgres.url())?);
    try_join_all((0..8).map(|_| read(&url))).await?;
    running.get("space", "key").await?;
    assert_eq!(postgres.query("SELECT * FROM sandplug_version")?, "1");

    postgres.query("UPDATE sandplug_version SET version = 2")?;
    assert_says(read(&url).await, "state.version", "upgrade the host");
    let rig = Rig::with(|host| host.state_store(running)).await?;
    rig.start("[state]")
        .await?
        .assert_fails(json!({ "do": "set", "key": "k" }), "state.version")
        .await;
    assert_eq!(postgres.query("SELECT count(*) FROM sandplug_entries")?, "0");
    Ok(())
}

#[tokio::test]
async fn a_database_that_is_down_is_named_and_is_used_again_once_it_is_back() -> Result<()> {
    let Some(mut postgres) = start() else { return Ok(()) };
    let store = PostgresStore::new(&postgres.url())?;
    let rig = Rig::with(|host| host.state_store(store.clone())).await?;
    let mut instance = rig.start("[state]\n[sandboxes]\n[kept]\nsandboxes = 1").await?;
    instance.step(json!({ "do": "set", "key": "k", "value": "v" })).await?;

    postgres.crash()?;
    assert_says(store.get("space", "key").await, "state.store", "check that it runs");
    instance
        .assert_fails(json!([{ "do": "claim", "key": "desk" }, { "do": "create" }]), "state.store")
        .await;
    assert!(rig.live().await?.is_empty());

    postgres.start_again()?;
    assert_eq!(instance.step(json!({ "do": "get", "key": "k" })).await?, "v");
    assert_says(
        read(&postgres.url().replace("%40", "-")).await,
        "state.store",
        "password authentication failed",
    );
    Ok(())
}

#[tokio::test]
async fn tls_checks_the_certificate_and_an_unfit_url_is_never_repeated() -> Result<()> {
    let Some(postgres) = start() else { return Ok(()) };
    let (url, stranger) = (postgres.url(), Certificate::new()?);
    let trusting =
        |it: &Certificate| format!("{url}?sslmode=verify-full&sslrootcert={}", it.variable().1);
    let store = PostgresStore::new(&trusting(postgres.certificate()))?;
    store.get("space", "key").await?;
    let is_secure = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'sandplug'";
    assert_eq!(postgres.query(is_secure)?, "t");
    assert!(!format!("{store:?}").contains("hunter2"));
    assert_says(read(&trusting(&stranger)).await, "state.store", "certificate");

    for unfit in [
        "mysql://me:hunter2@db.invalid/a",
        "postgres://me:hunter2@db.invalid/a?sslmode=prefer",
        "postgres://me:hunter2@db.invalid/a?sslrootcert=/nowhere",
        "postgres://me:a@b?hunter2=c@db.invalid/a",
        "postgres://me:hunter2@db.invalid:port/a",
    ] {
        let error = PostgresStore::new(unfit).unwrap_err();
        assert!(
            error.code() == "setting.invalid" && !error.to_string().contains("hunter2"),
            "{error}"
        );
    }
    Ok(())
}

/// Loses the answer to the first write of a kept sandbox's entry, as a restart in mid-write does.
struct Forgetful {
    store: MemoryStore,
    commits: bool,
    has_failed: AtomicBool,
}

#[async_trait]
impl StateStore for Forgetful {
    async fn get(&self, space: &str, key: &str) -> sandbox::Result<Option<Vec<u8>>> {
        self.store.get(space, key).await
    }

    async fn keys(&self, space: &str, prefix: &str) -> sandbox::Result<Vec<String>> {
        self.store.keys(space, prefix).await
    }

    async fn write(&self, write: StateWrite<'_>) -> sandbox::Result<Written> {
        if !write.space.starts_with(r#"["kept","#) || self.has_failed.swap(true, Relaxed) {
            return self.store.write(write).await;
        }
        if self.commits {
            self.store.write(write).await?;
        }
        Err(Failure::new(FailureKind::Unavailable, "state.store", "the connection closed"))
    }
}

#[tokio::test]
async fn a_keep_whose_answer_is_lost_leaves_the_sandbox_only_if_it_was_recorded() -> Result<()> {
    for commits in [false, true] {
        let store = Forgetful { store: MemoryStore::default(), commits, has_failed: false.into() };
        let rig = Rig::with(|host| host.state_store(store)).await?;
        let mut instance = rig.with_sandbox("[kept]\nsandboxes = 1").await?;
        instance
            .assert_fails(
                json!([{ "do": "claim", "key": "desk" }, { "do": "keep" }]),
                "state.store",
            )
            .await;
        instance.close().await?;
        assert_eq!(rig.live().await?.len(), usize::from(commits));
        rig.sweep().await?;
    }
    Ok(())
}
