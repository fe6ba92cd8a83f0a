"""Sandboxes that outlive the instance, and are found again by key."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from wit_world.imports import kept, sandboxes

from ._host import Handle, host_call

if TYPE_CHECKING:
    from ._sandbox import Sandbox

# What this instance made and has not kept: all that `with` may kill. By id, so that it
# holds for every object that refers to the sandbox.
owned: set[str] = set()


class Claim(Handle[kept.Claim]):
    """The sole right to a key, until `close`, the end of a `with` block or of the tool call."""

    def __init__(self, claim: kept.Claim, wrap: Callable[[sandboxes.Sandbox], "Sandbox"]) -> None:
        super().__init__(claim)
        self._wrap = wrap

    @host_call
    def existing(self) -> "Sandbox | None":
        """The sandbox under the key, which may be paused or stopped.

        Raises:
            GoneError: `sandbox.lost`, if it has ended, until `forget` or `keep`.
        """
        found = self._live.existing()
        return None if found is None else self._wrap(found)

    @host_call
    def keep(self, sandbox: "Sandbox") -> None:
        """Keeps one of the instance's own sandboxes under the key, and kills what was there."""
        self._live.keep(sandbox._sandbox)
        owned.discard(sandbox.sandbox_id)

    @host_call
    def forget(self) -> None:
        """Kills the sandbox under the key, if there is one, and frees the key."""
        self._live.forget()

    def close(self) -> None:
        """Lets others have the key."""
        if self._resource is not None:
            self._resource.release()
        super().close()
