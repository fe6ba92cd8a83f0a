//! Language servers, over any provider's processes.

use std::sync::Arc;

use sandplug_sandbox::{FailureKind, Result, language_server::LanguageServer};

use crate::{
    machine::{Machine, eventually, path},
    trial::Trial,
};

async fn connect(machine: &Machine, argv: &[&str]) -> Result<LanguageServer> {
    let process = machine.spawn(LanguageServer::command(argv.iter().copied(), path("."))).await;
    LanguageServer::connect(Arc::new(process), path(".")).await
}

pub(crate) async fn pylsp_completes_and_lists_what_an_open_file_defines(trial: &Trial) {
    let machine = trial.machine().await;
    if machine.lacks("command -v pylsp").await {
        return;
    }
    let (mut server, file) = (connect(&machine, &["pylsp"]).await.unwrap(), "a é#.py");
    server.open(file, "python", "pass\n").await.unwrap();
    server.open(file, "python", "\ndef crab_walk(): '🦀'\ncrab_w").await.unwrap();

    let completions = server.completions(file, 2, 6).await.unwrap();
    assert!(completions[0].label.starts_with("crab_walk"), "{completions:?}");
    let symbol = server.document_symbols(file).await.unwrap().remove(0);
    assert_eq!((&*symbol.name, &*symbol.path, symbol.line), ("crab_walk", "/home/user/a é#.py", 1));
    let lacking = server.workspace_symbols("crab").await.unwrap_err();
    assert_eq!(lacking.kind(), FailureKind::Unsupported, "{lacking}");

    server.close(file).await.unwrap();
    server.stop().await.unwrap();
    let processes = machine.processes().unwrap();
    eventually("it has ended", async || processes.list().await.unwrap().is_empty()).await;
}

pub(crate) async fn a_projects_symbols_are_read_and_a_broken_server_is_explained(trial: &Trial) {
    const SERVER: &str = r#"say() { printf 'Content-Length: %s\r\n\r\n%s' ${#1} "$1"; }
        say '{"id":1,"result":{}}'
        say '{"id":2,"result":[{"name":"f","kind":12,"location":{"uri":"file:///a%20b"}}]}'
        cat >/dev/null"#;
    let machine = trial.machine().await;
    let mut server = connect(&machine, &["sh", "-c", SERVER]).await.unwrap();
    let symbol = server.workspace_symbols("f").await.unwrap().remove(0);
    assert_eq!((&*symbol.name, symbol.kind, &*symbol.path), ("f", 12, "/a b"));

    let huge = r"printf 'Content-Length: 99999999999\r\n\r\n'; cat >/dev/null";
    for script in ["read line; echo no such option >&2", huge, "yes"] {
        let failure = connect(&machine, &["sh", "-c", script]).await.err().unwrap();
        assert!(failure.code().starts_with("language-server."), "{script}: {failure:?}");
    }
}
