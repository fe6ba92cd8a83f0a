//! Plain connections from inside a sandbox, by bash alone.

use sandplug_sandbox::Command;

use crate::fixture::Machine;

pub(super) const HELLO: &str = "from the host";

/// A script that prints all of the answer to one request. `server` is `HOST:PORT`.
pub(super) fn asking(server: &str, head: &str) -> Command {
    let (host, port) = server.rsplit_once(':').unwrap();
    let script = r#"exec 3<>"/dev/tcp/$TO" && printf '%s\r\n\r\n' "$HEAD" >&3 && cat <&3"#;
    Command::shell(script)
        .env("TO", format!("{}/{port}", host.trim_matches(['[', ']'])))
        .env("HEAD", head)
}

pub(super) async fn ask(machine: &Machine, server: &str, head: &str) -> String {
    let output = machine.run(asking(server, head)).await;
    assert!(output.status.success(), "{server}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(super) async fn assert_reaches(machine: &Machine, server: &str) {
    let answer = ask(machine, server, "GET /hello HTTP/1.0").await;
    assert!(answer.ends_with(HELLO), "{server}: {answer}");
}

/// Checks that the lookup or the `connect` itself fails, with these words.
pub(super) async fn assert_fails(machine: &Machine, server: &str, words: &str) {
    let output = machine.run(asking(server, "GET /hello HTTP/1.0")).await;
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains(words) && output.stdout.is_empty(), "{server}: {said}");
}

pub(super) const REFUSED: &str = "connect: Connection refused";
pub(super) const UNKNOWN: &str = "Name or service not known";
