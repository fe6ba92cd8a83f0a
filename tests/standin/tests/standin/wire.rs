//! A client that hides nothing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::DateTime;
use sandplug_sandbox::Home;
use sandplug_standin::e2b::{StandIn, StandInBuilder};
use serde_json::{Value, json};

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");

pub(crate) fn send(url: &str, line: &str, headers: Headers, body: &[u8]) -> io::Result<Response> {
    let host = url.trim_start_matches("http://");
    let mut socket = TcpStream::connect(host)?;
    socket.set_read_timeout(Some(Duration::from_mins(2)))?;
    let mut head = format!("{line} HTTP/1.1\r\nhost: {host}\r\ncontent-length: {}\r\n", body.len());
    head.extend(headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
    socket.write_all(&[head.as_bytes(), b"connection: close\r\n\r\n", body].concat())?;

    let mut socket = BufReader::new(socket);
    let lines = (&mut socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let status = head.first().ok_or(io::ErrorKind::UnexpectedEof)?[9..12].parse().unwrap();
    Ok(Response { status, head, socket, left_in_chunk: 0 })
}

pub(crate) struct Response {
    pub(crate) status: u16,
    head: Vec<String>,
    socket: BufReader<TcpStream>,
    left_in_chunk: u64,
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.header("transfer-encoding").is_none() {
            return self.socket.read(buffer);
        }
        if self.left_in_chunk == 0 {
            let mut lines = (&mut self.socket).lines().map_while(Result::ok);
            let size = lines.find(|line| !line.is_empty()).ok_or(io::ErrorKind::UnexpectedEof)?;
            self.left_in_chunk = u64::from_str_radix(&size, 16).unwrap();
        }
        let count = (&mut self.socket).take(self.left_in_chunk).read(buffer)?;
        self.left_in_chunk -= count as u64;
        Ok(count)
    }
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Fails if the connection is cut.
    pub(crate) fn rest(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        self.read_to_end(&mut body).map(|_| body)
    }

    pub(crate) fn text(&mut self) -> String {
        String::from_utf8(self.rest().unwrap()).unwrap()
    }

    /// Writes to a connection that was upgraded.
    pub(crate) fn say(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    pub(crate) fn json(&mut self) -> Value {
        serde_json::from_slice(&self.rest().unwrap()).unwrap()
    }

    /// The next frame of a stream.
    pub(crate) fn frame(&mut self) -> Value {
        let mut head = [0; 5];
        self.read_exact(&mut head).unwrap();
        let length = u32::from_be_bytes(head[1..].try_into().unwrap());
        let message: Value = serde_json::from_reader(self.take(length.into())).unwrap();
        let last = message == json!({}) || message.get("error").is_some();
        assert!(head[0] == 0 || head[0] == 2 && last, "{message} has flags {}", head[0]);
        message
    }

    /// Reads a start event, and returns its selector.
    pub(crate) fn started(&mut self) -> Value {
        json!({ "pid": self.frame()["event"]["start"]["pid"].as_u64().unwrap() })
    }

    /// The output from here on, and the end event.
    pub(crate) fn finish(&mut self) -> (String, Value) {
        let mut output = String::new();
        loop {
            let frame = self.frame();
            if let Some(end) = frame["event"].get("end") {
                assert_eq!(self.frame(), json!({}));
                return (output, end.clone());
            }
            output += &data(&frame);
        }
    }
}

pub(crate) fn data(frame: &Value) -> String {
    let chunks = frame["event"]["data"].as_object().into_iter().flatten();
    let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
    chunks.map(|(_, text)| String::from_utf8(decode(text)).unwrap()).collect()
}

pub(crate) fn envelope(message: &Value) -> Vec<u8> {
    let text = message.to_string();
    [&[0][..], &u32::try_from(text.len()).unwrap().to_be_bytes(), text.as_bytes()].concat()
}

pub(crate) fn shell(script: &str) -> Value {
    json!({ "process": { "cmd": "/bin/bash", "args": ["-c", script] } })
}

/// A stand-in, and one of its sandboxes.
#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) standin: Arc<StandIn>,
    pub(crate) url: String,
    pub(crate) id: String,
    pub(crate) token: String,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(StandIn::builder())
    }

    pub(crate) fn with(builder: StandInBuilder) -> Self {
        let home = Home::at(Path::new(env!("CARGO_TARGET_TMPDIR")).join("standin"));
        let standin = Arc::new(builder.home(home).start().unwrap());
        let url = standin.env()["E2B_API_URL"].clone();
        Self { standin, url, id: String::new(), token: String::new() }.create(&json!({}))
    }

    /// `settings` need no template.
    pub(crate) fn try_create(&self, settings: &Value) -> Response {
        let mut body = settings.clone();
        body.as_object_mut().unwrap().entry("templateID").or_insert("base".into());
        self.api("POST /v2/sandboxes", &body)
    }

    pub(crate) fn create(&self, settings: &Value) -> Self {
        self.adopt(&self.try_create(settings).json())
    }

    /// The same stand-in, with the sandbox that an answer describes.
    pub(crate) fn adopt(&self, sandbox: &Value) -> Self {
        let field = |name| sandbox[name].as_str().unwrap_or_else(|| panic!("{sandbox}")).into();
        Self { id: field("sandboxID"), token: field("envdAccessToken"), ..self.clone() }
    }

    pub(crate) fn detail(&self) -> Value {
        self.api("GET /sandboxes/{id}", &Value::Null).json()
    }

    /// The length of its latest run.
    pub(crate) fn seconds_to_live(&self) -> i64 {
        let detail = self.detail();
        let time = |name| DateTime::parse_from_rfc3339(detail[name].as_str().unwrap()).unwrap();
        (time("endAt") - time("startedAt")).num_seconds()
    }

    pub(crate) fn pause(&self, request: &Value) -> u16 {
        self.api("POST /sandboxes/{id}/pause", request).status
    }

    pub(crate) fn resume(&self, request: &Value) -> u16 {
        self.api("POST /v2/sandboxes/{id}/connect", request).status
    }

    pub(crate) fn health(&self) -> u16 {
        self.envd("GET /health", &[], b"").status
    }

    pub(crate) fn try_api(&self, line: &str, more: Headers, body: &Value) -> io::Result<Response> {
        let env = self.standin.env();
        let headers = [more, &[JSON, ("x-api-key", &env["E2B_API_KEY"])]].concat();
        send(&self.url, &line.replace("{id}", &self.id), &headers, body.to_string().as_bytes())
    }

    pub(crate) fn api(&self, line: &str, body: &Value) -> Response {
        self.try_api(line, &[], body).unwrap()
    }

    /// Of two headers with one name the first counts, so `more` can replace the token.
    pub(crate) fn envd(&self, line: &str, more: Headers, body: &[u8]) -> Response {
        let routing = [("e2b-sandbox-id", &*self.id), ("e2b-sandbox-port", "49983")];
        let headers = [more, &routing, &[("x-access-token", &self.token)]].concat();
        send(&self.url, line, &headers, body).unwrap()
    }

    pub(crate) fn process(&self, method: &str, request: &Value) -> Value {
        let line = format!("POST /process.Process/{method}");
        self.envd(&line, &[JSON], request.to_string().as_bytes()).json()
    }

    pub(crate) fn filesystem(&self, method: &str, request: &Value) -> Value {
        let line = format!("POST /filesystem.Filesystem/{method}");
        self.envd(&line, &[JSON], request.to_string().as_bytes()).json()
    }

    pub(crate) fn stream(&self, rpc: &str, more: Headers, request: &Value) -> Response {
        let headers = [more, &[("content-type", "application/connect+json")]].concat();
        let response = self.envd(&format!("POST /{rpc}"), &headers, &envelope(request));
        assert_eq!(response.status, 200);
        response
    }

    pub(crate) fn start(&self, request: &Value) -> Response {
        self.stream("process.Process/Start", &[], request)
    }

    pub(crate) fn connect(&self, process: &Value) -> Response {
        self.stream("process.Process/Connect", &[], &json!({ "process": process }))
    }

    pub(crate) fn run(&self, script: &str) -> String {
        self.start(&shell(script)).finish().0
    }
}

pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}
