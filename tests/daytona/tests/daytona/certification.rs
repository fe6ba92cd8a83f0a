//! Daytona's own Python SDK certifies the stand-in, and is the yardstick for our client's requests.

mod operations;

use sandplug_certification::{Vendor, assert_all_driven};
use sandplug_standin::daytona::{Rule, StandIn, routes};
use sandplug_test_guests::{DESKTOP_PROBE, PYTHON, machine_has};

use crate::rig::refusal;

const DAYTONA: Vendor = Vendor {
    folder: "daytona",
    collections: &["images", "processes", "sandboxes", "snapshots", "toolbox", "volumes"],
    is_issued: |path, field| match field {
        "header.authorization" => path.starts_with("/toolbox/"),
        "header.idempotency-key" | "header.if-match" | "header.sec-websocket-key" => true,
        _ => matches!(field, "body.expires_at" | "body.sessionId" | "body.snapshot"),
    },
    is_poll: |request| request.method == "GET" && request.query.contains("wait"),
};

fn certify(seed: u64) {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::builder().seed(seed).start().unwrap();
    standin.write_build_log(b"step 1\n", false);
    standin.write_build_log(b"done\n", true);
    // The SDK lists only where it cannot search.
    let no_search = refusal(501, "SEARCH_NOT_CONFIGURED", "search is not configured");
    standin.inject(Rule::on("GET", "/sandboxes/search"), no_search);

    let has_desktop = machine_has(DESKTOP_PROBE);
    let without_desktop = ["--deselect", "test_platform.py::test_the_desktop_takes_input"];
    DAYTONA.certify(&python, &standin.env(), if has_desktop { &[] } else { &without_desktop });

    let routes = routes().filter(|(_, path)| has_desktop || !path.contains("/computeruse/"));
    assert_all_driven(routes, &standin.requests());
}

#[test]
fn the_official_sdk_passes_on_every_route_of_the_stand_in() {
    certify(0);
}

#[test]
fn it_passes_too_with_the_opposite_of_each_habit() {
    certify(u64::MAX);
}

#[test]
fn no_script_runs_the_sdk_with_the_variable_of_the_older_api() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();
    let mut env = standin.env();
    // The right one stays, so that even a broken guard would reach only the stand-in.
    env.insert("DAYTONA_API_URL".into(), env["DAYTONA_V2_API_URL"].clone());

    DAYTONA.assert_refuses(&python, &env, "DAYTONA_API_URL must not be set");

    assert!(standin.requests().is_empty());
}
