//! A client for any language server that speaks on its standard input and output.

mod link;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use self::link::{Link, malformed};
use crate::{Command, Process, Result, SandboxPath, Signal, Stdin};

const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const FAREWELL_TIME: Duration = Duration::from_secs(2);

/// Something that could be typed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Completion {
    /// What an editor would show.
    pub label: String,
    /// The protocol's `CompletionItemKind`.
    pub kind: Option<u32>,
    /// Such as its type.
    pub detail: Option<String>,
}

/// Something that is defined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// The protocol's `SymbolKind`.
    pub kind: u32,
    /// Its file.
    pub path: String,
    /// Where it starts, from 0.
    pub line: u32,
}

/// A server that has been initialised. Dropping it leaves the process running.
pub struct LanguageServer {
    link: Link,
    root: SandboxPath,
    /// The version of each open file.
    open: BTreeMap<String, u32>,
}

impl LanguageServer {
    /// The command to spawn for [`connect`](Self::connect), such as for `["pylsp"]`.
    pub fn command(
        argv: impl IntoIterator<Item = impl Into<String>>,
        root: SandboxPath,
    ) -> Command {
        Command::new(argv).cwd(root).stdin(Stdin::Open)
    }

    /// Initialises a server for the project at `root`, where relative paths start.
    pub async fn connect(process: Arc<Process>, root: SandboxPath) -> Result<Self> {
        let mut server = Self { link: Link::new(process), root, open: BTreeMap::new() };
        let uri = server.uri(".")?;
        let folders = [json!({ "uri": uri, "name": "root" })];
        let hello = json!({ "processId": null, "rootUri": uri, "workspaceFolders": folders, "capabilities": {} });
        if let Err(failure) = server.request("initialize", hello).await {
            let _ = server.link.process.signal(Signal::Kill).await;
            return Err(failure);
        }
        server.link.notify("initialized", json!({})).await.and(Ok(server))
    }

    /// Where a path of the project is.
    pub fn locate(&self, path: &str) -> Result<SandboxPath> {
        self.root.join(path)
    }

    /// Tells it a file's text, for the first time or again. `language` is such as `python`.
    pub async fn open(&mut self, path: &str, language: &str, text: &str) -> Result<()> {
        let uri = self.uri(path)?;
        if self.open.len() >= link::MAX_OPEN_FILES && !self.open.contains_key(&uri) {
            return Err(link::too_much("10,000 files are open; close some"));
        }
        let version = *self.open.entry(uri.clone()).and_modify(|it| *it += 1).or_default();
        if version == 0 {
            let file = json!({ "uri": uri, "languageId": language, "version": 0, "text": text });
            return self.link.notify("textDocument/didOpen", json!({ "textDocument": file })).await;
        }
        let file = json!({ "uri": uri, "version": version });
        let change = json!({ "textDocument": file, "contentChanges": [{ "text": text }] });
        self.link.notify("textDocument/didChange", change).await
    }

    /// Has it go by the file on disk again.
    pub async fn close(&mut self, path: &str) -> Result<()> {
        let uri = self.uri(path)?;
        if self.open.remove(&uri).is_none() {
            return Ok(());
        }
        self.link.notify("textDocument/didClose", json!({ "textDocument": { "uri": uri } })).await
    }

    /// What could be typed at a line and a UTF-16 column, both from 0.
    pub async fn completions(
        &mut self,
        path: &str,
        line: u32,
        column: u32,
    ) -> Result<Vec<Completion>> {
        let position = json!({ "line": line, "character": column });
        let place = json!({ "textDocument": { "uri": self.uri(path)? }, "position": position });
        let answer = self.request("textDocument/completion", place).await?;
        let items = Option::<Vec<_>>::deserialize(answer.get("items").unwrap_or(&answer));
        Ok(items.map_err(|_| malformed())?.unwrap_or_default())
    }

    /// What a file defines, at any depth.
    pub async fn document_symbols(&mut self, path: &str) -> Result<Vec<Symbol>> {
        let uri = self.uri(path)?;
        let file = json!({ "textDocument": { "uri": uri } });
        symbols(&self.request("textDocument/documentSymbol", file).await?, &uri)
    }

    /// What the project defines under a name like `query`.
    pub async fn workspace_symbols(&mut self, query: &str) -> Result<Vec<Symbol>> {
        symbols(&self.request("workspace/symbol", json!({ "query": query })).await?, "")
    }

    /// Any request of the protocol, which has a minute. One that the server lacks is `unsupported`.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.link.request(method, params).await
    }

    /// Asks it to end, and then sees to that.
    pub async fn stop(&mut self) -> Result<()> {
        let farewell = async {
            self.request("shutdown", Value::Null).await?;
            self.link.notify("exit", Value::Null).await
        };
        let _ = tokio::time::timeout(FAREWELL_TIME, farewell).await;
        self.link.process.signal(Signal::Kill).await
    }

    fn uri(&self, path: &str) -> Result<String> {
        Ok(format!("file://{}", utf8_percent_encode(self.locate(path)?.as_str(), IN_PATHS)))
    }
}

/// Takes both of the protocol's forms: flat with locations, and nested within `file`.
fn symbols(answer: &Value, file: &str) -> Result<Vec<Symbol>> {
    let mut found = Vec::new();
    for item in answer.as_array().into_iter().flatten() {
        let place = item.get("location").unwrap_or(item);
        let uri = place.get("uri").and_then(Value::as_str).unwrap_or(file);
        let number = |value: Option<&Value>| u32::try_from(value?.as_u64()?).ok();
        found.push(Symbol {
            name: item.get("name").and_then(Value::as_str).ok_or_else(malformed)?.into(),
            kind: number(item.get("kind")).ok_or_else(malformed)?,
            path: percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy().into(),
            line: number(place.pointer("/range/start/line")).unwrap_or(0),
        });
        found.extend(symbols(item.get("children").unwrap_or(&Value::Null), file)?);
        if found.len() > link::MAX_SYMBOLS {
            return Err(link::too_much("there are more than 50,000 symbols; ask for fewer"));
        }
    }
    Ok(found)
}
