"""A running plugin."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from ._bridge import Request, plain
from ._hooks import Hooks, Report
from ._native import Handle

if TYPE_CHECKING:
    from ._plugin import Plugin

OnReport = Callable[[Report], object] | None


class Instance:
    """A plugin with one policy, its state and its sandboxes. Calls take turns.

    Close it to destroy its sandboxes. That also happens when it is collected, and at exit.
    """

    def __init__(self, plugin: "Plugin", handle: Handle, hooks: Hooks) -> None:
        self.plugin = plugin
        self._handle = handle
        self._hooks = hooks
        self._calls: set[Handle] = set()

    def call(self, tool: str, input: object = None, *, on_report: OnReport = None) -> Any:
        """Runs a tool, and returns its JSON result. After any error it takes further calls.

        Ctrl-C cancels the call: its commands are killed, and the sandboxes stay.
        `on_report` takes the place of the instance's own.
        """
        return self._call(tool, input, on_report).wait()

    async def acall(self, tool: str, input: object = None, *, on_report: OnReport = None) -> Any:
        """Like `call`. Cancelling its task cancels the call."""
        return await self._call(tool, input, on_report).await_()

    def cancel(self) -> None:
        """Cancels the calls that run or wait, from any thread. They raise `CancelledError`."""
        for call in self._calls.copy():
            call.cancel()

    def close(self) -> None:
        """Cancels its calls, and waits until its sandboxes are destroyed."""
        Request("close", [self._handle], plain).wait()

    async def aclose(self) -> None:
        """Like `close`."""
        await Request("close", [self._handle], plain).await_()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _call(self, tool: str, input: object, on_report: OnReport) -> Request[Any]:
        hooks = self._hooks if on_report is None else replace(self._hooks, on_report=on_report)
        body = {"call": [tool, {} if input is None else input]}
        return Request(body, [self._handle], plain, hooks, self._calls)
