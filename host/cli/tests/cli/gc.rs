//! `sandplug sandbox gc`, after `kill -9`.

use std::{
    collections::BTreeSet,
    fs::{self, File},
};

use sandplug::{
    e2b::E2b,
    local::Local,
    sandbox::{Home, Labels, Provider, Result, SandboxSpec},
};
use sandplug_standin::e2b::{Fault, Rule, StandIn};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::user::{Conversation, E2B, Ended, PROBE, User};

const POLICY: &str = "[sandboxes]\nmax-live = 2\n[snapshots]\n[volumes]\n[kept]\nsandboxes = 1\nsnapshots = 1\nvolumes = 1";

/// Each thing as its kind and its id, such as `volume 7`.
type Things = BTreeSet<String>;

/// The provider's own view, past the command.
struct Account {
    provider: Box<dyn Provider>,
    runtime: Runtime,
}

impl Account {
    fn new(provider: impl Provider) -> Self {
        Self { provider: Box::new(provider), runtime: Runtime::new().unwrap() }
    }

    fn on(standin: &StandIn) -> Self {
        Self::new(E2b::builder().vars(standin.env()).build().unwrap())
    }

    fn with<T>(&self, work: impl AsyncFnOnce(&dyn Provider) -> Result<T>) -> T {
        self.runtime.block_on(work(&*self.provider)).unwrap()
    }

    fn things(&self) -> Things {
        self.with(async |provider| {
            let sandboxes = provider.list(&Labels::new()).await?;
            let mut things: Things =
                sandboxes.iter().map(|one| format!("sandbox {}", one.id)).collect();
            things.extend(
                provider
                    .snapshots()?
                    .list("")
                    .await?
                    .iter()
                    .map(|one| format!("snapshot {}", one.id)),
            );
            things.extend(
                provider.volumes()?.list("").await?.iter().map(|one| format!("volume {}", one.id)),
            );
            Ok(things)
        })
    }

    /// Makes one of each kind with no word of Sandplug's on it.
    fn add_strangers(&self) {
        self.with(async |provider| {
            let sandbox = provider.create(&SandboxSpec::default()).await?;
            provider.snapshots()?.create(sandbox.id(), "mine", None).await?;
            provider.volumes()?.create("mine").await
        });
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(async {
            for info in self.provider.list(&Labels::new()).await? {
                self.provider.open(&info.id).await?.destroy().await?;
            }
            Result::<()>::Ok(())
        });
    }
}

/// Starts a run that has made one of each kind.
fn run_with_one_of_each(user: &User, provider: &[&str], kept: bool) -> Conversation {
    user.add_probe(POLICY);
    let mut steps = vec![
        json!({ "do": "create" }),
        json!({ "do": "snapshot", "kept": kept }),
        json!({ "do": "create-volume", "kept": kept }),
    ];
    if kept {
        steps.extend([json!({ "do": "claim", "key": "k" }), json!({ "do": "keep" })]);
    }
    let mut run = user.calls(&[&PROBE[..], provider].concat());
    let answer = run.call("steps", &steps.into());
    assert!(answer["ok"].is_string(), "{answer}");
    run
}

fn gc(user: &User, provider: &[&str], options: &[&str]) -> Ended {
    user.run(&[&["sandbox", "gc"], provider, options].concat())
}

fn named(verb: &str, ended: &Ended) -> Things {
    ended.ok().lines().map(|line| line.strip_prefix(verb).unwrap().into()).collect()
}

fn removes_only_what_a_killed_run_owned(user: &User, provider: &[&str], account: &Account) {
    account.add_strangers();
    run_with_one_of_each(user, provider, true).kill();
    let live = run_with_one_of_each(user, provider, false);
    let spared = account.things();
    assert_eq!(gc(user, provider, &[]).ok(), "nothing to remove\n");

    run_with_one_of_each(user, provider, false).kill();
    let orphans = &account.things() - &spared;
    assert_eq!(orphans.len(), 3);
    assert_eq!(named("would remove ", &gc(user, provider, &["--dry-run"])), orphans);
    assert_eq!(account.things(), &spared | &orphans);

    assert_eq!(named("removed ", &gc(user, provider, &[])), orphans);
    assert_eq!(account.things(), spared);
    assert_eq!(gc(user, provider, &["--json"]).json(), json!([]));
    Ended::of(live.child).ok();
}

#[test]
fn it_spares_what_is_live_kept_or_not_ours_locally() {
    let user = User::new();
    let account = Account::new(Local::builder().home(Home::at(user.path("home"))).build().unwrap());
    removes_only_what_a_killed_run_owned(&user, &[], &account);
}

#[test]
fn it_removes_the_draft_of_a_backup_unless_a_host_is_writing() {
    let user = User::new();
    let account = Account::new(Local::builder().home(Home::at(user.path("home"))).build().unwrap());
    run_with_one_of_each(&user, &[], true).kill();
    let kept = account.things();
    let ledger = user.path("home/state/kept").read_dir().unwrap().next().unwrap().unwrap().path();
    let files = || ledger.read_dir().unwrap().count();
    let before = files();
    fs::write(ledger.join("a1b2c3.draft"), "{").unwrap();

    let writer = File::open(ledger.join("lock")).unwrap();
    writer.lock().unwrap();
    gc(&user, &[], &[]).ok();
    assert_eq!(files(), before + 1);

    writer.unlock().unwrap();
    gc(&user, &[], &[]).ok();
    assert!(!ledger.join("a1b2c3.draft").exists());
    assert_eq!((files(), account.things()), (before, kept));
}

#[test]
fn it_spares_those_and_another_homes_on_a_shared_account() {
    let standin = StandIn::start().unwrap();
    let (user, other, account) =
        (User::beside(&standin), User::beside(&standin), Account::on(&standin));
    run_with_one_of_each(&other, &E2B, false).kill();
    let theirs = account.things();

    removes_only_what_a_killed_run_owned(&user, &E2B, &account);
    assert_eq!(named("removed ", &gc(&other, &E2B, &[])), theirs);
}

#[test]
fn it_goes_on_past_a_failure_and_then_exits_with_1() {
    let standin = StandIn::start().unwrap();
    let (user, account) = (User::beside(&standin), Account::on(&standin));
    run_with_one_of_each(&user, &E2B, false).kill();
    standin.inject(Rule::on("DELETE", "/templates").always(), Fault::status(403));

    let ended = gc(&user, &E2B, &["--json"]);
    assert_eq!(ended.0.status.code(), Some(1), "{ended:?}");
    assert!(ended.stderr().starts_with("error: cannot remove snapshot "), "{ended:?}");
    let report: Vec<Value> = serde_json::from_slice(&ended.0.stdout).unwrap();
    let summary: Vec<_> = report
        .iter()
        .map(|one| json!([one["kind"], one["removed"], one["error"].is_string()]))
        .collect();
    assert_eq!(
        json!(summary),
        json!([["sandbox", true, false], ["snapshot", false, true], ["volume", true, false]])
    );

    standin.clear_faults();
    assert_eq!(named("removed ", &gc(&user, &E2B, &[])).len(), 1);
    assert_eq!(account.things(), Things::new());
}

#[test]
fn it_spares_what_a_lost_store_kept_and_a_key_finds_it_again() {
    let standin = StandIn::start().unwrap();
    for (provider, loss) in
        [(&[][..], "rm state.sqlite*"), (&E2B, "rm state.sqlite*; : > state.sqlite")]
    {
        let user = User::beside(&standin);
        let call = |tool: &str, input: Value| {
            user.toolbox(&[&[tool, &input.to_string()], provider].concat()).json()
        };
        let exec = |key: &str, command: &str| {
            call("exec", json!({ "workspace": key, "command": command }))
        };
        exec("used", "echo first > note");
        let saved = call("checkpoint", json!({ "workspace": "used" }))["checkpoint"].take();
        exec("used", "echo second > note");
        exec("forgotten", "true");
        exec("reset", "touch note");
        call("reset", json!({ "workspace": "reset" }));
        let script = format!("cd home/state; {loss}");
        Ended::of(user.start(std::process::Command::new("sh").args(["-c", &script]))).ok();

        let swept = gc(&user, provider, &[]);
        assert_eq!(swept.ok(), "nothing to remove\n");
        assert_eq!(swept.stderr().matches("spared ").count(), 3, "{swept:?}");
        assert!(swept.stderr().contains("they belong to a different state store"));

        assert_eq!(exec("used", "cat note")["stdout"], "second\n");
        call("rollback", json!({ "workspace": "used", "checkpoint": saved }));
        assert_eq!(exec("used", "cat note")["stdout"], "first\n");
        assert_eq!(exec("reset", "ls")["stdout"], "");
        assert_eq!(named("removed ", &gc(&user, provider, &["--unrecorded"])).len(), 1);
        for key in ["used", "reset"] {
            call("reset", json!({ "workspace": key }));
        }
    }
}
