//! A conversation with a model, through `/chat/completions`.

use std::{io::Read, thread::sleep, time::Duration};

use sandplug_guest::{
    Context, Failure, FailureKind, Result, Value,
    http::{Request, Response},
    json, value,
};

const MAX_ANSWER_BYTES: u64 = 8 << 20;
/// The seconds before each further try, unless the endpoint names a time.
const BACK_OFF: [u64; 3] = [1, 4, 15];
const MAX_WAIT_SECONDS: u64 = 60;

pub(crate) struct Conversation {
    url: String,
    model: String,
    timeout: Duration,
    messages: Vec<Value>,
}

pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
}

#[json]
pub(crate) struct Call {
    id: String,
    pub(crate) function: Function,
}

#[json]
pub(crate) struct Function {
    pub(crate) name: String,
    /// JSON, if the model got it right.
    pub(crate) arguments: String,
}

#[json]
struct Message {
    content: Option<String>,
    tool_calls: Option<Vec<Call>>,
}

impl Conversation {
    pub(crate) fn new(endpoint: &str, model: String, timeout: Duration) -> Self {
        let url = format!("{}/chat/completions", endpoint.trim_end_matches('/'));
        Self { url, model, timeout, messages: Vec::new() }
    }

    pub(crate) fn say(&mut self, role: &str, text: &str) {
        self.messages.push(value!({ "role": role, "content": text }));
    }

    pub(crate) fn answer(&mut self, call: &Call, text: &str) {
        self.messages.push(value!({ "role": "tool", "tool_call_id": call.id, "content": text }));
    }

    pub(crate) fn ask(&mut self, tools: &Value) -> Result<Reply> {
        let body = value!({ "model": self.model, "messages": self.messages, "tools": tools });
        let request = Request::post(&self.url).json(&body).timeout(self.timeout);
        let answer = exchange(&request).context("no answer from the model")?;
        let mut answer: Value = serde_json::from_slice(&answer).map_err(malformed)?;
        if answer.pointer("/choices/0/finish_reason").is_some_and(|reason| reason == "length") {
            let message = "the model ran out of tokens; give a smaller task, or use another model";
            return Err(Failure::new(FailureKind::Limit, "model.length", message).into());
        }
        let message = answer.pointer_mut("/choices/0/message").map(Value::take);
        let message = message.ok_or_else(|| malformed("it has no `choices[0].message`"))?;
        let Message { content, tool_calls } =
            serde_json::from_value(message.clone()).map_err(malformed)?;
        // Whole, since some models need their own extra fields back.
        self.messages.push(message);
        Ok(Reply { text: content.unwrap_or_default(), calls: tool_calls.unwrap_or_default() })
    }
}

fn exchange(request: &Request) -> Result<Vec<u8>> {
    let mut response = request.send()?;
    for seconds in BACK_OFF {
        if !is_busy(&response) {
            break;
        }
        let named = response.header("retry-after").and_then(|it| it.parse().ok());
        sleep(Duration::from_secs(named.unwrap_or(seconds).min(MAX_WAIT_SECONDS)));
        response = request.send()?;
    }
    let kind = match response.status() {
        200..300 => None,
        401 | 403 => Some(FailureKind::Unauthenticated),
        _ if is_busy(&response) => Some(FailureKind::Unavailable),
        _ => Some(FailureKind::Failed),
    };
    let (status, mut body) = (response.status(), Vec::new());
    response.take(MAX_ANSWER_BYTES).read_to_end(&mut body)?;
    let Some(kind) = kind else { return Ok(body) };
    let message =
        format!("the endpoint answered {status}: {:.500}", String::from_utf8_lossy(&body));
    Err(Failure::new(kind, "model.refused", message).into())
}

fn is_busy(response: &Response) -> bool {
    matches!(response.status(), 429 | 500 | 502..=504 | 529)
}

fn malformed(reason: impl std::fmt::Display) -> Failure {
    let message = format!("the model's answer is no chat completion ({reason}); check `endpoint`");
    Failure::new(FailureKind::Failed, "model.malformed", message)
}
