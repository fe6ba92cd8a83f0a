//! Rust: Cargo makes a component by itself.

use std::{fs, path::Path, process::Stdio};

use serde::Deserialize;
use toml::{Table, Value};

use super::Recipe;
use crate::{
    Error,
    context::{BuildContext, require, run, write_if_changed},
    error::{At, Result},
};

const TARGET: &str = "wasm32-wasip2";
const WORKSPACE: &str = include_str!("../../assets/workspace.toml");

pub(super) struct Rust;

impl Recipe for Rust {
    fn prepare(&self, context: &BuildContext<'_>) -> Result {
        context.sdk("rust")?;
        write_if_changed(&context.path("Cargo.toml"), sdk_workspace()?.as_bytes())?;
        let mut rustc = context.command("rustc");
        rustc.args(["--print", "target-libdir", "--target", TARGET]);
        if Path::new(&require("Rust, from https://rustup.rs", &mut rustc)?).is_dir() {
            return Ok(());
        }
        let what = format!("Rust's {TARGET} target: `rustup target add {TARGET}`");
        require(&what, context.command("rustup").args(["target", "add", TARGET])).map(drop)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        #[derive(Deserialize)]
        struct Message {
            #[serde(default)]
            filenames: Vec<String>,
        }

        let cargo = || {
            let mut cargo = context.command("cargo");
            cargo.args(["build", "--release", "--lib", "--target", TARGET]);
            cargo
        };
        run("compile the plugin", &mut cargo())?;
        // Only Cargo knows where it put the file. Asked again, it builds nothing.
        let again = cargo().arg("--message-format=json").stderr(Stdio::null()).output();
        let messages = again.at(Path::new("cargo"))?.stdout;
        let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Message>();
        let files = messages.flatten().flat_map(|message| message.filenames);
        let built =
            files.filter(|file| Path::new(file).extension() == Some("wasm".as_ref())).last();
        let built = built.ok_or_else(|| {
            Error::Project(
                "Cargo made no component; add `crate-type = [\"cdylib\"]` under `[lib]`".into(),
            )
        })?;
        fs::copy(built, component).map(drop).at(component)
    }
}

/// The SDK's manifests inherit from our workspace, so they get its settings without its members.
fn sdk_workspace() -> Result<String> {
    let mut manifest: Table =
        WORKSPACE.parse().map_err(|error| Error::Failed(format!("{error}")))?;
    manifest.retain(|key, _| key == "workspace");
    if let Some(Value::Table(workspace)) = manifest.get_mut("workspace") {
        workspace.insert("members".into(), vec!["guest-sdk/rust"].into());
        workspace.remove("exclude");
    }
    Ok(manifest.to_string())
}
