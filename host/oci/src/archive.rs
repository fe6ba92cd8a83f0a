//! The files in an archive from `docker save`, or in an OCI layout's. Everything here blocks.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use tar::EntryType;

use crate::layer::{decompress, is_compressed};

const MAX_FILES: usize = 100_000;

pub(crate) struct Archive {
    file: File,
    /// Where each file starts, and its size.
    places: HashMap<PathBuf, (u64, u64)>,
}

impl Archive {
    /// One that is compressed as a whole is first unpacked into `scratch`, up to `max_bytes`.
    pub(crate) fn open(path: &Path, scratch: &Path, max_bytes: u64) -> io::Result<Self> {
        let (mut file, mut start) = (File::open(path)?, Vec::new());
        (&file).take(4).read_to_end(&mut start)?;
        file.rewind()?;
        if is_compressed(&start) {
            let mut plain = tempfile::tempfile_in(scratch)?;
            io::copy(&mut decompress(file)?.take(max_bytes), &mut plain)?;
            plain.rewind()?;
            file = plain;
        }

        let (mut places, mut links) = (HashMap::new(), Vec::new());
        for entry in tar::Archive::new(&file).entries_with_seek()?.take(MAX_FILES) {
            // The crate's own message would quote the bytes.
            let entry =
                entry.map_err(|_| io::Error::other("it is not a tar archive, or is truncated"))?;
            let path = normal(&entry.path()?);
            match (entry.header().entry_type(), entry.link_name()?) {
                // `docker save` stores a layer that repeats as a link.
                (EntryType::Symlink, Some(to)) => {
                    links.push((normal(&path.with_file_name(to.as_os_str())), path));
                }
                _ => drop(places.insert(path, (entry.raw_file_position(), entry.size()))),
            }
        }
        for (target, path) in links {
            places.extend(places.get(&target).map(|&place| (path, place)));
        }
        Ok(Self { file, places })
    }

    /// `name` is a path, or the digest of a blob.
    pub(crate) fn size(&self, name: &str) -> Option<u64> {
        self.place(name).map(|(_, size)| size)
    }

    /// Only one can be read at a time.
    pub(crate) fn read(&self, name: &str) -> io::Result<impl Read + use<'_>> {
        let missing = || io::Error::other(format!("the archive does not contain `{name:.100}`"));
        let ((start, size), mut file) = (self.place(name).ok_or_else(missing)?, &self.file);
        file.seek(SeekFrom::Start(start)).map(|_| file.take(size))
    }

    fn place(&self, name: &str) -> Option<(u64, u64)> {
        let path =
            name.strip_prefix("sha256:").map_or(name.into(), |it| format!("blobs/sha256/{it}"));
        self.places.get(&normal(path.as_ref())).copied()
    }
}

fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            _ => {}
        }
        normal
    })
}
