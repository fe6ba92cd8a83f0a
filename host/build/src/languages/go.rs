//! Go: the author's own `go` makes a WASI preview 1 module, which becomes a component here.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Map, json};
use wit_component::{StringEncoding, embed_component_metadata};

use super::Recipe;
use crate::{
    Error,
    assets::{self, Asset, Sdks},
    bindings::{self, failed},
    context::{BuildContext, missing, require, run, write_if_changed},
    error::{At, Result},
};

const SDK: &str = "sandplug.invalid/sandplug";
const OLDEST_MINOR: u32 = 25;

pub(super) struct Go;

impl Recipe for Go {
    fn prepare(&self, context: &BuildContext<'_>) -> Result {
        let what = format!("Go 1.{OLDEST_MINOR} or later, from https://go.dev/dl");
        let version = require(&what, context.command("go").args(["env", "GOVERSION"]))?;
        if minor(&version).is_some_and(|minor| minor < OLDEST_MINOR) {
            return Err(missing(&format!("{what}; this is {version}")));
        }

        let options = wit_bindgen_go::Opts {
            pkg_name: Some(format!("{SDK}/internal/wit")),
            format: wit_bindgen_go::Format::False,
            quiet: true,
            ..Default::default()
        };
        let generated = bindings::generate(&context.world()?, &mut *options.build())?;
        let mut files = assets::under::<Sdks>("go/");
        files.extend(generated.into_iter().map(onto_our_abi));
        context.lay_out("guest-sdk/go", files).map(drop)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        let compiled = context.path("module.wasm");
        let mut go = go(context);
        go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false"]);
        if let Some(overlay) = http_overlay(context)? {
            go.arg("-overlay").arg(overlay);
        }
        // The SDK calls `main.main`, and needs memory before Go's heap exists.
        go.args(["-ldflags=-checklinkname=0", "-o"]).arg(&compiled);
        run("compile the plugin", &mut go)?;

        let mut module = fs::read(&compiled).at(&compiled)?;
        let export = b"sandplug:host/tools@";
        if !module.windows(export.len()).any(|bytes| bytes == export) {
            return Err(Error::Project(format!(
                "the program exports no plugin; import \"{SDK}\" and call `sandplug.Export` in `main`"
            )));
        }
        let (resolve, world) = bindings::resolve(&context.path("world"))?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false)
            .map_err(failed("embed the WIT"))?;
        bindings::encode(&module, component)
    }
}

fn go(context: &BuildContext<'_>) -> Command {
    let mut go = context.command("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go
}

/// For a program that has `net/http`, files that send its requests over `wasi:http`.
///
/// Any other program stays half the size.
fn http_overlay(context: &BuildContext<'_>) -> Result<Option<PathBuf>> {
    // The build itself reports a mistake better.
    let packages = require("Go", go(context).args(["list", "-e", "-deps"])).unwrap_or_default();
    if !packages.lines().any(|package| package == "net/http") {
        return Ok(None);
    }
    let import = format!("package main\n\nimport _ \"{SDK}/wasihttp\"\n");
    let mut files = vec![(context.project.folder().join("sandplug_http.go"), import)];

    // Many clients make a transport of their own. Go lets nothing replace a file in its cache.
    let [root, cache] =
        ["GOROOT", "GOMODCACHE"].map(|it| require("Go", go(context).args(["env", it])));
    let round_trip = Path::new(&root?).join("src/net/http/roundtrip.go");
    if !round_trip.starts_with(cache?) {
        let source = fs::read_to_string(&round_trip).at(&round_trip)?;
        let source =
            source.replace("return t.roundTrip(req)", "return hostTransport.roundTrip(req)");
        files.push((round_trip, source + "\nvar hostTransport = DefaultTransport.(*Transport)\n"));
    }

    let mut replaced = Map::new();
    for (number, (path, source)) in files.into_iter().enumerate() {
        let stand_in = context.path(&format!("overlay/{number}.txt"));
        write_if_changed(&stand_in, source.as_bytes())?;
        replaced.insert(path.to_string_lossy().into(), stand_in.to_string_lossy().into());
    }
    let overlay = context.path("overlay/list.json");
    write_if_changed(&overlay, json!({ "Replace": replaced }).to_string().as_bytes())?;
    Ok(Some(overlay))
}

/// The 26 of `go1.26.8` or `go1.26rc1`.
fn minor(version: &str) -> Option<u32> {
    version.split_once("go1.")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Points a generated file at the SDK's `internal/abi`, which says why it replaces the usual support.
fn onto_our_abi((path, content): Asset) -> Asset {
    let abi = format!("\"{SDK}/internal/abi\"");
    let mut source = String::from_utf8_lossy(&content)
        .replace("\"go.bytecodealliance.org/pkg/wit/runtime\"", &abi)
        .replace("\"go.bytecodealliance.org/pkg/wit/types\"", &abi);
    if path.starts_with("imports/") {
        source = source
            .replace("\"runtime\"", &format!("runtime {abi}"))
            .replace("unsafe.StringData(", "runtime.StringData(");
    }
    (format!("internal/wit/{path}"), source.into_bytes().into())
}
