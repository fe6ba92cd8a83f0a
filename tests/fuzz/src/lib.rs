//! Feeds arbitrary bytes to the parsers that we wrote. None may panic, hang or balloon.
//!
//! Each has its folder in `seeds`. The private ones are reached through their crates' `fuzz`.

#![cfg(fuzzing)]
#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a finding shows")]

mod replay;

use std::sync::{Arc, LazyLock};

use sandplug::{
    Policy,
    sandbox::{
        Command, Destination, Origin, Processes, SandboxPath,
        git::{Git, LogSpec},
        language_server::LanguageServer,
        templates::Recipe,
    },
};
use tokio::runtime::{Builder, Runtime};

use crate::replay::Replay;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// Runs one parser.
///
/// # Panics
///
/// At a finding.
pub fn feed(parser: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match parser {
        "policy" => drop(text.parse::<Policy>()),
        "describe" => sandplug::fuzz(&text),
        "dockerfile" => drop(Recipe::from_dockerfile(&text)),
        "names" => names(&text),
        "e2b-frames" => sandplug::e2b::fuzz(bytes),
        "daytona-events" => RUNTIME.block_on(sandplug::daytona::fuzz(bytes)),
        "local-frames" => sandplug::local::fuzz(bytes),
        "recording" => sandplug::recording::fuzz(bytes),
        "git" => RUNTIME.block_on(git(&Replay::new(bytes))),
        "language-server" => RUNTIME.block_on(language_server(&Replay::new(bytes))),
        _ => panic!("there is no parser `{parser}`"),
    }
}

/// What is stored or sent as text must read back as itself.
fn names(text: &str) {
    if let Ok(rule) = text.parse::<Destination>() {
        assert_eq!(rule.to_string().parse::<Destination>().unwrap(), rule);
    }
    if let Ok(path) = SandboxPath::parse(text) {
        assert_eq!(SandboxPath::parse(path.as_str()).unwrap(), path);
    }
    let _ = text.parse::<Origin>();
}

async fn git(output: &Replay) {
    let git = Git::new(output, SandboxPath::home());
    let _ = (git.status().await, git.log(&LogSpec::default()).await, git.branches().await);
    let _ = (git.remotes().await, git.config("a.b", None).await);
}

async fn language_server(output: &Replay) {
    let process = Arc::new(output.spawn(&Command::new(["server"])).await.unwrap());
    if let Ok(mut server) = LanguageServer::connect(process, SandboxPath::home()).await {
        let _ = server.open("a", "python", "").await;
        let _ = (server.document_symbols("a").await, server.completions("a", 0, 0).await);
    }
}
