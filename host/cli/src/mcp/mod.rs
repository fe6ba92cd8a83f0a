//! `sandplug mcp`.

mod catalog;
mod client;
mod config;
mod connections;
mod http;
mod liveness;
mod order;
mod refusal;
mod relay;
mod results;
mod stdio;
mod tokens;

use std::{future::pending, path::PathBuf, sync::Arc};

use tokio::sync::SetOnce;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    catalog::{Catalog, Offer},
    client::Client,
    config::Entry,
};
use crate::{
    exit::{Result, Stop},
    interrupt::Interrupt,
    launch::StartOptions,
    toolbox,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A WebAssembly component [default: the toolbox]
    #[arg(requires = "policy")]
    plugin: Option<PathBuf>,

    /// What the plugin is granted; `sandplug inspect` suggests one [default: the toolbox's own]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// With no policy: the image of the toolbox's sandboxes, such as `python:3.13`
    #[arg(long, value_name = "REFERENCE", conflicts_with_all = ["plugin", "policy", "config"])]
    image: Option<String>,

    /// With no policy: a host that the toolbox's sandboxes may reach (repeatable)
    #[arg(long, value_name = "RULE", conflicts_with_all = ["plugin", "policy", "config"])]
    allow: Vec<String>,

    /// With no policy: an exception to `--allow` (repeatable)
    #[arg(long, value_name = "RULE", conflicts_with_all = ["plugin", "policy", "config"])]
    deny: Vec<String>,

    /// A TOML file that lists several plugins and their settings, in place of these flags
    #[arg(long, value_name = "FILE", conflicts_with_all = [
        "plugin", "policy", "dirs", "loans", "settings", "name", "tenant", "audit", "provider",
        "read_only", "docker_image", "docker_runtime", "record", "max_recording_size",
    ])]
    config: Option<PathBuf>,

    #[command(flatten)]
    options: StartOptions,

    #[command(flatten)]
    http: http::Args,
}

/// What all clients share.
#[derive(Default)]
struct Server {
    /// Empty until the plugins are compiled, which the handshake does not wait for.
    catalog: SetOnce<Catalog>,
    stopping: CancellationToken,
    /// One task for each client, which closes its instances.
    janitors: TaskTracker,
}

pub(crate) async fn serve(args: Args, interrupt: &Interrupt) -> Result {
    let (entries, tokens) = match (&args.config, args.plugin, args.policy) {
        (Some(path), ..) => config::read(path)?,
        (None, plugin, Some(policy)) => {
            (vec![Entry::new(plugin, policy, args.options)?], Vec::new())
        }
        (None, None, None) => {
            let changes =
                toolbox::Options { image: args.image, allow: args.allow, deny: args.deny };
            (vec![Entry::toolbox(changes, args.options)?], Vec::new())
        }
        (None, Some(_), None) => return Err(Stop::usage("give the plugin a `--policy`")),
    };
    config::check_out_of_reach(&entries, args.config.as_deref())?;
    config::check_tokens(&entries, &tokens, args.http.address.is_some())?;

    let server = Arc::new(Server::default());
    let work = interrupt.cancels(async {
        let mut prepared = Vec::new();
        for Entry { plugin, policy, options, tools, .. } in entries {
            let name = options.name.clone();
            let plugin = options.prepare(plugin.as_deref(), policy).await?;
            prepared.push(Offer { name, tools, prepared: plugin });
        }
        let loading = async {
            let (catalog, _launchers) = Catalog::load(prepared).await?;
            let _ = server.catalog.set(catalog);
            pending().await
        };
        let serving = async {
            match args.http.address {
                Some(address) => http::serve(&server, address, &args.http, &tokens).await,
                None => stdio::serve(&server).await,
            }
        };
        tokio::select! {
            failed = loading => failed,
            ending = serving => ending,
        }
    });
    let outcome = work.await;

    server.stopping.cancel();
    server.janitors.close();
    server.janitors.wait().await;
    outcome
}
