"""An exception for each kind of failure."""

from typing import ClassVar


class SandplugError(Exception):
    """Why a host call failed, or why a tool does.

    Its kind and `code` reach the embedder, through `raise ... from` too. Any other
    exception that leaves a tool has the kind `failed` and the code `tool.failed`.

    Attributes:
        code: The exact cause, from an open set: `policy.files.write`, `sandbox.gone`.
        message: What happened and what to do next.
    """

    kind: ClassVar[str] = "failed"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return str(self.message)


class InvalidError(SandplugError):
    """An argument is wrong. The same call will fail again."""

    kind = "invalid"


class DeniedError(SandplugError):
    """The policy does not grant this, or the plugin did not request it."""

    kind = "denied"


class NotFoundError(SandplugError):
    """The file, process or sandbox does not exist."""

    kind = "not-found"


class ConflictError(SandplugError):
    """It clashes with what exists, or with the current state."""

    kind = "conflict"


class UnsupportedError(SandplugError):
    """The provider cannot do this, or cannot honour a setting."""

    kind = "unsupported"


class LimitError(SandplugError):
    """A size, count, quota or rate was exceeded."""

    kind = "limit"


class TimedOutError(SandplugError):
    """No answer came in time."""

    kind = "timeout"


class CancelledError(SandplugError):
    """The tool call was cancelled or is past its deadline. Return promptly."""

    kind = "cancelled"


class GoneError(SandplugError):
    """The sandbox was destroyed or has expired."""

    kind = "gone"


class UnavailableError(SandplugError):
    """The provider or the sandbox cannot be reached. It may come back."""

    kind = "unavailable"


class UnauthenticatedError(SandplugError):
    """Credentials are missing or were refused."""

    kind = "unauthenticated"


BY_KIND = {error.kind: error for error in SandplugError.__subclasses__()}
BY_KIND[SandplugError.kind] = SandplugError
