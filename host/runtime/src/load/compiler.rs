//! Compiling within limits on memory and time.
//!
//! A compiler can't be interrupted, so only a process of its own can be held to those.

use std::{
    env,
    io::{self, Read, Write},
    process::{Command, ExitCode, Stdio},
    sync::Arc,
    thread,
};

use wasmtime::Engine;

use super::complexity;
use crate::{engine, policy::Size};

const TARGET: &str = "SANDPLUG_COMPILE_TARGET";
const QUICK: &str = "SANDPLUG_COMPILE_QUICKLY";
/// The exit status for a component that is at fault itself, whose reason is then on stdout.
const REFUSED: u8 = 65;
const MIB: u64 = 1 << 20;

/// Makes the command for a compiler's process.
pub(crate) type Launcher = Arc<dyn Fn() -> Command + Send + Sync>;

/// What compiling a component of some size may take.
struct Budget {
    memory: u64,
    cpu_seconds: u64,
}

impl Budget {
    fn of(wasm: &[u8]) -> Self {
        // An unoptimised compiler is that much slower.
        const SLOWNESS: u64 = if cfg!(debug_assertions) { 30 } else { 1 };
        let (size, cores) =
            (wasm.len() as u64, thread::available_parallelism().map_or(1, usize::from));
        let memory = 512 * MIB + 96 * size + 4 * MIB * cores as u64;
        Self { memory, cpu_seconds: SLOWNESS * (20 + 10 * size / MIB) }
    }

    #[cfg(unix)]
    fn impose(&self) -> io::Result<()> {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let limits =
            [(Resource::Data, self.memory), (Resource::Cpu, self.cpu_seconds), (Resource::Core, 0)];
        limits.into_iter().try_for_each(|(resource, most)| {
            let most = Some(getrlimit(resource).maximum.map_or(most, |given| given.min(most)));
            Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
        })
    }
}

/// Returns the code, for `engine`, which the next two describe. The error completes a sentence.
pub(super) fn compile(
    engine: &Engine,
    target: Option<&str>,
    is_quick: bool,
    launcher: Option<&Launcher>,
    wasm: &[u8],
) -> Result<Vec<u8>, String> {
    complexity::check(wasm)?;
    let Some(launcher) = launcher else { return compile_here(engine, wasm) };
    let mut command = launcher();
    command.env(TARGET, target.unwrap_or_default()).env(QUICK, is_quick.to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let running = command.spawn().and_then(|mut child| {
        // It reads all before it writes. If it ends early, its status says why.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(wasm));
        child.wait_with_output()
    });
    let output = running.map_err(|error| format!("its compiler cannot be run: {error}"))?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(code) if code == i32::from(REFUSED) => {
            Err(String::from_utf8_lossy(&output.stdout).into())
        }
        _ => {
            let Budget { memory, cpu_seconds } = Budget::of(wasm);
            Err(format!(
                "compiling it takes more than {} of memory or {cpu_seconds} s of processor time; \
                 build it with optimisation, or split its largest function",
                Size(memory / MIB * MIB)
            ))
        }
    }
}

fn compile_here(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, String> {
    engine.precompile_component(wasm).map_err(|error| {
        format!("it is truncated or damaged ({}); build or copy it again", error.root_cause())
    })
}

/// All that the process from [`HostBuilder::compile_in_subprocess`](crate::HostBuilder::compile_in_subprocess) has to do.
///
/// It puts limits on the whole process, so return its result from `main`.
pub fn run_compiler_subprocess() -> ExitCode {
    let compile = || {
        let mut wasm = Vec::new();
        io::stdin().read_to_end(&mut wasm).map_err(|error| error.to_string())?;
        #[cfg(unix)]
        Budget::of(&wasm).impose().map_err(|error| {
            format!("the compiler's memory and time cannot be limited: {error}")
        })?;
        let target = env::var(TARGET).ok().filter(|target| !target.is_empty());
        let is_quick = env::var(QUICK).is_ok_and(|it| it == "true");
        let engine =
            engine::new(target.as_deref(), None, is_quick).map_err(|error| error.to_string())?;
        compile_here(&engine, &wasm)
    };
    let (bytes, status) = match compile() {
        Ok(code) => (code, ExitCode::SUCCESS),
        Err(reason) => (reason.into_bytes(), REFUSED.into()),
    };
    let mut stdout = io::stdout();
    stdout.write_all(&bytes).and_then(|()| stdout.flush()).map_or(ExitCode::FAILURE, |()| status)
}
