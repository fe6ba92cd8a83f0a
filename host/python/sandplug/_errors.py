"""What can go wrong."""

from typing import Any, Literal

Kind = Literal[
    "invalid",
    "denied",
    "not-found",
    "conflict",
    "unsupported",
    "limit",
    "timeout",
    "cancelled",
    "gone",
    "unavailable",
    "unauthenticated",
    "failed",
]


class SandplugError(Exception):
    """Any failure. Raise one in a host function to choose what the plugin sees.

    `kind` is the broad class, and `code` the exact cause, such as `policy.files.write`.
    `was_reset` says whether the plugin lost its state and its sandboxes.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Kind = "failed",
        code: str = "function.failed",
        was_reset: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.code = code
        self.was_reset = was_reset


class UsageError(SandplugError):
    """A plugin file, a policy or a setting cannot be used, or the instance is closed."""


class InputError(UsageError):
    """There is no such tool, or the input does not fit its schema. Nothing ran."""


class ToolError(SandplugError):
    """The tool returned a failure: its own, or one that the host gave it."""


class DeniedError(ToolError):
    """The policy or the approver refused what the tool tried."""


class DeadlineError(SandplugError):
    """The call outlasted `limits.call-time`."""


class CancelledError(SandplugError):
    """The call was ended by `Instance.cancel`, or by closing the instance."""


class TrapError(SandplugError):
    """The plugin crashed, or broke a limit. The next call starts from fresh state."""


class ProviderError(SandplugError):
    """The provider failed, in what you asked of it or in cleaning up."""


def decode(fault: dict[str, Any]) -> SandplugError:
    error: type[SandplugError] = globals()[fault["class"]]
    return error(fault["message"], kind=fault["kind"], code=fault["code"], was_reset=fault["reset"])


def encode(error: BaseException) -> dict[str, str]:
    if not isinstance(error, SandplugError):
        error = SandplugError(f"{type(error).__name__}: {error}")
    return {"kind": error.kind, "code": error.code, "message": str(error)}
