//! Copies into a snapshot only what a sandbox has changed since its last one.
//!
//! It runs as [`copy`] does, and with the same care for a hostile tree.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
};

use crate::{
    codec,
    copy::{self, inside},
    index::{Change, Index, Scan},
    isolate::{self, Step},
    protocol::{COPY_FILES, Capture, EARLIER, INDEX, Reply},
    sys::{files, leases, mounts::clone_tree},
};

/// Fills the working folder. The index of the last snapshot, if it can be added to, is stderr.
pub(crate) fn run(order: &Capture) -> Result<(), Reply> {
    // Through a read-only mount, so that reading changes no access time.
    let open = || clone_tree(&order.source, true).step("open its layers");
    let source = isolate::as_copier(order.ids, open)?;
    capture(order, source).step(COPY_FILES)
}

fn capture(order: &Capture, source: File) -> io::Result<()> {
    let mut scan = Scan::new();
    let Some(root) = scan.tree(&source)? else { return copy::copy_layers(&[source], false) };
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let last = last_index().filter(|index| index.boot_id == boot_id);

    let whole = root.whole();
    let whole_bytes = whole.bytes();
    let addition = last.as_ref().and_then(|index| {
        let change = root.changes_since(index).unwrap_or(Change::Folder(&root, Vec::new()));
        let stored_bytes = index.stored_bytes + change.bytes();
        // A deleted snapshot stays while a later one adds to it, so what they hold needs a bound.
        (stored_bytes <= 2 * whole_bytes).then_some((change, stored_bytes))
    });
    if addition.is_some() {
        fs::write(EARLIER, codec::to_stored(&order.earlier))?;
    }
    let (change, stored_bytes) = addition.unwrap_or((whole, whole_bytes));

    let mut unsettled = scan.recent;
    if let Change::Folder(_, uppers) = &change {
        copy::with_links(|target| store(&source, uppers, target, &mut unsettled))?;
    }
    let index = Index { snapshot: order.snapshot.clone(), boot_id, stored_bytes, unsettled, root };
    fs::write(INDEX, codec::to_stored(&index))
}

/// Without it the snapshot is a whole copy, which is right whatever became of the index.
fn last_index() -> Option<Index> {
    let mut bytes = Vec::new();
    File::from(io::stderr().as_fd().try_clone_to_owned().ok()?).read_to_end(&mut bytes).ok()?;
    codec::from_stored(&bytes).ok()
}

fn store(
    source: &File,
    changes: &[(&[u8], Change<'_>)],
    target: &File,
    unsettled: &mut Vec<u64>,
) -> io::Result<()> {
    for (name, change) in changes {
        let name = OsStr::from_bytes(name);
        let copy = inside(target, name);
        match change {
            Change::Removed => copy::mark_removed(&copy)?,
            Change::Leaf(entry) => {
                let found = fs::symlink_metadata(inside(source, name))?;
                // A program that has a file mapped can write to it and leave its times alone.
                if found.is_file() && !leases::has_no_writer(source, name, found.uid())? {
                    unsettled.push(entry.inode);
                }
                copy::copy_leaf(source, name, &found, &copy)?;
            }
            Change::Folder(_, changes) => {
                fs::create_dir(&copy)?;
                let (from, to) =
                    (files::open_entry(source, name)?, files::open_entry(target, name)?);
                store(&from, changes, &to, unsettled)?;
                copy::copy_attributes(&from, &to)?;
                copy::finish(&copy, &from.metadata()?)?;
            }
        }
    }
    Ok(())
}
