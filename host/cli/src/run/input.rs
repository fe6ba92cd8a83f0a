//! JSON from an argument, a file or stdin, within a bound.

use std::{io, path::Path};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    fs::File,
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
};

use crate::exit::{Result, Stop};

pub(crate) const MAX_BYTES: usize = 64 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// How much of a line that is too long is skipped in search of the next, in units of the limit.
const MAX_SKIPS: usize = 16;

/// Reads `JSON`, `@FILE` or `-`.
pub(super) async fn read(argument: &str) -> Result<Value> {
    let Some(path) = argument.strip_prefix('@').or((argument == "-").then_some("-")) else {
        let refuse = |reason| Stop::usage(format!("the input {reason}; for a file, write @FILE"));
        return parse(argument.as_bytes()).map_err(refuse);
    };
    read_file(Path::new(path)).await
}

pub(crate) async fn read_file<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let mut source = Source::open(path).await?;
    let mut bytes = Vec::new();
    let read = (&mut source.reader).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await;
    read.map_err(|error| unreadable(&source.name, &error))?;
    parse(&bytes).map_err(|reason| Stop::usage(format!("{} {reason}", source.name)))
}

/// The error is to follow the name of the input.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> std::result::Result<T, String> {
    let text = as_text(bytes)?;
    sandplug::check_json_size(text)?;
    serde_json::from_str(text).map_err(|error| {
        let fault = if error.is_data() { "has the wrong shape" } else { "is not valid JSON" };
        format!("{fault}: {error}")
    })
}

/// The error is to follow the name of the input.
pub(crate) fn as_text(bytes: &[u8]) -> std::result::Result<&str, &'static str> {
    if bytes.len() > MAX_BYTES {
        return Err("is larger than 64 MiB; pass large data in a folder, with `--dir`");
    }
    str::from_utf8(without_bom(bytes)).map_err(|_| "is not UTF-8; convert it to UTF-8")
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

fn unreadable(name: &str, error: &io::Error) -> Stop {
    Stop::usage(format!("cannot read {name}: {error}"))
}

/// A file, or stdin.
pub(crate) struct Source {
    name: String,
    reader: BufReader<Box<dyn AsyncRead + Unpin>>,
    line_number: u64,
    in_long_line: bool,
}

impl Source {
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        let (name, reader): (_, Box<dyn AsyncRead + Unpin>) = if path == Path::new("-") {
            ("stdin".into(), Box::new(tokio::io::stdin()))
        } else {
            let name = path.display().to_string();
            let file = File::open(path).await.map_err(|error| unreadable(&name, &error))?;
            (name, Box::new(file))
        };
        let reader = BufReader::with_capacity(1 << 18, reader);
        Ok(Self { name, reader, line_number: 0, in_long_line: false })
    }

    /// The next line that is not blank, with its number. One past the limit is cut just after it.
    pub(crate) async fn next_line(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        for _ in 0..MAX_SKIPS {
            if self.in_long_line {
                self.read_piece().await?;
            }
        }
        if self.in_long_line {
            return Err(Stop::usage(format!(
                "line {} of {} is too long to skip; write one call on each line",
                self.line_number, self.name
            )));
        }
        loop {
            let line = self.read_piece().await?;
            self.line_number += 1;
            if line.is_empty() {
                return Ok(None);
            }
            if self.in_long_line || !without_bom(&line).trim_ascii().is_empty() {
                return Ok(Some((self.line_number, line)));
            }
        }
    }

    async fn read_piece(&mut self) -> Result<Vec<u8>> {
        let mut piece = Vec::new();
        let mut bounded = (&mut self.reader).take(MAX_BYTES as u64 + 1);
        let read = bounded.read_until(b'\n', &mut piece).await;
        read.map_err(|error| unreadable(&self.name, &error))?;
        self.in_long_line = piece.len() > MAX_BYTES && !piece.ends_with(b"\n");
        Ok(piece)
    }
}
