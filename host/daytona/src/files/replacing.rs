//! Replacing text, done in the sandbox.

use reqwest::Method;
use sandplug_remote::{
    file_failures::diagnose,
    http::Replay,
    writing::{Draft, Uploads},
};
use sandplug_sandbox::{Result, SandboxPath, check_pattern};
use serde::Deserialize;
use serde_json::json;

use super::DaytonaFiles;
use crate::http::DAYTONA;

const COPY: &str = r#"umask 077 && cat "$1" > "$2""#;

#[derive(Deserialize)]
#[serde(untagged)]
enum Replacements {
    Bare(Vec<Replacement>),
    Wrapped { items: Vec<Replacement> },
}

#[derive(Deserialize)]
struct Replacement {
    success: bool,
    error: Option<String>,
}

impl DaytonaFiles {
    /// A request for each: one file that is denied refuses a whole request, with no word of the rest.
    pub(super) async fn replace(
        &self,
        paths: &[SandboxPath],
        old: &str,
        new: &str,
    ) -> Result<Vec<Result<()>>> {
        check_pattern(old)?;
        let mut results = Vec::with_capacity(paths.len());
        for path in paths {
            results.push(self.replace_in_copy(path, old, new).await);
        }
        Ok(results)
    }

    /// Whether Daytona rewrites a file in place is not published, so it gets a draft.
    async fn replace_in_copy(&self, path: &SandboxPath, old: &str, new: &str) -> Result<()> {
        if !self.can_commit().await {
            return self.replace_in(path, old, new).await;
        }
        let draft = Draft::beside(self, path)?;
        let filling = async {
            self.script(path, COPY, &[path.as_str(), draft.path().as_str()]).await?;
            self.replace_in(draft.path(), old, new).await
        };
        let filled = filling.await;
        draft.finish(filled).await
    }

    async fn replace_in(&self, path: &SandboxPath, old: &str, new: &str) -> Result<()> {
        let body = json!({ "files": [path.as_str()], "pattern": old, "newValue": new });
        let request = self.toolbox.request(Method::POST, "/files/replace").json(&body);
        let mut items = match self.toolbox.call(request, Replay::Unsafe).await {
            Ok(Replacements::Bare(items) | Replacements::Wrapped { items }) => items,
            Err(error) => return Err(self.explain(path, error).await),
        };
        match items.pop().ok_or_else(|| DAYTONA.malformed("no result for a file"))? {
            Replacement { success: true, .. } => Ok(()),
            // Opening it gives a typed cause, if it has one.
            Replacement { error, .. } => {
                self.download(path).await.and(Err(diagnose(path, &error.unwrap_or_default())))
            }
        }
    }
}
