//! `sandplug push`, `pull` and `compile`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use tempfile::Builder;

use crate::{
    compiler,
    exit::{Result, Stop},
    print,
};

#[derive(clap::Args)]
pub(crate) struct PushArgs {
    /// A WebAssembly component
    plugin: PathBuf,

    /// Where it goes, as `oci://REGISTRY/NAME:TAG`
    reference: String,
}

#[derive(clap::Args)]
pub(crate) struct PullArgs {
    /// Where it is, as `oci://REGISTRY/NAME:TAG`
    reference: String,

    /// The file to write [default: NAME.wasm]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Refuse a plugin that does not have this digest
    #[arg(long)]
    digest: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct CompileArgs {
    /// A WebAssembly component, or its `oci://` reference
    plugin: PathBuf,

    /// The file to write [default: NAME.cwasm]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The target, such as aarch64-unknown-linux-gnu [default: this machine's exact CPU]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,

    /// Refuse a plugin that does not have this digest
    #[arg(long)]
    digest: Option<String>,
}

pub(crate) async fn push(args: PushArgs) -> Result {
    let host = compiler::host().build()?;
    let digest = host.push(host.fetch(&args.plugin, None).await?, &args.reference).await?;
    print::text(&format!("{digest}\n")).await
}

pub(crate) async fn pull(args: PullArgs) -> Result {
    let source = Path::new(&args.reference);
    if !is_reference(source) {
        return Err(Stop::usage("write a reference as `oci://REGISTRY/NAME:TAG`"));
    }
    let wasm = compiler::host().build()?.fetch(source, args.digest.as_deref()).await?;
    save(&args.output.unwrap_or_else(|| named_after(source, "wasm")), &wasm).await
}

pub(crate) async fn compile(args: CompileArgs) -> Result {
    let host = compiler::host().build()?;
    let wasm = host.fetch(&args.plugin, args.digest.as_deref()).await?;
    // What is wrong with it should show here, and not on the machine that it is for.
    host.load_bytes(wasm.clone()).await?;
    let code = host.precompile(wasm, args.target.as_deref()).await?;
    save(&args.output.unwrap_or_else(|| named_after(&args.plugin, "cwasm")), &code).await
}

pub(crate) fn is_reference(source: &Path) -> bool {
    source.to_str().is_some_and(|text| text.starts_with("oci://"))
}

fn named_after(source: &Path, extension: &str) -> PathBuf {
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let name = name.split([':', '@']).next().unwrap_or_default();
    format!("{}.{extension}", name.trim_end_matches(".wasm")).into()
}

/// The file appears whole or not at all.
async fn save(path: &Path, content: &[u8]) -> Result {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        // As any new file, and not private as a temporary one is.
        let mut file = Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(content)?;
        file.persist(path).map(drop).map_err(std::io::Error::from)
    };
    write().map_err(|error| Stop::usage(format!("cannot write {}: {error}", path.display())))?;
    print::text(&format!("{}\n", path.display())).await
}
