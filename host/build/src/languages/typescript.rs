//! TypeScript and JavaScript: esbuild makes one module, and `ComponentizeJS` puts it in an engine.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Recipe;
use crate::{
    assets::{self, Sdks, Wit},
    context::{BuildContext, missing, require, run},
    error::{At, Result},
};

const NODE: &str = "Node.js 20.19 or later, with npm, from https://nodejs.org";
const OLDEST_NODE: [u32; 2] = [20, 19];
const PINS: [&str; 2] = ["package.json", "package-lock.json"];

/// Node makes the link, since Rust has no portable way to.
const LINK: &str = "const [, target, link] = process.argv;
    fs.rmSync(link, { force: true, recursive: true });
    fs.symlinkSync(target, link, 'junction');";

pub(super) struct TypeScript;

impl Recipe for TypeScript {
    fn prepare(&self, context: &BuildContext<'_>) -> Result {
        require_node(context)?;
        let packages = install(context, &context.sdk("js")?.join("toolchain"))?;
        // There the SDK finds its packages, for the bundler and the editor alike.
        let link = context.path("node_modules");
        if !fs::read_link(&link).is_ok_and(|target| target == packages) {
            run(
                "link the tools",
                context.command("node").args(["--eval", LINK]).args([&packages, &link]),
            )?;
        }
        generate_types(context, &packages)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        let script = |name: &str| {
            let mut node = context.command("node");
            node.arg(context.path("guest-sdk/js/toolchain").join(name));
            node
        };
        // The bundle holds all that the plugin is made of, and is quick to make.
        let module = context.path("bundle.js");
        run("bundle the plugin", script("bundle.js").arg(context.project.name()).arg(&module))?;
        context.make_if_changed(component, &[&fs::read(&module).at(&module)?], || {
            run("compile the plugin", script("build.js").arg(&module).arg(component))
        })
    }
}

fn require_node(context: &BuildContext<'_>) -> Result {
    let version = require(NODE, context.command("node").arg("--version"))?;
    let parts = version.trim_start_matches('v').split('.');
    if parts.map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_NODE) {
        return Err(missing(&format!("{NODE}; this machine has {version}")));
    }
    Ok(())
}

/// Returns the `node_modules` of the pinned tools.
fn install(context: &BuildContext<'_>, toolchain: &Path) -> Result<PathBuf> {
    let [manifest, lock] = PINS.map(|file| toolchain.join(file));
    let pins = [fs::read(&manifest).at(&manifest)?, fs::read(&lock).at(&lock)?];
    let tools = context.tools("componentize-js", &[&pins[0], &pins[1]], |folder| {
        require(NODE, context.command("npm").arg("--version"))?;
        for (file, content) in PINS.iter().zip(&pins) {
            fs::write(folder.join(file), content).at(folder)?;
        }
        let mut npm = context.command("npm");
        npm.args(["ci", "--ignore-scripts", "--include=optional", "--no-audit", "--no-fund"]);
        run("install the JavaScript tools", npm.current_dir(folder))
    })?;
    Ok(tools.join("node_modules"))
}

/// Lays out the SDK's world with ours as its dependency, and the types of both.
fn generate_types(context: &BuildContext<'_>, packages: &Path) -> Result {
    let host = assets::under::<Wit>("").into_iter().map(|file| ("wit/deps/host", file));
    let own = assets::under::<Sdks>("js/wit/").into_iter().map(|file| ("wit", file));
    let files = host.chain(own).map(|(folder, (path, text))| (format!("{folder}/{path}"), text));
    let bindings = context.lay_out("bindings", files.collect())?;
    let (draft, types) = (bindings.join("draft"), bindings.join("types"));
    if types.exists() {
        return Ok(());
    }
    let mut jco = context.command("node");
    jco.arg(packages.join(".bin/jco")).current_dir(&bindings);
    jco.args(["guest-types", "wit", "--name", "guest", "--quiet", "--out-dir", "draft"]);
    run("generate the bindings", &mut jco)?;
    fs::rename(draft, &types).at(&types)
}
