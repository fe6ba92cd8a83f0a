//! E2B's own Python SDK certifies the stand-in, and is the yardstick for our client's requests.

mod operations;

use sandplug_certification::{Vendor, assert_all_driven};
use sandplug_standin::e2b::{StandIn, routes};
use sandplug_test_guests::PYTHON;

pub(crate) const E2B: Vendor = Vendor {
    folder: "e2b",
    collections: &["sandboxes", "templates", "volumes", "volumecontent"],
    is_issued: |path, field| match field {
        "header.authorization" => path.starts_with("/volumecontent/"),
        "header.e2b-sandbox-id" | "header.x-access-token" => true,
        _ => matches!(field, "query.nextToken" | "body.process.pid"),
    },
    is_poll: |_| false,
};

#[test]
fn the_official_sdk_passes_on_every_route_of_the_stand_in() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();

    E2B.certify(&python, &standin.env(), &[]);

    assert_all_driven(routes(), &standin.requests());
}

#[test]
fn no_script_runs_the_sdk_with_settings_that_could_lead_elsewhere() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();
    let mut env = standin.env();
    env.insert("E2B_DOMAIN".into(), "other.invalid".into());

    E2B.assert_refuses(&python, &env, "E2B_DOMAIN must be sbx.invalid");

    assert!(standin.requests().is_empty());
}
