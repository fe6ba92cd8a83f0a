//! What the agent says of a file.

use std::io;

use chrono::{DateTime, Utc};

use super::Agent;

/// The host's files in /usr belong to a uid that the sandbox cannot name.
const NAMELESS_UID: &str = "65534";

pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) modified: Option<DateTime<Utc>>,
    pub(crate) is_roots: bool,
    /// The mode behind a link, which is 0 if it dangles, or else its own.
    pub(crate) followed_mode: u32,
    /// Empty, unless it is a link.
    pub(crate) target: String,
    /// A line for each name and value.
    pub(crate) attributes: String,
}

impl Agent {
    pub(crate) async fn describe(&self, path: &str) -> io::Result<Entry> {
        let mut entries = self.entries(&["describe", path]).await?;
        entries.pop().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Depth first, in the order of the names.
    pub(crate) async fn list(&self, folder: &str, depth: u32) -> io::Result<Vec<Entry>> {
        self.entries(&["list", folder, &depth.to_string()]).await
    }

    async fn entries(&self, request: &[&str]) -> io::Result<Vec<Entry>> {
        let reply = self.call(request).await?;
        let entries = reply.fields.as_chunks().0.iter().map(parse);
        entries.collect::<Option<_>>().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

fn parse(fields: &[String; 9]) -> Option<Entry> {
    let [path, mode, size, seconds, nanos, uid, followed_mode, target, attributes] = fields;
    Some(Entry {
        path: path.clone(),
        mode: mode.parse().ok()?,
        size: size.parse().ok()?,
        modified: DateTime::from_timestamp(seconds.parse().ok()?, nanos.parse().ok()?),
        is_roots: uid == NAMELESS_UID,
        followed_mode: followed_mode.parse().ok()?,
        target: target.clone(),
        attributes: attributes.clone(),
    })
}
