//! Headless Chromium, driven over its debugging pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

pub(super) struct Browser {
    child: Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    pub(super) fn open(page: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // It takes its pipe as descriptors 3 and 4.
        command.args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"]);
        command.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}", profile.path().display()));
        // It refuses to start as root with its sandbox on.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let messages = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, messages, session: None, _profile: profile };
        let mut target = browser.ask("Target.createTarget", &json!({ "url": "about:blank" }));
        target["flatten"] = true.into();
        browser.session = Some(browser.ask("Target.attachToTarget", &target)["sessionId"].clone());
        browser.ask("Page.navigate", &json!({ "url": format!("file://{}", page.display()) }));
        crate::user::eventually(|| {
            browser.evaluate("location.protocol + document.readyState") == "file:complete"
        });
        browser
    }

    pub(super) fn evaluate(&mut self, expression: &str) -> Value {
        let request = json!({ "expression": expression, "returnByValue": true });
        let answer = self.ask("Runtime.evaluate", &request);
        assert!(answer.get("exceptionDetails").is_none(), "{answer}");
        answer["result"]["value"].clone()
    }

    pub(super) fn click(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector('{selector}').click()"));
    }

    /// Types over what the field has.
    pub(super) fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("field = document.querySelector('{selector}'); field.focus()"));
        self.evaluate("field.select()");
        self.ask("Input.insertText", &json!({ "text": text }));
    }

    fn ask(&mut self, method: &str, parameters: &Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message.get("error").is_none(), "{method}: {message}");
                return message["result"].clone();
            }
        }
    }
}

impl Drop for Browser {
    /// Waiting closes the pipe, at which it ends with all of its processes.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
