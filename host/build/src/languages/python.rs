//! Python: componentize-py snapshots an interpreter that has imported the plugin.

mod leak;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use serde::Deserialize;
use serde_json::json;

use super::Recipe;
use crate::{
    Error,
    context::{BuildContext, require, run, write_if_changed},
    error::{At, Result},
};

const COMPONENTIZE: &str = "componentize-py==0.25.1";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
const ENTRY: &str = "_sandplug_entry";

pub(super) struct Python;

impl Recipe for Python {
    fn prepare(&self, context: &BuildContext<'_>) -> Result {
        let package = Package::read(context)?;
        let programs = programs(context)?;
        context.sdk("python")?;

        // Stubs, for editors. The real bindings are generated into the component.
        let wit = context.world()?.join(".stamp");
        let inputs = [COMPONENTIZE.as_bytes(), &fs::read(&wit).at(&wit)?].concat();
        make_once(context, "bindings", "stubs", inputs, |stubs| {
            let mut command = componentize_py(context, &programs);
            run("generate the bindings", command.arg("bindings").arg(stubs))
        })?;
        install_dependencies(context, &programs, &package)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        let source = context.project.folder().join("plugin.py");
        if !source.is_file() {
            let message = format!("{} is missing; the tools start there", source.display());
            return Err(Error::Project(message));
        }
        let mut command = componentize_py(context, &programs(context)?);
        command.args(["componentize", ENTRY, "--output"]).arg(component);
        let laid_out =
            ["guest-sdk/python", "dependencies/site-packages"].map(|it| context.path(it));
        for folder in [".".into(), entry(context)?].into_iter().chain(laid_out) {
            command.arg("--python-path").arg(folder);
        }
        // Without this, it would add the packages of the machine's own Python.
        command.env("VIRTUAL_ENV", context.path("dependencies"));

        let output = command.output().at(Path::new("componentize-py"))?;
        if output.status.success() {
            return leak::patch(component);
        }
        // The SDK marks the author's exception among pages of the builder's own trace.
        let messages = String::from_utf8_lossy(&output.stderr);
        let marked = messages.split_once("<sandplug-error>");
        if let Some((trace, _)) = marked.and_then(|(_, rest)| rest.split_once("</sandplug-error>"))
        {
            return Err(Error::Failed(format!("cannot import the plugin:\n{trace}")));
        }
        let _ = io::stderr().write_all(&output.stderr);
        let status = output.status;
        Err(Error::Failed(format!("cannot make the component ({status}); see the messages above")))
    }
}

/// The `[project]` of `pyproject.toml`, which is optional.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    version: Option<String>,
    description: String,
    dependencies: Vec<String>,
}

impl Package {
    fn read(context: &BuildContext<'_>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Pyproject {
            #[serde(default)]
            project: Package,
        }

        let file = context.project.folder().join("pyproject.toml");
        let parsed = toml::from_slice::<Pyproject>(&read_if_present(&file)?);
        let unusable = |error| Error::Project(format!("{}: {error}", file.display()));
        let mut package = parsed.map_err(unusable)?.project;
        // The SDK comes with us. Whatever a registry has under its name is not ours.
        package.dependencies.retain(|requirement| !names_the_sdk(requirement));
        Ok(package)
    }
}

fn names_the_sdk(requirement: &str) -> bool {
    let mut words = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    let name = words.next().unwrap_or_default().replace(['_', '.'], "-");
    name.eq_ignore_ascii_case("sandplug-guest")
}

/// The folder of programs of an environment that has pip and componentize-py.
fn programs(context: &BuildContext<'_>) -> Result<PathBuf> {
    let probe = "import ensurepip, sys, venv; assert sys.version_info >= (3, 11); \
                 print(sys.executable, sys.version)";
    let what = "Python 3.11 or later with `venv` (on Debian, `apt install python3-venv`)";
    let python = require(what, context.command(PYTHON).args(["-I", "-c", probe]))?;
    let pins = [COMPONENTIZE.as_bytes(), python.as_bytes()];
    let environment = context.tools("componentize-py", &pins, |folder| {
        let mut venv = context.command(PYTHON);
        run("make a Python environment", venv.args(["-I", "-m", "venv"]).arg(folder))?;
        let mut pip = pip_install(context, &folder.join(PROGRAMS));
        run("install componentize-py", pip.args(["--no-deps", "--only-binary=:all:", COMPONENTIZE]))
    })?;
    Ok(environment.join(PROGRAMS))
}

fn pip_install(context: &BuildContext<'_>, programs: &Path) -> Command {
    let mut pip = context.command(programs.join("python"));
    pip.args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
    pip
}

fn componentize_py(context: &BuildContext<'_>, programs: &Path) -> Command {
    let mut command = context.command(programs.join("componentize-py"));
    command.args(["--quiet", "--world", "plugin", "--wit-path"]).arg(context.path("world"));
    command
}

fn install_dependencies(context: &BuildContext<'_>, programs: &Path, package: &Package) -> Result {
    let requirements = read_if_present(&context.project.folder().join("requirements.txt"))?;
    let inputs = [package.dependencies.join("\n").as_bytes(), b"\0", &requirements].concat();
    make_once(context, "dependencies", "site-packages", inputs, |target| {
        if package.dependencies.is_empty() && requirements.is_empty() {
            return Ok(());
        }
        let mut pip = pip_install(context, programs);
        pip.args(["--no-compile", "--target"]).arg(target);
        if !requirements.is_empty() {
            pip.args(["--requirement", "requirements.txt"]);
        }
        run("install the dependencies", pip.arg("--").args(&package.dependencies))?;
        let native = remove_extensions(target, "")?.join("\n");
        write_if_changed(&context.path("dependencies/native"), native.as_bytes())
    })
}

/// Removes this machine's native extensions, and returns the names of their modules.
///
/// Many packages fall back on pure Python, so one is an error only if its import is.
fn remove_extensions(folder: &Path, package: &str) -> Result<Vec<String>> {
    let mut modules = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let path = entry.at(folder)?.path();
        let module = format!("{package}{}", path.file_prefix().unwrap_or_default().display());
        if path.is_dir() {
            modules.extend(remove_extensions(&path, &format!("{module}."))?);
        } else if path.extension().is_some_and(|it| it == "so" || it == "pyd") {
            fs::remove_file(&path).at(&path)?;
            modules.push(module);
        }
    }
    Ok(modules)
}

/// Lays out the module that the component starts from, and returns its folder.
fn entry(context: &BuildContext<'_>) -> Result<PathBuf> {
    let Package { version, description, .. } = Package::read(context)?;
    let (name, version) = (context.project.name(), version.as_deref().unwrap_or("0.0.0"));
    let package = json!({ "name": name, "version": version, "description": description });
    let native = read_if_present(&context.path("dependencies/native"))?;
    let native = json!(String::from_utf8_lossy(&native).lines().collect::<Vec<_>>());
    // JSON that holds only strings is Python too.
    let source = format!(
        "import sys\nsys.dont_write_bytecode = True\n\
         from sandplug_guest._export import load\nTools = load({package}, {native})\n"
    );
    context.lay_out("entry", vec![(format!("{ENTRY}.py"), source.into_bytes().into())])
}

/// Has `make` fill `.sandplug/FOLDER/NAME`, unless it has done so for the same `inputs`.
fn make_once(
    context: &BuildContext<'_>,
    folder: &str,
    name: &str,
    inputs: Vec<u8>,
    make: impl FnOnce(&Path) -> Result,
) -> Result {
    let folder = context.lay_out(folder, vec![("inputs".into(), inputs.into())])?;
    let (draft, done) = (folder.join("draft"), folder.join(name));
    if done.exists() {
        return Ok(());
    }
    if draft.exists() {
        fs::remove_dir_all(&draft).at(&draft)?;
    }
    fs::create_dir(&draft).at(&draft)?;
    make(&draft)?;
    fs::rename(&draft, &done).at(&done)
}

fn read_if_present(file: &Path) -> Result<Vec<u8>> {
    if file.exists() { fs::read(file).at(file) } else { Ok(Vec::new()) }
}
