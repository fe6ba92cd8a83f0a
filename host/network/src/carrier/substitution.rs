//! Putting secrets in a request in place of their placeholders, and keeping them out of its answer.

use base64::{Engine, prelude::BASE64_STANDARD};
use bstr::ByteSlice;
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    HeaderMap, StatusCode,
    body::{Body, Frame},
    ext::ReasonPhrase,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderName, HeaderValue, TRANSFER_ENCODING},
};
use sandplug_sandbox::redact::{Redacting, Redactor};

use super::http::{Answer, Refusal};
use crate::messages::Secret;

const BASIC: &str = "Basic ";
/// A shorter text would turn up by chance.
const MIN_BASE64_CHARS: usize = 8;

/// Returns each form in which a value now stands in the headers. There is none if no secret is used.
pub(super) fn fill(headers: &mut HeaderMap, secrets: &[Secret]) -> Result<Vec<String>, Refusal> {
    let mut sent = Vec::new();
    for secret in secrets {
        let named = headers
            .iter_mut()
            .filter(|(name, _)| name.as_str().eq_ignore_ascii_case(&secret.header));
        for (_, value) in named {
            let Some((filled, form)) = fill_value(value.as_bytes(), secret) else { continue };
            *value = HeaderValue::from_bytes(&filled).map_err(|_| {
                Refusal(StatusCode::BAD_GATEWAY, "the secret is not one line of text".into())
            })?;
            sent.push(form);
        }
    }
    Ok(sent)
}

fn fill_value(text: &[u8], secret: &Secret) -> Option<(Vec<u8>, String)> {
    // Once only, or a long header could be made to grow many times over.
    let replace = |text: &[u8]| {
        text.contains_str(&secret.placeholder)
            .then(|| text.replacen(&secret.placeholder, &secret.value, 1))
    };
    if let Some(filled) = replace(text) {
        return Some((filled, secret.value.clone()));
    }
    let (scheme, login) = text.split_at_checked(BASIC.len())?;
    let login = BASE64_STANDARD
        .decode(login)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case(BASIC.as_bytes()))?;
    let login = BASE64_STANDARD.encode(replace(&login)?);
    Some(([BASIC, &login].concat().into(), login))
}

/// How a value shows in a `Basic` login, after a user name of any length.
pub(super) fn in_base64(value: &str) -> impl Iterator<Item = String> {
    let forms = (0..3).filter_map(move |before: usize| {
        let text = BASE64_STANDARD.encode([&vec![0; before], value.as_bytes()].concat());
        text.get((before * 4).div_ceil(3)..(before + value.len()) * 4 / 3).map(String::from)
    });
    forms.filter(|form| form.len() >= MIN_BASE64_CHARS)
}

/// Whether the body comes in a form in which no value could be found.
pub(super) fn is_encoded(answer: &Answer) -> bool {
    let has_other = |name, plain: &str| {
        answer
            .headers()
            .get_all(name)
            .iter()
            .any(|it| !it.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    !answer.body().is_end_stream()
        && (has_other(CONTENT_ENCODING, "identity") || has_other(TRANSFER_ENCODING, "chunked"))
}

/// Trailers are dropped, and so is the length of a body, which may change.
pub(super) fn redact(answer: Answer, redactor: Redactor) -> Answer {
    let (mut head, body) = answer.into_parts();
    if head
        .extensions
        .get::<ReasonPhrase>()
        .is_some_and(|it| *redactor.bytes(it.as_bytes()) != *it.as_bytes())
    {
        head.extensions.remove::<ReasonPhrase>();
    }
    let is_clean = |name: &HeaderName| *redactor.bytes(name.as_ref()) == *name.as_str().as_bytes();
    let headers =
        head.headers.iter().filter(|(name, _)| is_clean(name)).filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(&redactor.bytes(value.as_bytes())).ok()?))
        });
    head.headers = headers.collect();
    if body.is_end_stream() {
        return Answer::from_parts(head, body);
    }
    head.headers.remove(CONTENT_LENGTH);
    let mut redacting = Redacting::new(redactor);
    let chunks = body.into_data_stream().map_ok(Some).chain(stream::once(ready(Ok(None))));
    let frames = chunks.map_ok(move |chunk| {
        Frame::data(match chunk {
            Some(chunk) => redacting.push(chunk),
            None => redacting.finish(),
        })
    });
    Answer::from_parts(head, StreamBody::new(frames).boxed_unsync())
}

#[cfg(fuzzing)]
pub(super) fn fuzz(bytes: &[u8]) {
    let [placeholder, origin, header, value] = ["p", "", "", "v"].map(String::from);
    let _ = fill_value(bytes, &Secret { placeholder, origin, header, value });
}
