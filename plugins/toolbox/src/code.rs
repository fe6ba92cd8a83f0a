//! Running a cell in the code interpreter.

use std::{collections::BTreeMap, mem, num::NonZeroU32, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use model_tools::{Excerpt, ResultSize, json_size, render_all};
use sandplug_guest::{
    Result,
    interpreter::{Cell, CellEvent, CellResult},
    json, tool,
};

use crate::workspace::{self, Key};

/// Those that models can look at. They are no text, and so are never cut.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// For all that one cell shows. As base64, this still fits in a result.
const MAX_SHOWN_BYTES: usize = 32 << 20;

#[json]
#[derive(Default)]
pub(crate) struct Ran {
    /// The value of its last expression, if it has one.
    text: Option<String>,
    stdout: String,
    stderr: String,
    /// What it showed, each by media type. PNG, JPEG and PDF are base64.
    results: Vec<Formats>,
    /// The exception that ended it.
    error: Option<Exception>,
    /// Whether `timeout_ms` interrupted it.
    timed_out: bool,
    /// Whether the interpreter died, so that all variables are lost. Files are not.
    state_lost: bool,
    /// How much there was no room for.
    dropped_bytes: u64,
}

type Formats = BTreeMap<String, String>;

#[json]
struct Exception {
    name: String,
    message: String,
    traceback: String,
}

/// Runs a notebook cell, and returns its output, value and charts. Variables last between calls.
#[tool(read_only = false, needs(Processes))]
pub(crate) fn run_code(
    /// The source.
    code: String,
    /// Default: python.
    #[schemars(length(min = 1))]
    language: Option<String>,
    /// Interrupts it.
    timeout_ms: Option<NonZeroU32>,
    workspace: Option<Key>,
) -> Result<Ran> {
    let timeout = timeout_ms.map(|millis| Duration::from_millis(millis.get().into()));
    let (language, size) = (language.unwrap_or_else(|| "python".into()), ResultSize::as_set()?);
    workspace::with(workspace, |sandbox| {
        follow(&sandbox.code(code).language(language).timeout(timeout).start()?, size)
    })
}

fn follow(cell: &Cell, size: ResultSize) -> Result<Ran> {
    let [mut stdout, mut stderr] = [size.bytes(); 2].map(Excerpt::new);
    let (mut ran, mut shown_bytes) = (Ran::default(), 0_usize);
    let end = loop {
        match cell.next_event()? {
            CellEvent::Stdout(bytes) => stdout.push(&bytes),
            CellEvent::Stderr(bytes) => stderr.push(&bytes),
            CellEvent::Dropped(bytes) => ran.dropped_bytes += bytes,
            CellEvent::Shown(result) => {
                if result.is_main {
                    ran.text = result.text().map(Into::into);
                }
                let formats = formats(result);
                shown_bytes = shown_bytes.saturating_add(json_size(&formats));
                if shown_bytes <= MAX_SHOWN_BYTES {
                    ran.results.push(formats);
                } else {
                    ran.dropped_bytes += json_size(&formats) as u64;
                }
            }
            CellEvent::Ended(end) => break end,
        }
    };
    (ran.timed_out, ran.state_lost) = (end.timed_out, end.state_lost);
    ran.error = end.exception.map(|it| Exception {
        name: format!("{:.100}", it.name),
        message: it.message,
        traceback: it.traceback,
    });
    ran.fit([&stdout, &stderr], size);
    Ok(ran)
}

impl Ran {
    /// Gives what was shown up to half of the room, and has the plain texts share the rest.
    fn fit(&mut self, streams: [&Excerpt; 2], size: ResultSize) {
        let image_bytes = self.drop_formats(size.bytes() / 2);
        let texts: Vec<_> = self.texts().skip(2).map(|it| Excerpt::of(mem::take(it))).collect();
        let fixed_bytes = json_size(self) - image_bytes;
        let room = size.room_beside(&u64::MAX).saturating_sub(fixed_bytes);
        let rendered = render_all(&streams.into_iter().chain(&texts).collect::<Vec<_>>(), room);
        self.dropped_bytes += rendered.iter().map(|(_, left_out)| left_out).sum::<u64>();
        self.texts().zip(rendered).for_each(|(place, (text, _))| *place = text);
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let error = self.error.iter_mut().flat_map(|it| [&mut it.message, &mut it.traceback]);
        [&mut self.stdout, &mut self.stderr].into_iter().chain(&mut self.text).chain(error)
    }

    /// Half of a page or a table is of no use, so a format stays whole or goes. Plain text has the
    /// first claim. Returns the size of the images.
    fn drop_formats(&mut self, mut room: usize) -> usize {
        let (mut image_bytes, mut dropped_bytes) = (0, 0);
        for is_plain in [true, false] {
            for formats in &mut self.results {
                formats.retain(|media_type, content| {
                    if (media_type == "text/plain") != is_plain {
                        return true;
                    }
                    if IMAGE_TYPES.contains(&media_type.as_str()) {
                        image_bytes += content.len();
                        return true;
                    }
                    let size = json_size(&[media_type, content]) + 1;
                    let fits = size <= room;
                    if fits {
                        room -= size;
                    } else {
                        dropped_bytes += content.len() as u64;
                    }
                    fits
                });
            }
        }
        self.results.retain(|formats| !formats.is_empty());
        self.dropped_bytes += dropped_bytes;
        image_bytes
    }
}

fn formats(result: CellResult) -> Formats {
    let as_text = |(media_type, content): (String, Vec<u8>)| {
        let is_binary = media_type == "application/pdf"
            || (media_type.starts_with("image/") && !media_type.ends_with("xml"));
        let text = if is_binary {
            BASE64_STANDARD.encode(content)
        } else {
            String::from_utf8_lossy(&content).into_owned()
        };
        (media_type, text)
    };
    result.formats.into_iter().map(as_text).collect()
}
