//! Pinned tools of other languages: `cargo xtask` installs them, and tests only look for them.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{target_dir, wants_all_languages, workspace};

/// Tools that are installed in `target/toolchains/NAME`, from one file of pins.
#[derive(Clone, Copy, Debug)]
pub struct Toolchain {
    pub(crate) name: &'static str,
    /// Relative to the checkout. When this file changes, the tools are installed afresh.
    pub(crate) pins: &'static str,
    /// What the machine itself must have, in words.
    pub(crate) needs: &'static str,
    /// A command that succeeds if it has that.
    pub(crate) probe: &'static [&'static str],
    /// The commands that install the pins into a folder.
    pub(crate) install: fn(pins: &Path, folder: &Path) -> Vec<Command>,
    /// Where in that folder the programs are.
    pub(crate) programs: &'static str,
}

/// A toolchain that is ready to use.
#[derive(Clone, Debug)]
pub struct Installed {
    programs: PathBuf,
}

impl Installed {
    /// One of its programs, to be run at the root of the checkout.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(workspace());
        command
    }
}

impl Toolchain {
    /// Installs the tools, unless they already match the pins.
    ///
    /// A machine that lacks the language gets a notice and `None`, or an error under `CI=true`.
    pub fn set_up(&self) -> Result<Option<Installed>> {
        let folder = self.folder();
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        if let Some(installed) = self.installed() {
            return Ok(Some(installed));
        }
        if !self.is_on_this_machine() {
            let Self { name, needs, .. } = self;
            skip(&format!("every test and check that uses {name}: install {needs}"))?;
            return Ok(None);
        }

        eprintln!("Installing {} into {}", self.pins, folder.display());
        fs::remove_dir_all(&folder)?;
        for mut step in (self.install)(&workspace().join(self.pins), &folder) {
            let status = step.status().with_context(|| format!("cannot start {step:?}"))?;
            ensure!(status.success(), "cannot install {}: {step:?} failed ({status})", self.pins);
        }
        // Last, so that an interrupted installation is never taken for a finished one.
        fs::write(folder.join(STAMP), self.stamp()?)?;
        Ok(self.installed())
    }

    /// The tools, for a test. Without them it gets `None`, as it does in the quick tier, and a notice
    /// names it as skipped.
    ///
    /// # Panics
    ///
    /// If they are missing or out of date under `CI=true`.
    pub fn for_test(&self) -> Option<Installed> {
        wants_all_languages().then_some(())?;
        self.installed().or_else(|| {
            let Self { name, needs, .. } = self;
            skip_test(&format!("run `cargo xtask test`, which sets up {name} from {needs}"));
            None
        })
    }

    /// The tools, if they are installed and match the pins.
    pub fn installed(&self) -> Option<Installed> {
        let folder = self.folder();
        let current = fs::read_to_string(folder.join(STAMP)).ok()? == self.stamp().ok()?;
        current.then(|| Installed { programs: folder.join(self.programs) })
    }

    /// Where it is installed.
    pub fn folder(&self) -> PathBuf {
        target_dir().join("toolchains").join(self.name)
    }

    /// Installed scripts hold their own absolute path, so a moved checkout is out of date too.
    fn stamp(&self) -> Result<String> {
        let pins = fs::read_to_string(workspace().join(self.pins))
            .with_context(|| format!("cannot read {}", self.pins))?;
        Ok(format!("{}\n{pins}", self.folder().display()))
    }

    fn is_on_this_machine(&self) -> bool {
        let output = Command::new(self.probe[0]).args(&self.probe[1..]).output();
        output.is_ok_and(|output| output.status.success())
    }
}

const STAMP: &str = "installed-from";

/// Says loudly that the running test is skipped, and why.
///
/// # Panics
///
/// Under `CI=true`.
pub fn skip_test(reason: &str) {
    let thread = std::thread::current();
    skip(&format!("{}: {reason}", thread.name().unwrap_or("a test")))
        .expect("CI has every toolchain");
}

/// For [`machine_has`]: Python, as a sandbox sees it.
pub const PYTHON_PROBE: &str = "command -v python3";
/// For [`machine_has`]: the programs of a desktop.
pub const DESKTOP_PROBE: &str =
    "for it in Xvfb xdotool scrot xterm; do command -v $it || exit; done";

/// Whether a script that needs some program of this machine works. If not, the test is skipped.
///
/// # Panics
///
/// If it does not, under `CI=true`.
pub fn machine_has(probe: &str) -> bool {
    // Sandboxes see only the system's own programs.
    let output = Command::new("/bin/sh").args(["-c", probe]).env("PATH", "/usr/bin:/bin").output();
    let works = output.is_ok_and(|output| output.status.success());
    if !works {
        skip_test(&format!("`{probe}` must work on this machine"));
    }
    works
}

pub(crate) fn skip(what: &str) -> Result<()> {
    ensure!(!env::var("CI").is_ok_and(|ci| ci == "true"), "CI may not skip {what}");
    // Not `eprintln!`, which the test harness hides when a test passes.
    io::stderr().write_all(format!("\n*** SKIPPED {what}\n\n").as_bytes())?;
    Ok(())
}
