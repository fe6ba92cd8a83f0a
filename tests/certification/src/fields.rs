//! A request as named fields, so that two can be compared whatever their order and encoding.

use std::{collections::BTreeMap, io::read_to_string};

use flate2::read::GzDecoder;
use reqwest::Url;
use sandplug_standin::Request;
use serde_json::Value;

use crate::Vendor;

pub(super) type Fields = BTreeMap<String, String>;

/// Headers that the HTTP library chooses, to carry the message.
const TRANSPORT: [&str; 5] = ["accept", "content-length", "host", "te", "transfer-encoding"];

/// Routes of their own, which stand where an id would.
const NO_IDS: [&str; 5] = ["batch-wait", "from-snapshot", "gpu", "macos", "search"];

/// The method and the path, with no id.
pub(super) fn route(vendor: &Vendor, request: &Request) -> String {
    let parts: Vec<_> = request.path.split('/').collect();
    let is_id =
        |before: &str, part: &str| vendor.collections.contains(&before) && !NO_IDS.contains(&part);
    let parts = parts.windows(2).map(|pair| if is_id(pair[0], pair[1]) { "{id}" } else { pair[1] });
    format!("{} /{}", request.method, parts.collect::<Vec<_>>().join("/"))
}

pub(super) fn of(vendor: &Vendor, request: &Request) -> Fields {
    let mut fields = Fields::new();
    for (name, value) in Url::parse(&format!("x:?{}", request.query)).unwrap().query_pairs() {
        assert!(fields.insert(format!("query.{name}"), value.into()).is_none(), "{name} repeats");
    }
    for (name, value) in &request.headers {
        if !TRANSPORT.contains(&name.as_str()) {
            let value = value.split("; boundary=").next().unwrap();
            fields.insert(format!("header.{name}"), value.into());
        }
    }
    add_body(&mut fields, request);
    for (_, value) in fields.iter_mut().filter(|(name, _)| (vendor.is_issued)(&request.path, name))
    {
        *value = "issued".into();
    }
    fields
}

fn add_body(fields: &mut Fields, request: &Request) {
    let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
    let (content_type, mut body) = (header("content-type"), &request.body[..]);
    if content_type == "application/connect+json" {
        let (&[flags, length @ ..], payload) = body.split_first_chunk::<5>().unwrap();
        assert_eq!((flags, u32::from_be_bytes(length) as usize), (0, payload.len()), "one frame");
        body = payload;
    }
    let text = match header("content-encoding") {
        "gzip" => read_to_string(GzDecoder::new(body)),
        _ => read_to_string(body),
    };
    let text = text.unwrap();

    if let Some((_, boundary)) = content_type.split_once("; boundary=") {
        add_parts(fields, &text, boundary);
    } else if content_type.ends_with("json") && !text.is_empty() {
        add_json(fields, "body".into(), &serde_json::from_str(&text).unwrap());
    } else if !text.is_empty() {
        fields.insert("body".into(), text);
    }
}

fn add_json(fields: &mut Fields, name: String, value: &Value) {
    match value.as_object().filter(|object| !object.is_empty()) {
        Some(object) => {
            for (key, value) in object {
                add_json(fields, format!("{name}.{key}"), value);
            }
        }
        None => drop(fields.insert(name, value.to_string())),
    }
}

fn add_parts(fields: &mut Fields, body: &str, boundary: &str) {
    let parts = body.strip_suffix(&format!("--{boundary}--\r\n")).unwrap();
    for (number, part) in parts.split(&format!("--{boundary}\r\n")).enumerate().skip(1) {
        let (headers, content) = part.strip_suffix("\r\n").unwrap().split_once("\r\n\r\n").unwrap();
        for (name, value) in headers.lines().map(|line| line.split_once(": ").unwrap()) {
            fields.insert(format!("part{number}.{}", name.to_lowercase()), value.into());
        }
        fields.insert(format!("part{number}"), content.into());
    }
}
