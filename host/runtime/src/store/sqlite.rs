//! A store in one SQLite file, which any number of processes may share.

use std::{
    fs::DirBuilder,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior::Immediate,
};
use sandplug_sandbox::{Failure, FailureKind, Home, Result, async_trait};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use super::{StateStore, StateWrite, Usage, Written};

const VERSION: u32 = 1;

/// `spaces` holds running totals, so that checking a quota never reads a whole space.
const SCHEMA: &str = "
    CREATE TABLE entries (
        space TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (space, key)
    ) STRICT;
    CREATE TABLE spaces (
        space TEXT PRIMARY KEY, keys INTEGER NOT NULL, bytes INTEGER NOT NULL
    ) STRICT, WITHOUT ROWID;
";

/// How long to wait for other processes' writes.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A [`StateStore`] in an SQLite file on a local disk. Clones share one connection.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    path: Arc<Path>,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl SqliteStore {
    /// The store in the file at `path`.
    ///
    /// Touches no disk until first used. It then makes the file and its folders, if they are
    /// missing, for this user alone.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into().into(), connection: Arc::default() }
    }

    /// The store that a host with this home has by default.
    pub fn in_home(home: &Home) -> Self {
        Self::at(home.state().join("state.sqlite"))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The names of all spaces, in order.
    pub(super) async fn spaces(&self) -> Result<Vec<String>> {
        let select = "SELECT space FROM spaces ORDER BY space";
        self.with(move |it| it.prepare(select)?.query_map((), |row| row.get(0))?.collect()).await
    }

    /// Does `work` on a thread that may block.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        // The thread holds the lock, so work whose caller gave up still ends before the next starts.
        let mut slot = Arc::clone(&self.connection).lock_owned().await;
        let path = Arc::clone(&self.path);
        let outcome = tokio::task::spawn_blocking(move || {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => slot.insert(open(&path)?),
            };
            Ok(work(connection)?)
        });
        outcome.await.unwrap_or(Err(Fault::Interrupted)).map_err(|fault| {
            tracing::warn!(path = %self.path.display(), ?fault, "the state store failed");
            fault.into()
        })
    }
}

#[async_trait]
impl StateStore for SqliteStore {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let (space, key) = (space.to_owned(), key.to_owned());
        self.with(move |connection| value_of(connection, &space, &key)).await
    }

    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>> {
        let (space, prefix) = (space.to_owned(), prefix.to_owned());
        self.with(move |connection| {
            connection
                .prepare("SELECT key FROM entries WHERE space = ?1 AND key >= ?2 ORDER BY key")?
                .query_map((&space, &prefix), |row| row.get::<_, String>(0))?
                .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(&prefix)))
                .collect()
        })
        .await
    }

    async fn write(&self, write: StateWrite<'_>) -> Result<Written> {
        let StateWrite { space, key, value, expected, max_keys, max_bytes } = write;
        let (space, key, value) = (space.to_owned(), key.to_owned(), value.map(Vec::from));
        let expected = expected.map(|expected| expected.map(Vec::from));
        self.with(move |connection| {
            let (value, expected) = (value.as_deref(), expected.as_ref().map(Option::as_deref));
            let (space, key) = (space.as_str(), key.as_str());
            commit(connection, &StateWrite { space, key, value, expected, max_keys, max_bytes })
        })
        .await
    }
}

fn value_of(connection: &Connection, space: &str, key: &str) -> rusqlite::Result<Option<Vec<u8>>> {
    let select = "SELECT value FROM entries WHERE space = ?1 AND key = ?2";
    connection.query_row(select, (space, key), |row| row.get(0)).optional()
}

fn usage_of(connection: &Connection, space: &str) -> rusqlite::Result<Usage> {
    let select = "SELECT keys, bytes FROM spaces WHERE space = ?1";
    let usage = connection.query_row(select, [space], |row| {
        let (keys, bytes): (i64, i64) = row.try_into()?;
        Ok(Usage { keys: keys.unsigned_abs(), bytes: bytes.unsigned_abs() })
    });
    Ok(usage.optional()?.unwrap_or_default())
}

fn commit(connection: &mut Connection, write: &StateWrite<'_>) -> rusqlite::Result<Written> {
    let StateWrite { space, key, value, .. } = *write;
    let change = connection.transaction_with_behavior(Immediate)?;
    let current = value_of(&change, space, key)?;
    let usage = match write.admit(current.as_deref(), usage_of(&change, space)?) {
        Ok(usage) => usage,
        Err(refusal) => return Ok(refusal),
    };
    match value {
        Some(value) => change.execute("REPLACE INTO entries VALUES (?, ?, ?)", (space, key, value)),
        None => change.execute("DELETE FROM entries WHERE space = ? AND key = ?", (space, key)),
    }?;
    match (usage.keys.cast_signed(), usage.bytes.cast_signed()) {
        (0, _) => change.execute("DELETE FROM spaces WHERE space = ?", [space]),
        (keys, bytes) => {
            change.execute("REPLACE INTO spaces VALUES (?, ?, ?)", (space, keys, bytes))
        }
    }?;
    change.commit()?;
    Ok(Written::Done)
}

fn open(path: &Path) -> Result<Connection, Fault> {
    // SQLite would read a relative path that starts with `file:` as a URI.
    let path = std::path::absolute(path)?;
    if !path.try_exists()? {
        create(&path)?;
    }
    connect(&path)
}

/// Prepares the file under another name, since SQLite fails one of two processes that race to
/// turn on its write-ahead log.
fn create(path: &Path) -> Result<(), Fault> {
    let folder = path.parent().unwrap_or(path);
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;

    // Only its owner can read a temporary file, and SQLite gives its logs the same mode.
    let draft = NamedTempFile::new_in(folder)?.into_temp_path();
    connect(&draft)?.pragma_update(None, "journal_mode", "wal")?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "synchronous", "full")?;

    let setup = connection.transaction_with_behavior(Immediate)?;
    match setup.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => {
            setup.execute_batch(SCHEMA)?;
            setup.pragma_update(None, "user_version", VERSION)?;
        }
        VERSION => {}
        later => return Err(Fault::Version(later)),
    }
    setup.commit()?;
    Ok(connection)
}

/// A failure in full, which may name paths of the host.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has version {0}, but this host reads only {VERSION}; upgrade the host")]
    Version(u32),
    #[error("the host is shutting down")]
    Interrupted,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        use FailureKind::{Failed, Limit, Unavailable};

        let (kind, code, reason) = match fault {
            Fault::Version(_) => (Failed, "state.version", fault.to_string()),
            Fault::Interrupted => (Unavailable, "state.store", fault.to_string()),
            Fault::Io(error) => {
                (Failed, "state.store", format!("{}; check its folder", error.kind()))
            }
            Fault::Sqlite(error) => {
                let (kind, reason) = match error.sqlite_error_code() {
                    Some(ErrorCode::DatabaseBusy) => {
                        (Unavailable, "another process keeps it locked; try again")
                    }
                    Some(ErrorCode::DiskFull) => (Limit, "its disk is full; free some space"),
                    Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                        (Failed, "its file is damaged; restore it, or move it away to start afresh")
                    }
                    _ => (Failed, "its file can't be read or written; check its permissions"),
                };
                (kind, "state.store", reason.into())
            }
        };
        Self::new(kind, code, format!("the host's state store can't be used: {reason}"))
    }
}
