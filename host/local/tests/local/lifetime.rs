//! Sandboxes outlive their creators, and leave nothing when they end.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use sandplug_sandbox::{Command, FailureKind, Labels, Provider, SandboxSpec};

use crate::fixture::{self, Machine, eventually, host_runs, local_at, public_folder};

/// Deeper than a path can be long, and than the usual limit on open files.
const AWKWARD_TREE: &str = "mkdir -p closed/inner && touch closed/inner/x && chmod 0 closed/inner \
    closed && deep=$(printf 'd/%.0s' {1..1500}) && mkdir -p $deep && cd -P $deep && mkdir -p $deep \
    && chmod 0 / ";

fn state_entries(home: &Path) -> usize {
    fixture::entries(home, "local")
}

#[tokio::test]
async fn destroy_leaves_no_process_and_no_folder() {
    let home = public_folder();
    let machine = Machine::on(&local_at(home.path())).await;
    let marker = format!("sleeper-{}", machine.id());
    machine.sh(&format!("(exec -a {marker} sleep 300) &")).await;
    eventually("the sleeper runs", async || host_runs(&marker)).await;
    machine.sh(AWKWARD_TREE).await;
    assert!(host_runs(machine.id()));

    machine.destroy().await.unwrap();

    assert!(!host_runs(&marker) && !host_runs(machine.id()));
    assert_eq!(state_entries(home.path()), 0);
}

#[tokio::test]
async fn a_sandbox_outlives_its_killed_creator_and_then_expires() {
    let home = public_folder();
    let mut creator = fixture::this_binary();
    creator.args(fixture::role("lifetime::creator")).env("CREATE_IN", home.path());
    creator.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut creator = creator.spawn().unwrap();
    let id = BufReader::new(creator.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    creator.kill().unwrap();
    creator.wait().unwrap();

    let local = local_at(home.path());
    let listed = local.list(&Labels::from([("job".into(), "7".into())])).await.unwrap();
    assert_eq!(listed.iter().map(|info| &info.id).collect::<Vec<_>>(), [&id]);
    let sandbox = local.open(&id).await.unwrap();
    let output = sandbox.processes().unwrap().run(&Command::shell("echo $KEPT")).await.unwrap();
    assert_eq!(output.stdout, b"yes\n");
    sandbox.set_lifetime(Duration::from_millis(200)).await.unwrap();
    drop(sandbox);

    eventually("it has expired", async || !host_runs(&id)).await;
    eventually("it is swept", async || {
        local.list(&Labels::new()).await.unwrap().is_empty() && state_entries(home.path()) == 0
    })
    .await;
}

#[tokio::test]
#[ignore = "a part of a_sandbox_outlives_its_killed_creator_and_then_expires"]
async fn creator() {
    let Some(home) = env::var_os("CREATE_IN") else { return };
    let spec = SandboxSpec::default().label("job", "7").env("KEPT", "yes");
    let machine = Machine::with(&local_at(home.as_ref()), &spec).await;
    eprintln!("{}", machine.id());
    io::stdin().read_line(&mut String::new()).unwrap();
}

#[tokio::test]
async fn a_crashed_sandbox_is_gone_and_a_later_create_sweeps_it() {
    let home = public_folder();
    let local = local_at(home.path());
    let machine = Machine::on(&local).await;
    machine.kill_init();

    assert_eq!(machine.info().await.unwrap_err().kind(), FailureKind::Gone);
    eventually("it is swept", async || {
        drop(Machine::on(&local).await);
        state_entries(home.path()) == 0
    })
    .await;
}

#[tokio::test]
async fn an_abandoned_create_is_undone() {
    let home = public_folder();
    let local = local_at(home.path());
    let spec = SandboxSpec::default();
    let mut create = local.create(&spec);
    assert!((&mut create).now_or_never().is_none());
    eventually("it has begun", async || state_entries(home.path()) > 0).await;
    drop(create);
    eventually("it is undone", async || state_entries(home.path()) == 0).await;
}

#[tokio::test]
async fn many_creators_share_a_new_deep_private_home() {
    let private = public_folder();
    fixture::set_mode(private.path(), 0o700);
    let home = private.path().join("a,b:c ".repeat(30)).join("d".repeat(200));
    let creating = (0..8).map(async |_| {
        let local = local_at(&home);
        local.list(&Labels::new()).await.unwrap();
        Machine::on(&local).await
    });
    let machines = join_all(creating).await;

    for machine in &machines {
        machine.sh("true").await;
    }
    assert_eq!(local_at(&home).list(&Labels::new()).await.unwrap().len(), 8);
    assert_eq!(fs::read_dir(home.join("state/local-base")).unwrap().count(), 1);
    drop(machines);
    assert_eq!(state_entries(&home), 0);
}
