//! Habits of the real service that the conformance suite does not meet.

use sandplug_sandbox::{
    Provider, Sandbox, SandboxPath,
    interpreter::{Cell, CellSpec, Target},
};
use sandplug_standin::{Certificate, daytona::StandIn};

use crate::rig::{Rig, body_of, sh};

#[tokio::test]
async fn calls_go_over_http2_and_the_user_is_named_for_the_daemon_to_create() {
    let rig = Rig::with(StandIn::builder().tls(Certificate::new().unwrap()), |client| client);
    sh(&rig.sandbox().await, "true").await;
    let (create, start) = (&rig.sent("POST", "/sandboxes")[0], &rig.sent("POST", "/processes")[0]);
    assert!(create.is_http2 && start.is_http2);
    assert_eq!(body_of(create)["user"], "user");
}

#[tokio::test]
async fn our_kernel_runs_python_where_daytonas_cannot_start() {
    if !sandplug_test_guests::machine_has("python3 -V") {
        return;
    }
    let rig = Rig::with(StandIn::builder().without_kernel(), |client| client);
    let id = rig.sandbox().await.id().to_owned();
    let interpreter = async || rig.daytona.open(&id).await.unwrap().interpreter().unwrap();
    let run = async |code: &str, target: Target| {
        let cell = Cell::start(interpreter().await, CellSpec::new(code).target(target));
        cell.finish().await.unwrap().text().map(String::from)
    };
    let own = interpreter().await.create_context("python", &SandboxPath::home()).await.unwrap();
    let targets = [Target::Shared("python".into()), Target::Context(own.id.clone())];

    for (number, target) in targets.iter().enumerate() {
        run(&format!("n = {number}"), target.clone()).await;
    }
    for (number, target) in targets.into_iter().enumerate() {
        assert_eq!(run("n", target).await, Some(number.to_string()));
    }
    assert_eq!(rig.sent("POST", "/sessions").len(), 1, "Daytona's is not tried again");
    assert!(interpreter().await.contexts().await.unwrap().contains(&own));
    interpreter().await.remove_context(&own.id).await.unwrap();
    assert_eq!(interpreter().await.contexts().await.unwrap().len(), 1);
}
