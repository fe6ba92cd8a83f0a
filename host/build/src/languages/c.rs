//! C: clang links a WASI preview 1 module, which an adapter makes into a component.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use super::Recipe;
use crate::{
    Error, bindings,
    context::{BuildContext, missing, run},
    error::{At, Result},
};

/// The author's flags, one to a line. Editors read the same file, through clangd.
const FLAGS: &str = "compile_flags.txt";

/// A function that was inlined would be missing from the trace of a trap.
const COMPILE: [&str; 4] =
    ["-O2", "-fno-inline-functions", "-I.sandplug/guest-sdk/c", "-I.sandplug/bindings"];

const LINK: [&str; 4] = [
    "-mexec-model=reactor",
    // Below the data, a stack that overflows traps, instead of overwriting them.
    "-Wl,--stack-first,-z,stack-size=1048576",
    // The C library's DWARF would triple the size. Function names stay.
    "-Wl,--strip-debug",
    // At any other level clang runs a `wasm-opt` that it finds, which strips the names.
    "-O0",
];

pub(super) struct C;

impl Recipe for C {
    fn prepare(&self, context: &BuildContext<'_>) -> Result {
        context.sdk("c")?;
        let mut generator = wit_bindgen_c::Opts::default().build();
        context.lay_out("bindings", bindings::generate(&context.world()?, &mut *generator)?)?;
        Clang::find(context).map(drop)
    }

    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result {
        let folder = context.project.folder();
        let (clang, flags) = (Clang::find(context)?, flags_in(&folder.join(FLAGS))?);
        let mut sources = sources_under(folder, Path::new("src"))?;
        if sources.is_empty() {
            return Err(Error::Project(format!("{} has no `.c` file in src/", folder.display())));
        }
        sources.extend(sources_under(folder, Path::new(".sandplug/guest-sdk/c/src"))?);
        let sources = sources.into_iter().map(|source| (source, flags.as_slice()));
        // Generated code can't be held to the author's warnings.
        let generated = (".sandplug/bindings/plugin.c".into(), &[][..]);

        let (objects, module) = (context.lay_out("objects", vec![])?, context.path("core.wasm"));
        let mut link = clang.command(context);
        for (number, (source, flags)) in sources.chain([generated]).enumerate() {
            let object = objects.join(format!("{number}.o"));
            let mut compile = clang.command(context);
            compile.args(COMPILE).args(flags).arg("-c").arg(&source).arg("-o").arg(&object);
            run(&format!("compile {}", source.display()), &mut compile)?;
            link.arg(object);
        }
        link.arg(".sandplug/bindings/plugin_component_type.o");
        run("link the plugin", link.args(flags).args(LINK).arg("-o").arg(&module))?;
        bindings::encode(&fs::read(&module).at(&module)?, component)
    }
}

/// A compiler that has a linker and a C library for WASI.
struct Clang {
    program: PathBuf,
    target: &'static str,
}

impl Clang {
    fn find(context: &BuildContext<'_>) -> Result<Self> {
        let (program, what) = match env::var_os("WASI_SDK_PATH").filter(|sdk| !sdk.is_empty()) {
            Some(sdk) => {
                let program = std::path::absolute(&sdk).at(sdk.as_ref())?.join("bin/clang");
                let what = format!(
                    "a wasi-sdk's clang at {}: correct WASI_SDK_PATH, or unset it",
                    program.display()
                );
                (program, what)
            }
            None => (
                "clang".into(),
                "clang for WASI: on Debian, `apt install clang lld wasi-libc \
                 libclang-rt-dev-wasm32`; elsewhere, set WASI_SDK_PATH to a wasi-sdk"
                    .into(),
            ),
        };
        // The same target, under its old name and its new one.
        let candidates = ["wasm32-wasi", "wasm32-wasip1"].into_iter();
        let mut candidates = candidates.map(|target| Self { program: program.clone(), target });
        candidates.find(|clang| clang.links(context)).ok_or_else(|| missing(&what))
    }

    /// Each part is packaged separately, so only linking something shows that all are there.
    fn links(&self, context: &BuildContext<'_>) -> bool {
        let mut empty = self.command(context);
        empty.args(LINK).args(["-include", "wasi/api.h", "-xc", "-", "-o", ".sandplug/core.wasm"]);
        empty.output().is_ok_and(|output| output.status.success())
    }

    fn command(&self, context: &BuildContext<'_>) -> Command {
        let mut clang = context.command(&self.program);
        // One list of flags serves both the compiler and the linker.
        clang.arg(format!("--target={}", self.target)).arg("-Qunused-arguments");
        clang
    }
}

fn flags_in(file: &Path) -> Result<Vec<String>> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.at(file)?,
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(String::from).collect())
}

/// The `.c` files at any depth, in order. Paths are from `root`, as `assert` will print them.
fn sources_under(root: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    let place = root.join(folder);
    for entry in fs::read_dir(&place).at(&place)? {
        let name = entry.at(&place)?.file_name();
        let path = folder.join(&name);
        if name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if root.join(&path).is_dir() {
            sources.extend(sources_under(root, &path)?);
        } else if path.extension() == Some("c".as_ref()) {
            sources.push(path);
        }
    }
    sources.sort();
    Ok(sources)
}
