//! The analyst plugin, with real pandas and matplotlib.

use std::fs;

use sandplug_test_guests::{machine_has, project};
use serde_json::{Value, json};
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

    let flood = rig
        .ok("analyse", json!({ "csv": "it's.csv", "cells": ["print(*range(99999))", "7"] }))
        .await;
    assert!((20_000..=32_768).contains(&flood.to_string().len()));
    assert!(
        flood["cells"][0]["output"].as_str().unwrap().ends_with("99998\n")
            && flood["cells"][1]["text"] == "7"
    );
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}

#[tokio::test]
async fn a_table_as_people_save_it_is_read_as_the_clean_one_or_its_ambiguity_is_named() {
    let Some(component) = project("plugins/analyst") else { return };
    if !machine_has("python3 -c 'import matplotlib, pandas'") {
        return;
    }
    let (tenant, data, out) = (Tenant::new(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let folders =
        |start: sandplug::Start| start.folder("data", data.path()).folder("out", out.path());
    let mut rig =
        tenant.start(tenant.load(component).await, policy_in("plugins/analyst"), folders).await;
    let mut read = async |content: &[u8], mut input: Value| {
        fs::write(data.path().join("t.csv"), content).unwrap();
        (input["csv"], input["cells"]) =
            ("t.csv".into(), json!(["print(df.to_csv(index=False), end='')"]));
        rig.instance.call("analyse", input).await
    };

    let clean = "day,town,sum\n2024-01-31,Köln,1234.5\n2024-02-01,Nîmes,-2.0\n";
    let german = b"Bericht;;\r\n;;\r\nday;town;sum\r\n31.01.2024;K\xf6ln;1.234,50 \x80\r\n\
                   01.02.2024;N\xeemes;-2,00 \x80\r\nSumme;;1.232,50 \x80\r\n";
    let american =
        "\u{feff}day\ttown\tsum\t\n1/31/2024\tKöln\t1,234.5\t\n\n2/1/2024\tNîmes\t(2.0)\t\n";
    let utf16: Vec<_> = american.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, how) in
        [(&german[..], json!(["cp1252", ";", ",", 3])), (&utf16, json!(["utf-16", "\t", ".", 1]))]
    {
        let analysis = read(content, json!({})).await.unwrap();
        assert_eq!(analysis["cells"][0]["output"], clean, "{analysis}");
        assert_eq!(
            json!(
                ["encoding", "separator", "decimal", "header_line"].map(|it| &analysis["read"][it])
            ),
            how
        );
    }
    let japanese = read(b"\x93\x73\x8e\x73,n\n\x93\x8c\x8b\x9e,1\n", json!({})).await.unwrap();
    assert_eq!(japanese["cells"][0]["output"], "都市,n\n東京,1\n");

    for (content, name, value, expected) in [
        ("a;b\nx;1.234\n", "decimal", json!(","), "a,b\nx,1234\n"),
        ("a,b\n01/02/2024,1\n", "day_first", json!(true), "a,b\n2024-02-01,1\n"),
        ("From,ERP\na,b\nx,1\ny,2\n", "header_line", json!(2), "a,b\nx,1\ny,2\n"),
    ] {
        assert_says(&read(content.as_bytes(), json!({})).await.unwrap_err(), name);
        let settled = read(content.as_bytes(), json!({ name: value })).await.unwrap();
        assert_eq!(settled["cells"][0]["output"], expected);
    }
    rig.close().await;
}
