//! Describing files.

use std::io;

use chrono::{DateTime, SecondsFormat};
use serde_json::{Map, Value, json};

use crate::e2b::envd::{Envd, Feature, connect::proto, go};

pub(super) async fn describe(envd: &Envd, path: &str) -> io::Result<Value> {
    let mut entries = entries(envd, &["describe", path]).await?;
    entries.pop().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

pub(super) async fn list(envd: &Envd, folder: &str, depth: u32) -> io::Result<Vec<Value>> {
    entries(envd, &["list", folder, &depth.to_string()]).await
}

async fn entries(envd: &Envd, request: &[&str]) -> io::Result<Vec<Value>> {
    let reply = envd.guest.agent.call(request).await?;
    let entries = reply.fields.as_chunks().0.iter().map(|fields| entry(envd, fields));
    entries.collect::<Option<_>>().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// A link has its target's `type` and `mode`, but its own `size` and `permissions`.
fn entry(envd: &Envd, fields: &[String; 9]) -> Option<Value> {
    let [path, mode, size, seconds, nanos, uid, followed_mode, target, attributes] = fields;
    let followed_mode: u32 = followed_mode.parse().ok()?;
    let kind = match followed_mode >> 12 {
        0o10 => "FILE_TYPE_FILE",
        0o04 => "FILE_TYPE_DIRECTORY",
        _ => "",
    };
    // The host's files in /usr belong to a uid that the sandbox cannot name.
    let owner = if uid == "65534" { "root" } else { "user" };
    let modified = DateTime::from_timestamp(seconds.parse().ok()?, nanos.parse().ok()?);
    let mut lines = attributes.split('\n');
    let metadata: Map<_, _> =
        std::iter::from_fn(|| Some((lines.next()?.into(), lines.next()?.into()))).collect();
    Some(proto(json!({
        "name": go::base_name(path),
        "type": kind,
        "path": path,
        "size": (size != "0").then_some(size),
        "mode": followed_mode & 0o777,
        "permissions": go::mode_text(mode.parse().ok()?),
        "owner": owner,
        "group": owner,
        "modifiedTime": modified.map(|time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        "symlinkTarget": target,
        "isSymlink": !target.is_empty() && envd.has(Feature::IsSymlink),
        "metadata": metadata,
    })))
}
