//! Speaking to the proxy from inside a sandbox.

use sandplug_sandbox::Command;

use crate::fixture::Machine;

pub(super) const HELLO: &str = "200 from the host";

/// Prints the status and the body of the answer to each request among its arguments, which all
/// take one connection to the proxy. A CONNECT that succeeds goes on to ask for `/hello`.
pub(super) const ASK: &str = r#"
import http.client, os, socket, sys
host, port = os.environ["http_proxy"].removeprefix("http://").split(":")
proxy = socket.create_connection((host, int(port)))
def ask(request):
    proxy.sendall(request.encode() + b"\r\n\r\n")
    answer = http.client.HTTPResponse(proxy)
    answer.begin()
    if request.startswith("CONNECT") and answer.status == 200:
        return ask("GET /hello HTTP/1.1")
    return f"{answer.status} {answer.read().decode().strip()}"
print(*map(ask, sys.argv[1:]), sep="\n", end="")
"#;

pub(super) fn asking(requests: &[&str]) -> Command {
    Command::new([&["python3", "-Sc", ASK], requests].concat())
}

pub(super) async fn output_of(machine: &Machine, command: Command) -> String {
    let output = machine.run(command).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(super) async fn ask(machine: &Machine, requests: &[&str]) -> String {
    output_of(machine, asking(requests)).await
}

pub(super) fn get(host: &str) -> String {
    format!("GET http://{host}/hello HTTP/1.1")
}

pub(super) fn connect(host: &str) -> String {
    format!("CONNECT {host} HTTP/1.1")
}

/// Checks that both kinds of request are refused, with this advice.
pub(super) async fn assert_forbidden(machine: &Machine, host: &str, advice: &str) {
    let answers = ask(machine, &[&get(host), &connect(host)]).await;
    let refusals = answers.lines().filter(|line| line.starts_with("403") && line.contains(advice));
    assert_eq!(refusals.count(), 2, "{host}: {answers}");
}
