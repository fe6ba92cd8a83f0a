//! A sandbox's files as a test dictates them, lies included, and a host to copy them to.

use std::{fs, path::PathBuf, sync::Mutex, time::UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use sandplug_sandbox::{
    ByteStream, Bytes, Entry, EntryKind, Files, HostFolder, NewFile, Result, SandboxPath,
    async_trait,
};
use tempfile::TempDir;

pub(crate) fn path(text: &str) -> SandboxPath {
    SandboxPath::parse(text).unwrap()
}

/// The granted `folder`, beside `outside/secret`.
pub(crate) struct Host {
    root: TempDir,
    pub(crate) folder: HostFolder,
}

impl Host {
    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        for name in ["folder", "outside"] {
            fs::create_dir(root.path().join(name)).unwrap();
        }
        fs::write(root.path().join("outside/secret"), "secret").unwrap();
        Self { folder: HostFolder::open(&root.path().join("folder"), 100).unwrap(), root }
    }

    pub(crate) fn at(&self, name: &str) -> PathBuf {
        self.root.path().join("folder").join(name)
    }

    pub(crate) fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.at(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub(crate) fn assert_outside_is_untouched(&self) {
        assert_eq!(self.names(".."), ["folder", "outside"]);
        assert_eq!(self.names("../outside"), ["secret"]);
        assert_eq!(fs::read(self.at("../outside/secret")).unwrap(), b"secret");
    }
}

#[derive(Default)]
pub(crate) struct Scripted {
    /// Each entry, with the folder whose listing holds it.
    pub(crate) entries: Vec<(SandboxPath, Entry)>,
    pub(crate) calls: Mutex<Vec<String>>,
    pub(crate) written: Mutex<Vec<NewFile>>,
}

impl Scripted {
    /// The tree `/t`, from lines such as `dir/`, `file` and `link -> target`.
    ///
    /// Files claim one byte and hold three. `endless` never ends, and `stalled` never goes on.
    pub(crate) fn tree(lines: &[&str]) -> Self {
        let entries = lines.iter().map(|line| {
            let (name, kind, target) = match line.split_once(" -> ") {
                Some((name, target)) => (name, EntryKind::Symlink, Some(target.into())),
                None if line.ends_with('/') => (*line, EntryKind::Dir, None),
                None => (*line, EntryKind::File, None),
            };
            let mut entry = Entry::new(path("/t").join(name).unwrap(), kind, 1, 0o6755, UNIX_EPOCH);
            entry.target = target;
            (entry.path.parent().unwrap(), entry)
        });
        Self { entries: entries.collect(), ..Self::default() }
    }

    fn note(&self, call: String) {
        self.calls.lock().unwrap().push(call);
    }
}

#[async_trait]
impl Files for Scripted {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        let content = stream::iter([Ok(Bytes::from("new"))]);
        Ok(match path.name() {
            "endless" => content.cycle().boxed(),
            "stalled" => content.chain(stream::pending()).boxed(),
            _ => content.boxed(),
        })
    }
    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        Ok(Entry::new(path.clone(), EntryKind::Dir, 0, 0o755, UNIX_EPOCH))
    }
    async fn list(&self, path: &SandboxPath, _: u32) -> Result<Vec<Entry>> {
        self.note(format!("list {path}"));
        let inside = self.entries.iter().filter(|(folder, _)| folder == path);
        Ok(inside.map(|(_, entry)| entry.clone()).collect())
    }
    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        self.note(format!("stream {path}"));
        Ok(content.try_collect::<Vec<_>>().await?.concat().len() as u64)
    }
    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        self.note(format!("batch {}", files.len()));
        self.written.lock().unwrap().extend(files.clone());
        files.iter().map(|_| Ok(())).collect()
    }
    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        self.note(format!("mkdir {path}"));
        Ok(())
    }
    async fn chmod(&self, path: &SandboxPath, _: u32) -> Result<()> {
        self.note(format!("chmod {path}"));
        Ok(())
    }
    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()> {
        self.note(format!("link {path} {target}"));
        Ok(())
    }
    async fn rename(&self, _: &SandboxPath, _: &SandboxPath) -> Result<()> {
        unreachable!()
    }
    async fn remove(&self, _: &SandboxPath, _: bool) -> Result<()> {
        unreachable!()
    }
}
