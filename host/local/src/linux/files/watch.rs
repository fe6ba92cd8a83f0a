//! Watches a folder with inotify, on a thread that lasts as long as the watch.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io::{self, PipeReader},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use futures::{StreamExt, stream};
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{
        Dir, FileType,
        inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    },
    io::{Errno, retry_on_intr},
};
use sandplug_sandbox::{Change, ChangeKind, ChangeStream, Failure, Result, SandboxPath, is_draft};
use tokio::sync::mpsc;

use super::{
    listing::is_closed,
    root::{Root, open_below},
};
use crate::platform::{erase::path_of, link::Lease};

/// Past this the thread waits, and the kernel's own queue fills and then overflows.
const QUEUED_CHANGES: usize = 1024;
const MAX_FOLDERS: usize = 20_000;

const KINDS: [(ReadFlags, ChangeKind); 6] = [
    (ReadFlags::CREATE, ChangeKind::Created),
    (ReadFlags::MOVED_TO, ChangeKind::Created),
    (ReadFlags::MODIFY, ChangeKind::Written),
    (ReadFlags::DELETE, ChangeKind::Removed),
    (ReadFlags::MOVED_FROM, ChangeKind::Renamed),
    (ReadFlags::ATTRIB, ChangeKind::Attributes),
];

struct Watcher {
    inotify: Arc<OwnedFd>,
    top: OwnedFd,
    recursive: bool,
    /// The path of each watched folder, relative to the top.
    folders: HashMap<i32, PathBuf>,
    changes: mpsc::Sender<Result<Change>>,
}

pub(super) fn start(
    root: &Root,
    path: &SandboxPath,
    recursive: bool,
    lease: Option<Arc<Lease>>,
) -> io::Result<ChangeStream> {
    let (changes, receiver) = mpsc::channel(QUEUED_CHANGES);
    let mut watcher = Watcher {
        top: root.find_folder(path)?,
        inotify: Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        recursive,
        folders: HashMap::new(),
        changes,
    };
    watcher.add(Path::new(""), false)?;

    let (dropped, held) = io::pipe()?;
    let (path, link) = (path.clone(), lease.as_ref().map(|lease| lease.link.clone()));
    // A new thread takes its identity from this one, so it has no more power than the sandbox.
    thread::Builder::new().name("sandplug-watch".into()).spawn(move || {
        if let Err(error) = watcher.run(lease.as_deref(), &dropped) {
            let _ = watcher.changes.blocking_send(Err(Failure::file(&path, &error)));
        }
    })?;
    let changes = stream::unfold(Some((receiver, held, link)), |state| async {
        let (mut receiver, held, link) = state?;
        let change = match receiver.recv().await {
            Some(change) => change,
            None => Err(link.as_ref()?.interruption().await),
        };
        let next = change.is_ok().then_some((receiver, held, link));
        Some((change, next))
    });
    Ok(changes.boxed())
}

impl Watcher {
    /// Returns when the lease ends, or the stream is dropped.
    fn run(&mut self, lease: Option<&Lease>, dropped: &PipeReader) -> io::Result<()> {
        let inotify = Arc::clone(&self.inotify);
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let mut events = inotify::Reader::new(&inotify, &mut buffer);
        while !self.changes.is_closed() {
            match events.next() {
                Ok(event) => {
                    let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                    self.handle(event.wd(), event.events(), name)?;
                }
                Err(Errno::AGAIN) => {
                    let mut fds = vec![
                        PollFd::new(&inotify, PollFlags::IN),
                        PollFd::new(dropped, PollFlags::IN),
                    ];
                    fds.extend(lease.map(|lease| PollFd::new(&lease.connection, PollFlags::IN)));
                    retry_on_intr(|| poll(&mut fds, None))?;
                    if fds.iter().skip(1).any(|end| !end.revents().is_empty()) {
                        break;
                    }
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    fn handle(&mut self, watch: i32, flags: ReadFlags, name: Option<&OsStr>) -> io::Result<()> {
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            // New folders may be among what was lost.
            self.add(Path::new(""), false)?;
            self.report(ChangeKind::Overflow, Path::new(""));
        } else if flags.contains(ReadFlags::IGNORED) {
            self.folders.remove(&watch);
        }
        let kind = KINDS.iter().find(|(flag, _)| flags.contains(*flag));
        let (Some(&(_, kind)), Some(folder), Some(name)) = (kind, self.folders.get(&watch), name)
        else {
            return Ok(());
        };
        let path = folder.join(name);
        self.report(kind, &path);
        match (kind, self.recursive && flags.contains(ReadFlags::ISDIR)) {
            (ChangeKind::Created, true) => self.add(&path, true)?,
            (ChangeKind::Renamed, true) => {
                for (watch, _) in self.folders.extract_if(|_, folder| folder.starts_with(&path)) {
                    // It fails only if the folder has gone, and its watch with it.
                    let _ = inotify::remove_watch(&self.inotify, watch);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Watches a folder. If it is `new`, what got there before the watch is reported.
    fn add(&mut self, path: &Path, new: bool) -> io::Result<()> {
        let wanted = KINDS.iter().map(|(flag, _)| WatchFlags::from_bits_retain(flag.bits()));
        let wanted = wanted.collect::<WatchFlags>() | WatchFlags::EXCL_UNLINK;
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let folder = match open_below(&self.top, &path) {
                Err(error) if is_closed(&error) && !self.folders.is_empty() => continue,
                opened => opened?,
            };
            if self.folders.len() + pending.len() > MAX_FOLDERS {
                let reason = format!("more than {MAX_FOLDERS} folders; watch a subfolder");
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
            }
            let watch = inotify::add_watch(&self.inotify, path_of(&folder), wanted)?;
            self.folders.insert(watch, path.clone());
            if !self.recursive {
                break;
            }
            for entry in Dir::new(folder)?.map_while(Result::ok) {
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                if name == "." || name == ".." {
                    continue;
                }
                if new {
                    self.report(ChangeKind::Created, &path.join(name));
                }
                let maybe_folder =
                    matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
                if maybe_folder && pending.len() <= MAX_FOLDERS {
                    pending.push(path.join(name));
                }
            }
        }
        Ok(())
    }

    fn report(&self, kind: ChangeKind, path: &Path) {
        let path = path.to_string_lossy().into_owned();
        if !is_draft(&path) {
            // With the stream dropped, `run` ends at its next turn.
            let _ = self.changes.blocking_send(Ok(Change { kind, path }));
        }
    }
}
