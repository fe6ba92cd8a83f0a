//! Finding and replacing, done in the sandbox.

use reqwest::Method;
use sandplug_remote::{
    file_failures::{diagnose, too_many},
    http::Replay,
};
use sandplug_sandbox::{MAX_ENTRIES, Result, SandboxPath, TextMatch, check_pattern};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::DaytonaFiles;
use crate::http::{DAYTONA, Error, TOO_LARGE};

#[derive(Deserialize)]
struct Lines {
    items: Vec<Found>,
}

#[derive(Deserialize)]
struct Found {
    file: String,
    line: u32,
    content: String,
}

#[derive(Deserialize)]
struct Names {
    files: Vec<String>,
}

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
    pub(super) async fn grep(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        let Lines { items } = self.search("/files/find", folder, text).await?;
        let mut matches: Vec<_> = items
            .iter()
            .filter_map(|it| Some(TextMatch::new(under(folder, &it.file)?, it.line, &it.content)))
            .collect();
        matches.sort_unstable();
        matches.truncate(max_matches);
        Ok(matches)
    }

    pub(super) async fn glob(
        &self,
        folder: &SandboxPath,
        pattern: &str,
    ) -> Result<Vec<SandboxPath>> {
        let Names { files } = self.search("/files/search", folder, pattern).await?;
        let mut paths: Vec<_> = files.iter().filter_map(|path| under(folder, path)).collect();
        if paths.len() > MAX_ENTRIES {
            return Err(too_many(folder));
        }
        paths.sort_unstable();
        Ok(paths)
    }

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
            results.push(self.replace_in(path, old, new).await);
        }
        Ok(results)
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

    async fn search<T: DeserializeOwned>(
        &self,
        route: &str,
        folder: &SandboxPath,
        pattern: &str,
    ) -> Result<T> {
        check_pattern(pattern)?;
        // The toolbox would take a file too.
        self.change(folder, &["ls", "-d", &format!("{folder}/")]).await?;
        let request = self.toolbox.request(Method::GET, route);
        let request = request.query(&[("path", folder.as_str()), ("pattern", pattern)]);
        match self.toolbox.call(request, Replay::Safe).await {
            Ok(found) => Ok(found),
            Err(Error::Failed(failure)) if failure.code() == TOO_LARGE => Err(too_many(folder)),
            Err(error) => Err(self.explain(folder, error).await),
        }
    }
}

/// None for the folder itself, and for what a sandbox claims from outside it.
fn under(folder: &SandboxPath, path: &str) -> Option<SandboxPath> {
    let path = SandboxPath::parse(path).ok()?;
    path.relative_to(folder).is_some_and(|name| !name.is_empty()).then_some(path)
}
