//! Python: componentize-py snapshots an interpreter that has imported the plugin.

mod dependencies;
mod extensions;
mod files;
mod leak;

use std::{
    fs,
    io::{self, Write},
    path::{MAIN_SEPARATOR, Path, PathBuf},
    process::Command,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Recipe;
use crate::{
    Error,
    context::{BuildContext, require, run},
    error::{At, Result},
    sources,
};

const COMPONENTIZE: &str = "componentize-py==0.25.1";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
const ENTRY: &str = "_sandplug_entry";
/// Unless a module names them.
const NO_INPUTS: [&str; 2] = ["policy.toml", "tests.json"];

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
        dependencies::install(context, &programs, &package)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        let source = context.project.folder().join("plugin.py");
        if !source.is_file() {
            let message =
                format!("{} is missing; define the plugin's tools in it", source.display());
            return Err(Error::Project(message));
        }
        let files = files::of(context.project);
        let (entry, programs) = (entry(context, &files)?, programs(context)?);
        // A module may also read a file while it is imported, by a name that it puts together.
        let mut all = sources::under(context.project.folder());
        let is_ours = |path: &PathBuf| {
            *path == context.project.plugin_path() || NO_INPUTS.iter().any(|it| path.ends_with(it))
        };
        all.retain(|path| files.contains(path) || !is_ours(path));
        all.extend([entry.join(".stamp"), context.path("dependencies/installed")]);
        let inputs = sources::digest_of(&all);
        let inputs = [inputs.as_bytes(), programs.as_os_str().as_encoded_bytes()];
        context.make_if_changed(component, &inputs, || {
            componentize(context, &programs, entry, component)
        })
    }
}

fn componentize(
    context: &BuildContext<'_>,
    programs: &Path,
    entry: PathBuf,
    component: &Path,
) -> Result {
    let mut command = componentize_py(context, programs);
    command.args(["componentize", ENTRY, "--output"]).arg(component);
    let laid_out = ["guest-sdk/python", "dependencies/site-packages"].map(|it| context.path(it));
    for folder in [".".into(), entry].into_iter().chain(laid_out) {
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
    if let Some((trace, _)) = marked.and_then(|(_, rest)| rest.split_once("</sandplug-error>")) {
        return Err(Error::Failed(format!("cannot import the plugin:\n{trace}")));
    }
    let _ = io::stderr().write_all(&output.stderr);
    let status = output.status;
    Err(Error::Failed(format!("cannot make the component ({status}); see the messages above")))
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

/// Lays out the module that the component starts from, and returns its folder.
fn entry(context: &BuildContext<'_>, files: &[PathBuf]) -> Result<PathBuf> {
    let Package { version, description, .. } = Package::read(context)?;
    let (name, version) = (context.project.name(), version.as_deref().unwrap_or("0.0.0"));
    let package = json!({ "name": name, "version": version, "description": description });
    let native = read_if_present(&context.path("dependencies/native"))?;
    let native = json!(String::from_utf8_lossy(&native).lines().collect::<Vec<_>>());
    let inside =
        files.iter().filter_map(|it| it.strip_prefix(context.project.folder()).ok()?.to_str());
    let files: Value = inside.map(|it| it.replace(MAIN_SEPARATOR, "/")).collect();
    // JSON that holds only strings is Python too.
    let source = format!(
        "import sys\nsys.dont_write_bytecode = True\n\
         from sandplug_guest._export import load\nTools = load({package}, {native}, {files})\n"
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
