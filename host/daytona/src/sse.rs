//! Server-sent events, in bounded memory.

use std::io;

use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{
    Response,
    header::{ACCEPT, HeaderMap, HeaderValue},
};
use sandplug_sandbox::{Bytes, Result};
use serde::de::DeserializeOwned;
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use crate::http::{DAYTONA, parse};

const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Event {
    pub(crate) name: String,
    pub(crate) id: Option<String>,
    data: String,
}

impl Event {
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        parse(self.data.as_bytes())
    }
}

pub(crate) struct Events {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    partial: Event,
}

impl Events {
    /// The headers that ask for them.
    pub(crate) fn wanted() -> HeaderMap {
        HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("text/event-stream"))])
    }

    pub(crate) fn new(response: Response) -> Self {
        Self::of(response.bytes_stream().map_err(io::Error::other))
    }

    pub(crate) fn of(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        let body = StreamReader::new(chunks);
        let lines = FramedRead::new(body, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
        Self { lines: lines.boxed(), partial: Event::default() }
    }

    /// The next whole event, or none once the stream has ended or was cut.
    ///
    /// Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>> {
        let oversized = || DAYTONA.malformed("an event of over 16 MiB");
        loop {
            let line = match self.lines.next().await {
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => return Err(oversized()),
                Some(Err(LinesCodecError::Io(_))) | None => return Ok(None),
            };
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let (event, value) = (&mut self.partial, value.strip_prefix(' ').unwrap_or(value));
            match field {
                "event" => value.clone_into(&mut event.name),
                "id" => event.id = Some(value.into()),
                "data" if event.data.len() + value.len() > MAX_EVENT_BYTES => {
                    return Err(oversized());
                }
                "data" => event.data.extend([value, "\n"]),
                _ if line.is_empty() => {
                    let event = std::mem::take(event);
                    if !event.name.is_empty() {
                        return Ok(Some(event));
                    }
                }
                _ => {}
            }
        }
    }
}
