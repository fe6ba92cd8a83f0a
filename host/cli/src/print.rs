//! Writing to stdout, and showing text that is not ours.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal},
};

use serde::Serialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::exit::{Result, Stop};

/// Spells out whatever could steer a terminal or reorder a line, in JSON's notation.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || character.is_control() && !matches!(character, '\n' | '\t') {
            let _ = write!(shown, "\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Prints text for a person.
pub(crate) async fn text(text: &str) -> Result {
    bytes(tokio::io::stdout(), escape_controls(text).as_bytes()).await
}

/// Prints JSON: indented on a terminal, else on one line.
pub(crate) async fn json(value: &impl Serialize) -> Result {
    let indent = io::stdout().is_terminal();
    encoded(if indent { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) })
        .await
}

/// Prints JSON on one line.
pub(crate) async fn json_line(value: &impl Serialize) -> Result {
    encoded(serde_json::to_string(value)).await
}

async fn encoded(json: serde_json::Result<String>) -> Result {
    let line = json.map_err(|error| Stop::failed(format!("cannot print JSON: {error}")))? + "\n";
    // JSON leaves DEL and the C1 controls as they are.
    let line = if io::stdout().is_terminal() { escape_controls(&line) } else { line };
    bytes(tokio::io::stdout(), line.as_bytes()).await
}

/// Writes and flushes off this task, so that a stalled reader cannot hold up an interrupt.
pub(crate) async fn bytes(mut output: impl AsyncWrite + Unpin, bytes: &[u8]) -> Result {
    let written = async {
        output.write_all(bytes).await?;
        output.flush().await
    };
    written.await.map_err(|error| Stop::failed(format!("cannot write the output: {error}")))
}
