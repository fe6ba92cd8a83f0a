//! Writes many files in few requests.

use std::collections::{BTreeMap, HashSet};

use reqwest::multipart::{Form, Part};
use sandplug_remote::writing::Uploads;
use sandplug_sandbox::{Failure, NewFile, Result};

use super::{E2bFiles, failures::check_mode};

/// envd compares each part with all before it, so a larger batch costs more than it saves.
const BATCH_FILES: usize = 256;
/// A batch is copied into one body, and its paths may become one command line.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_PATH_BYTES: usize = 96 << 10;

impl E2bFiles {
    pub(super) async fn upload_in_batches(&self, files: &[NewFile]) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(files.len());
        let mut rest = files;
        while !rest.is_empty() {
            let length = if self.gzip { 1 } else { batch_length(rest) };
            let (batch, later) = rest.split_at(length);
            rest = later;
            if let Err(failure) = self.write_batch(batch, &mut results).await {
                results.resize(files.len(), Err(failure));
                break;
            }
        }
        results
    }

    /// Adds a result for each file, or stops at a failure that all the rest would meet too.
    async fn write_batch(&self, batch: &[NewFile], results: &mut Vec<Result<()>>) -> Result<()> {
        if let [first, _, ..] = batch
            && about_a_file(self.write_together(first, batch).await)?.is_ok()
        {
            results.extend(batch.iter().map(|_| Ok(())));
            return Ok(());
        }
        // envd stops at the first file that it refuses, without saying which one that was.
        for file in batch {
            results.push(about_a_file(self.write_alone(file).await)?);
        }
        Ok(())
    }

    async fn write_together(&self, first: &NewFile, batch: &[NewFile]) -> Result<()> {
        let mut form = Form::new();
        let mut by_mode = BTreeMap::<_, (_, Vec<_>)>::new();
        for NewFile { path, content, mode, .. } in batch {
            form = form.part("file", Part::stream(content.clone()).file_name(path.to_string()));
            if let Some(mode) = *mode {
                let group =
                    by_mode.entry(mode).and_modify(|(_, others)| others.push(path.as_str()));
                group.or_insert((path, Vec::new()));
            }
        }
        self.upload_form(&first.path, None, form, batch.len()).await?;
        for (mode, (path, others)) in by_mode {
            self.set_mode(path, &others, mode).await?;
        }
        Ok(())
    }

    async fn write_alone(&self, file: &NewFile) -> Result<()> {
        check_mode(&file.path, file.mode.unwrap_or_default())?;
        self.upload_whole(&file.path, file.content.clone()).await?;
        match file.mode {
            Some(mode) => self.set_mode(&file.path, &[], mode).await,
            None => Ok(()),
        }
    }
}

/// How many of the first files can share a request: at least one.
fn batch_length(files: &[NewFile]) -> usize {
    let mut paths = HashSet::new();
    let (mut bytes, mut path_bytes) = (0, 0);
    let fitting = files.iter().take(BATCH_FILES).take_while(|file| {
        let path = file.path.as_str();
        bytes += file.content.len();
        path_bytes += path.len();
        // envd refuses a repeated path, and parsers disagree on how a part's name is escaped.
        paths.insert(path)
            && !path.contains(|c: char| c.is_control() || matches!(c, '"' | '\\'))
            && check_mode(&file.path, file.mode.unwrap_or_default()).is_ok()
            && bytes <= BATCH_BYTES
            && path_bytes <= BATCH_PATH_BYTES
    });
    fitting.count().max(1)
}

/// Lifts out a failure of the sandbox or of the connection, and leaves one of a file inside.
fn about_a_file(result: Result<()>) -> Result<Result<()>, Failure> {
    match result {
        Err(failure) if !failure.code().starts_with("file.") => Err(failure),
        result => Ok(result),
    }
}
