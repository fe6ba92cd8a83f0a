//! Secrets that a sandbox can use, but never read.

use std::{fs, process, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_sandbox::{
    Command, Placeholder, Provider,
    git::{Credential, Git, Transfer},
};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use super::{
    carrier,
    client::ask,
    named_hosts,
    site::Site,
    spec_allowing,
    tools::{MAKE_REPOSITORY, publish},
};
use crate::fixture::{self, Machine, path};

const TEXT: &str = "sandplug-TOKEN-placeholder";

/// Made at run time, so that no program in `/usr` holds it.
fn value() -> String {
    format!("hunter{}two", process::id())
}

fn placeholder(origin: &str) -> Placeholder {
    Placeholder::new("TOKEN", origin.parse().unwrap(), "Authorization", value())
}

async fn machine_with_secret(allow: &[&str], origin: &str) -> Machine {
    let mut spec = spec_allowing(allow);
    spec.outbound.placeholders = vec![placeholder(origin)];
    Machine::with(&fixture::builder().build().unwrap(), &spec).await
}

async fn sites() -> (Arc<Site>, Arc<Site>) {
    let own = Site::secure("203.0.113.1:443", "a.test").await;
    (own, Site::secure("203.0.113.2:443", "b.test").await)
}

#[tokio::test]
async fn curl_python_and_node_log_in_and_the_value_is_nowhere_inside() {
    if !machine_has(&format!("curl -V && node -e fetch && {PYTHON_PROBE}")) || !named_hosts::enter()
    {
        return;
    }
    let (own, other) = sites().await;
    let machine = machine_with_secret(&["a.test", "b.test"], "a.test").await;
    for client in [
        r#"curl -sS https://a.test/echo -H "Authorization: Bearer $TOKEN""#,
        r#"python3 -c 'import os, ssl, urllib.request as web
context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("https://a.test/echo", headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
print(web.urlopen(request, context=context).read().decode())'"#,
        r#"node -e 'fetch("https://a.test/echo", { headers: { Authorization: "Bearer " + process.env.TOKEN } })
            .then((it) => it.text()).then(console.log)'"#,
    ] {
        let echoed = machine.sh(client).await;
        assert!(own.last_head().contains(&format!("Bearer {}\r\n", value())), "{client}");
        assert!(echoed.contains("Bearer [redacted]\r\n"), "{echoed}");
    }

    // Only the other server's own certificate is trusted here, so its TLS was not touched.
    let certificate = fs::read(other.folder.path().join("cert.pem")).unwrap();
    machine.fs().write(&path("b.pem"), certificate.into()).await.unwrap();
    machine
        .sh(r#"curl -sS --cacert b.pem https://b.test/echo -H "Authorization: $TOKEN" >seen"#)
        .await;
    assert!(other.last_head().contains(TEXT));

    let inside =
        "env; cat /proc/[0-9]*/{environ,cmdline} /dev/shm/.[a-z]* seen 2>/dev/null | tr -d '\\0'";
    let inside = machine.as_root(inside).await;
    assert!(inside.contains(TEXT) && !inside.contains(&value()) && !inside.contains("PRIVATE KEY"));
    let local = fixture::builder().build().unwrap();
    let name = format!("secret-{}", process::id());
    let snapshot = local.snapshots().unwrap().create(machine.id(), &name, None).await.unwrap();
    let state = fixture::shared_home().join("state");
    let folders =
        [state.join("local").join(machine.id()), state.join("local-snapshots").join(&snapshot.id)];
    let holds = |text: &str, folder| {
        process::Command::new("grep")
            .args(["-rqs", "-Dskip", text])
            .arg(folder)
            .status()
            .unwrap()
            .success()
    };
    assert!(folders.iter().all(|folder| holds(TEXT, folder) && !holds(&value(), folder)));
    local.snapshots().unwrap().delete(&snapshot.id).await.unwrap();
}

#[tokio::test]
async fn a_server_that_the_host_does_not_trust_gets_nothing() {
    if !machine_has("curl -V") || !named_hosts::enter() {
        return;
    }
    let impostor = Site::secure("203.0.113.1:443", "b.test").await;
    let machine = machine_with_secret(&["a.test"], "a.test").await;
    let said = machine.sh(r#"curl -sSk https://a.test/echo -H "Authorization: $TOKEN""#).await;
    assert!(
        said.starts_with("Sandplug: cannot reach a.test:443: invalid peer certificate"),
        "{said}"
    );
    assert_eq!(impostor.requests(), 0);
}

#[tokio::test]
async fn it_goes_only_in_its_header_to_its_site_and_no_trick_brings_it_back() {
    let site = Site::start().await;
    let machine = machine_with_secret(&[&site.address], &format!("http://{}", site.address)).await;
    let tricks = format!(
        "Host: other.invalid\r\nX-Other: {TEXT}\r\nRange: bytes=0-9\r\nAccept-Encoding: gzip"
    );
    let request = format!(
        "GET http://other.invalid/echo?{TEXT} HTTP/1.0\r\n{tricks}\r\nauthorization: {TEXT}"
    );
    let answer = ask(&machine, &site.address, &request).await;
    let head = site.last_head().to_lowercase();
    assert_eq!(
        (head.matches(&value()).count(), head.matches(&TEXT.to_lowercase()).count()),
        (1, 2)
    );
    assert!(!["other.invalid", "range", "gzip"].iter().any(|trick| head.contains(trick)), "{head}");
    assert_eq!((answer.matches("[redacted]").count(), answer.contains("hunter")), (2, false));

    // That is `me:` and the placeholder.
    let basic = "Authorization: Basic bWU6c2FuZHBsdWctVE9LRU4tcGxhY2Vob2xkZXI=";
    let answer = ask(&machine, &site.address, &format!("GET /echo HTTP/1.0\r\n{basic}")).await;
    assert!(site.last_head().contains("Basic bWU6aHVudGVy") && answer.contains("Basic [redacted]"));

    let before = site.requests();
    for (start, status) in [
        ("TRACE /echo HTTP/1.0", " 403 "),
        ("GET /echo HTTP/1.0\r\nConnection: Upgrade\r\nUpgrade: websocket", " 403 "),
        ("GET /gzip HTTP/1.0", " 502 "),
    ] {
        let answer =
            ask(&machine, &site.address, &format!("{start}\r\nAuthorization: {TEXT}")).await;
        assert!(answer.contains(status) && !answer.contains("hunter"), "{answer}");
    }
    assert_eq!(site.requests(), before + 1);
}

#[tokio::test]
async fn it_works_after_a_restart_until_any_handle_takes_it_away() {
    let site = Site::start().await;
    let machine = machine_with_secret(&[&site.address], &format!("http://{}", site.address)).await;
    let is_filled = async || {
        ask(&machine, &site.address, &format!("GET /echo HTTP/1.0\r\nAuthorization: {TEXT}")).await;
        site.last_head().contains(&value())
    };
    carrier::kill(&machine).await;
    assert!(is_filled().await);
    machine.stop().await;
    machine.resume().await;
    assert!(is_filled().await);

    let other = fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
    assert!(is_filled().await);
    other.egress().unwrap().set_placeholders(&[]).await.unwrap();
    assert!(!is_filled().await);
    carrier::kill(&machine).await;
    assert!(!is_filled().await);
}

#[tokio::test]
async fn an_answer_shows_neither_a_stored_login_nor_how_much_of_a_guess_is_right() {
    let site = Site::start().await;
    let machine = machine_with_secret(&[&site.address], &format!("http://{}", site.address)).await;
    let fetch = async |content: String| {
        fs::write(site.folder.path().join("page"), content).unwrap();
        ask(&machine, &site.address, "GET /page HTTP/1.1\r\nConnection: close").await
    };
    let chunks = |answer: String| answer.split("\r\n\r\n").nth(1).unwrap().to_owned();
    let right = chunks(fetch("a guess, which is: hunt".into()).await);
    assert_eq!(
        right.replace("hunt", "hint"),
        chunks(fetch("a guess, which is: hint".into()).await)
    );

    for user in ["a", "ab", "abc"] {
        let answer = fetch(BASE64_STANDARD.encode(format!("{user}:{}", value())) + "\n").await;
        assert!(answer.contains("[redacted]"), "{answer}");
    }
}

#[tokio::test]
async fn git_logs_in_over_https_while_no_other_program_can() {
    if !machine_has("git --version && curl -V") || !named_hosts::enter() {
        return;
    }
    let ((site, _), machine) = (sites().await, super::machine_allowing(&["a.test"]).await);
    publish(&machine, MAKE_REPOSITORY, &site).await;
    site.require_login();
    let credential = Credential::new("a.test".parse().unwrap(), "me", value()).unwrap();
    let mut transfer = Transfer::default();
    transfer.credential =
        Some(credential.behind_placeholder(machine.egress().unwrap()).await.unwrap());
    let git = Git::new(machine.processes().unwrap(), path("copy"));
    git.clone_from("https://a.test/tiny.git", &transfer).await.unwrap();
    assert_eq!(machine.sh("cat copy/note").await, "cloned\n");
    assert!(site.last_head().contains("Basic bWU6aHVudGVy"));

    machine.sh("curl -sSk https://a.test/echo -H 'Authorization: sandplug-git-placeholder'").await;
    assert!(site.last_head().contains("sandplug-git-placeholder"));
    let ports = async || machine.ports().unwrap().list().await.unwrap().len();
    assert_eq!(ports().await, 1);
    drop(transfer);
    fixture::eventually("its proxy has closed", async || ports().await == 0).await;
    assert!(machine.run(Command::shell("cd copy && git fetch")).await.status.code != Some(0));
}
