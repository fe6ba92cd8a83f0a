//! `sandplug mcp` with no plugin.

use std::fs;

use sandplug_standin::{
    images::{Image, Layer, Registry},
    web::{Reply, Web},
};
use sandplug_test_guests::{machine_has, wants_all_languages};
use serde_json::json;

use super::{call, exec, stdio::Server, stdout};
use crate::user::User;

/// Only a plain `cargo test` may lack it, and then the command must say how to get it.
fn user_if_embedded() -> Option<User> {
    let user = User::new();
    if fs::metadata(concat!(env!("SANDPLUG_EMBEDDED"), "/toolbox.wasm")).unwrap().len() > 0 {
        return Some(user);
    }
    assert!(!wants_all_languages(), "`cargo xtask test` did not embed the toolbox");
    user.run(&["mcp"]).assert_refused(2, &["does not include the toolbox", "cargo xtask dist"]);
    None
}

#[test]
fn it_serves_the_toolbox_which_shares_kept_workspaces_with_its_file() {
    let Some(user) = user_if_embedded() else { return };
    user.toolbox(&["exec", r#"{"workspace": "a", "command": "echo kept > note"}"#]).ok();
    let mut server = Server::greeted(&user, &["mcp"]);
    assert_eq!(stdout(&server.ask(&exec("uname"))), "Linux\n");
    let read = call("exec", &json!({ "workspace": "a", "command": "cat note" }));
    assert_eq!(stdout(&server.ask(&read)), "kept\n");
    server.end().ok();
    user.run(&["sandbox", "kill", user.sandboxes()[0]["id"].as_str().unwrap()]).ok();
    assert!(user.sandboxes().is_empty());
}

#[test]
fn flags_choose_its_image_and_its_network() {
    if !machine_has("curl -V") {
        return;
    }
    let Some(user) = user_if_embedded() else { return };
    let registry = Registry::start();
    let layer = Layer::of_programs("sh cat").file("note", 0o644, 0, "from the image");
    let image = registry.push("1", &[&Image::of([layer])]);
    let mut server = Server::greeted(&user, &["mcp", "--image", &image["oci://".len()..]]);
    assert_eq!(stdout(&server.ask(&exec("cat /note"))), "from the image");
    server.end().ok();

    let web = Web::start(|_| Reply::new(200, "reached")).unwrap();
    let host = web.address().to_string();
    for (args, expected) in [
        (&["mcp"][..], ""),
        (&["mcp", "--allow", &host], "reached"),
        (&["mcp", "--allow", &host, "--deny", "127.0.0.0/8"], ""),
    ] {
        let mut server = Server::greeted(&user, args);
        let answer = server.ask(&exec(&format!("curl -sf http://{host}")));
        assert_eq!(stdout(&answer), expected, "{args:?}: {answer}");
        server.end().ok();
    }
}

#[test]
fn a_policy_replaces_its_own_and_unfit_flags_are_refused() {
    let Some(user) = user_if_embedded() else { return };
    user.write("none.toml", "version = 1");
    let mut server = Server::greeted(&user, &["mcp", "--policy=none.toml"]);
    assert!(server.ask(&exec("true")).to_string().contains("policy.sandboxes"));
    server.end().ok();

    user.run(&["mcp", "--policy=none.toml", "--allow=a.test"]).assert_refused(2, &["--allow"]);
    user.run(&["mcp", "--allow=not a host"]).assert_refused(2, &["not a host"]);
    user.run(&["mcp", "--image=Not An Image"]).assert_refused(2, &["NAME:TAG"]);
    user.run(&["mcp", "toolbox.wasm"]).assert_refused(2, &["--policy"]);
}
