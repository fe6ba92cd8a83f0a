use anyhow::Result;
use sandplug::{Policy, Report};
use sandplug_standin::web::{Reply, Web};
use serde_json::json;

use crate::{
    http::{allowing, get, with},
    rig::{Rig, Steps, assert_says},
};

const KEY: &str = "hunter2-\"key\"";

fn for_server(web: &Web) -> String {
    let url = web.url();
    format!("http = {{ host = '{url}', header = 'Authorization', format = 'Bearer {{}}' }}\n")
}

#[tokio::test]
async fn a_header_goes_to_its_own_server_alone_and_never_comes_back() -> Result<()> {
    let echo = || {
        Web::start(|visit| {
            let seen = visit.headers.get("authorization").cloned().unwrap_or_default();
            let (start, end) = seen.split_at(seen.len() * 2 / 3);
            Reply::new(200, start.to_owned()).piece(end.to_owned()).header("seen", &seen)
        })
    };
    let (rig, own, other) = (Rig::new().await?, echo()?, echo()?);
    let policy = format!("{}[secrets.key]\n{}", allowing(&other), for_server(&own));
    let mut instance = rig.start(&policy).secret("key", KEY).await?;

    let answer = instance.step(with(get(&own), "headers", json!([["authorization", "x"]]))).await?;
    assert_eq!(own.visits()[0].headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!([&answer["body"], &answer["headers"]["seen"]], ["Bearer [redacted]"; 2]);
    instance.step(get(&other)).await?;
    assert!(!other.visits()[0].headers.contains_key("authorization"));
    let told = rig.all_that_was_told();
    assert!(told.contains("secrets.http") && !told.contains("hunter2"), "{told}");
    Ok(())
}

#[tokio::test]
async fn putting_one_in_a_sandbox_is_a_grant_of_its_own() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = "[sandboxes]\n[processes]\n[secrets.open]\nenv = true\n[secrets.closed]";
    let mut instance = rig.start(policy).secret("open", KEY).secret("closed", "hunter3").await?;
    for name in ["closed", "unknown"] {
        let error = instance.refused(json!({ "do": "create", "secrets": { "A": name } })).await;
        assert_says(&error, "policy.secrets.env", "`env = true`");
    }
    assert_eq!(rig.provider.count("create"), 0);

    instance.step(json!({ "do": "create", "secrets": { "A": "open" } })).await?;
    let run = |name| json!({ "do": "run", "script": "echo $A $B", "secrets": { "B": name } });
    instance.assert_fails(run("closed"), "policy.secrets.env").await;
    assert_eq!(rig.provider.count("processes"), 0);
    assert_eq!(instance.step(run("open")).await?["stdout"], format!("{KEY} {KEY}\n"));
    assert!(!rig.all_that_was_told().contains("hunter"));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn known_values_are_redacted_from_reports_the_trail_and_errors() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").secret("key", KEY).await?;
    let (start, end) = KEY.split_at(7);
    let steps = json!([
        { "do": "print", "text": format!("<{start}") },
        { "do": "print", "text": format!("{end}> hun") },
        { "do": "log", "text": KEY },
        { "do": "progress", "text": KEY },
        { "do": "open", "id": KEY },
    ]);
    let errors = [steps, json!({ "do": "panic", "text": KEY })];
    for step in errors {
        let error = instance.refused(step).await;
        let said = format!("{error} {error:?}");
        assert!(said.contains("[redacted]") && !said.contains("hunter2"), "{said}");
    }
    assert!(!rig.all_that_was_told().contains("hunter2"));
    let reports = rig.reports.borrow().clone();
    let printed = reports.into_iter().flat_map(|report| match report {
        Report::Stdout(bytes) => bytes.to_vec(),
        _ => Vec::new(),
    });
    assert_eq!(String::from_utf8(printed.collect())?, "<[redacted]> hun");
    Ok(())
}

#[tokio::test]
async fn a_value_comes_from_a_file_as_people_save_it_or_from_a_variable() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempfile::tempdir()?);
    let web = Web::start(|_| Reply::new(200, ""))?;
    std::fs::write(folder.path().join("key"), format!("\u{feff}{KEY}\r\n"))?;
    let file = folder.path().join("policy.toml");
    for (source, value) in [
        ("from-file = 'key'", KEY),
        ("from-env = 'CARGO_MANIFEST_DIR'", env!("CARGO_MANIFEST_DIR")),
    ] {
        std::fs::write(
            &file,
            format!("version = 1\n[secrets.key]\n{source}\n{}", for_server(&web)),
        )?;
        rig.plugin.start(Policy::from_file(&file)?).await?.step(get(&web)).await?;
        assert_eq!(
            web.visits().last().unwrap().headers["authorization"],
            format!("Bearer {value}")
        );
    }

    let key = folder.path().join("key");
    let policy = format!("[folders]\nread = ['f']\n[secrets.key]\nfrom-file = '{}'", key.display());
    let error = rig.start(&policy).folder("f", folder.path()).await.err().unwrap();
    assert!(error.to_string().contains("cannot hold a secret's file"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_secret_that_is_missing_or_unfit_stops_the_start_and_is_not_quoted() -> Result<()> {
    let rig = Rig::new().await?;
    for (keys, words) in [
        ("", "has no value"),
        ("from-env = 'SANDPLUG_NEVER_SET'", "$SANDPLUG_NEVER_SET; set that"),
        ("from-file = '/no/such/file'", "/no/such/file"),
        ("from-file = '/dev/null'", "is empty"),
    ] {
        let error = rig.start(&format!("[secrets.key]\n{keys}")).await.err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
    for (keys, words) in [
        ("from-env = 'sk-hunter2'", "a variable's name"),
        ("value = 'hunter2'", "unknown key"),
        ("from-env = hunter2", "line 3"),
        ("http = { host = 'a.invalid', header = 'A', format = 'Bearer hunter2' }", "`{}`"),
        ("git = { host = 'https://bot:hunter2@a.invalid', username = 'bot' }", "not one server"),
        ("git = { host = '*.a.invalid', username = 'bot' }", "not one server"),
    ] {
        let error = format!("version = 1\n[secrets.key]\n{keys}").parse::<Policy>().unwrap_err();
        let said = error.to_string();
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
    Ok(())
}
