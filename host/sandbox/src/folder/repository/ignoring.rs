//! What git ignores and does not track.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use directories::BaseDirs;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::{config::Config, index, read_optional, read_text};

const MAX_INDEX_BYTES: u64 = 512 << 20;

/// Those that hold in one folder.
#[derive(Clone)]
pub(in super::super) struct IgnoreRules {
    repository: Arc<Repository>,
    /// A later one overrides an earlier one.
    patterns: Vec<Arc<Gitignore>>,
    /// Whether the folder itself is ignored, and is entered only for what is tracked in it.
    is_ignored: bool,
}

struct Repository {
    top: PathBuf,
    tracked: BTreeSet<Vec<u8>>,
    ignores_case: bool,
}

impl IgnoreRules {
    /// `top` may lie anywhere in a repository, or in none.
    pub(super) fn for_tree(top: &Path) -> io::Result<Self> {
        let root = top.ancestors().find(|folder| is_repository(folder)).unwrap_or(top);
        let (mut rules, mut folder) = (Self::for_repository(root)?, root.to_owned());
        for name in top.strip_prefix(root).into_iter().flatten() {
            folder.push(name);
            // Whoever names a folder that is ignored as a whole wants what is in it.
            if rules.leaves_out(&folder, true) {
                return Self::for_repository(top);
            }
            rules = rules.enter(&folder)?;
        }
        Ok(rules)
    }

    fn for_repository(top: &Path) -> io::Result<Self> {
        // In a submodule or a linked working tree, `.git` is a file that names the folder.
        let pointer = read_text(&top.join(".git"))?;
        let own = top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim));
        let shared = own.join(read_text(&own.join("commondir"))?.trim());
        let config = Config::parse(&read_text(&shared.join("config"))?);

        let hash_bytes =
            if config.get("extensions", "objectformat") == Some("sha256") { 32 } else { 20 };
        let tracked =
            index::paths(&read_optional(&own.join("index"), MAX_INDEX_BYTES)?, hash_bytes)?;
        let ignores_case = config.get("core", "ignorecase") == Some("true");
        let repository = Arc::new(Repository { top: top.into(), tracked, ignores_case });

        let users = config.get("core", "excludesfile").map(|path| match path.strip_prefix("~/") {
            Some(rest) => {
                BaseDirs::new().map(|user| user.home_dir().join(rest)).unwrap_or_default()
            }
            None => top.join(path),
        });
        let files = users.or_else(gitconfig_excludes_path).into_iter();
        let mut rules = Self { repository, patterns: Vec::new(), is_ignored: false };
        for file in files.chain([shared.join("info/exclude"), top.join(".gitignore")]) {
            rules.add(top, &file)?;
        }
        Ok(rules)
    }

    /// The rules for a folder in this one.
    pub(super) fn enter(&self, folder: &Path) -> io::Result<Self> {
        if is_repository(folder) {
            return Self::for_repository(folder);
        }
        let mut rules = Self { is_ignored: self.ignores(folder, true), ..self.clone() };
        rules.add(folder, &folder.join(".gitignore")).map(|()| rules)
    }

    pub(super) fn leaves_out(&self, path: &Path, is_dir: bool) -> bool {
        self.ignores(path, is_dir) && !self.repository.tracks(path)
    }

    fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let mut matches = self.patterns.iter().rev().map(|it| it.matched(path, is_dir));
        self.is_ignored || matches.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }

    fn add(&mut self, folder: &Path, file: &Path) -> io::Result<()> {
        let text = read_text(file)?;
        if text.is_empty() {
            return Ok(());
        }
        // Its errors quote the pattern, and the file may lie outside the granted folder.
        let unusable = |_| io::Error::other("its ignore patterns are too many or too long");
        let mut builder = GitignoreBuilder::new(folder);
        builder.case_insensitive(self.repository.ignores_case).map_err(unusable)?;
        for line in text.lines() {
            // To git, a malformed pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
        self.patterns.push(Arc::new(builder.build().map_err(unusable)?));
        Ok(())
    }
}

impl Repository {
    /// Whether it tracks this file, or anything in this folder.
    fn tracks(&self, path: &Path) -> bool {
        let names = path.strip_prefix(&self.top).into_iter().flatten();
        let path = names.map(OsStr::as_encoded_bytes).collect::<Vec<_>>().join(&b'/');
        let folder = [&path, &b"/"[..]].concat();
        let next = self.tracked.range(folder.clone()..).next();
        self.tracked.contains(&path) || next.is_some_and(|next| next.starts_with(&folder))
    }
}

fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.is_file() || git.join("HEAD").is_file()
}
