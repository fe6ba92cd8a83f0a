//! The `sandplug` command, as a library so that the Python and Node packages can run it too.
//!
//! It is no stable API. To embed the host, use the crate `sandplug`.

mod author;
mod compiler;
mod decoder;
mod doctor;
mod exit;
mod image;
mod inspect;
mod interrupt;
mod launch;
mod mcp;
mod print;
mod provider;
mod record;
mod replay;
mod run;
mod sandbox;
mod ship;
mod show;
mod state;
mod template;
pub mod toolbox;
mod trace;

use std::{
    ffi::OsString,
    process::{self, ExitCode},
};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use tokio::runtime::Runtime;

pub use crate::image::template_for;
use crate::{
    exit::{Result, Stop},
    interrupt::Interrupt,
};

/// Runs WebAssembly plugins that drive Linux sandboxes, within a policy.
#[derive(Parser)]
#[command(name = "sandplug", version)]
#[command(after_help = "Exit status: 0 done, 1 the tool failed, \
    2 bad usage or an unusable file, 3 denied by policy.")]
enum Cli {
    /// Call a plugin's tool, and print its result as JSON
    Run(run::Args),
    /// Run a plugin against a recording, with no sandbox, and stop at the first difference
    Replay(replay::Args),
    /// Print a recording or an audit trail as a timeline, or write it as a web page
    Show(show::Args),
    /// Serve the toolbox, or other plugins' tools, to MCP clients over stdio or HTTP
    Mcp(mcp::Args),
    /// Show a plugin's tools, the permissions that it requests, and a policy ready to edit
    Inspect(inspect::Args),
    /// Create a plugin project, with a tool, a policy and a test
    New(author::NewArgs),
    /// Build a project into NAME.wasm, installing the pinned tools that it needs
    Build(author::BuildArgs),
    /// Build a project, and run the cases of its tests.json in real sandboxes
    Test(author::TestArgs),
    /// Publish a plugin in an OCI registry, and print the digest to pin
    Push(ship::PushArgs),
    /// Save a plugin from an OCI registry as a file
    Pull(ship::PullArgs),
    /// Compile a plugin ahead of time, for a host with no compiler
    Compile(ship::CompileArgs),
    /// List, enter, pause or destroy sandboxes, and clean up after crashes
    Sandbox(sandbox::Args),
    /// Build, list or delete the templates that sandboxes start from
    Template(template::Args),
    /// Pull, import, list or remove the container images of local sandboxes
    #[command(subcommand)]
    Image(image::Action),
    /// Copy plugins' state, and the list of their kept sandboxes, to a shared database
    #[command(subcommand)]
    State(state::Action),
    /// Check that this machine can run local sandboxes, or try each feature of another provider
    Doctor(doctor::Args),
    /// Print a shell completion script
    Completions {
        /// Whose script
        shell: Shell,
    },
}

/// Runs the command, and ends the process with its status. It takes over signals and stdio.
///
/// `arguments` leaves out the program's name. The command starts itself again to compile:
/// `own_command` is a program and its first arguments, which must pass the rest to this function.
pub fn run_and_exit(arguments: Vec<OsString>, own_command: Vec<OsString>) -> ! {
    let status = if arguments == [compiler::ARGUMENT] {
        sandplug::run_compiler_subprocess()
    } else {
        compiler::set_own_command(own_command);
        run(Cli::parse_from(["sandplug".into()].into_iter().chain(arguments)))
    };
    // An `ExitCode` can be compared, but not read.
    let number = (0..=u8::MAX).find(|number| ExitCode::from(*number) == status);
    process::exit(number.unwrap_or(1).into())
}

fn run(cli: Cli) -> ExitCode {
    let runtime = match Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return Stop::failed(format!("cannot start: {error}")).report(),
    };
    let status = runtime.block_on(execute(cli)).map_or_else(Stop::report, |()| ExitCode::SUCCESS);
    // A read of stdin cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    status
}

async fn execute(cli: Cli) -> Result {
    trace::show()?;
    let interrupt = Interrupt::listen()?;
    match cli {
        Cli::Run(args) => run::run(args, &interrupt).await,
        Cli::Replay(args) => interrupt.cancels(replay::replay(args)).await,
        Cli::Show(args) => interrupt.cancels(show::show(args)).await,
        Cli::Mcp(args) => mcp::serve(args, &interrupt).await,
        Cli::Inspect(args) => interrupt.cancels(inspect::inspect(args)).await,
        Cli::Sandbox(args) => sandbox::sandbox(args, &interrupt).await,
        Cli::Template(args) => template::template(args, &interrupt).await,
        Cli::Image(action) => interrupt.cancels(image::image(action)).await,
        Cli::New(args) => author::new(args).await,
        Cli::Build(args) => interrupt.cancels(author::build(args)).await,
        Cli::Test(args) => author::test(args, &interrupt).await,
        Cli::Push(args) => interrupt.cancels(ship::push(args)).await,
        Cli::Pull(args) => interrupt.cancels(ship::pull(args)).await,
        Cli::Compile(args) => interrupt.cancels(ship::compile(args)).await,
        Cli::State(action) => interrupt.cancels(state::state(action)).await,
        Cli::Doctor(args) => doctor::doctor(args, &interrupt).await,
        Cli::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sandplug", &mut script);
            print::bytes(tokio::io::stdout(), &script).await
        }
    }
}
