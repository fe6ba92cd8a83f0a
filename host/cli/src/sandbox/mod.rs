//! `sandplug sandbox`: the operator's own access, which no policy limits.

mod gc;
mod list;
mod session;
mod terminal;

use std::time::Duration;

use sandplug::sandbox::{Command, Provider, Stdin};

use crate::{
    exit::{Result, Stop, both},
    interrupt::Interrupt,
    provider,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    provider: provider::ProviderChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the running, paused and stopped sandboxes
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Destroy sandboxes
    Kill {
        /// As `list` shows them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Freeze a sandbox, with its memory and processes
    Pause {
        /// As `list` shows it
        id: String,
    },
    /// End a sandbox's processes, and keep its files
    Stop {
        /// As `list` shows it
        id: String,
    },
    /// Run a paused or stopped sandbox again
    Resume {
        /// As `list` shows it
        id: String,
        /// How long it runs until its timeout
        #[arg(long, value_name = "TIME", default_value = "5m", value_parser = lifetime)]
        lifetime: Duration,
    },
    /// Remove orphaned sandboxes, snapshots and volumes, such as those left by a crash
    Gc(gc::Args),
    /// Run a program, and exit with its status
    Exec {
        #[command(flatten)]
        place: session::Place,
        /// The program and its arguments
        #[arg(last = true, required = true, value_name = "PROGRAM")]
        argv: Vec<String>,
    },
    /// Open an interactive shell
    Shell {
        #[command(flatten)]
        place: session::Place,
    },
}

fn lifetime(text: &str) -> std::result::Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("write a time above zero with its unit, such as `30m`")
}

pub(crate) async fn sandbox(args: Args, interrupt: &Interrupt) -> Result {
    let creates = matches!(&args.action, Action::Exec { place, .. } | Action::Shell { place } if place.id.is_none());
    if !creates && let Some((flag, _)) = args.provider.flags_for_new_sandboxes().next() {
        return Err(Stop::usage(format!("`{flag}` applies only to a new sandbox; leave it out")));
    }
    let shared = args.provider.connect()?;
    let provider = &*shared;
    match args.action {
        Action::List { json } => interrupt.cancels(list::list(provider, json)).await,
        Action::Kill { ids } => interrupt.cancels(kill(provider, &ids)).await,
        Action::Pause { id } => {
            let paused = async { Ok(provider.open(&id).await?.lifecycle()?.pause().await?) };
            interrupt.cancels(paused).await
        }
        Action::Stop { id } => {
            let stopped = async { Ok(provider.open(&id).await?.lifecycle()?.stop().await?) };
            interrupt.cancels(stopped).await
        }
        Action::Resume { id, lifetime } => {
            let resumed =
                async { Ok(provider.open(&id).await?.lifecycle()?.resume(lifetime).await?) };
            interrupt.cancels(resumed).await
        }
        Action::Gc(args) => interrupt.cancels(gc::gc(shared, args)).await,
        Action::Exec { place, argv } => {
            let command = Command::new(argv).stdin(Stdin::Open);
            session::run(shared, place, &command, interrupt).await
        }
        Action::Shell { place } => {
            session::run(shared, place, &terminal::shell()?, interrupt).await
        }
    }
}

/// One wrong id does not spare the others.
async fn kill(provider: &dyn Provider, ids: &[String]) -> Result {
    let mut outcome = Ok(());
    for id in ids {
        let killed = async { Ok(provider.open(id).await?.destroy().await?) };
        outcome = both(outcome, killed.await);
    }
    outcome
}
