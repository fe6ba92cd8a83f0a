"""Write Sandplug plugins in Python.

from sandplug_guest import Sandbox, plugin, tool

plugin(capabilities=["sandboxes", "processes"])

@tool
def kernel() -> str:
    with Sandbox.create() as sandbox:
        return sandbox.commands.run("uname -r").stdout
"""

from . import account, functions, http, state, templates
from ._build_log import BuildLog, BuildLogPart
from ._commands import CommandOptions, Commands, ProcessInfo, Pty, PtySize, RunOptions
from ._desktop import Desktop, Window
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
from ._files import EntryInfo, Filesystem, TextMatch, WriteEntry
from ._folders import Copied, CopiedRepository, Folder
from ._git import Branches, Commit, FileStatus, Git, GitStatus, TransferOptions
from ._info import LogEntry, SandboxInfo, SandboxMetrics, SandboxPage, provider, supports
from ._interpreter import Cell, CellEnd, CellError, CellResult, CodeContext, Execution, Interpreter
from ._kept import Claim
from ._language_server import Completion, Definition, LanguageServer
from ._network import Network, NetworkRules, Refusal
from ._output import CommandResult, Dropped, Event, ExitStatus, Interrupted, Stderr, Stdout
from ._ports import Ports, PortUrl
from ._process import Process, Signal, Terminal
from ._reporting import log, progress
from ._sandbox import PendingSandbox, Sandbox
from ._services import Services
from ._sessions import Session, Sessions
from ._settings import Expiry, SandboxOptions, Timers
from ._sharing import AccessToken, Sharing, SignedUrl
from ._streams import Change, Reader, Watcher
from ._tools import ToolOptions, plugin, settings, tool
from ._volumes import Volume
from ._waiting import Waitable, wait_any

__all__ = [
    "AccessToken",
    "Branches",
    "BuildLog",
    "BuildLogPart",
    "CancelledError",
    "Cell",
    "CellEnd",
    "CellError",
    "CellResult",
    "Change",
    "Claim",
    "CodeContext",
    "CommandOptions",
    "CommandResult",
    "Commands",
    "Commit",
    "Completion",
    "ConflictError",
    "Copied",
    "CopiedRepository",
    "Definition",
    "DeniedError",
    "Desktop",
    "Dropped",
    "EntryInfo",
    "Event",
    "Execution",
    "ExitStatus",
    "Expiry",
    "FileStatus",
    "Filesystem",
    "Folder",
    "Git",
    "GitStatus",
    "GoneError",
    "Interpreter",
    "Interrupted",
    "InvalidError",
    "LanguageServer",
    "LimitError",
    "LogEntry",
    "Network",
    "NetworkRules",
    "NotFoundError",
    "PendingSandbox",
    "PortUrl",
    "Ports",
    "Process",
    "ProcessInfo",
    "Pty",
    "PtySize",
    "Reader",
    "Refusal",
    "RunOptions",
    "Sandbox",
    "SandboxInfo",
    "SandboxMetrics",
    "SandboxOptions",
    "SandboxPage",
    "SandplugError",
    "Services",
    "Session",
    "Sessions",
    "Sharing",
    "Signal",
    "SignedUrl",
    "Stderr",
    "Stdout",
    "Terminal",
    "TextMatch",
    "TimedOutError",
    "Timers",
    "ToolOptions",
    "TransferOptions",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "Volume",
    "Waitable",
    "Watcher",
    "Window",
    "WriteEntry",
    "account",
    "functions",
    "http",
    "log",
    "plugin",
    "progress",
    "provider",
    "settings",
    "state",
    "supports",
    "templates",
    "tool",
    "wait_any",
]
