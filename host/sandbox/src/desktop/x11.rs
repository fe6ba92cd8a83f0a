//! A desktop for any sandbox that has Xvfb, xdotool and scrot.

use std::{str::FromStr, sync::Arc, time::Duration};

use async_trait::async_trait;
use bstr::ByteSlice;

use super::{Button, Desktop, Input, Point, Window, check_size, not_running};
use crate::{Command, Failure, FailureKind, Output, Processes, Result, Stdin};

const SCRIPT: &str = include_str!("x11.sh");
const NOT_RUNNING: i32 = 69;
const NO_PROGRAM: i32 = 127;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Typing goes in pieces, so that dropping the future stops it.
const TYPED_AT_ONCE: usize = 128;

/// An X server that runs as a process of the sandbox, with Xfce if that is installed.
pub struct X11(Arc<dyn Processes>);

impl X11 {
    /// Starts nothing yet.
    pub fn new(processes: Arc<dyn Processes>) -> Self {
        Self(processes)
    }

    /// `words` are our own, and never the caller's text.
    async fn run(&self, words: &str, input: &str) -> Result<Output> {
        let argv = ["bash", "-c", SCRIPT, "desktop"].into_iter().chain(words.split(' '));
        let mut command = Command::new(argv).timeout(COMMAND_TIMEOUT).max_output(MAX_OUTPUT_BYTES);
        if !input.is_empty() {
            command = command.stdin(Stdin::Bytes(input.to_owned().into()));
        }
        let output = self.0.run(&command).await?;
        let said = output.stderr.trim_ascii().to_str_lossy();
        match output.status.code {
            Some(0) if output.dropped_bytes == 0 && !output.interrupted => Ok(output),
            Some(NOT_RUNNING) => Err(not_running()),
            Some(NO_PROGRAM) => {
                let message =
                    format!("the sandbox has no `{said:.64}`; use a template that has it");
                Err(Failure::new(FailureKind::Unsupported, "desktop.missing", message))
            }
            _ => Err(failed(&said)),
        }
    }

    async fn xdotool(&self, words: &str) -> Result<Output> {
        self.run(&format!("xdotool {words}"), "").await
    }
}

#[async_trait]
impl Desktop for X11 {
    async fn start(&self, size: Point) -> Result<()> {
        if ![size.x, size.y].iter().all(|side| (64..=4096).contains(side)) {
            return Err(Failure::invalid(
                "desktop.size",
                "the desktop's width and height must each be 64 to 4,096 pixels",
            ));
        }
        self.run(&format!("start {} {}", size.x, size.y), "").await?;
        check_size(size, self.size().await?)
    }

    async fn stop(&self) -> Result<()> {
        self.run("stop", "").await.map(drop)
    }

    async fn size(&self) -> Result<Option<Point>> {
        match self.xdotool("getdisplaygeometry --shell").await {
            Err(failure) if failure.code() == not_running().code() => Ok(None),
            said => point(&said?.stdout, "WIDTH", "HEIGHT").map(Some),
        }
    }

    async fn screenshot(&self) -> Result<Vec<u8>> {
        Ok(self.run("screenshot", "").await?.stdout)
    }

    async fn send(&self, input: &Input) -> Result<()> {
        input.check()?;
        let to = |at: &Point| format!("mousemove {} {}", at.x, at.y);
        let number = |button: &Button| *button as u8;
        let words = match input {
            Input::Move(at) => to(at),
            Input::Click(at, button) => format!("{} click {}", to(at), number(button)),
            Input::DoubleClick(at, button) => {
                format!("{} click --repeat 2 {}", to(at), number(button))
            }
            Input::Hold(button) => format!("mousedown {}", number(button)),
            Input::Release(button) => format!("mouseup {}", number(button)),
            Input::Drag(from, end) => format!("{} mousedown 1 {} mouseup 1", to(from), to(end)),
            Input::Scroll(at, steps) => {
                let wheel = if *steps < 0 { 4 } else { 5 };
                format!("{} click --delay 5 --repeat {} {wheel}", to(at), steps.unsigned_abs())
            }
            Input::Press(keys) => {
                format!("key {}", keys.split('+').map(keysym).collect::<Vec<_>>().join("+"))
            }
            Input::Type(text) => {
                for piece in text.chars().collect::<Vec<_>>().chunks(TYPED_AT_ONCE) {
                    self.run("xdotool type --file -", &String::from_iter(piece)).await?;
                }
                return Ok(());
            }
        };
        // It exits with 0 all the same.
        if self.xdotool(&words).await?.stderr.contains_str("No such key name") {
            return Err(Failure::invalid("desktop.input", "the desktop has no such key"));
        }
        Ok(())
    }

    async fn pointer(&self) -> Result<Point> {
        point(&self.xdotool("getmouselocation --shell").await?.stdout, "X", "Y")
    }

    async fn windows(&self) -> Result<Vec<Window>> {
        let listed = self.run("windows", "").await?.stdout;
        let (mut parts, mut windows) = (listed.split_str("\0"), Vec::new());
        while let Some((place, title)) = parts.next().zip(parts.next()) {
            let id: u64 = field(place, "WINDOW")?;
            windows.push(Window {
                id: id.to_string(),
                title: title.to_str_lossy().into(),
                x: field(place, "X")?,
                y: field(place, "Y")?,
                width: field(place, "WIDTH")?,
                height: field(place, "HEIGHT")?,
                is_active: field(place, "FOCUS").is_ok_and(|focus: u64| focus == id),
            });
        }
        Ok(windows)
    }

    async fn start_stream(&self) -> Result<String> {
        let password = self.run("start-stream", "").await?.stdout;
        let password =
            percent_encoding::percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        Ok(format!("/vnc.html?autoconnect=true&resize=scale&password={password}"))
    }

    async fn stop_stream(&self) -> Result<()> {
        self.run("stop-stream", "").await.map(drop)
    }
}

/// X's name for a key, where the usual one differs.
fn keysym(key: &str) -> String {
    let name = match key.to_ascii_lowercase().as_str() {
        "enter" | "return" => "Return",
        "esc" | "escape" => "Escape",
        "backspace" => "BackSpace",
        "pageup" | "page_up" => "Page_Up",
        "pagedown" | "page_down" => "Page_Down",
        "cmd" | "win" => "super",
        "space" => "space",
        lower @ ("tab" | "delete" | "insert" | "home" | "end" | "up" | "down" | "left"
        | "right") => {
            let (first, rest) = lower.split_at(1);
            return first.to_ascii_uppercase() + rest;
        }
        lower if lower.strip_prefix('f').is_some_and(|number| number.parse::<u8>().is_ok()) => {
            return lower.to_ascii_uppercase();
        }
        _ => key,
    };
    name.into()
}

fn point(lines: &[u8], x: &str, y: &str) -> Result<Point> {
    Ok(Point { x: field(lines, x)?, y: field(lines, y)? })
}

fn field<T: FromStr>(lines: &[u8], name: &str) -> Result<T> {
    let value =
        lines.lines().find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    value
        .and_then(|it| it.to_str().ok()?.parse().ok())
        .ok_or_else(|| failed("xdotool's answer is malformed"))
}

fn failed(cause: &str) -> Failure {
    Failure::new(FailureKind::Failed, "desktop.failed", format!("the desktop failed: {cause:.500}"))
}
