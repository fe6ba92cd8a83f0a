//! The analyst plugin, with real pandas and matplotlib.

use std::fs;

use sandplug_test_guests::{machine_has, project};
use serde_json::json;
use tempfile::TempDir;

use super::rig::{Tenant, assert_says, policy_in};

#[tokio::test]
async fn it_draws_a_chart_of_a_csv_and_its_variables_survive_bad_cells() {
    let Some(component) = project("plugins/analyst") else { return };
    if !machine_has("python3 -c 'import matplotlib, pandas'") {
        return;
    }
    let (tenant, data, out) = (Tenant::new(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let csv = "\u{feff}month,sold\r\nJan,3\r\n\r\nFév,5\r\nMar,\r\n";
    fs::write(data.path().join("it's.csv"), csv).unwrap();
    fs::write(data.path().join("latin.csv"), b"a\n\xe9\n").unwrap();
    let folders =
        |start: sandplug::Start| start.folder("data", data.path()).folder("out", out.path());
    let mut rig =
        tenant.start(tenant.load(component).await, policy_in("plugins/analyst"), folders).await;

    let analysis = rig.ok("analyse", json!({ "csv": "it's.csv", "chart": "a/sales.png" })).await;
    assert!(analysis["cells"][0]["text"].as_str().unwrap().contains("mean   4.0"), "{analysis}");
    let png = fs::read(out.path().join(analysis["chart"].as_str().unwrap())).unwrap();
    assert!(png.starts_with(b"\x89PNG") && String::from_utf8_lossy(&png).contains("Matplotlib"));

    let cells = ["n = df.sold.sum(); df.nothing", "while True: pass", "list(df), int(n)"];
    let input = json!({ "csv": "it's.csv", "cells": cells, "timeout_ms": 3000 });
    let analysis = rig.ok("analyse", input).await;
    assert!(analysis["cells"][0]["error"].as_str().unwrap().starts_with("AttributeError"));
    assert_eq!(analysis["cells"][1]["error"], "timed out");
    assert_eq!(analysis["cells"][2]["text"], "(['month', 'sold'], 8)");
    assert!(analysis["chart"].is_null() && !out.path().join("chart.png").exists());

    assert_says(&rig.fails("analyse", json!({ "csv": "latin.csv" }), "analyst.csv").await, "UTF-8");
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}
