"""Write Sandplug plugins in Python.

from sandplug_guest import Sandbox, plugin, tool

plugin(capabilities=["sandboxes", "processes"])

@tool
def kernel() -> str:
    with Sandbox.create() as sandbox:
        return sandbox.commands.run("uname -r").stdout
"""

from ._commands import CommandOptions, Commands, ProcessInfo, Pty, PtySize
from ._errors import (
    CancelledError,
    ConflictError,
    DeniedError,
    GoneError,
    InvalidError,
    LimitError,
    NotFoundError,
    SandplugError,
    TimedOutError,
    UnauthenticatedError,
    UnavailableError,
    UnsupportedError,
)
from ._files import EntryInfo, Filesystem, WriteEntry
from ._folders import Copied, Folder
from ._output import CommandResult, Dropped, Event, ExitStatus, Interrupted, Stderr, Stdout
from ._process import Process, Signal, Terminal
from ._reporting import log, progress
from ._sandbox import PendingSandbox, Sandbox, SandboxInfo, SandboxOptions, provider, supports
from ._streams import Change, Reader, Watcher
from ._tools import plugin, tool
from ._waiting import Waitable, wait_any

__all__ = [
    "CancelledError",
    "Change",
    "CommandOptions",
    "CommandResult",
    "Commands",
    "ConflictError",
    "Copied",
    "DeniedError",
    "Dropped",
    "EntryInfo",
    "Event",
    "ExitStatus",
    "Filesystem",
    "Folder",
    "GoneError",
    "Interrupted",
    "InvalidError",
    "LimitError",
    "NotFoundError",
    "PendingSandbox",
    "Process",
    "ProcessInfo",
    "Pty",
    "PtySize",
    "Reader",
    "Sandbox",
    "SandboxInfo",
    "SandboxOptions",
    "SandplugError",
    "Signal",
    "Stderr",
    "Stdout",
    "Terminal",
    "TimedOutError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "Waitable",
    "Watcher",
    "WriteEntry",
    "log",
    "plugin",
    "progress",
    "provider",
    "supports",
    "tool",
    "wait_any",
]
