//! The compiler's warnings, as errors, on the C SDK, its template and its plugins.

use std::{fs, io::Write};

use anyhow::Result;
use sandplug_build::{Language, Project};
use sandplug_test_guests::{target_dir, with_project};

pub(super) fn lint() -> Result<()> {
    let template = target_dir().join("lint-c");
    if template.exists() {
        fs::remove_dir_all(&template)?;
    }
    Project::create(&template, Language::C)?;
    // Our own projects have it there already, and a project's flags apply to the SDK too.
    let mut flags = fs::File::options().append(true).open(template.join("compile_flags.txt"))?;
    writeln!(flags, "-Werror")?;

    for folder in [template, "examples/tour-c".into(), "tests/guests/probe-c".into()] {
        with_project(folder, Project::build)?;
    }
    Ok(())
}
