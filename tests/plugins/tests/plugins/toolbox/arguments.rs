//! Arguments as models write them, and schemas as their APIs take them.

use sandplug::Tool;
use serde_json::{Value, json};

use super::start;

#[tokio::test]
async fn what_has_one_plain_meaning_is_taken() {
    let mut rig = start().await;
    for extra in [
        json!({ "timeout_ms": "50000" }),
        json!({ "timeout_ms": 50000.0 }),
        json!({ "timeout_ms": "50000.0", "env": [] }),
        json!({ "timeout_ms": null, "cwd": null, "env": null, "workspace": null }),
        json!({ "timeout_ms": "", "cwd": "", "env": "", "workspace": "", "stdin": "" }),
        json!({ "timeout_ms": "null", "env": "None" }),
    ] {
        let mut input = extra;
        input["command"] = "pwd".into();
        assert_eq!(rig.ok("exec", input).await["stdout"], "/home/user\n");
    }
    for env in [json!({ "A": "1" }), json!([{ "name": "A", "value": "1" }]), json!(r#"{"A":"1"}"#)]
    {
        assert_eq!(
            rig.ok("exec", json!({ "command": "echo $A", "env": env })).await["stdout"],
            "1\n"
        );
    }
    rig.ok("write_file", json!({ "path": "a", "text": "null", "base64": "" })).await;
    let read = rig.ok("read_file", json!({ "path": "a", "base64": "False", "limit": "1" })).await;
    assert_eq!(read, json!({ "text": "null" }));

    let twice = json!([{ "name": "A", "value": "1" }, { "name": "A", "value": "2" }]);
    for input in [
        json!({ "command": 5 }),
        json!({ "command": null }),
        json!({ "command": "true", "timeout_ms": 1.5 }),
        json!({ "command": "true", "timeout_ms": "5s" }),
        json!({ "command": "true", "env": { "A": 1 } }),
        json!({ "command": "true", "env": twice }),
        json!({ "command": "true", "timeout": null }),
    ] {
        rig.fails("exec", input, "tool.input").await;
    }
    rig.close().await;
}

#[tokio::test]
async fn the_tools_are_briefly_described_and_say_what_they_do() {
    let rig = start().await;
    let tools = &rig.plugin.manifest().tools;
    for schema in [|tool: &Tool| tool.input_schema.clone(), Tool::portable_input_schema] {
        let offer = |it| json!({ "name": Tool::clone(it).name, "description": it.description, "inputSchema": schema(it) });
        let size = tools.iter().map(offer).collect::<Value>().to_string().len();
        assert!(size < 16_000, "{size}");
    }
    let readers = tools.iter().filter(|tool| tool.annotations.read_only == Some(true));
    let readers: Vec<_> = readers.map(|tool| &*tool.name).collect();
    let expected =
        "read_file list_dir glob grep git_status git_diff git_log git_branches list_checkpoints";
    assert_eq!(readers.join(" "), expected);
    assert!(
        tools.iter().all(|tool| !tool.needs.is_empty() && tool.annotations.read_only.is_some())
    );
    rig.close().await;
}
