//! An author's loop: whole commands of `sandplug`, on a new project.

use std::{
    fs,
    os::unix::fs::symlink,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use sandplug_test_guests::{target_dir, tool_cache};

use crate::measure::{middle, millis, row};

const ROUNDS: usize = 3;

pub(crate) fn run() -> Result<()> {
    for (language, source, statement) in
        [("python", "plugin.py", "EDIT ="), ("ts", "src/index.ts", "globalThis.edit =")]
    {
        let home = tempfile::tempdir()?;
        fs::create_dir(home.path().join("cache"))?;
        symlink(tool_cache().join("tools"), home.path().join("cache/tools"))?;
        let sandplug = |args: &[&str]| -> Result<Duration> {
            let mut command = Command::new(target_dir().join("release/sandplug"));
            command.args(args).env("SANDPLUG_HOME", home.path()).current_dir(&home);
            let (start, output) = (Instant::now(), command.output()?);
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(start.elapsed())
        };
        sandplug(&["new", "p", "--lang", language])?;
        let first = sandplug(&["build", "p"])?;
        let again = middle((0..ROUNDS).map(|_| sandplug(&["build", "p"])).collect::<Result<_>>()?)?;
        let result = format!(
            "{}, then {}: {:.3}",
            millis(first),
            millis(again),
            again.div_duration_f64(first)
        );
        row(&format!("`build` in {language}, and again with no change"), result, "0.1");

        let source = home.path().join("p").join(source);
        let original = fs::read_to_string(&source)?;
        let after_edits = |command: &str| {
            let once = |round| {
                fs::write(&source, format!("{original}{statement} '{command} {round}'\n"))?;
                sandplug(&[command, "p"])
            };
            middle((0..ROUNDS).map(once).collect::<Result<_>>()?)
        };
        // That compiles with Cranelift, as `test` did in 0.1.0, and runs no case.
        let (built, tested) = (after_edits("build")?, after_edits("test")?);
        let share = tested.div_duration_f64(built);
        let result = format!("{} against {}: {share:.2}", millis(tested), millis(built));
        row(&format!("`test` in {language} after a one-line edit, against `build`"), result, "0.5");
        row("The same with no edit", millis(sandplug(&["test", "p"])?), "");
    }
    Ok(())
}
