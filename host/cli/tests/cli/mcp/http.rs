use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStderr},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{READY, TOOLBOX, assert_refuses_zeros, call, exec, hello, many_zeros, stdout};
use crate::user::{User, eventually, send};

struct Server {
    child: Child,
    _stderr: BufReader<ChildStderr>,
    address: String,
    authorization: String,
}

impl Server {
    fn start(user: &User, args: &[&str]) -> Self {
        Self::of(user.spawn(&[&TOOLBOX[..], &["--http=0"], args].concat()), None)
    }

    /// With no `token`, it is the one that the server makes.
    fn of(mut child: Child, token: Option<&str>) -> Self {
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut lines = (&mut stderr).lines().map(Result::unwrap);
        let made = || lines.next().unwrap().strip_prefix("Bearer token: ").unwrap().to_owned();
        let token = token.map_or_else(made, String::from);
        let address = lines.next().unwrap().split('/').nth(2).unwrap().to_owned();
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        Self {
            child,
            _stderr: stderr,
            address,
            authorization: format!("Authorization: Bearer {token}"),
        }
    }

    /// HTTP/1.0, so that the answer is not in chunks.
    fn open(&self, method: &str, headers: &[&str], body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let usual = format!(
            "{method} /mcp HTTP/1.0\r\nHost: {}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nContent-Length: {}",
            self.address,
            body.len()
        );
        let request = [&[usual.as_str()], headers, &["", body]].concat().join("\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn send(&self, method: &str, headers: &[&str], body: &str) -> (u16, String) {
        let mut answer = String::new();
        self.open(method, headers, body).read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer)
    }

    /// The header of a new session.
    fn join(&self) -> String {
        let (_, answer) = self.send("POST", &[&self.authorization], &hello());
        let session = answer.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
        assert_eq!(self.send("POST", &[&self.authorization, session], READY).0, 202);
        session.into()
    }

    fn ask(&self, session: &str, body: &str) -> Value {
        let (_, answer) = self.send("POST", &[&self.authorization, session], body);
        let data = answer.lines().rev().find_map(|line| line.strip_prefix("data: "));
        serde_json::from_str(data.unwrap_or_else(|| panic!("{answer}"))).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        send(Signal::TERM, &self.child);
        self.child.wait().unwrap();
    }
}

#[test]
fn only_the_token_and_an_allowed_origin_get_in() {
    let user = User::new();
    let server = Server::start(&user, &["--allow-origin=https://app.example.com"]);
    let (session, token) = (server.join(), &*server.authorization);
    for (headers, status) in [
        (&[&*session][..], 401),
        (&[&session, "Authorization: Bearer"], 401),
        (&[&session, &format!("{token}0")], 401),
        (&[&session, token, "Origin: https://other.example.com"], 403),
        (&[&session, token, "Origin: https://app.example.com:444"], 403),
        (&[&session, token, "Origin: null"], 403),
        (&["Mcp-Session-Id: guessed", token], 404),
    ] {
        assert_eq!(server.send("POST", headers, &exec("true")).0, status, "{headers:?}");
    }
    assert_eq!(server.send("POST", &[&session, token], "{not json").0, 400);
    let (status, answer) = server.send("POST", &[&session, token], &many_zeros());
    assert_refuses_zeros(&serde_json::from_str(answer.lines().last().unwrap()).unwrap());
    assert!(status == 200 && user.sandboxes().is_empty());

    let allowed = [&session, token, "Origin: https://app.example.com"];
    let (status, answer) = server.send("POST", &allowed, &exec("true"));
    assert!(status == 200 && answer.contains("allow-origin: https://app.example.com"), "{answer}");
    drop(server);
    user.assert_nothing_is_left();
}

#[test]
fn an_unfit_token_or_setting_is_refused() {
    let mut user = User::new();
    let run = |user: &User, args: &[&str]| user.run(&[&TOOLBOX[..], args].concat());
    run(&user, &["--max-clients=2"]).assert_refused(2, &["--http"]);
    run(&user, &["--http=0", "--allow-origin=*"]).assert_refused(2, &["a scheme and a host"]);
    user.env.insert("SANDPLUG_MCP_TOKEN".into(), " ".into());
    run(&user, &["--http=0"]).assert_refused(2, &["SANDPLUG_MCP_TOKEN is empty"]);
}

#[test]
fn each_client_has_its_own_sandbox_until_it_leaves() {
    let user = User::new();
    let server = Server::start(&user, &["--max-clients=2"]);
    let (first, second) = (server.join(), server.join());
    assert_eq!(server.send("POST", &[&server.authorization], &hello()).0, 503);
    assert_eq!(stdout(&server.ask(&first, &exec("touch first; ls"))), "first\n");
    assert_eq!(stdout(&server.ask(&second, &exec("touch second; ls"))), "second\n");

    assert_eq!(server.send("DELETE", &[&server.authorization, &first], "").0, 204);
    eventually(|| user.sandboxes().len() == 1);
    assert_eq!(stdout(&server.ask(&second, &exec("ls"))), "second\n");
    server.join();
}

#[test]
fn a_client_that_vanishes_during_a_call_leaves_nothing_but_one_that_only_hangs_up_stays() {
    let user = User::new();
    let server = Server::start(&user, &[]);
    let session = server.join();
    let hang_up = || {
        let call = server.open("POST", &[&server.authorization, &session], &exec(&user.sleeper()));
        eventually(|| user.sleeper_runs());
        drop(call);
        eventually(|| !user.sleeper_runs());
    };
    server.ask(&session, &exec("touch kept"));
    let listening = server.open("GET", &[&server.authorization, &session], "");
    hang_up();
    // With an id of its own, since the abandoned call may not have been answered yet.
    let later = exec("sleep 4; ls").replacen(r#""id":1"#, r#""id":2"#, 1);
    assert_eq!(stdout(&server.ask(&session, &later)), "kept\n");

    drop(listening);
    hang_up();
    eventually(|| user.sandboxes().is_empty());
    assert_eq!(server.send("POST", &[&server.authorization, &session], &exec("true")).0, 404);
}

#[test]
fn a_client_with_no_connection_is_gone_after_the_idle_timeout() {
    let user = User::new();
    let server = Server::start(&user, &["--idle-timeout=3s"]);
    assert_eq!(stdout(&server.ask(&server.join(), &exec("sleep 4; echo late"))), "late\n");
    eventually(|| user.sandboxes().is_empty());
}

const TENANTS: &str = "version = 1
[plugins.box]
path = 'toolbox.wasm'
policy = 'toolbox.toml'
[[tokens]]
tenant = 'ann'
from-env = 'ANNS_TOKEN'
[[tokens]]
tenant = 'bob'
from-file = 'bobs-token'
";

#[test]
fn each_token_has_its_own_workspaces_and_sessions() {
    let mut user = User::new();
    user.write("mcp.toml", TENANTS);
    user.write("bobs-token", "\u{feff}second\r\n");
    user.env.insert("ANNS_TOKEN".into(), "first".into());
    let mut server =
        Server::of(user.spawn(&["mcp", "--config=mcp.toml", "--http=0"]), Some("first"));
    let in_chat = |command: &str| call("exec", &json!({ "workspace": "chat", "command": command }));
    let anns = server.join();
    server.ask(&anns, &in_chat("touch anns"));
    assert_eq!(stdout(&server.ask(&server.join(), &in_chat("ls"))), "anns\n");

    server.authorization = "Authorization: Bearer second".into();
    assert_eq!(stdout(&server.ask(&server.join(), &in_chat("ls"))), "");
    for method in ["POST", "GET", "DELETE"] {
        assert_ne!(server.send(method, &[&server.authorization, &anns], &exec("true")).0, 200);
    }

    server.authorization = "Authorization: Bearer first".into();
    assert_eq!(stdout(&server.ask(&anns, &in_chat("ls"))), "anns\n");
    for sandbox in user.sandboxes() {
        user.run(&["sandbox", "kill", sandbox["id"].as_str().unwrap()]).ok();
    }
}

#[test]
fn tokens_that_would_not_keep_tenants_apart_are_refused() {
    let mut user = User::new();
    user.env.insert("ANNS_TOKEN".into(), "first".into());
    user.write("bobs-token", "second");
    user.write("same", "first");
    for (old, new, words) in [
        ("'bobs-token'", "'same'", "listed twice"),
        ("'bobs-token'", "'missing'", "cannot be read"),
        ("ANNS_TOKEN", "UNSET", "`ann` is missing; set the environment variable"),
        ("from-env = 'ANNS_TOKEN'", "", "exactly one of"),
        ("'ann'", "''", "1 to 128 bytes"),
        ("path =", "tenant = 'all'\npath =", "remove the plugins' `tenant`"),
        ("path =", "folders = { all = '.' }\npath =", "holds a token's file"),
    ] {
        user.write("mcp.toml", TENANTS.replace(old, new));
        user.run(&["mcp", "--config=mcp.toml", "--http=0"]).assert_refused(2, &[words]);
    }
    user.write("mcp.toml", TENANTS);
    user.run(&["mcp", "--config=mcp.toml"]).assert_refused(2, &["need `--http`"]);
    user.env.insert("SANDPLUG_MCP_TOKEN".into(), "third".into());
    user.run(&["mcp", "--config=mcp.toml", "--http=0"]).assert_refused(2, &["unset SANDPLUG"]);
}

#[test]
fn silent_connections_are_closed_and_keep_nobody_out() {
    let user = User::new();
    let server = Server::start(&user, &["--max-clients=1"]);
    let connect = |_| TcpStream::connect(&server.address).unwrap();
    let mut silent: Vec<_> = (0..100).map(connect).collect();
    silent[99].write_all(b"POST /mcp HTTP/1.1\r\nHost:").unwrap();

    server.join();

    for mut connection in silent {
        connection.set_read_timeout(Some(std::time::Duration::from_mins(1))).unwrap();
        let ending = connection.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(ending, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
    }
}

#[test]
fn a_short_call_does_not_overtake_a_long_one() {
    let user = User::new();
    let server = Server::start(&user, &[]);
    let session = server.join();
    // It is more than a socket holds, so the server has begun to read it when this returns.
    let long = super::call("write_file", &json!({ "path": "a", "text": "x".repeat(12 << 20) }));
    let _open = server.open("POST", &[&server.authorization, &session], &long);
    let short = exec("wc -c < a").replacen(r#""id":1"#, r#""id":2"#, 1);
    assert_eq!(stdout(&server.ask(&session, &short)), "12582912\n");
}
