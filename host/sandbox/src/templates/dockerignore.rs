//! `.dockerignore`. Unlike git's, its patterns start at the top, and can take back what a folder hid.

use globset::{GlobBuilder, GlobMatcher};

use super::recipe::unfit;
use crate::{FailureKind, HostFolder, Result};

const MAX_BYTES: usize = 64 << 10;

pub(super) struct DockerIgnore(Vec<Rule>);

struct Rule {
    pattern: GlobMatcher,
    is_exception: bool,
    /// What a path must start with to match.
    stem: String,
}

impl DockerIgnore {
    pub(super) async fn of(context: &HostFolder) -> Result<Self> {
        let text = match context.read(".dockerignore", MAX_BYTES).await {
            Err(failure) if failure.kind() == FailureKind::NotFound => Vec::new(),
            read => read?,
        };
        let text = String::from_utf8(text)
            .map_err(|_| unfit(".dockerignore is not UTF-8; save it as UTF-8"))?;
        let lines =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
        let rules = lines.map(str::trim).filter(|line| !line.is_empty()).map(|line| {
            let pattern = line.strip_prefix('!').unwrap_or(line).trim();
            let pattern = steps(pattern).collect::<Vec<_>>().join("/");
            let stem = pattern.split(['*', '?', '[', '\\']).next().unwrap_or_default().into();
            // Docker's `**.log` crosses folders too, and it knows no braces.
            let pattern = match pattern.strip_prefix("**") {
                Some(rest) if !rest.is_empty() && !rest.starts_with('/') => format!("**/*{rest}"),
                _ => pattern,
            };
            let pattern = glob(&pattern.replace('{', "\\{").replace('}', "\\}"))?;
            Ok(Rule { pattern, is_exception: line.starts_with('!'), stem })
        });
        rules.collect::<Result<_>>().map(Self)
    }

    /// The last rule that matches it, or a folder above it, decides.
    pub(super) fn hides(&self, path: &str) -> bool {
        let folders = path.match_indices('/').filter_map(|(end, _)| path.get(..end));
        let matches =
            |rule: &&Rule| folders.clone().chain([path]).any(|it| rule.pattern.is_match(it));
        !path.is_empty() && self.0.iter().rev().find(matches).is_some_and(|rule| !rule.is_exception)
    }

    /// Whether an exception could show something in a folder that is hidden.
    pub(super) fn may_show_under(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        let is_near = |stem: &str| stem.starts_with(&folder) || folder.starts_with(stem);
        self.0.iter().any(|rule| rule.is_exception && is_near(&rule.stem))
    }
}

pub(super) fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|step| !matches!(*step, "" | "."))
}

pub(super) fn glob(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build();
    let glob = glob.map_err(|error| {
        unfit(format!("`{pattern:.100}` is not a valid pattern: {}", error.kind()))
    })?;
    // Unlike a single matcher, a set reports a pattern that is too large to compile.
    globset::GlobSet::new([&glob]).map_err(|_| unfit("a pattern is too complex"))?;
    Ok(glob.compile_matcher())
}
