//! The parts of the scenario on templates, the desktop, language servers and the account.

use std::{fs, path::Path};

use sandplug::{Start, sandbox::feature};
use sandplug_test_guests::{DESKTOP_PROBE, PYTHON_PROBE, machine_has};
use serde_json::json;

use super::{
    super::rig::{Rig, edited_policy},
    Guest,
};

pub(super) async fn a_template_is_built_used_and_deleted(rig: &mut Rig, guest: &Guest) {
    fs::write(guest.data.path().join("note"), "a").unwrap();
    // A cloud's builds reach everything, and so are refused under a narrower policy.
    let policy = edited_policy("tests/guests/sdk-rust", &[("*.example.invalid", "*")]);
    let with_data = |start: Start| start.folder("data", guest.data.path());
    let mut builder = rig.tenant.start(rig.plugin.clone(), policy, with_data).await;
    // A stand-in only pretends to pull it.
    let image = if rig.tenant.standin.is_none() { "" } else { "debian" };

    let built = builder.twice("template", json!({ "image": image })).await;

    assert_eq!(built["seen"], json!([true, "ab42\n", ["own"], []]));
    builder.close().await;
}

pub(super) async fn a_window_is_typed_into_and_photographed(rig: &mut Rig, _: &Guest) {
    if !machine_has(DESKTOP_PROBE) {
        return;
    }
    rig.ok("desktop", json!({ "text": "Hi" })).await;
    let mut shown = rig.ok("desktop", json!({ "text": "Hello from a plugin" })).await;

    assert_eq!(shown["seen"], json!(["pad", 30, "Hello from a plugin\n"]));
    let png: Vec<u8> = serde_json::from_value(shown["png"].take()).unwrap();
    assert_eq!(&png[1..4], b"PNG");
    // For whoever wants to look at it.
    let name = format!("desktop-{}-{}.png", rig.provider.name(), rig.plugin.manifest().name);
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), png).unwrap();
}

pub(super) async fn a_language_server_reads_a_file(rig: &mut Rig, _: &Guest) {
    if machine_has("test -x /usr/bin/pylsp") {
        let expected = json!({ "seen": ["crab", "/home/user/a.py"], "refused": [true, true] });
        assert_eq!(rig.twice("complete", json!({})).await, expected);
    }
}

pub(super) async fn the_platform_and_the_account_need_their_grants(rig: &mut Rig, _: &Guest) {
    let keys = ["header-rules", "audiences", "secrets", "proxies", "vendor-options"];
    let lacking = (!rig.provider.supports(feature::ACCOUNT_SECRETS)).then_some("account.secrets");
    let expected = json!({
        "refused": keys.map(|key| format!("policy.platform.{key}")),
        "mcp": "policy.platform.mcp",
        "secrets": [lacking, "policy.account.write"],
    });
    assert_eq!(rig.twice("account", json!({})).await, expected);
}

pub(super) async fn the_remaining_functions_can_be_called_again(rig: &mut Rig, _: &Guest) {
    let codes = rig.twice("vendor", json!({})).await;
    let is_about = |list: &str, words: &[&str]| {
        let failures = codes[list].as_array().unwrap().iter().filter_map(|code| code.as_str());
        failures.filter(|code| words.iter().any(|word| code.starts_with(word))).count()
    };
    assert!(is_about("account", &["policy.account.", "policy.secrets."]) >= 30, "{codes}");
    assert!(is_about("services", &["policy.platform.secrets"]) == 1, "{codes}");

    if machine_has("git --version") && machine_has(PYTHON_PROBE) {
        let expected = json!({
            "kept": [false, "sandbox.disposable"],
            "pointed": false,
            "conflicts": false,
            "built": false,
        });
        assert_eq!(rig.twice("remainder", json!({})).await, expected);
    }
}
