//! The steps that add files.

use std::{io, ops::Range};

use futures::{StreamExt, stream};

use crate::{
    ByteStream, Command, EntryKind, Failure, Files, Result, Sandbox, SandboxPath,
    templates::{Bundle, Content, CopyStep, Spool},
};

const PIECE_BYTES: usize = 1 << 20;
/// A build may give `chown` this many paths at once.
const PATHS_AT_ONCE: usize = 100;

/// One that is new belongs to `owner`, wherever it lies.
pub(super) async fn make_workdir(
    sandbox: &dyn Sandbox,
    path: &SandboxPath,
    owner: &str,
) -> Result<()> {
    let files = sandbox.files(Some("root"))?;
    let new = missing_folders(&*files, path).await?;
    files.make_dir(path).await?;
    give(sandbox, &new, owner).await
}

pub(super) async fn copy(sandbox: &dyn Sandbox, step: &CopyStep, bundle: &Bundle) -> Result<()> {
    let files = sandbox.files(Some("root"))?;
    let destination = SandboxPath::parse(&step.destination)?;
    let is_folder = step.destination.ends_with('/')
        || !bundle.is_single()
        || files.stat(&destination).await.is_ok_and(|entry| entry.kind == EntryKind::Dir);
    let (mut folders, mut modes) = (Vec::new(), Vec::new());
    let mut new = missing_folders(&*files, &destination).await?;
    for item in &bundle.items {
        let path = if is_folder {
            destination.join(&format!("./{}", item.landing))?
        } else {
            destination.clone()
        };
        new.extend((!item.landing.is_empty()).then(|| path.clone()));
        let mode = step.mode.unwrap_or(item.mode);
        match &item.content {
            Content::Folder => {
                files.make_dir(&path).await?;
                folders.extend((!item.landing.is_empty()).then_some((path, mode)));
            }
            Content::File(part) => {
                files.write_stream(&path, pieces(bundle.spool.clone(), part.clone())).await?;
                modes.push((path, mode));
            }
            Content::Link(target) => {
                if files.exists(&path).await? {
                    files.remove(&path, false).await?;
                }
                files.symlink(&path, target).await?;
            }
        }
    }
    give(sandbox, &new, &step.owner).await?;
    // Last, since a new owner clears the setuid bit, and a folder may be read-only.
    for (path, mode) in modes.into_iter().chain(folders.into_iter().rev()) {
        files.chmod(&path, mode).await?;
    }
    Ok(())
}

async fn missing_folders(files: &dyn Files, path: &SandboxPath) -> Result<Vec<SandboxPath>> {
    let mut missing = Vec::new();
    let mut next = Some(path.clone());
    while let Some(path) = next
        && !files.exists(&path).await?
    {
        next = path.parent();
        missing.push(path);
    }
    Ok(missing)
}

/// Makes what `root` has written `owner`'s. In a sandbox with one uid, that changes nothing.
async fn give(sandbox: &dyn Sandbox, paths: &[SandboxPath], owner: &str) -> Result<()> {
    // With one uid, the map is one line with a count of 1. Without a group, it is the owner's own.
    const SCRIPT: &str = r#"{ read -r _ _ n && [ $n = 1 ] && ! read -r _; } < /proc/self/uid_map &&
        exit 0
        case $1 in *:*) to=$1 ;; *) to=$1:$(id -g -- "$1" 2> /dev/null || echo "$1") ;; esac
        shift; exec chown -h -- "$to" "$@""#;
    for paths in paths.chunks(PATHS_AT_ONCE).filter(|_| owner != "root") {
        let argv = ["sh", "-c", SCRIPT, "sh", owner]
            .into_iter()
            .chain(paths.iter().map(SandboxPath::as_str));
        let output = sandbox.processes()?.run(&Command::new(argv).user("root")).await?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Failure::invalid("user.unknown", format!("{:.500}", said.trim())));
        }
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
