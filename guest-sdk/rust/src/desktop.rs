//! A sandbox's screen, mouse and keyboard.

pub use crate::host::desktop::{Point, Window};
use crate::{Failure, PortUrl, Sandbox, host::desktop, services::owned};

impl Sandbox {
    /// Its desktop, which must be started first.
    pub fn desktop(&self) -> Desktop<'_> {
        Desktop(self)
    }
}

/// From [`Sandbox::desktop`]. Places are pixels from the top left.
#[derive(Clone, Copy, Debug)]
pub struct Desktop<'a>(&'a Sandbox);

impl Desktop<'_> {
    /// Starts it, and returns once it takes input. One that runs must have this size.
    pub fn start(self, width: u32, height: u32) -> Result<(), Failure> {
        Ok(desktop::start(&self.0.0, width, height)?)
    }

    /// Ends it, with its windows.
    pub fn stop(self) -> Result<(), Failure> {
        Ok(desktop::stop(&self.0.0)?)
    }

    /// The whole screen, as a PNG.
    pub fn screenshot(self) -> Result<Vec<u8>, Failure> {
        Ok(desktop::screenshot(&self.0.0)?)
    }

    /// Moves the pointer.
    pub fn move_mouse(self, x: u32, y: u32) -> Result<(), Failure> {
        Ok(desktop::move_mouse(&self.0.0, x, y)?)
    }

    /// Clicks the `left`, `middle` or `right` button there.
    pub fn click(self, x: u32, y: u32, button: &str) -> Result<(), Failure> {
        Ok(desktop::click(&self.0.0, x, y, button)?)
    }

    /// Clicks the left button there twice.
    pub fn double_click(self, x: u32, y: u32) -> Result<(), Failure> {
        Ok(desktop::double_click(&self.0.0, x, y)?)
    }

    /// Presses a button where the pointer is.
    pub fn hold(self, button: &str) -> Result<(), Failure> {
        Ok(desktop::hold(&self.0.0, button)?)
    }

    /// Lets it go.
    pub fn release(self, button: &str) -> Result<(), Failure> {
        Ok(desktop::release(&self.0.0, button)?)
    }

    /// Drags with the left button.
    pub fn drag(self, x: u32, y: u32, to_x: u32, to_y: u32) -> Result<(), Failure> {
        Ok(desktop::drag(&self.0.0, x, y, to_x, to_y)?)
    }

    /// Turns the wheel there by up to 1,000 steps: down, or if negative up.
    pub fn scroll(self, x: u32, y: u32, steps: i32) -> Result<(), Failure> {
        Ok(desktop::scroll(&self.0.0, x, y, steps)?)
    }

    /// Types up to 64 KiB.
    pub fn type_text(self, content: &str) -> Result<(), Failure> {
        Ok(desktop::type_text(&self.0.0, content)?)
    }

    /// Presses a key or a chord, such as `enter` or `ctrl+shift+t`.
    pub fn press(self, keys: &str) -> Result<(), Failure> {
        Ok(desktop::press(&self.0.0, keys)?)
    }

    /// Starts a program on it, and returns at once.
    pub fn launch(self, argv: &[&str]) -> Result<(), Failure> {
        Ok(desktop::launch(&self.0.0, &owned(argv))?)
    }

    /// Stops serving it to browsers.
    pub fn stop_stream(self) -> Result<(), Failure> {
        Ok(desktop::stop_stream(&self.0.0)?)
    }

    /// Serves it to browsers, at a URL that holds a password. Needs `ports`.
    pub fn start_stream(self) -> Result<PortUrl, Failure> {
        Ok(desktop::start_stream(&self.0.0)?)
    }

    /// The size of its screen, if it is running.
    pub fn size(self) -> Result<Option<Point>, Failure> {
        Ok(desktop::size(&self.0.0)?)
    }

    /// Where the pointer is.
    pub fn pointer(self) -> Result<Point, Failure> {
        Ok(desktop::pointer(&self.0.0)?)
    }

    /// Its windows that have a title.
    pub fn windows(self) -> Result<Vec<Window>, Failure> {
        Ok(desktop::windows(&self.0.0)?)
    }
}
