//! Folders of small JSON files in the home, which any process of the user can read and replace.
//!
//! Root in a container can write all of its files, so nothing that binds a sandbox is kept there.

use std::{
    fmt::Display,
    fs::{self, File, TryLockError},
    io::{self, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use sandplug_sandbox::{Failure, FailureKind, Home, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

const VERSION: u32 = 1;
const MAX_KEY_BYTES: usize = 100;
/// A draft's name is its entry's key, a dot, this, and random letters.
const DRAFT: &str = "draft-";

pub(crate) struct Store<T> {
    folder: PathBuf,
    content: PhantomData<fn() -> T>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

/// The right to change one entry, and what it stands for in the engine. It ends with its process.
pub(crate) struct Turn<T> {
    path: PathBuf,
    lock: File,
    content: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned + 'static> Store<T> {
    pub(crate) fn new(home: &Home, name: &str) -> Self {
        Self { folder: root(home).join(name), content: PhantomData }
    }

    /// Nothing also for text that could not be a key.
    pub(crate) fn read(&self, key: &str) -> Result<Option<T>> {
        let Some(path) = self.path(key) else { return Ok(None) };
        let Some(text) = unless_missing(fs::read(path))? else { return Ok(None) };
        match serde_json::from_slice(&text) {
            Ok(Versioned { version: VERSION, content }) => Ok(Some(content)),
            _ => Err(unusable(format!("`{key}` is damaged, or from a later version of Sandplug"))),
        }
    }

    /// In the order of their keys. One that can't be read must not hide the others.
    pub(crate) fn all(&self) -> Result<Vec<(String, T)>> {
        let keys = names_in(&self.folder)?.filter_map(|it| Some(it.strip_suffix(".json")?.into()));
        let mut keys: Vec<String> = keys.collect();
        keys.sort();
        Ok(keys.into_iter().filter_map(|key| self.read(&key).ok()?.map(|it| (key, it))).collect())
    }

    pub(crate) async fn take_turn(&self, key: &str) -> Result<Turn<T>> {
        let path = self.path(key).ok_or_else(|| unusable("a name is not valid"))?;
        let locking = spawn_blocking(move || {
            loop {
                if let Some(turn) = Turn::take(path.clone(), |file| file.lock().map(|()| true))? {
                    return Ok(turn);
                }
            }
        });
        locking.await.map_err(io::Error::from).flatten().map_err(unusable)
    }

    /// Nothing while another has it.
    pub(crate) fn try_turn(&self, key: &str) -> Option<Turn<T>> {
        let try_lock = |file: &File| match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            locked => locked.map(|()| true).map_err(io::Error::from),
        };
        Turn::take(self.path(key)?, try_lock).ok()?
    }

    /// Where an entry keeps files of its own, once [`Turn::create_folder`] has made that.
    pub(crate) fn folder_of(&self, key: &str) -> PathBuf {
        self.folder.join(key)
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        let is_fit = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        let is_key = (1..=MAX_KEY_BYTES).contains(&key.len()) && key.bytes().all(is_fit);
        is_key.then(|| self.folder.join(format!("{key}.json")))
    }
}

impl<T: Serialize> Turn<T> {
    fn take(path: PathBuf, lock: impl Fn(&File) -> io::Result<bool>) -> io::Result<Option<Self>> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut options = File::options();
        let file =
            options.read(true).append(true).create(true).open(path.with_extension("lock"))?;
        // One that is not empty has been removed, and a new one may be in its place.
        let is_ours = lock(&file)? && file.metadata()?.len() == 0;
        Ok(is_ours.then(|| Self { path, lock: file, content: PhantomData }))
    }

    /// Readers see the old content or the new, also after a power cut.
    pub(crate) async fn write(&self, content: &T) -> Result<()> {
        let text =
            serde_json::to_vec(&Versioned { version: VERSION, content }).map_err(unusable)?;
        let folder = self.path.with_file_name("");
        let prefix = self.path.with_extension(DRAFT).file_name().unwrap_or_default().to_owned();
        let drafting = spawn_blocking(move || {
            let mut draft = NamedTempFile::with_prefix_in(prefix, folder)?;
            draft.write_all(&text)?;
            draft.as_file().sync_data().map(|()| draft)
        });
        let draft = drafting.await.map_err(io::Error::from).flatten().map_err(unusable)?;
        // Not on that thread, which would go on after a cancel has ended the turn.
        draft.persist(&self.path).map_err(|it| unusable(it.error))?;
        // Windows can't open a folder, and needs no sync of it.
        File::open(self.path.with_file_name(""))
            .map_or(Ok(()), |it| it.sync_all())
            .map_err(unusable)
    }

    pub(crate) fn create_folder(&self) -> Result<()> {
        let folder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(folder, 0o700);
        folder.create(self.path.with_extension("")).map_err(unusable)
    }

    pub(crate) fn remove(self) -> Result<()> {
        let remove_folder = || fs::remove_dir_all(self.path.with_extension(""));
        // Another host may have added a file meanwhile.
        unless_missing(remove_folder().or_else(|_| remove_folder()))?;
        unless_missing(fs::remove_file(&self.path)).map(drop)
    }
}

impl<T> Drop for Turn<T> {
    fn drop(&mut self) {
        if !self.path.exists() && fs::remove_file(self.path.with_extension("lock")).is_ok() {
            let _ = self.lock.write_all(b"removed");
        }
    }
}

/// Removes the drafts and the locks that killed hosts have left, in every store. Blocks.
pub(crate) fn remove_remains(home: &Home) {
    for name in names_in(&root(home)).into_iter().flatten() {
        let store = Store::<()>::new(home, &name);
        for file in names_in(&store.folder).into_iter().flatten() {
            let Some((key, kind)) = file.split_once('.') else { continue };
            let is_spare_lock = kind == "lock" && store.path(key).is_some_and(|it| !it.exists());
            // The end of a turn removes the lock of an entry that does not exist.
            if is_spare_lock {
                drop(store.try_turn(key));
            } else if kind.starts_with(DRAFT)
                && let Some(_turn) = store.try_turn(key)
            {
                let _ = fs::remove_file(store.folder.join(&file));
            }
        }
    }
}

pub(crate) fn root(home: &Home) -> PathBuf {
    home.state().join("docker")
}

fn names_in(folder: &Path) -> Result<impl Iterator<Item = String> + use<>> {
    let files = unless_missing(fs::read_dir(folder))?.into_iter().flatten().flatten();
    Ok(files.filter_map(|it| it.file_name().into_string().ok()))
}

/// Hex digits that nobody can guess.
pub(crate) fn random<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(unusable)?;
    Ok(hex::encode(bytes))
}

fn unless_missing<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    sandplug_sandbox::unless_missing(outcome).map_err(unusable)
}

pub(crate) fn unusable(cause: impl Display) -> Failure {
    let message = format!("cannot use the records of containers under SANDPLUG_HOME: {cause}");
    Failure::new(FailureKind::Failed, "docker.state", message)
}
