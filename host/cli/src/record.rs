//! `--record`, and which file each instance gets.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use sandplug::Start;

use crate::exit::{Result, Stop};

#[derive(clap::Args)]
pub(crate) struct RecordOptions {
    /// Record the calls and the host's answers in a new file, for `sandplug replay` and `show`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// The size at which a recording stops; the run itself continues [default: 4GiB]
    #[arg(long, value_name = "SIZE", requires = "record", value_parser = size)]
    max_recording_size: Option<u64>,

    /// How many numbers [`Self::next_free_file`] has used.
    #[arg(skip)]
    used_numbers: AtomicUsize,
}

fn size(text: &str) -> std::result::Result<u64, &'static str> {
    sandplug::parse_size(text).ok_or("write a size with its unit, such as `256MiB`")
}

impl RecordOptions {
    /// From the keys of an MCP config.
    pub(crate) fn new(record: Option<PathBuf>, max_size: Option<&str>) -> Result<Self> {
        if record.is_none() && max_size.is_some() {
            return Err(Stop::usage("`max-recording-size` needs `record`; set both or neither"));
        }
        let unfit = |fix| Stop::usage(format!("`max-recording-size` is not a valid size; {fix}"));
        let max_recording_size = max_size.map(size).transpose().map_err(unfit)?;
        Ok(Self { record, max_recording_size, used_numbers: AtomicUsize::new(0) })
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.record.as_deref()
    }

    /// For a server, which starts any number of instances, and is restarted with the same flags.
    pub(crate) fn next_free_file(&self) -> Option<PathBuf> {
        let first = self.file()?;
        loop {
            let file = match self.used_numbers.fetch_add(1, Ordering::Relaxed) {
                0 => first.into(),
                used => numbered(first, used + 1),
            };
            if !is_taken(&file) {
                return Some(file);
            }
        }
    }

    /// Has the instance recorded, if there is a file.
    pub(crate) fn apply(&self, start: Start, file: Option<&Path>) -> Start {
        let start = self.max_recording_size.into_iter().fold(start, Start::max_recording_size);
        file.into_iter().fold(start, Start::record)
    }
}

/// `run.recording` and 2 give `run-2.recording`.
pub(crate) fn numbered(file: &Path, number: usize) -> PathBuf {
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    if let Some(extension) = file.extension() {
        name.push(".");
        name.push(extension);
    }
    file.with_file_name(name)
}

fn is_taken(file: &Path) -> bool {
    file.symlink_metadata().is_ok()
}

/// Finds out before the slow part, or the first client, whether a file can be made there.
pub(crate) fn check_place(file: &Path) -> Result {
    if file.is_dir() || file.file_name().is_none() {
        return Err(refusal(file, "it is a folder; name a file in it"));
    }
    let folder = Path::new(".").join(file.parent().unwrap_or(file));
    tempfile::tempfile_in(folder).map(drop).map_err(|error| refusal(file, &error.to_string()))
}

/// The same, for a file that must have exactly this name.
pub(crate) fn check_new(file: &Path) -> Result {
    check_place(file)?;
    if is_taken(file) {
        Err(refusal(file, "it exists; remove it, or name a new file"))
    } else {
        Ok(())
    }
}

fn refusal(file: &Path, cause: &str) -> Stop {
    Stop::usage(format!("cannot record to {}: {cause}", file.display()))
}
