//! Our client and the official SDK do the same things, and their requests are compared.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
};

use sandplug_sandbox::Result;
use sandplug_standin::Request;
use sandplug_test_guests::{Installed, workspace};
use serde_json::{Value, json};

use crate::{
    Vendor,
    differences::{self, Difference},
};

/// `sdk/operations.py`, and what has differed between it and our client so far.
pub struct Comparison<'a> {
    vendor: &'a Vendor,
    take_requests: Box<dyn Fn() -> Vec<Request> + 'a>,
    script: Child,
    differences: Vec<Difference>,
}

impl<'a> Comparison<'a> {
    /// Starts the script, for the stand-in that has these variables and this log.
    pub fn new(
        vendor: &'a Vendor,
        python: &Installed,
        env: &BTreeMap<String, String>,
        take_requests: impl Fn() -> Vec<Request> + 'a,
    ) -> Self {
        let mut script = vendor.python(python, env);
        script.arg("operations.py").stdin(Stdio::piped()).stdout(Stdio::piped());
        let (script, take_requests) = (script.spawn().unwrap(), Box::new(take_requests));
        Self { vendor, take_requests, script, differences: Vec::new() }
    }

    /// Has the SDK do the operation of this name, and then does ours.
    pub async fn run<T>(&mut self, name: &'static str, ours: impl Future<Output = Result<T>>) -> T {
        self.ask_sdk(&json!([name]));
        let theirs = (self.take_requests)();
        assert!(!theirs.is_empty(), "the SDK sent nothing for {name}");
        let result = ours.await.unwrap_or_else(|failure| panic!("{name}: {failure}"));
        let ours = (self.take_requests)();
        self.differences.extend(differences::between(self.vendor, name, &theirs, &ours));
        result
    }

    /// Has the script do an operation with arguments, and returns its answer.
    pub fn ask_sdk(&mut self, call: &Value) -> Value {
        writeln!(self.script.stdin.as_mut().unwrap(), "{call}").unwrap();
        let mut line = String::new();
        BufReader::new(self.script.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the SDK failed at {call}"))
    }

    /// Checks that `differences.md` has every difference so far, and no other.
    pub fn assert_table_is_true(&self) {
        let file = format!("tests/{}/differences.md", self.vendor.folder);
        let table = fs::read_to_string(workspace().join(&file)).unwrap();
        let problems = differences::against_table(&table, &self.differences);
        assert!(problems.is_empty(), "see {file}:\n{}", problems.join("\n"));
    }
}

impl Drop for Comparison<'_> {
    fn drop(&mut self) {
        let _ = (self.script.kill(), self.script.wait());
    }
}
