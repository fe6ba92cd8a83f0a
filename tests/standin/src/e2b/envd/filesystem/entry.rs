//! Describing files.

use std::io;

use chrono::Datelike;
use serde_json::{Map, Value, json};

use crate::{
    e2b::{
        envd::{Envd, Feature, connect::proto, go},
        timestamp,
    },
    machine::Entry,
};

pub(super) async fn describe(envd: &Envd, path: &str) -> io::Result<Value> {
    view(envd, &envd.guest.agent.describe(path).await?)
}

pub(super) async fn list(envd: &Envd, folder: &str, depth: u32) -> io::Result<Vec<Value>> {
    envd.guest.agent.list(folder, depth).await?.iter().map(|it| view(envd, it)).collect()
}

/// A link has its target's `type` and `mode`, but its own `size` and `permissions`.
fn view(envd: &Envd, entry: &Entry) -> io::Result<Value> {
    let Entry { path, mode, size, modified, is_roots, followed_mode, target, attributes } = entry;
    // The agent puts this character for the bytes that protobuf would refuse.
    if [path, target].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(io::Error::other("field filesystem.EntryInfo.path contains invalid UTF-8"));
    }
    if modified.is_none_or(|time| time.year() > 9999) {
        return Err(io::Error::other("google.protobuf.Timestamp: seconds out of range"));
    }
    let kind = match followed_mode >> 12 {
        0o10 => "FILE_TYPE_FILE",
        0o04 => "FILE_TYPE_DIRECTORY",
        _ => "",
    };
    let owner = if *is_roots { "root" } else { "user" };
    let mut lines = attributes.split('\n');
    let metadata: Map<_, _> =
        std::iter::from_fn(|| Some((lines.next()?.into(), lines.next()?.into()))).collect();
    Ok(proto(json!({
        "name": go::base_name(path),
        "type": kind,
        "path": path,
        "size": (*size != 0).then(|| size.to_string()),
        "mode": followed_mode & 0o777,
        "permissions": go::mode_text(*mode),
        "owner": owner,
        "group": owner,
        "modifiedTime": modified.map(timestamp),
        "symlinkTarget": target,
        "isSymlink": !target.is_empty() && envd.has(Feature::IsSymlink),
        "metadata": metadata,
    })))
}
