//! Completions and symbols, from any language server.

use serde_json::Value;

pub use crate::host::language_servers::{Completion, Definition};
use crate::{
    Failure, Sandbox,
    host::language_servers,
    services::{owned, parsed},
};

impl Sandbox {
    /// Starts a server, such as `["pylsp"]`, for the project in the folder `root`.
    pub fn language_server(&self, argv: &[&str], root: &str) -> Result<LanguageServer, Failure> {
        Ok(LanguageServer(language_servers::start_server(&self.0, &owned(argv), root)?))
    }
}

/// A running server. Dropping it ends it. Relative paths start at its root.
#[derive(Debug)]
pub struct LanguageServer(language_servers::LanguageServer);

impl LanguageServer {
    /// Tells it a file's text, or with none what is on disk. `language` is such as `python`.
    pub fn open_file(
        &self,
        path: &str,
        language: &str,
        content: Option<&str>,
    ) -> Result<(), Failure> {
        Ok(self.0.open_file(path, language, content)?)
    }

    /// Has it go by the file on disk again.
    pub fn close_file(&self, path: &str) -> Result<(), Failure> {
        Ok(self.0.close_file(path)?)
    }

    /// What could be typed at a line and a UTF-16 column, both from 0.
    pub fn completions(
        &self,
        path: &str,
        line: u32,
        column: u32,
    ) -> Result<Vec<Completion>, Failure> {
        Ok(self.0.completions(path, line, column)?)
    }

    /// What a file defines, at any depth.
    pub fn document_symbols(&self, path: &str) -> Result<Vec<Definition>, Failure> {
        Ok(self.0.document_symbols(path)?)
    }

    /// What the project defines under a name like `query`.
    pub fn workspace_symbols(&self, query: &str) -> Result<Vec<Definition>, Failure> {
        Ok(self.0.workspace_symbols(query)?)
    }

    /// Any other request of the protocol.
    pub fn request(&self, method: &str, params: &Value) -> Result<Value, Failure> {
        parsed(&self.0.request(method, &params.to_string())?)
    }
}
