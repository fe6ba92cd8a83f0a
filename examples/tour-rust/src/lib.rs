//! A file, a command and a terminal, from Rust.

use sandplug_guest::{Context, Result, Sandbox, TerminalOptions, json, plugin, tool};

plugin! {
    tools: [tour],
    capabilities: [Sandboxes, Processes, Terminals, FilesWrite],
}

#[json]
struct Tour {
    /// The size of the text, by `wc`.
    bytes: u64,
    /// Its hash, by `sha256sum`.
    sha256: String,
    /// Rows and columns, by `stty`.
    terminal_size: String,
}

/// Measures a text with the sandbox's own tools, and asks a terminal for its size.
#[tool]
fn tour(
    /// Any text.
    text: String,
) -> Result<Tour> {
    let sandbox = Sandbox::create()?;
    let tour = look_around(&sandbox, text);
    sandbox.destroy()?;
    tour
}

fn look_around(sandbox: &Sandbox, text: String) -> Result<Tour> {
    sandbox.files().write("text", text)?;
    let bytes = sandbox.shell("wc -c < text").output()?.stdout_text();
    let hash = sandbox.command("sha256sum").arg("text").output()?.stdout_text();
    let mut terminal =
        sandbox.command("stty").arg("size").spawn_terminal(TerminalOptions::new(24, 80))?;
    Ok(Tour {
        bytes: bytes.trim().parse()?,
        sha256: hash.split(' ').next().context("`sha256sum` printed nothing")?.into(),
        terminal_size: terminal.wait_with_output()?.stdout_text().trim().into(),
    })
}
