//! GET `/files`.

use std::{io, ops::Range};

use async_compression::{Level, tokio::bufread::GzipEncoder};
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, BufReader};
use tokio_util::io::ReaderStream;

use super::{CHUNK_BYTES, failed, resolve};
use crate::{
    e2b::{
        Refusal,
        envd::{Envd, Feature},
    },
    machine::User,
    server::{Answer, Body, Call},
};

pub(super) async fn serve(envd: &Envd, call: &Call, user: User) -> Result<Answer, Refusal> {
    let path = resolve(&call.query("path").unwrap_or_default(), user)?;
    let opened = async {
        let file = envd.guest.agent.call(&["open", &path]).await?.into_file()?;
        io::Result::Ok((file.metadata().await?, file))
    };
    let (metadata, mut file) = opened.await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::new(404, format!("path '{path}' does not exist")),
        _ => failed("opening file", &path, &error),
    })?;
    if metadata.is_dir() {
        return Err(Refusal::new(400, format!("path '{path}' is a directory")));
    }

    let size = metadata.len();
    let Some(range) = call.header("range") else {
        if accepts_gzip(call) && envd.has(Feature::Encodings) {
            // On the real envd these stay empty even so.
            let limit = if path.starts_with("/proc/sys/") { size } else { u64::MAX };
            let file = BufReader::with_capacity(CHUNK_BYTES, file.take(limit));
            let compressed = GzipEncoder::with_quality(file, Level::Fastest);
            return Ok(content(200, compressed).header("content-encoding", "gzip"));
        }
        if file.seek(io::SeekFrom::End(0)).await.and(file.rewind().await).is_err() {
            return Ok(Answer::plain(500, "seeker can't seek\n"));
        }
        // The stated size rules, so a file of the kernel's reads as empty, or is cut short.
        return Ok(content(200, file.take(size)).header("content-length", size.to_string()));
    };
    let Some(Range { start, end }) = parse_range(range, size) else {
        let refusal = Answer::plain(416, "invalid range: failed to overlap\n");
        return Ok(refusal.header("content-range", format!("bytes */{size}")));
    };
    let sought = file.seek(io::SeekFrom::Start(start)).await;
    sought.map_err(|error| failed("seeking in", &path, &error))?;
    Ok(content(206, file.take(end - start))
        .header("content-length", (end - start).to_string())
        .header("content-range", format!("bytes {start}-{}/{size}", end - 1)))
}

fn content(status: u16, reader: impl AsyncRead + Send + 'static) -> Answer {
    Answer::new(status, Body::Frames(ReaderStream::with_capacity(reader, CHUNK_BYTES).boxed()))
        .header("content-type", "application/octet-stream")
        .header("accept-ranges", "bytes")
        .header("vary", "Accept-Encoding")
}

fn accepts_gzip(call: &Call) -> bool {
    call.header("accept-encoding").unwrap_or_default().split(',').any(|offer| {
        let (name, weight) = offer.split_once(";q=").unwrap_or((offer, "1"));
        name.trim() == "gzip" && weight.trim().parse().is_ok_and(|weight: f32| weight > 0.0)
    })
}

/// One range that holds at least a byte of the file.
fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    let range = match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => size.saturating_sub(length.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    };
    (!range.is_empty()).then_some(range)
}
