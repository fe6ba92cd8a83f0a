//! Spans, as `SANDPLUG_LOG` shows them.

use sandplug_standin::e2b::StandIn;

use crate::user::User;

#[test]
fn a_call_is_a_span_around_its_requests_and_holds_no_key_or_input() {
    let standin = StandIn::start().unwrap();
    let mut user = User::beside(&standin);
    user.env.insert("SANDPLUG_LOG".into(), "debug".into());
    let call = r#"call{plugin="toolbox" tenant="acme" tool="exec"}:"#;
    for (provider, request) in [("local", "request{sandbox="), ("e2b", r#"request{method="POST""#)]
    {
        let input = r#"{"command": "echo hunter2"}"#;
        let log = user.toolbox(&["exec", input, "--tenant=acme", "--provider", provider]).stderr();
        assert!(log.contains(&format!("{call}{request}")), "{log}");
        assert!(!log.contains("hunter2") && !log.contains(&user.env["E2B_API_KEY"]), "{log}");
    }
    let failed = user.toolbox(&["read_file", r#"{"path": "absent"}"#]).stderr();
    assert!(failed.contains(r#"error="file.not-found""#), "{failed}");

    user.env.insert("SANDPLUG_LOG".into(), "loud".into());
    user.run(&["doctor"]).assert_refused(2, &["SANDPLUG_LOG", "`debug`"]);
}
