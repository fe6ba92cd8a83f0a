//! `sandplug mcp`, on the wire. The official clients are in `frameworks.rs`.

mod config;
mod http;
mod recording;
mod stdio;
mod toolbox;

use serde_json::{Value, json};

const TOOLBOX: [&str; 4] = ["mcp", "toolbox.wasm", "--policy", "toolbox.toml"];

fn request(method: &str, params: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

pub(crate) fn hello() -> String {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    request("initialize", &params)
}

pub(crate) const READY: &str = r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#;

fn call(tool: &str, arguments: &Value) -> String {
    request("tools/call", &json!({ "name": tool, "arguments": arguments }))
}

pub(crate) fn exec(command: &str) -> String {
    call("exec", &json!({ "command": command }))
}

/// A call whose input is 4 MiB of zeros in one array.
fn many_zeros() -> String {
    call("exec", &json!({ "a": ["zeros"] })).replace(r#""zeros""#, &vec!["0"; 2 << 20].join(","))
}

fn assert_refuses_zeros(answer: &Value) {
    assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(1), &json!(-32600)));
    assert!(answer["error"]["message"].as_str().unwrap().contains("a million values"), "{answer}");
}

fn stdout(answer: &Value) -> &Value {
    &answer["result"]["structuredContent"]["stdout"]
}
