"""Run WebAssembly agent tools that drive Linux sandboxes, within a policy.

    plugin = Host().load("toolbox.wasm")
    with plugin.start(Policy.from_file("policy.toml")) as instance:
        print(instance.call("exec", {"command": "uname -a"})["stdout"])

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
from ._hooks import Action, AuditEvent, Log, Output, Progress, Report
from ._host import Host
from ._instance import Instance
from ._plugin import Plugin, StartOptions, Tool
from ._policy import Policy
from ._providers import Daytona, Docker, E2b, Local
from ._sandbox import CommandResult, Sandbox, SandboxOptions

__all__ = [
    "Action",
    "AuditEvent",
    "CancelledError",
    "CommandResult",
    "Daytona",
    "DeadlineError",
    "DeniedError",
    "Docker",
    "E2b",
    "Host",
    "InputError",
    "Instance",
    "Local",
    "Log",
    "Output",
    "Plugin",
    "Policy",
    "Progress",
    "ProviderError",
    "Report",
    "Sandbox",
    "SandboxOptions",
    "SandplugError",
    "StartOptions",
    "Tool",
    "ToolError",
    "TrapError",
    "UsageError",
]
