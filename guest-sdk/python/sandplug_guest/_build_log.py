"""The output of the build of a sandbox's template."""

from collections.abc import Iterator
from dataclasses import dataclass

from wit_world.imports import sandboxes, telemetry

from ._host import host_call, millis, text


@dataclass(frozen=True)
class BuildLogPart:
    """A part of a build's output.

    Attributes:
        data: It can end inside a character.
        dropped_bytes: How much output before it the provider no longer has.
        outcome: How the build ended, in the provider's word, if this part is the last.
    """

    data: bytes
    dropped_bytes: int
    outcome: str | None


class BuildLog:
    """A reader of a build's output. A template that the provider did not build has none.

    Attributes:
        cursor: Where the next part starts. `Sandbox.build_log` goes on from it, in any call.
    """

    def __init__(self, sandbox: sandboxes.Sandbox, cursor: str | None) -> None:
        self.cursor = cursor
        self._sandbox = sandbox

    @host_call
    def read(self, timeout: float | None = None) -> BuildLogPart:
        """The next part, which is empty if nothing new comes in `timeout` seconds.

        Raises:
            NotFoundError: `build.not-found`, if there was no build.
        """
        cursor = None if self.cursor is None else text(self.cursor)
        part = telemetry.read_build_log(self._sandbox, cursor, millis(timeout))
        self.cursor = part.cursor or cursor
        return BuildLogPart(part.bytes, part.dropped_bytes, part.outcome)

    def __iter__(self) -> Iterator[BuildLogPart]:
        """Yields parts as they come. The last one has the `outcome`."""
        while (part := self.read()).outcome is None:
            if part.data or part.dropped_bytes:
                yield part
        yield part
