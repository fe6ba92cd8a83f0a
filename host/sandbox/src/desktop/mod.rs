//! A sandbox's screen, mouse and keyboard.

mod x11;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::x11::X11;
use crate::{Command, Failure, Result, feature};

/// Where [`Desktop::start_stream`] serves noVNC.
pub const STREAM_PORT: u16 = 6080;

const MAX_TEXT_BYTES: usize = 64 << 10;

/// Pixels from the top left, or a width and a height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// To the right.
    pub x: u32,
    /// Down.
    pub y: u32,
}

/// A mouse button.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "named for where they are")]
pub enum Button {
    Left = 1,
    Middle = 2,
    Right = 3,
}

/// Something that a person would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Input {
    /// Moves the pointer.
    Move(Point),
    /// Clicks there.
    Click(Point, Button),
    /// Clicks there twice.
    DoubleClick(Point, Button),
    /// Presses a button where the pointer is.
    Hold(Button),
    /// Lets it go.
    Release(Button),
    /// Drags from one place to another, with the left button.
    Drag(Point, Point),
    /// Turns the wheel there by up to 1,000 steps: down, or if negative up.
    Scroll(Point, i32),
    /// Types up to 64 KiB of text.
    Type(String),
    /// Presses a key or a chord, such as `enter` or `ctrl+shift+t`.
    Press(String),
}

impl Input {
    /// Refuses what no desktop could do. Desktops call this first.
    pub fn check(&self) -> Result<()> {
        let is_key = |key: &str| {
            (1..=32).contains(&key.len())
                && key.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        let message = match self {
            Self::Scroll(_, steps) if !(1..=1000).contains(&steps.unsigned_abs()) => {
                "scroll by 1 to 1,000 steps"
            }
            Self::Type(text) if text.len() > MAX_TEXT_BYTES => "type at most 64 KiB at once",
            Self::Press(keys) if keys.len() > 128 || !keys.split('+').all(is_key) => {
                "name keys with `+` between them, such as `ctrl+c`; type other characters as text"
            }
            _ => return Ok(()),
        };
        Err(Failure::invalid("desktop.input", message))
    }
}

/// A window that can be seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "its place and size are in pixels")]
pub struct Window {
    pub id: String,
    pub title: String,
    pub x: i32,
    pub y: i32,
    pub width: u32,
    pub height: u32,
    /// Whether it has the keyboard.
    pub is_active: bool,
}

/// Until it is started, all else fails as `desktop.not-running`.
#[async_trait]
pub trait Desktop: Send + Sync {
    /// Starts it at this size, and returns once it takes input. One that runs must have that size.
    async fn start(&self, size: Point) -> Result<()>;

    /// Ends it, with its windows. Succeeds if it is not running.
    async fn stop(&self) -> Result<()>;

    /// The size of its screen, if it is running.
    async fn size(&self) -> Result<Option<Point>>;

    /// The whole screen, as a PNG.
    async fn screenshot(&self) -> Result<Vec<u8>>;

    /// Gives it input.
    async fn send(&self, input: &Input) -> Result<()>;

    /// Where the pointer is.
    async fn pointer(&self) -> Result<Point>;

    /// Its windows that have a title.
    async fn windows(&self) -> Result<Vec<Window>>;

    /// Serves it at [`STREAM_PORT`], and returns the path and query that open it in a browser.
    async fn start_stream(&self) -> Result<String> {
        Err(Failure::unsupported(feature::DESKTOP_STREAM, "take screenshots"))
    }

    /// Ends that. Succeeds if it is not being served.
    async fn stop_stream(&self) -> Result<()> {
        Err(Failure::unsupported(feature::DESKTOP_STREAM, "take screenshots"))
    }
}

/// A command that starts a program on the desktop and returns at once, or exits with 127.
pub fn launcher(argv: impl IntoIterator<Item = impl Into<String>>) -> Command {
    let script = r#"command -v -- "$1" >/dev/null || exit 127
DISPLAY=${DISPLAY:-:0} setsid -- "$@" </dev/null >/dev/null 2>&1 &"#;
    Command::new(
        ["sh", "-c", script, "sh"]
            .map(String::from)
            .into_iter()
            .chain(argv.into_iter().map(Into::into)),
    )
}

/// The failure of a desktop that has not been started.
pub fn not_running() -> Failure {
    Failure::new(crate::FailureKind::Conflict, "desktop.not-running", "start the desktop first")
}

/// Refuses a desktop that came up, or was running, at another size.
pub fn check_size(wanted: Point, size: Option<Point>) -> Result<()> {
    match size.ok_or_else(not_running)? {
        size if size == wanted => Ok(()),
        Point { x, y } => {
            let message =
                format!("the desktop runs at {x}x{y}; stop it first, or ask for that size");
            Err(Failure::new(crate::FailureKind::Conflict, "desktop.size", message))
        }
    }
}
