//! An API reference for each guest SDK, made by its language's usual tool.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result};
use sandplug_build::{Language, Project};
use sandplug_test_guests::{target_dir, tool_cache, workspace};

use crate::checkout::{cargo, copy_into, emptied, for_wasm, run, stdout_of};

const PDOC: &str = "pdoc==16.0.0";
const TYPEDOC: [&str; 2] = ["--package=typedoc@0.28.20", "--package=typescript@5.9.3"];
const GO_SDK: &str = "sandplug.invalid/sandplug";
/// The header's comments are plain ones, which this marks as documentation.
const DOXYGEN: &str = r#"
PROJECT_NAME = "Sandplug for C"
INPUT = guest-sdk/c/sandplug.h
INPUT_FILTER = "sed -E -e 's,^( *)//,\1///,' -e 's,(; +)// ,\1///< ,'"
EXTRACT_ALL = YES
OPTIMIZE_OUTPUT_FOR_C = YES
GENERATE_LATEX = NO
HAVE_DOT = NO
QUIET = YES
HTML_OUTPUT = .
"#;

pub(crate) fn build() -> Result<()> {
    let (top, work) =
        (emptied(target_dir().join("reference"))?, emptied(target_dir().join("reference-work"))?);
    for &language in Language::ALL {
        // An SDK has its bindings only inside a project.
        let project = Project::create(&work.join(language.name()), language)?;
        project.prepare(&tool_cache())?;
        let (project, out) = (project.folder(), emptied(top.join(language.name()))?);
        match language {
            Language::Rust => rust(&out),
            Language::Python => python(project, &out),
            Language::TypeScript => typescript(project, &out),
            Language::Go => go(project, &out),
            _ => c(project, &out),
        }?;
        println!("{}", out.display());
    }
    Ok(())
}

fn rust(out: &Path) -> Result<()> {
    run(cargo("doc --no-deps --profile guest").args(for_wasm(&["sandplug-guest".into()])))?;
    copy_into(&target_dir().join("wasm32-wasip2/doc"), out)
}

fn python(project: &Path, out: &Path) -> Result<()> {
    let programs = project.join("venv/bin");
    run(Command::new("python3").args(["-m", "venv"]).arg(project.join("venv")))?;
    run(Command::new(programs.join("pip")).args(["install", "--quiet", PDOC]))?;
    let path = ["guest-sdk/python", "bindings/stubs"].map(|it| project.join(".sandplug").join(it));
    let mut pdoc = Command::new(programs.join("pdoc"));
    pdoc.args(["--docformat=google", "sandplug_guest", "--output-directory"]).arg(out);
    run(pdoc.env("PYTHONPATH", env::join_paths(path)?))
}

fn typescript(project: &Path, out: &Path) -> Result<()> {
    let mut typedoc = Command::new("npx");
    typedoc.arg("--yes").args(TYPEDOC).args(["typedoc", "src/index.ts", "--excludeInternal"]);
    typedoc.args([
        "--excludeExternals",
        "--exclude",
        "**/zod/**",
        "--disableGit",
        "--disableSources",
    ]);
    typedoc.args(["--logLevel", "Error", "--out"]).arg(out);
    run(typedoc.current_dir(project.join(".sandplug/guest-sdk/js")))
}

fn go(project: &Path, out: &Path) -> Result<()> {
    for (package, file) in [("", "sandplug.txt"), ("/wasihttp", "wasihttp.txt")] {
        let mut doc = Command::new("go");
        doc.args(["doc", "-all", &format!("{GO_SDK}{package}")]).current_dir(project);
        fs::write(out.join(file), stdout_of(doc.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))?)?;
    }
    Ok(())
}

fn c(project: &Path, out: &Path) -> Result<()> {
    let settings = project.join("Doxyfile");
    fs::write(&settings, format!("{DOXYGEN}OUTPUT_DIRECTORY = \"{}\"\n", out.display()))?;
    run(Command::new("doxygen").arg(settings).current_dir(workspace()))
        .context("the reference for C needs doxygen")
}
