//! The files that a copy takes, as they were when the build began.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    Recipe, Step,
    dockerignore::{DockerIgnore, glob, steps},
    recipe::unfit,
};
use crate::{Entry, EntryKind, Failure, FailureKind, HostFolder, MAX_ENTRIES, Result};

const MAX_BYTES: u64 = 1 << 30;
const MAX_VISITS: usize = 10 * MAX_ENTRIES;

/// What one copy takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bundle {
    /// Sorted by path.
    pub items: Vec<Item>,
    /// Holds their contents.
    pub spool: Spool,
}

/// A file, a folder or a link of the context.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// In the context, whose top is the empty path.
    pub path: String,
    /// Under the destination. Empty for a folder that the source names.
    pub landing: String,
    /// Its permissions.
    pub mode: u32,
    /// What it is.
    pub content: Content,
}

/// What an item is. A link is never followed.
#[derive(Clone, Debug)]
pub enum Content {
    /// A folder.
    Folder,
    /// A file: where it lies in the [`Spool`].
    File(std::ops::Range<u64>),
    /// A link, with its target.
    Link(String),
}

/// A temporary file with no name, which a build's bundles share.
#[derive(Clone, Debug)]
pub struct Spool(Arc<Mutex<File>>);

impl Spool {
    /// Reads a part of it. This blocks.
    pub fn read<T>(
        &self,
        part: &std::ops::Range<u64>,
        take: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(part.start))?;
        take(&mut (&mut *file).take(part.end - part.start))
    }
}

impl Bundle {
    /// Whether it is one file or link, which may then become the destination itself.
    pub fn is_single(&self) -> bool {
        matches!(self.items.as_slice(), [only] if !matches!(only.content, Content::Folder))
    }
}

impl Recipe {
    /// Reads the context, and gives each copy its bundle, by the step's index.
    ///
    /// All together hold at most 1 GiB and 100,000 entries.
    pub async fn bundles(&self) -> Result<BTreeMap<usize, Bundle>> {
        let mut copies = self.steps().iter().enumerate().filter_map(|(index, step)| match step {
            Step::Copy(copy) => Some((index, &copy.source)),
            _ => None,
        });
        let Some(first) = copies.next() else { return Ok(BTreeMap::new()) };
        let context =
            self.context.as_ref().ok_or_else(|| unfit("a copy needs a context folder"))?;
        let file =
            tempfile::tempfile().map_err(|error| Failure::file("a temporary file", &error))?;
        let spool = Spool(Arc::new(Mutex::new(file)));
        let dockerignore = DockerIgnore::of(context).await?;
        let mut packer = Packer { context, dockerignore, spool, bytes: 0, visits: 0, items: 0 };

        let mut bundles = BTreeMap::new();
        for (index, source) in [first].into_iter().chain(copies) {
            let items = packer.pack(source).await.map_err(|failure| {
                let message = format!("{}: {failure}", self.name_of(index));
                Failure::new(failure.kind(), failure.code().to_owned(), message)
            })?;
            bundles.insert(index, Bundle { items, spool: packer.spool.clone() });
        }
        Ok(bundles)
    }
}

struct Packer<'a> {
    context: &'a HostFolder,
    dockerignore: DockerIgnore,
    spool: Spool,
    bytes: u64,
    visits: usize,
    items: usize,
}

impl Packer<'_> {
    async fn pack(&mut self, source: &str) -> Result<Vec<Item>> {
        if source.starts_with('/') || steps(source).any(|step| step == "..") {
            let message =
                "a copy's source must be inside the build context, with no `..` and no leading `/`";
            return Err(Failure::invalid("folder.escape", message));
        }
        let mut items = BTreeMap::new();
        for top in self.matches(source).await? {
            let base =
                if top.kind == EntryKind::Dir { path_of(&top) } else { parent_of(path_of(&top)) }
                    .to_owned();
            let mut waiting = vec![top];
            while let Some(entry) = waiting.pop() {
                let (path, is_hidden) = (path_of(&entry), self.dockerignore.hides(path_of(&entry)));
                if items.contains_key(path) {
                    continue;
                }
                if entry.kind == EntryKind::Dir
                    && (!is_hidden || self.dockerignore.may_show_under(path))
                {
                    waiting.extend(self.list(path).await?);
                }
                if !is_hidden && let Some(content) = self.content(&entry).await? {
                    let landing =
                        path.strip_prefix(&base).unwrap_or(path).trim_start_matches('/').into();
                    items.insert(
                        path.to_owned(),
                        Item { path: path.into(), landing, mode: entry.mode, content },
                    );
                }
            }
        }
        if items.is_empty() {
            let message = "nothing in the build context matches; links are not followed, and .dockerignore applies";
            return Err(Failure::new(FailureKind::NotFound, "template.source", message));
        }
        Ok(items.into_values().collect())
    }

    /// A step of the pattern at a time, so that only the folders on its way are read.
    async fn matches(&mut self, source: &str) -> Result<Vec<Entry>> {
        let mut found = vec![self.context.top().await?];
        for step in steps(source) {
            let (pattern, goes_deep) = (glob(step)?, step == "**");
            let mut waiting = std::mem::take(&mut found);
            while let Some(entry) = waiting.pop() {
                let is_folder = entry.kind == EntryKind::Dir;
                let children =
                    if is_folder { self.list(path_of(&entry)).await? } else { Vec::new() };
                if goes_deep {
                    waiting.extend(children);
                    found.push(entry);
                } else {
                    let name =
                        |it: &Entry| path_of(it).rsplit('/').next().unwrap_or_default().to_owned();
                    found.extend(
                        children
                            .into_iter()
                            .filter(|it| name(it) == step || pattern.is_match(name(it))),
                    );
                }
            }
        }
        found.retain(|entry| !self.dockerignore.hides(path_of(entry)));
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    async fn list(&mut self, folder: &str) -> Result<Vec<Entry>> {
        let entries = self.context.list(&format!("./{folder}")).await?;
        self.visits += entries.len() + 1;
        if self.visits > MAX_VISITS { Err(too_large()) } else { Ok(entries) }
    }

    /// None for a socket, a FIFO or a device.
    async fn content(&mut self, entry: &Entry) -> Result<Option<Content>> {
        self.items += 1;
        if self.items > MAX_ENTRIES || self.bytes.saturating_add(entry.size) > MAX_BYTES {
            return Err(too_large());
        }
        Ok(match entry.kind {
            EntryKind::Dir => Some(Content::Folder),
            EntryKind::Symlink => entry.target.clone().map(Content::Link),
            EntryKind::File => {
                let (start, spool) = (self.bytes, Arc::clone(&self.spool.0));
                self.bytes += self.context.append(&entry.path, entry.size, spool).await?;
                Some(Content::File(start..self.bytes))
            }
            EntryKind::Other => None,
        })
    }
}

fn path_of(entry: &Entry) -> &str {
    entry.path.as_str().trim_start_matches('/')
}

fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn too_large() -> Failure {
    let message =
        "the copies take more than 1 GiB or 100,000 entries; leave some out in .dockerignore";
    Failure::new(FailureKind::Limit, "template.too-large", message)
}
