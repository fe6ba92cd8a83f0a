//! Fills a layer of an image.
//!
//! This process makes an overlay of the new layer on those below it its root, and then changes files
//! in the ordinary way. So the kernel keeps every path and link inside, and writes the whiteouts.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::{
        fd::AsFd,
        unix::{
            ffi::OsStrExt,
            fs::{PermissionsExt, lchown, symlink},
        },
    },
    path::{Path, PathBuf},
};

use crate::{
    codec,
    isolate::Step,
    mounts,
    protocol::{EntryKind, LayerEntry, Reply, Stack},
    sys::{
        abi::{ENOSPC, S_IFIFO},
        files,
    },
};

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) fn run(order: &Stack) -> Result<(), Reply> {
    let input = io::stderr().as_fd().try_clone_to_owned().step("read the layer")?;
    let mut input = BufReader::with_capacity(BUFFER_BYTES, File::from(input));
    let mut layer = NewLayer::enter(order)?;
    let root = File::open("/").step("open the layer")?;
    while let Some(entry) = next_entry(&mut input).step("read the layer")? {
        let path = as_path(&entry.path);
        let applied =
            check_room(&root, &entry).and_then(|()| layer.apply(path, &entry, &mut input));
        applied.or_else(|error| Err(error).step(&explain(path, &entry)))?;
    }
    // Last, since each change in a folder resets its time.
    for (folder, seconds) in &layer.folder_times {
        let _ = files::set_time(folder, *seconds);
    }
    Ok(())
}

fn next_entry(input: &mut impl BufRead) -> io::Result<Option<LayerEntry>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut frame = vec![0; codec::HEADER_BYTES];
    input.read_exact(&mut frame)?;
    frame.resize(codec::frame_size(&frame)?, 0);
    input.read_exact(frame.get_mut(codec::HEADER_BYTES..).unwrap_or_default())?;
    codec::decode(&frame).map(Some)
}

/// No image takes the end of the disk, though it may cost far more than its archive says.
fn check_room(root: &File, entry: &LayerEntry) -> io::Result<()> {
    let size = match &entry.kind {
        EntryKind::File { size } => *size,
        // A link to a file of a lower layer copies it.
        EntryKind::HardLink { target } => fs::symlink_metadata(as_path(target))?.len(),
        _ => 0,
    };
    let space = files::space(root)?;
    let fits = space.free.saturating_sub(size) > space.reserve();
    fits.then_some(()).ok_or_else(|| io::Error::from_raw_os_error(ENOSPC))
}

/// The step that has failed.
fn explain(path: &Path, entry: &LayerEntry) -> String {
    let leads_nowhere = |folder: &Path| folder.is_symlink() && !folder.exists();
    let name = |path: &Path| format!("{:.100}", path.to_string_lossy().escape_debug().to_string());
    match (&entry.kind, path.ancestors().skip(1).find(|folder| leads_nowhere(folder))) {
        (_, Some(link)) => format!("follow `{}`, a link that leads out of the image", name(link)),
        (EntryKind::HardLink { target }, _) => {
            format!("link `{}` to `{}` in the image", name(path), name(as_path(target)))
        }
        _ => format!("create `{}`", name(path)),
    }
}

/// The layer that this process has as its root.
pub(crate) struct NewLayer {
    pub(crate) has_owners: bool,
    /// The hashes of the paths that it has itself, with the folders above them.
    own: HashSet<u64>,
    hasher: RandomState,
    folder_times: Vec<(PathBuf, u64)>,
}

impl NewLayer {
    pub(crate) fn enter(order: &Stack) -> Result<Self, Reply> {
        mounts::enter_new_layer(order).map(|()| Self::at_root(order.ids.others.is_some()))
    }

    pub(crate) fn at_root(has_owners: bool) -> Self {
        let (own, hasher) = (HashSet::new(), RandomState::new());
        Self { has_owners, own, hasher, folder_times: Vec::new() }
    }

    fn apply(&mut self, path: &Path, entry: &LayerEntry, input: &mut impl Read) -> io::Result<()> {
        match &entry.kind {
            EntryKind::Whiteout => return self.remove_lower(path),
            EntryKind::Opaque => return self.clear_lower(path),
            EntryKind::Folder => {
                if !is_folder(path) {
                    self.replace(path, |path| fs::create_dir(path))?;
                }
                self.folder_times.push((path.into(), entry.modified_seconds));
            }
            EntryKind::File { size } => {
                let mut file = self.replace(path, |path| File::create_new(path))?;
                io::copy(&mut input.take(*size), &mut file)?;
            }
            EntryKind::Symlink { target } => {
                self.replace(path, |it| symlink(as_path(target), it))?;
            }
            EntryKind::HardLink { target } if as_path(target) == path => {}
            EntryKind::HardLink { target } => {
                self.replace(path, |path| fs::hard_link(as_path(target), path))?;
            }
            EntryKind::Fifo => self.replace(path, |path| files::make_node(path, S_IFIFO))?,
        }
        for path in path.ancestors() {
            if !self.own.insert(self.hasher.hash_one(path)) {
                break;
            }
        }
        match entry.kind {
            EntryKind::HardLink { .. } => return Ok(()),
            EntryKind::Symlink { .. } => self.give(path, entry.owner, None)?,
            // With one uid, root has no power to write where the mode says no, as in Fedora's `/usr/bin`.
            EntryKind::Folder if !self.has_owners => {
                self.give(path, entry.owner, Some(entry.mode | 0o700))?;
            }
            _ if !self.has_owners => self.give(path, entry.owner, Some(entry.mode | 0o600))?,
            _ => self.give(path, entry.owner, Some(entry.mode))?,
        }
        files::set_time(path, entry.modified_seconds)
    }

    /// Creates something at `path`, whatever is there and whichever folders are missing.
    pub(crate) fn replace<T>(
        &self,
        path: &Path,
        create: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        match create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => remove(path)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let above = path.ancestors().skip(1);
                let missing: Vec<_> = above.take_while(|folder| !folder.exists()).collect();
                for folder in missing.into_iter().rev() {
                    fs::create_dir(folder).and_then(|()| self.give(folder, (0, 0), Some(0o755)))?;
                }
            }
            created => return created,
        }
        create(path)
    }

    /// The mode comes second, since a new owner clears the setuid bit.
    pub(crate) fn give(&self, path: &Path, owner: (u32, u32), mode: Option<u32>) -> io::Result<()> {
        if self.has_owners {
            lchown(path, Some(owner.0), Some(owner.1))?;
        }
        mode.map_or(Ok(()), |mode| fs::set_permissions(path, Permissions::from_mode(mode)))
    }

    fn remove_lower(&self, path: &Path) -> io::Result<()> {
        if self.own.contains(&self.hasher.hash_one(path)) {
            self.clear_lower(path)
        } else {
            remove(path)
        }
    }

    fn clear_lower(&self, folder: &Path) -> io::Result<()> {
        if !is_folder(folder) {
            return Ok(());
        }
        let names: Vec<_> =
            fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<io::Result<_>>()?;
        names.iter().try_for_each(|path| self.remove_lower(path))
    }
}

pub(crate) fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
