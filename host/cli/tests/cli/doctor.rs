//! `sandplug doctor --provider`, against the stand-ins.

use sandplug_standin::{Fault, Rule, daytona, e2b};
use sandplug_test_guests::machine_has;

use crate::user::User;

pub(crate) fn rows<'a>(table: &'a str, verdict: &str) -> Vec<&'a str> {
    let rows = table.lines().filter_map(|line| line.strip_prefix(verdict));
    rows.map(|row| row.trim().split("  ").next().unwrap()).collect()
}

#[test]
fn it_tries_each_feature_and_leaves_nothing() {
    if !machine_has("python3 -V") {
        return;
    }
    let hobby = e2b::StandIn::builder().plan(e2b::Plan::Hobby).start().unwrap();
    let (daytona, mut user) = (daytona::StandIn::start().unwrap(), User::new());
    user.env = hobby.env().into_iter().chain(daytona.env()).collect();

    for (provider, absent) in [("e2b", &["snapshot of files"][..]), ("daytona", &[])] {
        let ended = user.run(&["doctor", "--provider", provider]);
        let table = ended.ok();
        assert!(ended.stderr().contains(&format!("uses your {provider} account")));
        assert_eq!(
            (rows(&table, "ok").len() + absent.len(), &*rows(&table, "absent")),
            (22, absent),
            "{table}"
        );
    }
    assert!(hobby.sandbox_ids().is_empty() && daytona.sandbox_ids().is_empty());
    for requests in [hobby.requests(), daytona.requests()] {
        assert!(requests.iter().any(|it| it.method == "DELETE" && it.path.contains("volumes")));
    }
}

#[test]
fn a_difference_is_a_row_with_no_secret_and_a_wrong_key_creates_nothing() {
    let standin = e2b::StandIn::start().unwrap();
    let mut user = User::beside(&standin);
    let key = user.env["E2B_API_KEY"].clone();
    let refusal = format!(r#"{{"code": 500, "message": "no volumes for {key}"}}"#);
    standin.inject(Rule::on("POST", "/volumes"), Fault::status(500).body(refusal));

    let ended = user.run(&["doctor", "--provider", "e2b"]);
    let table = String::from_utf8_lossy(&ended.0.stdout);
    assert_eq!(
        (ended.0.status.code(), rows(&table, "FAILED")),
        (Some(1), vec!["volume"]),
        "{table}"
    );
    assert!(table.contains("no volumes for") && !format!("{ended:?}").contains(&key));
    assert!(standin.sandbox_ids().is_empty());

    user.env.insert("E2B_API_KEY".into(), "e2b_wrong".into());
    standin.take_requests();
    let ended = user.run(&["doctor", "--provider", "e2b"]);
    assert_eq!(rows(&String::from_utf8_lossy(&ended.0.stdout), "FAILED"), ["key"]);
    assert!(standin.requests().iter().all(|request| request.method == "GET"));
}
