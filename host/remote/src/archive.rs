//! A build's context on its way to a platform's storage.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    time::Duration,
};

use reqwest::{Body, RequestBuilder, header::CONTENT_LENGTH};
use sandplug_sandbox::{
    Failure, Result,
    templates::{Bundle, Content, Item},
};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use crate::{Platform, http::cause};

const UPLOAD_TIME: Duration = Duration::from_hours(1);

/// A tar with no times and no owners, so that the same files give the same bytes.
pub struct Archive<W: Write>(tar::Builder<W>);

impl<W: Write> Archive<W> {
    /// An empty one.
    pub fn new(writer: W) -> Self {
        Self(tar::Builder::new(writer))
    }

    /// Adds a file that is not of the context.
    pub fn add_text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.0.append_data(
            &mut header(EntryType::Regular, 0o644, text.len() as u64),
            name,
            text.as_bytes(),
        )
    }

    /// Adds a bundle's items under the names that `name_of` gives.
    pub fn add(&mut self, bundle: &Bundle, name_of: impl Fn(&Item) -> String) -> io::Result<()> {
        bundle.items.iter().try_for_each(|item| {
            let (name, header) = (name_of(item), |kind, size| header(kind, item.mode, size));
            match &item.content {
                Content::Folder => {
                    self.0.append_data(&mut header(EntryType::Directory, 0), name, io::empty())
                }
                Content::Link(target) => {
                    self.0.append_link(&mut header(EntryType::Symlink, 0), name, target)
                }
                Content::File(part) => bundle.spool.read(part, |content| {
                    self.0.append_data(
                        &mut header(EntryType::Regular, part.end - part.start),
                        name,
                        content,
                    )
                }),
            }
        })
    }

    /// Ends it.
    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// A temporary file with no name.
pub fn scratch() -> io::Result<File> {
    tempfile::tempfile()
}

/// Adds all that `reader` has to a digest.
pub fn digest(digest: &mut Sha256, reader: &mut dyn Read) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let Some(bytes) =
        Some(reader.read(&mut buffer)?).filter(|n| *n > 0).and_then(|n| buffer.get(..n))
    {
        digest.update(bytes);
    }
    Ok(())
}

/// Runs work that reads or writes those files.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| Failure::file("the build context", &error))
}

/// Sends a part of a file to a signed URL, which is a credential and stays out of the failure.
pub async fn upload(
    platform: Platform,
    request: RequestBuilder,
    file: &File,
    part: Range<u64>,
) -> Result<()> {
    let file =
        file.try_clone().and_then(|mut file| file.seek(SeekFrom::Start(part.start)).and(Ok(file)));
    let file = tokio::fs::File::from_std(
        file.map_err(|error| Failure::file("the build context", &error))?,
    );
    let length = part.end - part.start;
    let body = Body::wrap_stream(ReaderStream::with_capacity(file.take(length), 1 << 18));
    match platform
        .within(UPLOAD_TIME, request.header(CONTENT_LENGTH, length).body(body).send())
        .await?
    {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(platform.unreachable(&format!(
            "its storage server answered an upload with HTTP {}",
            response.status()
        ))),
        Err(error) => Err(platform.unreachable(&cause(&error.without_url()))),
    }
}
