use std::{
    fmt::Write as _,
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::Result;
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

fn serve(public: bool) -> Value {
    json!([
        { "do": "create", "public": public },
        { "do": "spawn", "script": "printf hello > page; exec python3 -m http.server 8000" },
        { "do": "wait-for-port", "port": 8000, "millis": 120_000 },
        { "do": "url", "port": 8000 },
    ])
}

/// Whether a request with these headers gets the page.
async fn is_served(url: &Value, headers: &Value) -> Result<bool> {
    let address = url.as_str().unwrap().strip_prefix("http://").unwrap().to_owned();
    let mut request = format!("GET /page HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n");
    for (name, value) in serde_json::from_value::<Vec<(String, String)>>(headers.clone())? {
        write!(request, "{name}: {value}\r\n")?;
    }
    tokio::task::spawn_blocking(move || {
        let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
        stream.write_all(format!("{request}\r\n").as_bytes())?;
        stream.read_to_string(&mut answer)?;
        Ok(answer.ends_with("hello"))
    })
    .await?
}

#[tokio::test]
async fn without_the_grant_nothing_reaches_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;

    for step in ["ports", "wait-for-port", "url"] {
        let error = instance.refused(json!({ "do": step, "port": 8000 })).await;
        assert_says(&error, "policy.ports", "`[ports]`");
    }
    assert_eq!(rig.provider.count("ports"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_server_answers_at_its_url_only_with_the_headers() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\n[processes]\n[ports]").await?;

    let way = instance.step(serve(false)).await?;
    assert!(is_served(&way["url"], &way["headers"]).await?);
    assert!(!is_served(&way["url"], &json!([])).await?);
    assert_eq!(instance.step(json!({ "do": "ports" })).await?, json!([8000]));
    let silent = json!({ "do": "wait-for-port", "port": 8001, "millis": 10 });
    assert_eq!(instance.step(silent).await?, false);
    instance.assert_fails(json!({ "do": "url", "port": 0 }), "port.reserved").await;
    Ok(instance.close().await?)
}

#[tokio::test]
async fn public_ports_are_a_grant_of_their_own() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    for (table, code) in [("", "policy.ports"), ("[ports]", "policy.ports.public")] {
        rig.start(&format!("[sandboxes]\n{table}")).await?.assert_fails(serve(true), code).await;
    }
    assert_eq!(rig.provider.count("create"), 0);

    let policy = "[sandboxes]\nmax-live = 2\n[processes]\n[ports]\npublic = true";
    let mut instance = rig.start(policy).await?;
    let way = instance.step(serve(true)).await?;
    assert!(is_served(&way["url"], &json!([])).await?);
    instance.step(json!({ "do": "create" })).await?;
    assert!(!rig.provider.specs.lock().unwrap()[1].public_ports);
    Ok(instance.close().await?)
}
