//! A timeline as one web page, which loads nothing and runs only its own script.

use std::io::{self, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest, Sha256};

use super::{
    entry::{Entry, Part, Status},
    text::{Excerpt, size},
    timeline::View,
};

/// Past either of these, a browser is too slow to be of use.
const MAX_ROWS: u64 = 20_000;
const MAX_BYTES: usize = 64 << 20;
/// Output starts folded if it has more.
const OPEN_LINES: usize = 6;
const OPEN_BYTES: usize = 600;

pub(super) struct Page<W> {
    output: W,
    rows: u64,
    bytes: usize,
    rows_left_out: u64,
}

impl<W: Write> Page<W> {
    pub(super) fn begin(mut output: W, title: &str, summary: &str) -> io::Result<Self> {
        let (style, style_hash) = inline(include_str!("style.css"));
        let (script, script_hash) = inline(include_str!("script.js"));
        write!(
            output,
            include_str!("start.html"),
            title = escape(title),
            summary = escape(summary),
            style = style,
            style_hash = style_hash,
            script = script,
            script_hash = script_hash,
        )?;
        Ok(Self { output, rows: 0, bytes: 0, rows_left_out: 0 })
    }
}

impl<W: Write> View for Page<W> {
    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        if self.rows >= MAX_ROWS || self.bytes >= MAX_BYTES {
            self.rows_left_out += 1;
            return Ok(());
        }
        let row = row(entry);
        self.rows += 1;
        self.bytes += row.len();
        self.output.write_all(row.as_bytes())
    }

    fn finish(&mut self) -> io::Result<()> {
        writeln!(self.output, "</main>")?;
        if self.rows_left_out > 0 {
            let rows = self.rows_left_out;
            let advice = "Without <code>--html</code>, the command prints them all.";
            writeln!(self.output, "<footer>The last {rows} rows are left out. {advice}</footer>")?;
        }
        self.output.flush()
    }
}

fn row(entry: &Entry) -> String {
    let status = match entry.status {
        Status::Fine => "fine",
        Status::Failed => "failed",
        Status::Denied => "denied",
    };
    let call = if entry.is_call { " call" } else { "" };
    let [time, kind, title, outcome, remarks] =
        [&entry.time, &entry.kind, &entry.title, &entry.outcome, &entry.remarks().join(" · ")]
            .map(|text| escape(text));
    let parts = entry.parts.iter().map(|part| match part {
        Part::Text { label, content } => folding(label, content),
        Part::Image { media_type, bytes } => {
            let data = STANDARD.encode(bytes);
            format!("<img alt=\"An image from the run\" src=\"data:{media_type};base64,{data}\">")
        }
    });
    format!(
        "<article class=\"{status}{call}\"><time>{time}</time> <b>{kind}</b> <div><p>\
        <code>{title}</code> <strong>{outcome}</strong> <small>{remarks}</small></p>\
        {}</div></article>\n",
        parts.collect::<String>()
    )
}

fn folding(label: &str, content: &Excerpt) -> String {
    let text = content.text();
    let is_short = text.len() <= OPEN_BYTES && text.lines().count() <= OPEN_LINES;
    let is_open = is_short && !matches!(label, "env" | "options");
    let (open, size) = (if is_open { " open" } else { "" }, size(content.total_bytes));
    // A browser drops the first line break of a `pre`.
    format!(
        "<details{open}><summary> {label} · {size} </summary><pre>\n{}</pre></details>",
        escape(&text)
    )
}

/// Text goes only between tags, and never into an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// With the hash by which the page's policy allows it. A browser hashes it without any CR.
fn inline(source: &str) -> (String, String) {
    let source = source.replace('\r', "");
    let hash = STANDARD.encode(Sha256::digest(&source));
    (source, hash)
}
