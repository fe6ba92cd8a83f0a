use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStderr},
};

use rustix::process::Signal;
use serde_json::Value;

use super::{READY, TOOLBOX, exec, hello, stdout};
use crate::user::{User, eventually, send};

struct Server {
    child: Child,
    _stderr: BufReader<ChildStderr>,
    address: String,
    authorization: String,
}

impl Server {
    fn start(user: &User, args: &[&str]) -> Self {
        let mut child = user.spawn(&[&TOOLBOX[..], &["--http=0"], args].concat());
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut lines = (&mut stderr).lines().map(Result::unwrap);
        let token = lines.next().unwrap().strip_prefix("Bearer token: ").unwrap().to_owned();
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
    assert!(user.sandboxes().is_empty());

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
    assert_eq!(stdout(&server.ask(&session, &exec("sleep 4; ls"))), "kept\n");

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
