//! `cargo xtask TASK`: runs the demo, or builds and starts `tasks/`, which has the other tasks.
//!
//! Cargo compiles a dependency again for each new set of features, and chooses features by what is
//! built. So this program has no dependencies, and builds the tasks as an example of the whole
//! workspace. They then share every dependency with `cargo test --workspace`, as the demo does.

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    thread,
};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const WASM: &str = "wasm32-wasip2";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let outcome = install_targets().and_then(|()| {
        if args == ["demo"] {
            demo()
        } else {
            Ok(example(&["--workspace"], "tasks")?.args(args).status()?.success())
        }
    });
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn demo() -> Result<bool> {
    eprintln!(
        "Building the host and the repo-check plugin. On two cores, a first build takes 6 or 7 minutes."
    );
    let (plugin, demo) = thread::scope(|scope| {
        // Quietly, since two progress bars would overwrite each other.
        let words = "build --quiet --package repo-check --profile guest --target";
        // Under `nice`, it uses the time in which the host's build waits for one large crate.
        let mut build = in_workspace(Command::new(if cfg!(unix) { "nice" } else { env!("CARGO") }));
        if cfg!(unix) {
            build.args(["-n", "19", env!("CARGO")]);
        }
        build.args(words.split(' '));
        let plugin = scope.spawn(move || run(build.arg(WASM)));
        // Only the demo has this build of the runtime, and nobody edits it in between.
        let once = "--config=profile.dev.package.sandplug.incremental=false";
        let demo = example(&["--package=demo", once], "demo");
        (plugin.join(), demo)
    });
    plugin.map_err(|_| "the plugin's build crashed")??;
    let component = target_dir().join(WASM).join("guest/repo_check.wasm");
    Ok(demo?.arg(component).current_dir(workspace()).status()?.success())
}

/// Builds an example, and gives the command that starts it.
fn example(flags: &[&str], name: &str) -> Result<Command> {
    run(in_workspace(Command::new(env!("CARGO"))).args(["build", "--example", name]).args(flags))?;
    Ok(Command::new(target_dir().join("debug/examples").join(name)))
}

fn install_targets() -> Result<()> {
    install_target(WASM, "plugins need")?;
    if cfg!(target_os = "linux") {
        return Ok(());
    }
    // The first process of a container is a Linux program, which the host carries within it.
    install_target(&format!("{}-unknown-linux-musl", env::consts::ARCH), "Docker sandboxes need")
}

fn install_target(target: &str, who_needs: &str) -> Result<()> {
    let mut rustc = Command::new("rustc");
    let libraries = rustc.args(["--print", "target-libdir", "--target", target]).output()?.stdout;
    if Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        return Ok(());
    }
    run(Command::new("rustup").args(["target", "add", target])).map_err(|error| {
        format!("{who_needs} Rust's {target} target; install it, and try again ({error})").into()
    })
}

fn in_workspace(mut command: Command) -> Command {
    command.current_dir(workspace()).env("CARGO_TARGET_DIR", target_dir());
    command
}

fn workspace() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.parent().unwrap_or(here)
}

fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot start {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed ({status})").into()) }
}
