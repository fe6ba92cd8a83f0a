//! `sandplug mcp`, on the wire. The official clients are in `frameworks.rs`.

mod config;
mod http;
mod stdio;

use serde_json::{Value, json};

const TOOLBOX: [&str; 4] = ["mcp", "toolbox.wasm", "--policy", "toolbox.toml"];

fn request(method: &str, params: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

fn hello() -> String {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    request("initialize", &params)
}

const READY: &str = r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#;

fn call(tool: &str, arguments: &Value) -> String {
    request("tools/call", &json!({ "name": tool, "arguments": arguments }))
}

fn exec(command: &str) -> String {
    call("exec", &json!({ "command": command }))
}

fn stdout(answer: &Value) -> &Value {
    &answer["result"]["structuredContent"]["stdout"]
}
