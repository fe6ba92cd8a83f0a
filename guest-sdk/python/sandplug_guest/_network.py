"""What a sandbox may reach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from wit_world.imports import network, sandboxes

from ._host import host_call, texts


class NetworkRules(TypedDict):
    """A sandbox may reach what `allow` matches and `deny` does not.

    A rule is `*`, a name, `*.name`, an address or a CIDR range, each with an optional `:port`.

    Attributes:
        allow: Each must lie within `sandboxes.network`.
        deny: `sandboxes.network-deny` is always added.
    """

    allow: Sequence[str]
    deny: NotRequired[Sequence[str]]


@dataclass(frozen=True)
class Refusal:
    """Something that a sandbox tried to reach, and may not.

    Attributes:
        destination: `HOST:PORT`, or a name alone if its lookup was refused.
        message: Why, with the policy line that would grant it.
    """

    destination: str
    message: str


class Network:
    """A sandbox's `NetworkRules`, which always stay inside the policy."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def get(self) -> NetworkRules:
        """The rules in force, or rules that permit the same."""
        rules = network.get_rules(self._sandbox)
        return {"allow": rules.allow, "deny": rules.deny}

    @host_call
    def set(self, *, allow: Iterable[str], deny: Iterable[str] = ()) -> None:
        """Replaces all rules, and returns once new connections are held to them."""
        network.set_rules(self._sandbox, rules_of(allow, deny))

    @host_call
    def reset(self) -> None:
        """Goes back to the policy's rules."""
        network.set_rules(self._sandbox, None)

    @host_call
    def refusals(self) -> list[Refusal]:
        """What was refused since this tool call began, newest first. Needs `network.log`."""
        return [Refusal(it.destination, it.message) for it in network.list_refusals(self._sandbox)]


def rules_of(allow: Iterable[str], deny: Iterable[str] = ()) -> sandboxes.NetworkRules:
    return sandboxes.NetworkRules(texts(allow), texts(deny))
