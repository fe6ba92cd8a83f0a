//! The logs of a build and of an entrypoint.

use std::time::Duration;

use sandplug_sandbox::{FailureKind::NotFound, SandboxSpec, Telemetry};
use sandplug_standin::daytona::{Fault, Rule};

use crate::rig::{MAX_WAIT, Rig, assert_fails};

#[tokio::test]
async fn a_build_log_is_followed_by_cursor_through_cuts() {
    let rig = Rig::new();
    let spec = SandboxSpec::default().template("built");
    let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();
    let quiet = sandbox.build_log(None, Duration::ZERO).await.unwrap();
    assert_eq!((quiet.bytes.len(), quiet.outcome), (0, None));
    let chunks: [&[u8]; 3] = [b"step \xf0\x9f", b"\xa6\x80\n", b"done\n"];
    for (number, chunk) in chunks.into_iter().enumerate() {
        rig.standin.write_build_log(chunk, number == 2);
    }

    for after_bytes in (0..500).step_by(13) {
        rig.standin
            .inject(Rule::on("GET", "/build-logs"), Fault::Truncate { after_bytes, cleanly: true });
        let (mut log, mut cursor) = (Vec::new(), None);
        let outcome = loop {
            let part = sandbox.build_log(cursor.as_deref(), MAX_WAIT).await.unwrap();
            log.extend(part.bytes);
            cursor = part.cursor;
            if let Some(outcome) = part.outcome {
                break outcome;
            }
        };
        assert_eq!((log, &*outcome), (chunks.concat(), "ready"));
    }
}

#[tokio::test]
async fn an_entrypoints_log_is_cut_to_its_end_and_a_ready_made_image_has_no_build() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;

    assert_eq!(sandbox.entrypoint_log(6).await.unwrap(), b"is up\n");
    assert_fails(sandbox.build_log(None, MAX_WAIT).await, NotFound, "build.not-found");
}
