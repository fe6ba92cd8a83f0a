//! Watches a folder with inotify. While the host is behind, the kernel's queue fills and overflows.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    host::Host,
    listing::open_below,
    messages::{Answer, Event},
    paths::{find_folder, path_of},
};
use crate::{
    readiness::Readiness,
    sys::{
        abi::{
            IN_ATTRIB, IN_CREATE, IN_DELETE, IN_EXCL_UNLINK, IN_IGNORED, IN_ISDIR, IN_MODIFY,
            IN_MOVED_FROM, IN_MOVED_TO, IN_Q_OVERFLOW, POLLIN, inotify_event,
        },
        file_calls::{add_watch, new_inotify, remove_watch, take_event},
    },
};

const MAX_FOLDERS: usize = 20_000;

const EVENTS: [(u32, Event); 5] = [
    (IN_CREATE | IN_MOVED_TO, Event::Created),
    (IN_MODIFY, Event::Written),
    (IN_DELETE, Event::Removed),
    (IN_MOVED_FROM, Event::Renamed),
    (IN_ATTRIB, Event::Attributes),
];

struct Watcher<'a> {
    host: &'a mut Host,
    inotify: File,
    top: File,
    recursive: bool,
    /// The path of each watched folder, relative to the top.
    folders: HashMap<i32, PathBuf>,
}

/// Returns when stdin ends.
pub(super) fn run(host: &mut Host, path: &Path, recursive: bool) -> io::Result<()> {
    let (top, inotify) = (find_folder(path)?, new_inotify()?);
    let mut watcher = Watcher { host, inotify, top, recursive, folders: HashMap::new() };
    watcher.add(Path::new(""), false)?;
    watcher.host.send(&Answer::Done)?;

    let mut buffer = vec![0; 64 << 10];
    loop {
        watcher.host.flush()?;
        let mut readiness = Readiness::default();
        readiness.want([&watcher.inotify, watcher.host.input()], POLLIN);
        if readiness.wait(Duration::MAX)?.has(watcher.host.input()) {
            return Ok(());
        }
        let mut events = match watcher.inotify.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            count => buffer.get(..count?).unwrap_or_default(),
        };
        while let Some((event, name)) = take_event(&mut events) {
            watcher.handle(event, name)?;
        }
    }
}

impl Watcher<'_> {
    fn handle(&mut self, seen: inotify_event, name: &OsStr) -> io::Result<()> {
        if seen.mask & IN_Q_OVERFLOW != 0 {
            // New folders may be among what was lost.
            self.add(Path::new(""), false)?;
            self.report(Event::Overflow, Path::new(""))?;
        } else if seen.mask & IN_IGNORED != 0 {
            self.folders.remove(&seen.wd);
        }
        let event = EVENTS.iter().find(|(mask, _)| seen.mask & mask != 0 && !name.is_empty());
        let (Some(&(_, event)), Some(folder)) = (event, self.folders.get(&seen.wd)) else {
            return Ok(());
        };
        let path = folder.join(name);
        self.report(event, &path)?;
        match (event, self.recursive && seen.mask & IN_ISDIR != 0) {
            (Event::Created, true) => self.add(&path, true)?,
            (Event::Renamed, true) => {
                for (watch, _) in self.folders.extract_if(|_, folder| folder.starts_with(&path)) {
                    remove_watch(&self.inotify, watch);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Watches a folder. If it is `new`, what got there before the watch is reported.
    fn add(&mut self, path: &Path, new: bool) -> io::Result<()> {
        let wanted = EVENTS.iter().fold(IN_EXCL_UNLINK, |all, (mask, _)| all | mask);
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let Some((folder, entries)) = open_below(&self.top, &path)? else { continue };
            if self.folders.len() + pending.len() > MAX_FOLDERS {
                let reason = format!("more than {MAX_FOLDERS} folders; watch a subfolder");
                return Err(io::Error::new(ErrorKind::FileTooLarge, reason));
            }
            self.folders.insert(add_watch(&self.inotify, &path_of(&folder), wanted)?, path.clone());
            if !self.recursive {
                break;
            }
            for entry in entries.map_while(Result::ok) {
                let path = path.join(entry.file_name());
                if new {
                    self.report(Event::Created, &path)?;
                }
                if pending.len() <= MAX_FOLDERS && entry.file_type().is_ok_and(|it| it.is_dir()) {
                    pending.push(path);
                }
            }
        }
        Ok(())
    }

    fn report(&mut self, event: Event, path: &Path) -> io::Result<()> {
        self.host.send(&Answer::Changed { path: path.to_string_lossy().into(), event })
    }
}
