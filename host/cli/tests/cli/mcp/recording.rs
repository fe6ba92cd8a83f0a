//! `sandplug mcp --record`.

use super::{TOOLBOX, exec, stdio::Server, stdout};
use crate::{recording::RANDOM, user::User};

#[test]
fn each_instance_takes_the_next_free_name() {
    let user = User::new();
    let table = "path = 'toolbox.wasm'\npolicy = 'toolbox.toml'\nrecord = 'run.recording'";
    user.write("mcp.toml", format!("version = 1\n[plugins.box]\n{table}"));
    let flags = [&TOOLBOX[..], &["--record", "run.recording"]].concat();
    let printed = [&flags[..], &flags, &["mcp", "--config", "mcp.toml"]].map(|args| {
        let mut server = Server::greeted(&user, args);
        let answer = server.ask(&exec(RANDOM));
        server.end().ok();
        stdout(&answer).clone()
    });

    for (name, printed) in ["run", "run-2", "run-3"].into_iter().zip(printed) {
        let replayed = user.run(&["replay", &format!("{name}.recording"), "toolbox.wasm"]).json();
        assert!(printed.is_string() && replayed["ok"]["stdout"] == printed, "{replayed}");
    }
    assert!(!user.path("run-4.recording").exists());
    user.run(&["mcp", "--config", "mcp.toml", "--record", "a"]).assert_refused(2, &["--record"]);
}

#[test]
fn the_server_says_which_recording_has_stopped() {
    let user = User::new();
    let flags = ["--record", "small", "--max-recording-size", "16KiB"];
    let mut server = Server::greeted(&user, &[TOOLBOX, flags].concat());
    assert!(stdout(&server.ask(&exec("seq 100000"))).is_string());
    let stderr = server.end().stderr();
    assert!(stderr.contains("warning: small: the recording has stopped"), "{stderr}");
}
