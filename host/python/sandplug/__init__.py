"""Run WebAssembly agent tools that drive Linux sandboxes, within a policy.

    with Host().toolbox() as box:
        print(box.call("exec", {"command": "uname -a"})["stdout"])

Each method that waits has a twin for asyncio, whose name starts with `a`.
"""

from ._errors import (
    CancelledError,
    DeadlineError,
    DeniedError,
    InputError,
    ProviderError,
    SandplugError,
    ToolError,
    TrapError,
    UsageError,
)
from ._git import Commit, FileStatus, Git, GitLogin, GitStatus, TransferOptions
from ._hooks import Action, AuditEvent, Log, Output, Progress, Report
from ._host import Host
from ._instance import Instance
from ._plugin import Plugin, StartOptions, Tool
from ._policy import Policy
from ._processes import CommandOptions, Process
from ._provider_calls import SandboxOptions
from ._providers import Daytona, Docker, E2b, Local
from ._records import (
    CellError,
    Change,
    CommandResult,
    Copied,
    Entry,
    Execution,
    PortUrl,
    ProcessInfo,
    SandboxInfo,
    Snapshot,
    TextMatch,
)
from ._sandbox import Sandbox
from ._streams import Reader, Watch, Writer
from ._toolbox import ToolboxOptions

__all__ = [
    "Action",
    "AuditEvent",
    "CancelledError",
    "CellError",
    "Change",
    "CommandOptions",
    "CommandResult",
    "Commit",
    "Copied",
    "Daytona",
    "DeadlineError",
    "DeniedError",
    "Docker",
    "E2b",
    "Entry",
    "Execution",
    "FileStatus",
    "Git",
    "GitLogin",
    "GitStatus",
    "Host",
    "InputError",
    "Instance",
    "Local",
    "Log",
    "Output",
    "Plugin",
    "Policy",
    "PortUrl",
    "Process",
    "ProcessInfo",
    "Progress",
    "ProviderError",
    "Reader",
    "Report",
    "Sandbox",
    "SandboxInfo",
    "SandboxOptions",
    "SandplugError",
    "Snapshot",
    "StartOptions",
    "TextMatch",
    "Tool",
    "ToolError",
    "ToolboxOptions",
    "TransferOptions",
    "TrapError",
    "UsageError",
    "Watch",
    "Writer",
]
