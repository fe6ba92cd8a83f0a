//! The way to envd: its error shapes, and frames that are not as they should be.

use sandplug_e2b_tests::{Rig, assert_fails};
use sandplug_sandbox::{
    Command,
    FailureKind::{Conflict, Failed, Limit, NotFound, Timeout, Unauthenticated, Unavailable},
    Files, Processes, SandboxPath,
};
use sandplug_standin::e2b::{Fault, Rule, StandIn};

const START: &str = "/process.Process/Start";

#[tokio::test]
async fn each_way_to_fail_is_a_different_error() {
    let rig = Rig::with(StandIn::builder(), |client| client.retries(0));
    let sandbox = rig.sandbox().await;
    for (status, body, kind, code) in [
        (502, r#"{"code":502,"message":"The sandbox was not found"}"#, Conflict, "sandbox.busy"),
        (
            502,
            r#"{"code":502,"message":"The port is not open"}"#,
            Unavailable,
            "sandbox.unreachable",
        ),
        (502, "<html>Bad gateway", Unavailable, "sandbox.unreachable"),
        (504, r#"{"code":"deadline_exceeded"}"#, Timeout, "provider.timeout"),
        (429, r#"{"code":"resource_exhausted"}"#, Limit, "sandbox.exhausted"),
        (429, "too many connections", Limit, "provider.rate-limited"),
        (
            404,
            r#"{"code":"not_found","message":"no such file or directory"}"#,
            NotFound,
            "file.not-found",
        ),
        (401, r#"{"code":401,"message":"unauthorized"}"#, Unauthenticated, "sandbox.token"),
        (409, r#"{"code":409}"#, Conflict, "sandbox.busy"),
        (200, "<html>", Failed, "provider.bad-answer"),
    ] {
        let rule = Rule::on("POST", "/filesystem.Filesystem/Stat");
        rig.standin.inject(rule, Fault::status(status).body(body));
        assert_fails(sandbox.filesystem().stat(&SandboxPath::home()).await, kind, code);
    }
}

#[tokio::test]
async fn only_what_is_safe_to_repeat_is_retried() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    for path in ["/filesystem.Filesystem/Stat", START] {
        rig.standin.inject(Rule::on("POST", path), Fault::status(503));
    }

    let started = sandbox.commands().run(&Command::new(["touch", "ran"])).await;
    assert_fails(started, Unavailable, "sandbox.unreachable");
    assert_eq!(rig.standin.requests().iter().filter(|request| request.path == START).count(), 1);
    assert!(!sandbox.filesystem().exists(&"ran".parse().unwrap()).await.unwrap());
}

#[tokio::test]
async fn a_bad_frame_is_a_typed_error_and_never_an_exit() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    for (body, kind, code) in [
        (&b"\0\xff\xff\xff\xff"[..], Limit, "envd.too-large"),
        (b"\x01\0\0\0\x02{}", Failed, "provider.bad-answer"),
        (b"\0\0\0\0\x02!!", Failed, "provider.bad-answer"),
        (b"\x02\0\0\0\x1a{\"error\":{\"code\":\"novel\"}}", Failed, "envd.refused"),
    ] {
        rig.standin.inject(Rule::on("POST", START), Fault::status(200).body(body));
        assert_fails(sandbox.commands().run(&Command::new(["true"])).await, kind, code);
    }
}
