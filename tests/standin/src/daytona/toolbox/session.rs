//! Commands in a shell session. Stopping one ends the session, which Daytona's may survive.

use std::{io, sync::Arc};

use serde_json::{Value, json};

use super::{Daemon, ToolboxRequest, process::Process, processes::find};
use crate::daytona::{Refusal, wire::Outcome};

pub(super) fn enqueue(
    visit: &ToolboxRequest<'_>,
    id: &str,
    script: &str,
    command: &Arc<Process>,
) -> Outcome<()> {
    let session = find(visit, id).ok().filter(|it| it.fact("kind") == Some("session"));
    let session =
        session.ok_or_else(|| Refusal::new(404, "SESSION_NOT_FOUND", "session not found"))?;
    if session.end().is_some() {
        return Err(Refusal::new(410, "SESSION_ENDED", "the session has ended"));
    }
    let (daemon, command, script) =
        (Arc::clone(&visit.daemon), Arc::clone(command), script.to_owned());
    tokio::spawn(async move {
        if run(&daemon, &session, &command, &script).await.is_err() {
            command.log.send_modify(|log| log.end = Some(json!({ "reason": "lost" })));
        }
    });
    Ok(())
}

async fn run(
    daemon: &Daemon,
    session: &Process,
    command: &Process,
    script: &str,
) -> io::Result<()> {
    let turn = session.statuses.lock().await;
    let stdin = session.stdin.lock().await.clone();
    let (statuses, stdin) = turn.as_ref().zip(stdin).ok_or(io::ErrorKind::BrokenPipe)?;
    session.leader.get().iter().for_each(|&&pid| _ = command.leader.set(pid));

    let lent = daemon.guest.agent.call(&["lend-pipes"]).await?;
    let paths = lent.fields.clone();
    let [stdout, stderr, _] = &paths[..] else { return Err(io::ErrorKind::InvalidData.into()) };
    let script = script.replace('\'', r"'\''");
    let line = format!("eval '{script}' >{stdout} 2>{stderr} </dev/null; builtin echo $?\n");
    stdin.write_all(line.as_bytes()).await?;

    let exit = async {
        let status = tokio::select! {
            biased;
            status = statuses.read(16) => status,
            () = session.ended() => None,
        };
        match status.and_then(|text| String::from_utf8_lossy(&text).trim().parse::<u8>().ok()) {
            Some(code) => json!({ "reason": "exited", "exitCode": code }),
            None => shared_end(session).await,
        }
    };
    let outputs =
        ["stdout", "stderr"].into_iter().zip(lent.into_streams()?.into_iter().map(Arc::new));
    command.attend(daemon, outputs.collect(), exit).await;
    let request: Vec<_> =
        ["return-pipes"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    let _ = daemon.guest.agent.call(&request).await;
    Ok(())
}

async fn shared_end(session: &Process) -> Value {
    session.ended().await;
    session.end().unwrap_or_default()
}
