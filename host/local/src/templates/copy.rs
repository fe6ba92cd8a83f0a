//! A copy step. All of a local sandbox's users are one on the host, so files have no owner to set.

use std::{io, ops::Range};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    ByteStream, EntryKind, Failure, Files, Result, SandboxPath,
    templates::{Bundle, Content, CopyStep, Spool},
};

const PIECE_BYTES: usize = 1 << 20;

pub(super) async fn copy(files: &dyn Files, step: &CopyStep, bundle: &Bundle) -> Result<()> {
    let destination = SandboxPath::parse(&step.destination)?;
    let is_folder = step.destination.ends_with('/')
        || !bundle.is_single()
        || files.stat(&destination).await.is_ok_and(|entry| entry.kind == EntryKind::Dir);
    let mut folders = Vec::new();
    for item in &bundle.items {
        let path = if is_folder {
            destination.join(&format!("./{}", item.landing))?
        } else {
            destination.clone()
        };
        let mode = step.mode.unwrap_or(item.mode);
        match &item.content {
            Content::Folder => {
                files.make_dir(&path).await?;
                folders.extend((!item.landing.is_empty()).then_some((path, mode)));
            }
            Content::File(part) => {
                files.write_stream(&path, pieces(bundle.spool.clone(), part.clone())).await?;
                files.chmod(&path, mode).await?;
            }
            Content::Link(target) => {
                if files.exists(&path).await? {
                    files.remove(&path, false).await?;
                }
                files.symlink(&path, target).await?;
            }
        }
    }
    // Last, as one may be read-only.
    for (path, mode) in folders.into_iter().rev() {
        files.chmod(&path, mode).await?;
    }
    Ok(())
}

fn pieces(spool: Spool, part: Range<u64>) -> ByteStream {
    let read = move |start: u64| {
        let (spool, piece) = (spool.clone(), start..part.end.min(start + PIECE_BYTES as u64));
        async move {
            let mut bytes = Vec::new();
            let reading = tokio::task::spawn_blocking(move || {
                spool.read(&piece, |it| it.read_to_end(&mut bytes)).and(Ok(bytes))
            });
            let read = reading.await.map_err(io::Error::other).flatten();
            read.map(Into::into).map_err(|error| Failure::file("the context", &error))
        }
    };
    stream::iter((part.start..part.end).step_by(PIECE_BYTES)).then(read).boxed()
}
