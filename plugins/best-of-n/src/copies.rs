//! The prepared sandbox, and the copies of it.

use std::{collections::BTreeMap, ops::Deref, path::Path};

use model_tools::{NEEDS_MEMORY, end_processes};
use sandplug_guest::{
    Command, Context, CopyOptions, Failure, FailureKind, Folder, NewFile, PendingSandbox, Result,
    Sandbox, SandboxOptions, SnapshotOptions, progress, snapshots,
};

const WORK: &str = "/home/user/work";
const SNAPSHOT: &str = "prepared";
/// Tells this plugin's sandboxes from any that it was lent.
const LABEL: (&str, &str) = ("made-by", "best-of-n");
const SETUP_OUTPUT_BYTES: usize = 2000;

/// The contents of files, by path.
pub(crate) type Texts = BTreeMap<String, String>;

/// What all candidates start from.
pub(crate) struct Preparation {
    pub(crate) folder: Option<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) include_ignored: bool,
    pub(crate) files: Texts,
    pub(crate) setup: Option<String>,
}

impl Preparation {
    /// Sets a sandbox up, and saves its files for [`start`]. Returns the paths that git ignores.
    pub(crate) fn save(self) -> Result<Vec<String>> {
        progress("Preparing a sandbox");
        let folder = self.folder.as_deref().map(Folder::open).transpose()?;
        let sandbox = Scratch(options().create()?);
        sandbox.files().create_dir_all(WORK)?;
        let options = CopyOptions::new().exclude(self.exclude);
        let copy = |folder: Folder| {
            folder.copy_repository_to_sandbox(
                ".",
                &sandbox.files(),
                WORK,
                &options,
                self.include_ignored,
            )
        };
        let copied = folder.map(copy).transpose().context("cannot copy the folder")?;
        sandbox.write(&self.files)?;
        if let Some(setup) = self.setup {
            run_setup(&sandbox.script(&setup))?;
        }
        let save = |memory| sandbox.snapshot(&SnapshotOptions::new().name(SNAPSHOT).memory(memory));
        match save(false) {
            Err(failure) if failure.code() == NEEDS_MEMORY => {
                end_processes(&sandbox).and_then(|()| save(true))
            }
            saved => saved,
        }?;
        Ok(copied.map(|copied| copied.ignored).unwrap_or_default())
    }
}

fn run_setup(command: &Command) -> Result<(), Failure> {
    let finished = model_tools::run_live(command, SETUP_OUTPUT_BYTES)?;
    if finished.status.success() {
        return Ok(());
    }
    let outcome = finished.outcome(SETUP_OUTPUT_BYTES);
    let (end, words) = (outcome.ending(), outcome.stdout + &outcome.stderr);
    let message =
        format!("`setup` failed ({end}), so no candidate was tried; its output:\n{words}");
    Err(Failure::new(FailureKind::Failed, "setup.failed", message))
}

/// Starts to make a copy.
///
/// From a snapshot, since a fork would block, and its source would take up a candidate's place.
pub(crate) fn start() -> Result<PendingSandbox, Failure> {
    options().snapshot(SNAPSHOT).start()
}

fn options() -> SandboxOptions {
    Sandbox::options().label(LABEL.0, LABEL.1)
}

/// Removes whatever a run has left.
pub(crate) fn clear() -> Result<(), Failure> {
    let unless_gone = |result: Result<(), Failure>| match result {
        Err(failure) if failure.kind() == FailureKind::NotFound => Ok(()),
        result => result,
    };
    for left in Sandbox::query().label(LABEL.0, LABEL.1).list()? {
        unless_gone(Sandbox::open(&left.id).and_then(|sandbox| sandbox.destroy()))?;
    }
    unless_gone(snapshots::delete(SNAPSHOT))
}

/// A sandbox that is destroyed when this is dropped.
pub(crate) struct Scratch(pub(crate) Sandbox);

impl Scratch {
    pub(crate) fn write(&self, files: &Texts) -> Result<(), Failure> {
        if files.is_empty() {
            return Ok(());
        }
        let new_file = |(path, text): (&String, &String)| {
            NewFile::new(Path::new(WORK).join(path).to_string_lossy(), text.as_bytes())
        };
        let files: Vec<_> = files.iter().map(new_file).collect();
        self.files().write_many(&files)?.into_iter().collect()
    }

    pub(crate) fn script(&self, script: &str) -> Command {
        let mut command = model_tools::shell(self, script.to_owned());
        command.current_dir(WORK);
        command
    }
}

impl Deref for Scratch {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // If this fails, `clear` tries again.
        let _ = self.0.destroy();
    }
}
