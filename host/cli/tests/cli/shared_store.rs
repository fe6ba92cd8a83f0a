//! Hosts with homes of their own, and one PostgreSQL database.

use std::{fs, thread};

use sandplug_standin::{Postgres, e2b::StandIn};
use sandplug_test_guests::machine_has;
use serde_json::json;

use crate::user::{E2B, Ended, User};

fn database() -> Option<Postgres> {
    machine_has(Postgres::PROBE).then(|| Postgres::start().unwrap())
}

fn join(mut user: User, postgres: &Postgres) -> User {
    user.env.insert("SANDPLUG_STATE_URL".into(), postgres.url());
    user
}

fn exec(user: &User, command: &str, options: &[&str]) -> Ended {
    let input = json!({ "workspace": "desk", "command": command }).to_string();
    user.toolbox(&[&["exec", &input], options].concat())
}

#[test]
fn five_hosts_race_for_one_key_and_get_one_sandbox() {
    let Some(postgres) = database() else { return };
    let standin = StandIn::start().unwrap();
    let users = [(); 5].map(|()| join(User::beside(&standin), &postgres));

    thread::scope(|scope| {
        for (number, user) in users.iter().enumerate() {
            scope.spawn(move || exec(user, &format!("touch {number}"), &E2B).ok());
        }
    });

    assert_eq!(standin.requests().iter().filter(|it| it.path == "/v2/sandboxes").count(), 1);
    for user in &users {
        assert_eq!(user.run(&["sandbox", "gc", "--provider", "e2b"]).ok(), "nothing to remove\n");
        assert_eq!(exec(user, "echo *", &E2B).json()["stdout"], "0 1 2 3 4\n");
        assert!(!user.path("home/state/state.sqlite").exists());
    }
}

#[test]
fn a_copied_local_workspace_opens_on_its_own_host_and_is_refused_on_another() {
    let Some(postgres) = database() else { return };
    let (owner, desk) = (User::new(), r#"{"workspace": "desk"}"#);
    exec(&owner, "echo kept > note", &[]).ok();
    let saved = owner.toolbox(&["checkpoint", desk]).json()["checkpoint"].clone();
    let checkpoint = json!({ "workspace": "desk", "checkpoint": saved }).to_string();
    owner.run(&["state", "copy"]).assert_refused(2, &["SANDPLUG_STATE_URL"]);
    let (owner, other) = (join(owner, &postgres), join(User::new(), &postgres));
    other.run(&["state", "copy"]).assert_refused(2, &["no state store"]);

    assert_eq!(owner.run(&["state", "copy"]).ok(), "copied 4 entries; 0 were there already\n");
    assert_eq!(owner.run(&["state", "copy"]).ok(), "copied 0 entries; 4 were there already\n");

    for _ in ["as copied", "as kept in the database"] {
        exec(&other, "true", &[]).assert_refused(1, &["another machine"]);
        for call in [["reset", desk], ["rollback", &checkpoint], ["delete_checkpoint", &checkpoint]]
        {
            other.toolbox(&call).assert_refused(1, &["another machine"]);
        }
        assert_eq!(other.run(&["sandbox", "gc"]).ok(), "nothing to remove\n");
        assert!(other.sandboxes().is_empty());
        assert_eq!(owner.run(&["sandbox", "gc"]).ok(), "nothing to remove\n");
        assert_eq!(exec(&owner, "cat note", &[]).json()["stdout"], "kept\n");
        owner.toolbox(&["rollback", &checkpoint]).ok();
    }

    let again = owner.run(&["state", "copy"]);
    assert!(again.0.status.code() == Some(1) && again.stderr().contains("desk in"), "{again:?}");
    assert_eq!(exec(&owner, "cat note", &[]).json()["stdout"], "kept\n");
    owner.toolbox(&["reset", desk]).ok();
}

#[test]
fn a_database_that_is_down_gives_no_sandbox_and_its_password_is_shown_nowhere() {
    let Some(mut postgres) = database() else { return };
    let mut user = join(User::new(), &postgres);
    user.env.insert("SANDPLUG_LOG".into(), "trace".into());
    postgres.crash().unwrap();

    let ended = exec(&user, "true", &["--audit", "audit"]);

    ended.assert_refused(1, &["state store", "check that it runs"]);
    assert!(
        !(ended.stderr() + &fs::read_to_string(user.path("audit")).unwrap()).contains("hunter2")
    );
    assert!(user.sandboxes().is_empty());
    user.env.insert("SANDPLUG_STATE_URL".into(), "me:hunter2@db".into());
    let ended = exec(&user, "true", &[]);
    ended.assert_refused(2, &["SANDPLUG_STATE_URL", "postgres://"]);
    assert!(!ended.stderr().contains("hunter2"));
}
