//! What every language's recipe works with: the project's `.sandplug/` folder, and tools.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sha2::{Digest, Sha256};

use crate::{
    Error, Language, Project,
    assets::{self, Asset, Sdks, Wit},
    error::{At, Result},
};

pub(crate) struct BuildContext<'a> {
    pub(crate) project: &'a Project,
    cache: PathBuf,
    /// One build of a project at a time.
    _turn: File,
}

impl<'a> BuildContext<'a> {
    pub(crate) fn enter(project: &'a Project, cache: &Path) -> Result<Self> {
        let own = project.folder().join(".sandplug");
        write_if_changed(&own.join(".gitignore"), b"*\n")?;
        Ok(Self { project, cache: cache.join("tools"), _turn: lock(&own.join("lock"))? })
    }

    /// A path under the project's `.sandplug/`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.project.folder().join(".sandplug").join(path)
    }

    /// Lays out the world that the SDKs are built on, with the host's WIT as its dependency.
    pub(crate) fn world(&self) -> Result<PathBuf> {
        let host = assets::under::<Wit>("").into_iter();
        let mut files = assets::under::<Sdks>("wit/");
        files.extend(host.map(|(path, text)| (format!("deps/host/{path}"), text)));
        self.lay_out("world", files)
    }

    /// Lays out `guest-sdk/FOLDER` as `.sandplug/guest-sdk/FOLDER`.
    pub(crate) fn sdk(&self, folder: &str) -> Result<PathBuf> {
        self.lay_out(&format!("guest-sdk/{folder}"), assets::under::<Sdks>(&format!("{folder}/")))
    }

    /// Makes a folder under `.sandplug/` hold these files.
    ///
    /// If they are what it got last time, it is left alone, so that nothing is rebuilt.
    /// Otherwise it is emptied first, of what a recipe has added too.
    pub(crate) fn lay_out(&self, folder: &str, mut files: Vec<Asset>) -> Result<PathBuf> {
        files.sort();
        let parts = files.iter().flat_map(|(path, content)| [path.as_bytes(), content]);
        let folder = self.path(folder);
        fill_once(&folder, &digest(parts), || {
            files
                .iter()
                .try_for_each(|(path, content)| write_if_changed(&folder.join(path), content))
        })?;
        Ok(folder)
    }

    /// A folder of tools that all projects share, filled by `install` once for each set of `pins`.
    pub(crate) fn tools(
        &self,
        name: &str,
        pins: &[&[u8]],
        install: impl FnOnce(&Path) -> Result,
    ) -> Result<PathBuf> {
        let digest = digest(pins.iter().copied());
        let cache = fs::create_dir_all(&self.cache).and_then(|()| self.cache.canonicalize());
        let place = cache.at(&self.cache)?.join(format!("{name}-{digest:.12}"));
        let _turn = lock(&place.with_added_extension("lock"))?;
        // Installed scripts can hold their own path, so a cache that has moved is out of date.
        fill_once(&place, &format!("{digest} {}", place.display()), || {
            let _ = writeln!(io::stderr(), "Installing {name}, once, into {}", place.display());
            install(&place)
        })?;
        Ok(place)
    }

    /// Has `make` write `component`, unless it has done so for the same `inputs` and SDK.
    pub(crate) fn make_if_changed(
        &self,
        component: &Path,
        inputs: &[&[u8]],
        make: impl FnOnce() -> Result,
    ) -> Result {
        // This crate's own steps are inputs too, and only its version stands for them.
        let sdk = self.path("guest-sdk").join(match self.project.language() {
            Language::TypeScript => "js",
            language => language.name(),
        });
        let stamps = [sdk, self.world()?].map(|it| fs::read(it.join(".stamp")).unwrap_or_default());
        let ours = [env!("CARGO_PKG_VERSION").as_bytes(), &stamps[0], &stamps[1]];
        let (wanted, stamp) = (digest(ours.iter().chain(inputs).copied()), self.path("built-from"));
        if component.exists() && fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
            return Ok(());
        }
        write_if_changed(&stamp, b"")?;
        make()?;
        write_if_changed(&stamp, wanted.as_bytes())
    }

    /// A command that starts in the project's folder.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.project.folder()).stdin(Stdio::null());
        command
    }
}

/// Runs a tool with its output on stderr. `step` follows "cannot" in the error.
pub(crate) fn run(step: &str, command: &mut Command) -> Result {
    let status = command.stdout(io::stderr()).status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(Error::Failed(format!("cannot {step} ({status}); see the messages above")))
        }
        Err(error) => {
            let program = command.get_program().display();
            Err(Error::Failed(format!("cannot {step}: `{program}` does not start: {error}")))
        }
    }
}

/// What a command prints, trimmed. If it fails, the machine lacks `what`, which says how to get it.
pub(crate) fn require(what: &str, command: &mut Command) -> Result<String> {
    let output = command.output().ok().filter(|output| output.status.success());
    let output = output.ok_or_else(|| missing(what))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub(crate) fn missing(what: &str) -> Error {
    Error::Missing(format!("building this plugin needs {what}"))
}

/// Creates its folder too.
pub(crate) fn write_if_changed(path: &Path, content: &[u8]) -> Result {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, content))
        .at(path)
}

/// The stamp is written last, so that an interrupted filling is never taken for a finished one.
fn fill_once(folder: &Path, stamp: &str, fill: impl FnOnce() -> Result) -> Result {
    let stamp_file = folder.join(".stamp");
    if fs::read_to_string(&stamp_file).is_ok_and(|found| found == stamp) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder).at(folder)?;
    }
    fs::create_dir_all(folder).at(folder)?;
    fill()?;
    fs::write(&stamp_file, stamp).at(&stamp_file)
}

pub(crate) fn digest<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let add =
        |hash: Sha256, part: &[u8]| hash.chain_update(part.len().to_le_bytes()).chain_update(part);
    hex::encode(parts.fold(Sha256::new(), add).finalize())
}

fn lock(path: &Path) -> Result<File> {
    File::create(path).and_then(|file| file.lock().map(|()| file)).at(path)
}
