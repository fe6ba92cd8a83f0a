//! Native extensions that are written in Rust, compiled for WASI from their published source.

use std::{
    fs,
    path::{Path, PathBuf},
};

use wasm_encoder::{Module, RawSection, SectionId};
use wasmparser::Parser;

use crate::{
    Error,
    bindings::failed,
    context::{BuildContext, require, run},
    error::{At, Result},
};

/// Each module that is known to work, with its package and its manifest in that package's source.
const KNOWN: [(&str, &str, &str); 3] = [
    ("jiter.jiter", "jiter", "crates/jiter-python/Cargo.toml"),
    ("pydantic_core._pydantic_core", "pydantic_core", "Cargo.toml"),
    ("rpds.rpds", "rpds_py", "Cargo.toml"),
];
const TARGET: &str = "wasm32-wasip2";
const HTTP: &[u8] = b"wasi:http/";
const LIBRARY: &str = "library.so";
/// The interpreter in componentize-py.
const PYO3_CONFIG: &str = "implementation=CPython\nversion=3.14\nshared=true\npointer_width=32\n\
                           suppress_build_script_link_lines=true\n";
/// For a shared library, which finds Python and the C library when the component is linked.
const LINK: &str = "-Clinker=rust-lld -Clinker-flavor=wasm-ld -Clink-self-contained=no \
                    -Clink-arg=--shared -Clink-arg=--experimental-pic \
                    -Clink-arg=--no-export-dynamic \
                    -Clink-arg=--unresolved-symbols=import-dynamic";

/// The version of a Rust that can compile them, if this machine has one.
pub(super) fn rust(context: &BuildContext<'_>) -> Option<String> {
    let ask = |args: &[&str]| require("Rust", context.command("rustc").args(args)).ok();
    let libraries = ask(&["--print", "target-libdir", "--target", TARGET])?;
    ask(&["--version"]).filter(|_| Path::new(&libraries).exists())
}

/// Puts a build for WASI among the installed `packages`. Returns whether there is one.
pub(super) fn replace(
    context: &BuildContext<'_>,
    programs: &Path,
    rust: Option<&str>,
    packages: &Path,
    module: &str,
) -> Result<bool> {
    let known = KNOWN.iter().find(|(name, ..)| *name == module);
    let Some((&(_, package, manifest), rust)) = known.zip(rust) else { return Ok(false) };
    let version_in = |path: &PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".dist-info")?;
        Some(name.strip_prefix(package)?.strip_prefix('-')?.to_owned())
    };
    let Some(version) = entries(packages)?.iter().find_map(version_in) else { return Ok(false) };

    let pins = [&version, rust, PYO3_CONFIG, LINK].map(str::as_bytes);
    let built = context.tools(package, &pins, |folder| {
        let work = folder.join("work");
        let source = download(context, programs, package, &version, &work)?;
        let library = compile(context, package, &source.join(manifest), &work)?;
        let library = without_http(&fs::read(&library).at(&library)?)?;
        fs::write(folder.join(LIBRARY), library).and_then(|()| fs::remove_dir_all(&work)).at(&work)
    })?;
    let place = packages.join(module.replace('.', "/") + ".cpython-314-wasm32-wasi.so");
    fs::copy(built.join(LIBRARY), &place).at(&place).map(|_| true)
}

/// Returns the folder of the source.
fn download(
    context: &BuildContext<'_>,
    programs: &Path,
    package: &str,
    version: &str,
    work: &Path,
) -> Result<PathBuf> {
    let (step, source) =
        (format!("get the source of {package}"), work.join(format!("{package}-{version}")));
    let mut pip = context.command(programs.join("python"));
    pip.args([
        "-I",
        "-m",
        "pip",
        "download",
        "--quiet",
        "--disable-pip-version-check",
        "--no-deps",
    ]);
    pip.args(["--no-binary", package, &format!("{package}=={version}"), "--dest"]).arg(work);
    run(&step, &mut pip)?;
    let mut tar = context.command(programs.join("python"));
    tar.args(["-I", "-m", "tarfile", "--extract"]).arg(source.with_added_extension("tar.gz"));
    run(&step, tar.arg(work))?;

    // The cache may lie in a workspace of the user's, which cargo would take it for a part of.
    let top = source.join("Cargo.toml");
    let manifest = fs::read_to_string(&top).at(&top)?;
    if !manifest.contains("[workspace]") {
        fs::write(&top, manifest + "\n[workspace]\n").at(&top)?;
    }
    Ok(source)
}

fn compile(
    context: &BuildContext<'_>,
    package: &str,
    manifest: &Path,
    work: &Path,
) -> Result<PathBuf> {
    let (config, target) = (work.join("pyo3-config.txt"), work.join("target"));
    fs::write(&config, PYO3_CONFIG).at(&config)?;
    // Rust asks for a C library, and an empty one leaves its symbols to the real one.
    fs::write(work.join("libc.a"), "!<arch>\n").at(work)?;

    let mut cargo = context.command("cargo");
    cargo.args([
        "rustc",
        "--quiet",
        "--release",
        "--lib",
        "--crate-type=cdylib",
        "--target",
        TARGET,
    ]);
    cargo.arg("--manifest-path").arg(manifest).arg("--target-dir").arg(&target);
    cargo.arg("--").args(LINK.split_whitespace()).arg("-L").arg(work);
    cargo.env("PYO3_CONFIG_FILE", config).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.envs([("CARGO_PROFILE_RELEASE_LTO", "false"), ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "s")]);
    cargo.envs([
        ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16"),
        ("CARGO_PROFILE_RELEASE_STRIP", "true"),
    ]);
    run(&format!("compile {package} for WebAssembly"), &mut cargo)?;

    let mut built = entries(&target.join(TARGET).join("release"))?.into_iter();
    let library = built.find(|path| path.extension().is_some_and(|it| it == "wasm"));
    library.ok_or_else(|| Error::Failed(format!("compiling {package} made no library")))
}

/// Rust's libraries declare all of `wasi:http`, unused, and componentize-py can't provide it.
fn without_http(library: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(library) {
        let Some((id, range)) = payload.map_err(failed("read a library"))?.as_section() else {
            continue;
        };
        let [start, end] = [range.start, range.end].map(|it| it.try_into().unwrap_or(usize::MAX));
        let data = library.get(start..end).unwrap_or_default();
        if id != SectionId::Custom as u8 || !data.windows(HTTP.len()).any(|it| it == HTTP) {
            module.section(&RawSection { id, data });
        }
    }
    Ok(module.finish())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(fs::read_dir(folder).at(folder)?.flatten().map(|entry| entry.path()).collect())
}
