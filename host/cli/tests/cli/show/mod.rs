//! `sandplug show`.

mod browser;
mod page;
mod recordings;
mod trails;

use serde_json::{Value, json};

use crate::user::User;

/// Steers a terminal, reorders a line, fakes a row, and tries each way out of a page's text.
const HOSTILE: &str = "\x1b[2J\u{9b}31m\u{202e}\u{2028}\r\n0:00.000       forged\rrow\n\
    </pre></code></script><script>document.title='taken'</script>\
    <img src=x onerror=\"document.title='taken'\">&lt;<!--";

/// Runs the toolbox into `run.recording` and `audit.jsonl`.
fn record(user: &User, calls: &[(&str, Value)]) {
    let policy = "[sandboxes]\n[processes]\n[files]\nread = ['/']\nwrite = ['/home/user']";
    user.write("toolbox.toml", format!("version = 1\n{policy}"));
    let lines = calls.iter().map(|(tool, input)| json!({ "tool": tool, "input": input }));
    user.write("calls", lines.map(|call| call.to_string()).collect::<Vec<_>>().join("\n"));
    user.toolbox(&["--calls", "calls", "--record", "run.recording", "--audit", "audit.jsonl"]).ok();
}

fn exec(command: &str) -> (&'static str, Value) {
    ("exec", json!({ "command": command }))
}

/// Puts the hostile text in a file's name and content, a command and its output, and a failure.
fn hostile_calls() -> [(&'static str, Value); 4] {
    [
        ("write_file", json!({ "path": "hostile", "text": HOSTILE })),
        exec("cat hostile; cat hostile >&2"),
        exec(HOSTILE),
        ("read_file", json!({ "path": HOSTILE })),
    ]
}

#[track_caller]
fn assert_has_line(timeline: &str, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(timeline.lines().any(has_all), "no line has all of {words:?} in:\n{timeline}");
}
