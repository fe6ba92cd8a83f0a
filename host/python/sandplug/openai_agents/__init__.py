"""A sandbox client for the OpenAI Agents SDK."""

from .._extras import require

with require("openai-agents"):
    from ._client import SandplugSandboxClient, SandplugSandboxClientOptions
    from ._session import SandplugSandboxSession, SandplugSandboxSessionState

__all__ = [
    "SandplugSandboxClient",
    "SandplugSandboxClientOptions",
    "SandplugSandboxSession",
    "SandplugSandboxSessionState",
]
