"""A file, a command and a terminal, from Python."""

from dataclasses import dataclass

from sandplug_guest import PtySize, Sandbox, plugin, tool

plugin(capabilities=["sandboxes", "processes", "terminals", "files.write"])


@dataclass
class Tour:
    """What the sandbox found.

    Attributes:
        bytes: The size of the text, by `wc`.
        sha256: Its hash, by `sha256sum`.
        terminal_size: Rows and columns, by `stty`.
    """

    bytes: int
    sha256: str
    terminal_size: str


@tool
def tour(text: str) -> Tour:
    """Measures a text with the sandbox's own tools, and asks a terminal for its size.

    Args:
        text: Any text.
    """
    with Sandbox.create() as sandbox:
        sandbox.files.write("text", text)
        terminal = sandbox.pty.create(PtySize(rows=24, cols=80), cmd=["stty", "size"])
        return Tour(
            bytes=int(sandbox.commands.run("wc -c < text").stdout),
            sha256=sandbox.commands.run(["sha256sum", "text"]).stdout.split()[0],
            terminal_size=terminal.wait().stdout.strip(),
        )
