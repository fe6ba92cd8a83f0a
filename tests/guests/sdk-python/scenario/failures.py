"""The ways that a tool can fail."""

from typing import Literal

from sandplug_guest import ConflictError, DeniedError, Sandbox, tool

from . import Json

FORBIDDEN = "/tmp/forbidden"


@tool
def denial() -> Json:
    """Catches a denial, and looks whether anything happened."""
    with Sandbox.create() as sandbox:
        try:
            sandbox.files.write(FORBIDDEN, "x")
        except DeniedError as error:
            written = sandbox.files.exists(FORBIDDEN)
            return {"kind": error.kind, "code": error.code, "written": written}
        raise AssertionError("the write was allowed")


@tool
def fail(how: Literal["denied", "denied-io", "custom", "plain"]) -> None:
    """Fails."""
    with Sandbox.create() as sandbox:
        if how == "custom":
            raise ConflictError("scenario.busy", "try later")
        if how == "plain":
            raise ValueError("it broke")
        try:
            sandbox.files.write(FORBIDDEN, "x")
        except DeniedError as error:
            raise (OSError if how == "denied-io" else RuntimeError)("while saving") from error


@tool
def panic() -> None:
    """Crashes while it has a sandbox."""
    with Sandbox.create():
        raise SystemExit("on purpose")
