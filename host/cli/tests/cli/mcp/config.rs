use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::{call, request, stdio::Server, stdout};
use crate::user::{Ended, User};

const CONFIG: &str = "\u{feff}version = 1\r
[plugins.open]\r
path = '../toolbox.wasm'\r
policy = '../toolbox.toml'\r
provider = 'e2b'\r
tenant = 'acme'\r
audit = 'audit.jsonl'\r
\r
[plugins.shut]\r
path = '../toolbox.wasm'\r
policy = 'nothing.toml'\r
";

#[test]
fn a_plugin_runs_on_docker_with_the_image_that_its_table_names() {
    let Some(engine) = sandplug_standin::engine::Engine::shared() else { return };
    let mut user = User::new();
    user.env = engine.env();
    user.env.insert("SANDPLUG_DOCKER_IMAGE".into(), "localhost/absent".into());
    let plugin = "version = 1\n[plugins.a]\npath = 'toolbox.wasm'\npolicy = 'toolbox.toml'";
    user.write(
        "mcp.toml",
        format!("{plugin}\nprovider = 'docker'\ndocker-image = '{}'", engine.image()),
    );
    let mut server = Server::greeted(&user, &["mcp", "--config", "mcp.toml"]);

    assert_eq!(stdout(&server.ask(&call("exec", &json!({ "command": "echo hi" })))), "hi\n");

    let listed = || user.run(&["sandbox", "list", "--json", "--provider=docker"]).json();
    assert_eq!(listed().as_array().unwrap().len(), 1);
    server.end().ok();
    assert_eq!(listed(), json!([]));
}

#[test]
fn each_plugin_has_its_prefix_its_policy_and_its_provider() {
    let standin = sandplug_standin::e2b::StandIn::start().unwrap();
    let user = User::beside(&standin);
    fs::create_dir(user.path("etc")).unwrap();
    user.write("etc/mcp.toml", CONFIG);
    user.write("etc/nothing.toml", "version = 1");
    let mut server = Server::greeted(&user, &["mcp", "--config", "etc/mcp.toml"]);

    let listed = server.ask(&request("tools/list", &json!({}))).to_string();
    assert!(listed.contains(r#""open_exec""#) && !listed.contains(r#""name":"exec""#));
    let echo = json!({ "command": "echo hi" });
    assert_eq!(stdout(&server.ask(&call("open_exec", &echo))), "hi\n");
    let refused = server.ask(&call("shut_exec", &echo))["result"]["content"][0]["text"].take();
    assert!(refused.as_str().unwrap().starts_with("policy.sandboxes"), "{refused}");

    let remote = || user.run(&["sandbox", "list", "--json", "--provider=e2b"]).json();
    assert_eq!((remote().as_array().unwrap().len(), user.sandboxes().len()), (1, 0));
    server.end().ok();
    assert_eq!(remote(), json!([]));
    let audit = fs::read_to_string(user.path("etc/audit.jsonl")).unwrap();
    assert!(audit.contains(r#""plugin":"open","tenant":"acme""#), "{audit}");
}

#[test]
fn a_faulty_config_names_the_cause() {
    let user = User::new();
    let plugin = "path = 'toolbox.wasm'\npolicy = 'toolbox.toml'";
    for (config, words) in [
        (format!("[plugins.a]\n{plugin}"), "version = 1"),
        ("version = 2\nnew = 1".into(), "upgrade"),
        ("version = 1".into(), "[plugins.NAME]"),
        (format!("version =\u{a0}1\n[plugins.a]\n{plugin}"), "the line has a no-break space"),
        (format!("version = 1\n[plugins.a]\n{plugin}\npolcy = 1"), "line 5: unknown key `polcy`"),
        ("version = 1\n[plugins.a]\npath = 'toolbox.wasm'".into(), "missing key `policy`"),
        (format!("version = 1\n[plugins.'a b']\n{plugin}"), "plugin name `a b` must be"),
        (format!("version = 1\n[plugins.a]\n{plugin}\nprovider = 'aws'"), "`daytona`"),
    ] {
        user.write("mcp.toml", config);
        user.run(&["mcp", "--config=mcp.toml"]).assert_refused(2, &["mcp.toml", words]);
    }
    user.run(&["mcp", "--config=mcp.toml", "--provider=e2b"]).assert_refused(2, &["--provider"]);
}

#[test]
fn no_tool_is_given_a_way_to_rewrite_a_policy() {
    let user = User::new();
    fs::create_dir(user.path("out")).unwrap();
    let policy = "version = 1\n[folders]\nread = ['in']\nwrite = ['out']";
    user.write("outside.toml", policy);
    user.write("out/inside.toml", policy);
    symlink("../outside.toml", user.path("out/link.toml")).unwrap();
    symlink("out/inside.toml", user.path("link.toml")).unwrap();
    fs::create_dir(user.path("in")).unwrap();
    user.write("in/readable.toml", policy);
    let args = |policy| ["mcp", "toolbox.wasm", "--dir=in=in", "--dir=out=out", "--policy", policy];

    for policy in ["out/inside.toml", "out/link.toml", "link.toml"] {
        user.run(&args(policy)).assert_refused(2, &["a tool could change", policy]);
    }
    let mut server = Server::greeted(&user, &args("out/../in/readable.toml"));
    assert!(server.ask(&request("tools/list", &json!({})))["result"]["tools"].is_array());
    server.end().ok();
}

#[test]
fn a_config_gives_settings_and_chooses_tools_and_the_policy_hides_the_useless() {
    let user = User::new();
    user.write("narrow.toml", "version = 1\n[sandboxes]\n[processes]");
    let config = |rest| {
        format!("version = 1\n[plugins.a]\npath = 'toolbox.wasm'\npolicy = 'narrow.toml'\n{rest}")
    };
    user.write(
        "mcp.toml",
        config("tools = ['exec', 'preview']\nsettings = { result-size = '1KiB' }"),
    );
    let mut server = Server::greeted(&user, &["mcp", "--config=mcp.toml"]);
    let listed = server.ask(&request("tools/list", &json!({})))["result"]["tools"].take();
    assert_eq!((&listed[0]["name"], listed.get(1)), (&json!("exec"), None));

    let mut text =
        |tool, input| server.ask(&call(tool, &input))["result"]["content"][0]["text"].take();
    let flood = text("exec", json!({ "command": "seq 9999" }));
    assert!((900..=1024).contains(&flood.as_str().unwrap().len()));
    assert!(text("preview", json!({ "port": 80 })).as_str().unwrap().starts_with("policy.ports"));
    assert_eq!(server.ask(&call("pause", &json!({})))["error"]["code"], -32602);
    server.end().ok();

    for (rest, words) in
        [("tools = ['exce']", "no tool `exce`"), ("settings.size = 1", "no setting `size`")]
    {
        user.write("mcp.toml", config(rest));
        let mut child = user.spawn(&["mcp", "--config=mcp.toml"]);
        let _open = child.stdin.take();
        Ended::of(child).assert_refused(2, &[words]);
    }
    user.toolbox(&["reset", "--set", "result-size=7"]).assert_refused(2, &["`result-size`"]);
    user.toolbox(&["exec", r#"{"command": 7}"#]).assert_refused(2, &["`command`"]);
    assert!(user.run(&["inspect", "toolbox.wasm"]).ok().contains("Settings\n  include-ignored\n"));
}
