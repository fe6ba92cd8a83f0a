//! Watches whose stream or reader fails them.

use super::*;

const OVERFLOW: Change = Change { kind: ChangeKind::Overflow, path: String::new() };

async fn next(changes: &mut ChangeStream) -> Result<Option<Change>> {
    timeout(MAX_WAIT, changes.try_next()).await.unwrap()
}

fn created(name: &str) -> Change {
    Change { kind: ChangeKind::Created, path: name.into() }
}

/// A stream that starts, holds these events, and stops.
fn scripted(events: impl IntoIterator<Item = (&'static str, String)>) -> Fault {
    let events = events.into_iter().map(|(kind, name)| {
        json!({ "filesystem": { "type": format!("EVENT_TYPE_{kind}"), "name": name } })
    });
    let frame = |message: Value| {
        let text = message.to_string();
        [&[0][..], &u32::try_from(text.len()).unwrap().to_be_bytes(), text.as_bytes()].concat()
    };
    let messages = [json!({ "start": {} }), json!({ "keepalive": {} })].into_iter().chain(events);
    Fault::status(200).body(messages.flat_map(frame).collect::<Vec<_>>())
}

#[tokio::test]
async fn a_dropped_stream_is_an_overflow_and_the_watch_goes_on() {
    let fixture = Fixture::new().await;
    for (name, fault) in
        [("cut", Fault::Cut { after_frames: 2 }), ("ended", Fault::End { after_frames: 2 })]
    {
        fixture.inject("POST", WATCH, fault);
        let mut changes = fixture.files.watch(&path("."), false).await.unwrap();
        fixture.rig.standin.inject(Rule::on("POST", WATCH).times(5), Fault::status(503));
        fixture.files.make_dir(&path(&format!("before-{name}"))).await.unwrap();
        while next(&mut changes).await.unwrap().unwrap() != OVERFLOW {}
        fixture.files.make_dir(&path(name)).await.unwrap();
        assert_eq!(next(&mut changes).await.unwrap(), Some(created(name)));
    }
}

#[tokio::test]
async fn a_watch_waits_for_its_start() {
    let fixture = Fixture::new().await;
    fixture.inject("POST", WATCH, Fault::Stall { after_frames: 0 });
    assert_eq!(code(fixture.impatient().watch(&path("."), false).await), "provider.timeout");
}

#[tokio::test]
async fn an_unread_watch_is_drained_and_says_once_what_it_lost() {
    let fixture = Fixture::new().await;
    // The folder is missing, so the watch fails when it asks again, after the script.
    fixture.inject("POST", WATCH, scripted((0..10_000).map(|n| ("CREATE", n.to_string()))));
    let mut changes = fixture.files.watch(&path("nope"), false).await.unwrap();
    eventually(async || {
        fixture.rig.standin.requests().iter().filter(|r| r.path == WATCH).count() > 1
    })
    .await;
    for n in 0..4095 {
        assert_eq!(next(&mut changes).await.unwrap(), Some(created(&n.to_string())));
    }
    assert_eq!(next(&mut changes).await.unwrap(), Some(OVERFLOW));
    assert_eq!(code(next(&mut changes).await), "file.not-found");
    assert_eq!(next(&mut changes).await.unwrap(), None);
}

#[tokio::test]
async fn only_known_changes_inside_the_folder_are_passed_on() {
    let fixture = Fixture::new().await;
    let events = [("NEW", "a"), ("CHMOD", "."), ("CREATE", "../b"), ("CREATE", "c")];
    fixture.inject("POST", WATCH, scripted(events.map(|(kind, name)| (kind, name.into()))));
    let mut changes = fixture.files.watch(&path("."), false).await.unwrap();
    assert_eq!(next(&mut changes).await.unwrap(), Some(OVERFLOW));
    assert_eq!(next(&mut changes).await.unwrap(), Some(created("c")));
}

#[tokio::test]
async fn a_watch_ends_with_its_reader_or_with_its_sandbox() {
    let fixture = Fixture::new().await;
    let changes = fixture.files.watch(&path("."), true).await.unwrap();
    assert_eq!(fixture.rig.standin.open_streams(), 1);
    drop(changes);
    eventually(async || fixture.rig.standin.open_streams() == 0).await;

    let changes = fixture.files.watch(&path("."), true).await.unwrap();
    fixture.sandbox.destroy().await.unwrap();
    let rest = timeout(MAX_WAIT, changes.try_collect::<Vec<_>>()).await.unwrap();
    assert_eq!(code(rest), "sandbox.gone");
}
