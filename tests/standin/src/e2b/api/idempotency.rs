//! Doing a thing at most once for each idempotency key.

use std::{collections::HashMap, sync::Mutex};

use serde_json::{Value, json};

use super::invalid;
use crate::{
    e2b::Refusal,
    server::{Answer, Call, lock},
};

/// By idempotency key.
#[derive(Default)]
pub(in crate::e2b) struct Attempts(Mutex<HashMap<String, Attempt>>);

struct Attempt {
    request: Value,
    answer: Option<Value>,
}

impl Attempts {
    /// Answers 201 with what `create` makes now, or made for this key before.
    pub(super) async fn once(
        &self,
        call: &Call,
        body: &Value,
        create: impl Future<Output = Result<Value, Refusal>>,
    ) -> Result<Answer, Refusal> {
        let key = call.header("idempotency-key");
        if let Some(key) = key
            && let Some(answer) = self.begin(key, json!([call.path(), body]))?
        {
            return Ok(Answer::json(201, &answer));
        }
        let answer = create.await;
        if let Some(key) = key {
            self.finish(key, answer.as_ref().ok());
        }
        Ok(Answer::json(201, &answer?))
    }

    /// Returns the earlier answer, if there is one.
    fn begin(&self, key: &str, request: Value) -> Result<Option<Value>, Refusal> {
        let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if !(1..=255).contains(&key.len()) || !key.bytes().all(allowed) {
            return Err(invalid("Idempotency-Key must be 1 to 255 of [a-z0-9-]"));
        }
        let mut attempts = lock(&self.0);
        match attempts.get(key) {
            Some(earlier) if earlier.request != request => {
                Err(Refusal::new(422, "The idempotency key was used for another request")
                    .coded("idempotency_request_mismatch"))
            }
            Some(Attempt { answer: None, .. }) => {
                Err(Refusal::new(409, "A request with this idempotency key is in progress")
                    .coded("idempotency_in_progress"))
            }
            Some(earlier) => Ok(earlier.answer.clone()),
            None => {
                attempts.insert(key.into(), Attempt { request, answer: None });
                Ok(None)
            }
        }
    }

    /// A failure frees the key.
    fn finish(&self, key: &str, answer: Option<&Value>) {
        let mut attempts = lock(&self.0);
        match (attempts.get_mut(key), answer) {
            (Some(attempt), Some(answer)) => attempt.answer = Some(answer.clone()),
            _ => drop(attempts.remove(key)),
        }
    }
}
