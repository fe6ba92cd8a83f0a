use sandplug_standin::e2b::{Fault, Rule};
use serde_json::{Value, json};

use crate::wire::{Rig, eventually, shell};

#[test]
fn a_rule_strikes_the_requests_that_it_counts_and_all_are_logged() {
    let rig = Rig::new();
    rig.standin.take_requests();
    rig.standin.inject(Rule::on("GET", "/v2/").skip(1).times(2), Fault::status(429));
    let statuses = [(); 4].map(|()| rig.api("GET /v2/sandboxes?limit=1", &Value::Null).status);
    assert_eq!(statuses, [200, 429, 429, 200]);
    let log = rig.standin.requests();
    assert_eq!((log.len(), &*log[1].query, &*log[1].body), (4, "limit=1", &b"null"[..]));
}

#[test]
fn a_dropped_answer_was_served() {
    let rig = Rig::new();
    rig.standin.inject(Rule::on("DELETE", "/"), Fault::DropAnswer);
    assert!(rig.try_api("DELETE /sandboxes/{id}", &[], &Value::Null).is_err());
    assert!(rig.standin.sandbox_ids().is_empty());
}

#[test]
fn streams_are_cut_ended_stalled_and_split() {
    let rig = Rig::new();
    let start = |fault| {
        rig.standin.inject(Rule::on("POST", "/process.Process/Start"), fault);
        let mut stream = rig.start(&shell("echo whole"));
        stream.started();
        stream
    };
    assert!(start(Fault::Cut { after_frames: 1 }).rest().is_err());
    assert_eq!(start(Fault::End { after_frames: 1 }).rest().unwrap(), b"");
    assert_eq!(start(Fault::Split { seed: 7 }).finish().0, "whole\n");

    let stalled = start(Fault::Stall { after_frames: 1 });
    eventually(|| rig.process("List", &json!({})) == json!({}) && rig.standin.open_streams() == 1);
    drop(stalled);
    eventually(|| rig.standin.open_streams() == 0);
}
