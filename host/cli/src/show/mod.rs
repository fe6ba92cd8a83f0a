//! `sandplug show`: a recording or an audit trail as a timeline.

mod entry;
mod handles;
mod host_calls;
mod import;
mod outcomes;
mod page;
mod recording;
mod terminal;
mod text;
mod timeline;
mod trail;

use std::{
    fs::{File, OpenOptions},
    io::{self, BufRead, BufReader, BufWriter, Cursor, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use sandplug::recording::{Reader, is_recording};

use self::{
    entry::Entry,
    page::Page,
    terminal::Terminal,
    timeline::{Fault, Timeline, View},
    trail::Trail,
};
use crate::exit::{self, Stop};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A recording from `--record`, or an audit trail from `--audit`
    file: PathBuf,

    /// Write a web page to this new file, or with no name to stdout
    #[arg(long, value_name = "PAGE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
}

enum Source {
    Recording(Reader),
    Trail(Trail),
}

pub(crate) async fn show(args: Args) -> exit::Result {
    let shown = tokio::task::spawn_blocking(move || write_timeline(&args)).await;
    match shown.map_err(|error| Stop::failed(error.to_string()))? {
        Ok(()) => Ok(()),
        // As with `head` or a pager, whose user has seen enough.
        Err(Fault::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(Fault::Output(error)) => Err(Stop::failed(format!("cannot write the output: {error}"))),
        Err(Fault::Unusable(message) | Fault::Skipped(message)) => Err(Stop::usage(message)),
    }
}

fn write_timeline(args: &Args) -> Result<(), Fault> {
    let source = open(&args.file)?;
    let ((title, summary), kind_width) = match &source {
        Source::Recording(reader) => (recording::heading(reader.header()), "interpreter".len()),
        Source::Trail(trail) => (trail.heading(), "sandboxes.clean-up".len()),
    };
    let view: Box<dyn View> = match &args.html {
        None => Box::new(Terminal::begin(&title, &summary, kind_width)?),
        Some(path) => Box::new(Page::begin(BufWriter::new(create(path)?), &title, &summary)?),
    };
    let mut timeline = Timeline::new(view);
    let read = match source {
        Source::Recording(reader) => recording::read(reader, &mut timeline),
        Source::Trail(trail) => trail.read(&mut timeline),
    };
    // What came before the damage is still worth seeing, and a page must say that it is a part.
    if let Err(Fault::Unusable(message)) = &read {
        timeline.add(Entry::note(format_args!("The rest can't be shown: {message}")));
    }
    read.and(timeline.finish())
}

/// Opens the file once, since it may be a pipe.
fn open(path: &Path) -> Result<Source, Fault> {
    let label = path.display().to_string();
    let unreadable = |error| Fault::unreadable(&label, &error);
    let mut file = File::open(path).map_err(unreadable)?;
    let mut start = Vec::new();
    (&mut file).take(64).read_to_end(&mut start).map_err(unreadable)?;
    let is_recording = is_recording(&start);
    let input: Box<dyn BufRead + Send> = Box::new(BufReader::new(Cursor::new(start).chain(file)));
    Ok(if is_recording {
        Source::Recording(Reader::new(input, label)?)
    } else {
        Source::Trail(Trail::open(input, label)?)
    })
}

/// A page holds what the recording does, so it is as private.
fn create(path: &Path) -> Result<Box<dyn Write>, Fault> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdout()));
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Ok(file) => Ok(Box::new(file)),
        Err(error) => Err(Fault::Unusable(if error.kind() == ErrorKind::AlreadyExists {
            format!("{} exists; remove it, or name a new file", path.display())
        } else {
            format!("cannot create {}: {error}", path.display())
        })),
    }
}
