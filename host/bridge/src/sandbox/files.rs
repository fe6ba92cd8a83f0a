//! Files, streams of them, and copies between the host and a sandbox.

use std::{
    io,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use sandplug::sandbox::{
    ByteStream, Bytes, Change, ChangeKind, ChangeStream, Copied, CopyOptions, Entry, EntryKind,
    Failure, Files, HostFolder, Result, SandboxPath,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{provider::open_folder, unix_millis};
use crate::{
    event::{Answer, Event, Fault, Outcome},
    handle::Object,
    request::Call,
};

const DEFAULT_MAX_READ_BYTES: usize = 256 << 20;
const DEFAULT_MAX_MATCHES: usize = 1000;
/// A write above this goes as a stream, in pieces of it.
const PIECE_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Operation {
    Read {
        path: String,
        max_bytes: Option<usize>,
    },
    /// For a language that must copy what it gets, so that the file is in memory only once. It
    /// comes as `output` events for `stdout`, which need no answer.
    ReadPieces {
        path: String,
        max_bytes: Option<usize>,
    },
    /// Its content is the file's.
    Write {
        path: String,
    },
    ReadStream {
        path: String,
    },
    WriteStream {
        path: String,
    },
    Watch {
        path: String,
        recursive: Option<bool>,
    },
    Stat {
        path: String,
    },
    Exists {
        path: String,
    },
    List {
        path: String,
        depth: Option<u32>,
    },
    MakeDir {
        path: String,
    },
    Rename {
        path: String,
        destination: String,
    },
    Remove {
        path: String,
        recursive: Option<bool>,
    },
    Chmod {
        path: String,
        mode: u32,
    },
    Symlink {
        path: String,
        target: String,
    },
    FindText {
        path: String,
        text: String,
        max_matches: Option<usize>,
    },
    FindNames {
        path: String,
        pattern: String,
    },
    ReplaceText {
        path: String,
        old: String,
        new: String,
    },
    CopyIn {
        host_path: PathBuf,
        path: String,
        exclude: Option<Vec<String>>,
    },
    CopyOut {
        path: String,
        host_path: PathBuf,
        exclude: Option<Vec<String>>,
    },
}

/// What a language asks of a stream. A reader and a watch take `next`, and a writer the rest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StreamOperation {
    /// Gives a chunk as its content, or a change as its value. At the end it gives neither.
    Next,
    Write,
    /// Makes what was written the file's content, and gives its size.
    Finish,
    /// Ends any stream. A file that was not finished keeps its old content.
    Close,
}

/// Nothing once it has been closed.
pub(crate) struct OpenStream {
    stream: Mutex<Option<Stream>>,
    /// Ends a wait for the next change, which holds the lock.
    closed: CancellationToken,
}

enum Stream {
    Reader(ByteStream),
    Watch(ChangeStream),
    /// `None` ends the content. A sender that is merely dropped fails the write.
    Writer(mpsc::Sender<Option<Bytes>>, AbortOnDropHandle<Result<u64>>),
}

pub(super) async fn perform(
    files: Arc<dyn Files>,
    operation: Operation,
    call: &Call<'_>,
) -> Outcome {
    use Operation as Op;
    let at = |path: String| SandboxPath::parse(&path);
    Ok(match operation {
        Op::Read { path, max_bytes } => {
            let max_bytes = max_bytes.unwrap_or(DEFAULT_MAX_READ_BYTES);
            Answer::with_contents(Value::Null, [files.read(&at(path)?, max_bytes).await?])
        }
        Op::ReadPieces { path, max_bytes } => {
            let max_bytes = max_bytes.unwrap_or(DEFAULT_MAX_READ_BYTES);
            read_pieces(&*files, &at(path)?, max_bytes, call).await?.into()
        }
        Op::Write { path } => {
            write(&*files, &at(path)?, call.content.clone().unwrap_or_default()).await?.into()
        }
        Op::ReadStream { path } => opened(Stream::Reader(files.read_stream(&at(path)?).await?)),
        Op::WriteStream { path } => opened(writer(files, at(path)?)),
        Op::Watch { path, recursive } => {
            opened(Stream::Watch(files.watch(&at(path)?, recursive == Some(true)).await?))
        }
        Op::Stat { path } => describe(&files.stat(&at(path)?).await?).into(),
        Op::Exists { path } => json!(files.exists(&at(path)?).await?).into(),
        Op::List { path, depth } => files
            .list(&at(path)?, depth.unwrap_or(1))
            .await?
            .iter()
            .map(describe)
            .collect::<Value>()
            .into(),
        Op::MakeDir { path } => files.make_dir(&at(path)?).await?.into(),
        Op::Rename { path, destination } => {
            files.rename(&at(path)?, &at(destination)?).await?.into()
        }
        Op::Remove { path, recursive } => {
            files.remove(&at(path)?, recursive == Some(true)).await?.into()
        }
        Op::Chmod { path, mode } => files.chmod(&at(path)?, mode).await?.into(),
        Op::Symlink { path, target } => files.symlink(&at(path)?, &target).await?.into(),
        Op::FindText { path, text, max_matches } => {
            let found = files
                .find_text(&at(path)?, &text, max_matches.unwrap_or(DEFAULT_MAX_MATCHES))
                .await?;
            let found = found.iter().map(
                |it| json!({ "path": it.path.as_str(), "line": it.line, "content": it.content }),
            );
            found.collect::<Value>().into()
        }
        Op::FindNames { path, pattern } => files
            .find_names(&at(path)?, &pattern)
            .await?
            .iter()
            .map(SandboxPath::as_str)
            .collect::<Value>()
            .into(),
        Op::ReplaceText { path, old, new } => files
            .replace_text(&[at(path)?], &old, &new)
            .await?
            .into_iter()
            .collect::<Result<()>>()?
            .into(),
        Op::CopyIn { host_path, path, exclude } => {
            // The embedder has named it, so a link to it is followed.
            let real =
                host_path.canonicalize().map_err(|it| Failure::file(host_path.display(), &it))?;
            let (folder, name) = split(&real, 0)?;
            copied(folder.copy_to_sandbox(&name, &*files, &at(path)?, &excluding(exclude)).await?)
        }
        Op::CopyOut { path, host_path, exclude } => {
            let (folder, name) = split(&host_path, u64::MAX)?;
            copied(folder.copy_from_sandbox(&*files, &at(path)?, &name, &excluding(exclude)).await?)
        }
    })
}

async fn read_pieces(
    files: &dyn Files,
    path: &SandboxPath,
    max_bytes: usize,
    call: &Call<'_>,
) -> Result<()> {
    let (mut chunks, mut size) = (files.read_stream(path).await?, 0);
    while let Some(chunk) = chunks.try_next().await? {
        size += chunk.len();
        if size > max_bytes {
            let reason = format!("larger than {max_bytes} bytes; read it as a stream");
            return Err(Failure::file(path, &io::Error::new(io::ErrorKind::FileTooLarge, reason)));
        }
        (call.listener)(Event::output("stdout", chunk, None));
    }
    Ok(())
}

async fn write(files: &dyn Files, path: &SandboxPath, content: Bytes) -> Result<()> {
    if content.len() <= PIECE_BYTES {
        return files.write(path, content).await;
    }
    // So that a cancel is heard between pieces.
    let starts = (0..content.len()).step_by(PIECE_BYTES);
    let pieces = starts.map(move |at| Ok(content.slice(at..content.len().min(at + PIECE_BYTES))));
    files.write_stream(path, stream::iter(pieces).boxed()).await.map(drop)
}

fn writer(files: Arc<dyn Files>, path: SandboxPath) -> Stream {
    let (sender, pieces) = mpsc::channel::<Option<Bytes>>(1);
    let content = stream::try_unfold(pieces, |mut pieces| async {
        let abandoned = || Failure::invalid("stream.closed", "the stream was not finished");
        Ok(pieces.recv().await.ok_or_else(abandoned)?.map(|piece| (piece, pieces)))
    });
    let writing = tokio::spawn(async move { files.write_stream(&path, content.boxed()).await });
    Stream::Writer(sender, AbortOnDropHandle::new(writing))
}

fn opened(stream: Stream) -> Answer {
    let (stream, closed) = (Mutex::new(Some(stream)), CancellationToken::new());
    Answer::made(Value::Null, Object::Stream(OpenStream { stream, closed }))
}

impl OpenStream {
    pub(crate) async fn perform(&self, operation: StreamOperation, call: &Call<'_>) -> Outcome {
        use StreamOperation::{Close, Finish, Next, Write};
        if let Close = operation {
            self.closed.cancel();
        }
        let mut open = self.stream.lock().await;
        let (sender, piece) = match (&operation, &mut *open) {
            (Next, Some(Stream::Reader(chunks))) => {
                return Ok(Answer::with_contents(Value::Null, chunks.try_next().await?));
            }
            (Next, Some(Stream::Watch(changes))) => {
                let change = self.closed.run_until_cancelled(changes.next()).await.flatten();
                let describe =
                    |it: Change| json!({ "kind": change_name(it.kind), "path": it.path });
                return Ok(json!(change.transpose()?.map(describe)).into());
            }
            (Write, Some(Stream::Writer(sender, _))) => {
                (sender, Some(call.content.clone().unwrap_or_default()))
            }
            (Finish, Some(Stream::Writer(sender, _))) => (sender, None),
            (Close, _) => {
                if let Some(Stream::Writer(sender, writing)) = open.take() {
                    // It removes its draft as it fails.
                    drop(sender);
                    let _ = writing.await;
                }
                return Ok(().into());
            }
            _ => return Err(Fault::usage("the stream has been closed; open it again")),
        };
        if sender.send(piece).await.is_ok() && matches!(operation, Write) {
            return Ok(().into());
        }
        // It has all of the content, or has failed early.
        let Some(Stream::Writer(_sender, writing)) = open.take() else { return Ok(().into()) };
        Ok(json!(writing.await.map_err(|_| Fault::cancelled())??).into())
    }
}

/// A folder that a copy can't leave, and the path in it. A folder that exists is its own.
fn split(path: &Path, max_written: u64) -> Result<(HostFolder, String)> {
    let whole = path::absolute(path).map_err(|error| Failure::file(path.display(), &error))?;
    let folder = whole.ancestors().find(|folder| folder.is_dir()).unwrap_or(&whole);
    let inside = whole.strip_prefix(folder).unwrap_or(&whole).iter();
    let inside: Vec<_> = inside.map(|name| name.to_string_lossy()).collect();
    let inside = if inside.is_empty() { ".".into() } else { inside.join("/") };
    Ok((open_folder(folder, max_written)?, inside))
}

fn excluding(patterns: Option<Vec<String>>) -> CopyOptions {
    let mut options = CopyOptions::default();
    options.exclude = patterns.unwrap_or_default();
    options
}

fn copied(Copied { files, bytes }: Copied) -> Answer {
    json!({ "files": files, "bytes": bytes }).into()
}

fn describe(entry: &Entry) -> Value {
    let kind = match entry.kind {
        EntryKind::File => "file",
        EntryKind::Dir => "dir",
        EntryKind::Symlink => "symlink",
        EntryKind::Other => "other",
    };
    json!({
        "path": entry.path.as_str(),
        "kind": kind,
        "size": entry.size,
        "mode": entry.mode,
        "modifiedAt": unix_millis(entry.modified_at),
        "target": entry.target,
    })
}

fn change_name(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Created => "created",
        ChangeKind::Written => "written",
        ChangeKind::Removed => "removed",
        ChangeKind::Renamed => "renamed",
        ChangeKind::Attributes => "attributes",
        ChangeKind::Overflow => "overflow",
    }
}
