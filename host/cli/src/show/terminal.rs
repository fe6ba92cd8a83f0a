//! A timeline as plain text. Only a row of ours starts at the left margin.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use unicode_width::UnicodeWidthChar;

use super::{
    entry::{Entry, Part, Status},
    text::{Excerpt, line, size},
    timeline::View,
};

/// Of the start of a part, and again of its end.
const SHOWN_LINES: usize = 8;
const INDENT: &str = "             ";

pub(super) struct Terminal {
    output: BufWriter<Stdout>,
    columns: usize,
    kind_width: usize,
}

impl Terminal {
    pub(super) fn begin(title: &str, summary: &str, kind_width: usize) -> io::Result<Self> {
        let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
        let columns = size.map(|size| size.0.into()).filter(|columns| *columns > 2 * INDENT.len());
        let columns = columns.unwrap_or(usize::MAX);
        let mut terminal = Self { output: BufWriter::new(io::stdout()), columns, kind_width };
        terminal.wrap(title)?;
        terminal.wrap(summary)?;
        Ok(terminal)
    }

    /// If the terminal wrapped a long line itself, the rest could pass for a row.
    fn wrap(&mut self, text: &str) -> io::Result<()> {
        let (mut column, mut start) = (0, 0);
        for (index, character) in text.char_indices() {
            let width = character.width().unwrap_or(1);
            if column + width > self.columns {
                write!(self.output, "{}\n{INDENT}┆ ", text.get(start..index).unwrap_or_default())?;
                (column, start) = (INDENT.len() + 2, index);
            }
            column += width;
        }
        writeln!(self.output, "{}", text.get(start..).unwrap_or_default())
    }

    fn write_text(&mut self, label: &str, content: &Excerpt) -> io::Result<()> {
        let text = content.text();
        let count = text.lines().count();
        let hidden = SHOWN_LINES..count.saturating_sub(SHOWN_LINES);
        for (index, text) in text.lines().enumerate() {
            let label = if index == 0 { label } else { "" };
            if hidden.len() < 2 || !hidden.contains(&index) {
                self.wrap(&format!("{label:>12} │ {}", line(text)))?;
            } else if index == hidden.start {
                let more = if content.is_cut() { "over " } else { "" };
                let (lines, total) = (hidden.len(), size(content.total_bytes));
                self.wrap(&format!("{INDENT}… {more}{lines} lines left out, of {total} in all"))?;
            }
        }
        Ok(())
    }
}

impl View for Terminal {
    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let Entry { time, kind, title, outcome, .. } = entry;
        if entry.is_call {
            writeln!(self.output)?;
        }
        let width = self.kind_width;
        let mark = if entry.status == Status::Fine { ' ' } else { '!' };
        let mut words =
            vec![format!("{time:<12} {mark} {kind:<width$} {title}").trim_end().to_owned()];
        words.extend((!outcome.is_empty()).then(|| format!("→ {outcome}")));
        let remarks = entry.remarks();
        words.extend((!remarks.is_empty()).then(|| format!("({})", remarks.join(", "))));
        self.wrap(&words.join("  "))?;
        entry.parts.iter().try_for_each(|part| match part {
            Part::Text { label, content } => self.write_text(label, content),
            Part::Image { media_type, bytes } => {
                let size = size(bytes.len() as u64);
                self.wrap(&format!("{INDENT}… {media_type}, {size}; `--html` shows it"))
            }
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
