//! Many files in one request.
//!
//! Daytona reports a file's failure only in words, so each file that a request does not
//! confirm is tried alone, for a typed one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use reqwest::{
    Method,
    multipart::{Form, Part},
};
use sandplug_remote::{
    finding::Programs,
    http::{Replay, header},
    writing::Uploads,
};
use sandplug_sandbox::{Files, NewFile, Result, SandboxPath};
use serde::Deserialize;
use serde_json::json;

use super::DaytonaFiles;

/// With the longest paths, this many fit in a command line.
const MAX_FILES: usize = 100;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// For each part's headers, or its error.
const PART_OVERHEAD_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize)]
struct Uploaded {
    files: Vec<UploadedFile>,
}

#[derive(Deserialize)]
struct UploadedFile {
    path: String,
    bytes: usize,
}

impl DaytonaFiles {
    pub(super) async fn upload_in_batches(&self, mut files: &[NewFile]) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(files.len());
        while let Some(batch) = files.split_off(..batch_length(files)).filter(|it| !it.is_empty()) {
            let confirmed = self.upload_batch(batch).await;
            let mut written = Vec::with_capacity(batch.len());
            for file in batch {
                written.push(match confirmed.get(file.path.as_str()) {
                    Some(&bytes) if bytes == file.content.len() => Ok(()),
                    _ => self.upload_whole(&file.path, file.content.clone()).await,
                });
            }
            self.set_modes(batch, &mut written).await;
            results.append(&mut written);
        }
        results
    }

    /// The sizes of those that are written.
    async fn upload_batch(&self, batch: &[NewFile]) -> HashMap<String, usize> {
        let [first, _, ..] = batch else { return HashMap::new() };
        let folders: BTreeSet<_> = batch.iter().filter_map(|file| file.path.parent()).collect();
        let argv = ["mkdir", "-p"].into_iter().chain(folders.iter().map(SandboxPath::as_str));
        if self.program(&first.path, &argv.collect::<Vec<_>>()).await.is_err() {
            return HashMap::new();
        }
        let mut form = Form::new().percent_encode_noop();
        for (number, file) in batch.iter().enumerate() {
            let content = Part::stream(file.content.clone()).file_name("file");
            form = form.text(format!("files[{number}].path"), file.path.to_string());
            form = form.part(format!("files[{number}].file"), content);
        }
        let request = self.toolbox.transfer(Method::POST, "/files/bulk-upload").multipart(form);
        let answer: Uploaded = self.toolbox.call(request, Replay::Unsafe).await.unwrap_or_default();
        answer.files.into_iter().map(|file| (file.path, file.bytes)).collect()
    }

    async fn set_modes(&self, batch: &[NewFile], results: &mut [Result<()>]) {
        let mut by_mode: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (file, result) in batch.iter().zip(results).filter(|(_, result)| result.is_ok()) {
            if let Some(mode) = file.mode {
                by_mode.entry(mode).or_default().push((&file.path, result));
            }
        }
        for (mode, group) in by_mode {
            let Some(&(first, _)) = group.first() else { continue };
            let others: Vec<_> = group.iter().skip(1).map(|(path, _)| path.as_str()).collect();
            if self.set_mode(first, &others, mode).await.is_err() {
                for (path, result) in group {
                    *result = self.chmod(path, mode).await;
                }
            }
        }
    }

    pub(super) async fn download_many(
        &self,
        paths: &[SandboxPath],
        mut max_bytes: usize,
    ) -> Vec<Result<Vec<u8>>> {
        let mut results = Vec::with_capacity(paths.len());
        for batch in paths.chunks(MAX_FILES) {
            let mut received = HashMap::new();
            self.download_batch(batch, max_bytes, &mut received).await;
            for path in batch {
                let content = match received.remove(path.as_str()) {
                    Some(content) if content.len() <= max_bytes => Ok(content),
                    _ => self.read(path, max_bytes).await,
                };
                max_bytes -= content.as_ref().map_or(0, Vec::len);
                results.push(content);
            }
        }
        results
    }

    /// Stops at the first thing that goes wrong.
    async fn download_batch(
        &self,
        batch: &[SandboxPath],
        max_bytes: usize,
        received: &mut HashMap<String, Vec<u8>>,
    ) -> Option<()> {
        let paths: Vec<_> = batch.iter().map(SandboxPath::as_str).collect();
        let request = self.toolbox.transfer(Method::POST, "/files/bulk-download");
        let sent = self.toolbox.send(request.json(&json!({ "paths": paths })), Replay::Safe);
        let response = self.toolbox.with_deadline(sent).await.ok()?.ok()?;
        let boundary = multer::parse_boundary(header(&response, "content-type")?).ok()?;
        let limit = max_bytes.saturating_add(batch.len() * PART_OVERHEAD_BYTES) as u64;
        let limits =
            multer::Constraints::new().size_limit(multer::SizeLimit::new().whole_stream(limit));
        let mut parts =
            multer::Multipart::with_constraints(response.bytes_stream(), boundary, limits);
        while let Some(mut part) =
            self.toolbox.with_deadline(parts.next_field()).await.ok()?.ok()?
        {
            let mut content = Vec::new();
            while let Some(chunk) = self.toolbox.with_deadline(part.chunk()).await.ok()?.ok()? {
                content.extend_from_slice(&chunk);
            }
            if part.name() == Some("file") {
                received.insert(path_of(&part)?, content);
            }
        }
        Some(())
    }
}

/// How many files, from the first, can go together: none of them is in the way of another.
fn batch_length(files: &[NewFile]) -> usize {
    let mut bytes = 0;
    let fits = |(place, file): &(usize, &NewFile)| {
        bytes += file.content.len();
        let clashes = |other: &NewFile| {
            file.path.relative_to(&other.path).or(other.path.relative_to(&file.path)).is_some()
        };
        *place == 0 || (bytes <= MAX_BATCH_BYTES && !files.iter().take(*place).any(clashes))
    };
    files.iter().take(MAX_FILES).enumerate().take_while(fits).count()
}

/// `filename*` is exact, and wins.
fn path_of(part: &multer::Field<'_>) -> Option<String> {
    let disposition =
        String::from_utf8_lossy(part.headers().get("content-disposition")?.as_bytes());
    match disposition.rsplit_once("filename*=") {
        Some((_, value)) => {
            let escaped = value.split(';').next()?.splitn(3, '\'').nth(2)?;
            Some(percent_decode_str(escaped.trim()).decode_utf8().ok()?.into())
        }
        None => part.file_name().map(Into::into),
    }
}
